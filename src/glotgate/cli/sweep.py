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
from glotgate.report.adoption import earlier_candidates
from glotgate.report.folder import claimed, clear_parts, default_folder, parts_of, void_parts
from glotgate.report.sweep import Candidate, Sweep
from glotgate.report.terminal import say


def run(arguments: argparse.Namespace) -> int:
    folder = arguments.results or default_folder(arguments.settings, "sweep")
    with claimed(folder):
        earlier = _void(folder)
        sweep = Sweep(arguments.baseline or "the golden", [], waiting=arguments.models)
        write_sweep(folder, sweep)
        with series(RunOptions.parsed(arguments, results=folder)) as models:
            clear_parts(folder, earlier)
            golden = models.plan.golden.model
            baseline = arguments.baseline or (golden.name if golden else "")
            for number, model in enumerate(arguments.models, start=1):
                name = folder_name(number, model)
                candidate = Candidate(model, models.gated(model, name), name)
                sweep = Sweep(baseline, [*sweep.candidates, candidate], arguments.models[number:])
                write_sweep(folder, sweep)
                say(f"{model}: {candidate.outcome.verdict}", file=sys.stderr)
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
    folder = arguments.results or default_folder(arguments.settings, "sweep")
    if folder.is_dir():
        with suppress(GlotgateError, OSError), claimed(folder):
            _void(folder)


def _void(folder: Path) -> list[str]:
    """Returns the earlier candidates' subfolders. Their records stay until the options hold."""
    usual = earlier_candidates(folder)
    if folder.match(".glotgate/sweep"):
        usual += [path.name for path in folder.glob("[1-9]*-*")]
    earlier = parts_of(folder, usual)
    void_sweep(folder)
    void_parts(folder, earlier)
    return earlier
