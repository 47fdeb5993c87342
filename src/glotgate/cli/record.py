"""`glotgate record`: make another tool's logs the golden."""

import argparse
from dataclasses import replace

from glotgate.cli.selection import project_of
from glotgate.errors import GlotgateError
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.stored import open_stored
from glotgate.report.terminal import say


def run(arguments: argparse.Namespace) -> int:
    project = project_of(arguments)
    stored = open_stored(arguments.logs, project)
    if stored.logs is None:
        raise GlotgateError(
            f"{arguments.logs} has no logs of lm-eval or Inspect. Record a run of glotgate's own "
            "with pytest evals --snapshot-update."
        )
    folder = arguments.golden or project.root / "golden" / stored.suite
    facts = replace(stored.facts, recording=True)
    decision = Decision(stored.records, RecordSet.open(folder), stored.policy_in(project), facts)
    notes = decision.record_whole(folder)
    say(*decision.warnings, *notes)
    return 0
