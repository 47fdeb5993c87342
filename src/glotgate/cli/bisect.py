"""`glotgate bisect`: find the first checkpoint of a training run that fails the gate."""

import argparse
import json
import sys
from collections.abc import Collection, Iterator
from pathlib import Path

from glotgate.errors import some
from glotgate.pipeline.bisection import Bisection, bisect, checkpoints_in
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.series import series
from glotgate.report import causes, formats, phrasing
from glotgate.report.folder import claimed, clear_parts, default_folder, parts_of, void_parts
from glotgate.report.terminal import say
from glotgate.verdict.outcomes import RunOutcome

ASSUMPTION = (
    "This assumes a single break: that every checkpoint after the first bad one is bad too."
)


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.results or default_folder(arguments.settings, "bisect")
    tried: dict[Path, RunOutcome] = {}
    with claimed(folder):
        earlier = parts_of(folder, [path.name for path in folder.glob("checkpoint-*")])
        void_parts(folder, earlier)
        checkpoints = checkpoints_in(arguments.folder)
        with series(RunOptions.parsed(arguments, results=folder), keep_base=True) as models:
            clear_parts(folder, earlier)

            def trial(checkpoint: Path, cells: Collection[str] | None) -> RunOutcome:
                tried[checkpoint] = outcome = models.gated(str(checkpoint), checkpoint.name, cells)
                scope = " in the failing cells alone" if cells else ""
                said = f"{checkpoint}: {outcome.verdict}{scope}, {phrasing.tally(outcome)}"
                say(" ".join([said, *outcome.reasons]), file=sys.stderr)
                return outcome

            found = bisect(checkpoints, trial)
    if arguments.json:
        fields = {"format": 1, **vars(found), "assumption": ASSUMPTION}
        fields["notice"] = tried[checkpoints[-1]].notice
        fields["untested"] = tried[checkpoints[-1]].untested
        fields["warnings"] = phrasing.warnings(tried[checkpoints[-1]])
        fields["evaluated"] = [
            {"path": path, "verdict": each.verdict, "cells": [cell.id for cell in each.cells]}
            for path, each in tried.items()
        ]
        print(json.dumps(fields, indent=1, default=str))
    else:
        say(*_lines(found, tried, len(checkpoints), folder))
    return 0


def _lines(
    found: Bisection, tried: dict[Path, RunOutcome], among: int, folder: Path
) -> Iterator[str]:
    yield f"Gated {len(tried)} of {formats.count(among, 'checkpoint')}. {ASSUMPTION}"
    yield from filter(None, {each.notice for each in tried.values()})
    if found.first_bad is None:
        yield from (
            f"Warning: {text}" for each in tried.values() for text in phrasing.warnings(each)
        )
        yield from (f"{phrasing.not_tested(each)}." for each in tried.values() if each.untested)
        yield f"The last checkpoint, {found.last_good}, passes, so there is no break to find."
        return
    yield from causes.of(tried[found.first_bad])
    yield f"Report: {folder / found.first_bad.name / 'report.html'}"
    if found.undecided:
        names = some([path.name for path in found.undecided])
        yield f"The break may be as early as {names}, which could not be judged."
    yield f"Last good: {found.last_good or 'the baseline'}"
    yield f"First bad: {found.first_bad}"
