"""`glotgate sweep`: gate several candidates against one baseline, and choose among them."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from glotgate.cli.sweep_output import print_sweep, void_sweep, write_sweep
from glotgate.errors import GlotgateError
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.series import folder_name, series
from glotgate.report import phrasing
from glotgate.report.folder import claimed, default_folder
from glotgate.report.sweep import Candidate, Sweep


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.results or default_folder(arguments.settings, "sweep")
    candidates = []
    with claimed(folder):
        void_sweep(folder)
        options = RunOptions.parsed(arguments, results=folder)
        with series(options) as models:
            for number, model in enumerate(arguments.models, start=1):
                decision, name = models.gated(model), folder_name(number, model)
                decision.write(folder / name)
                candidates.append(Candidate(model, decision.outcome, name))
                print(phrasing.printable(f"{model}: {decision.outcome.verdict}"), file=sys.stderr)
            golden = models.plan.golden.model
        sweep = Sweep(options.baseline or (golden.name if golden else ""), candidates)
        write_sweep(folder, sweep)
    print_sweep(sweep, arguments.format, folder)
    return 0 if sweep.smallest_passing else 1


def void_after_refusal(given: Sequence[str]) -> None:
    """Arguments that were refused must not leave an earlier sweep's choice standing."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--results", "--settings"):
        parser.add_argument(
            flag, nargs="?", type=lambda text: Path(text).expanduser() if text else None
        )
    arguments, _ = parser.parse_known_args(given)
    with suppress(GlotgateError, OSError):
        void_sweep(arguments.results or default_folder(arguments.settings, "sweep"))
