"""`glotgate accept`: waive a drop that a run found, for that run's model alone."""

import argparse
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from glotgate.cli.selection import project_of
from glotgate.data.languages import resolve
from glotgate.errors import GlotgateError, unknown
from glotgate.files import bundled
from glotgate.golden.model import ModelSummary
from glotgate.golden.record_set import RecordSet
from glotgate.report import queries
from glotgate.report.folder import DEFAULT_FOLDER
from glotgate.report.reading import read
from glotgate.report.terminal import say
from glotgate.verdict.outcomes import CellOutcome, RunOutcome
from glotgate.verdict.waivers import Waiver, add_waiver, drops_in

NAME_CELLS = "Name what to accept, with --cells or --lang."


def run(arguments: argparse.Namespace) -> int:
    project = project_of(arguments)
    outcome = read(arguments.results or project.root / DEFAULT_FOLDER)
    if not arguments.reason.strip():
        raise GlotgateError("--reason is empty. Say why this drop may be released.")
    if outcome.model is None or outcome.recording:
        raise GlotgateError("That run gated no model. Run the gate, and then accept what it found.")
    golden = _golden_of(outcome, arguments.golden, project.root / "golden" / outcome.suite)
    if outcome.differences and not (arguments.cells or arguments.lang):
        waiver = _of_declarations(outcome, outcome.model, arguments.reason)
        title, accepted = (
            "Accepted, for any model that declares the same:",
            [*waiver.differences.values()],
        )
    else:
        waiver = _of_drops(outcome, outcome.model, arguments)
        title = f"Accepted for {waiver.model}, on these items and against this golden alone:"
        accepted = [
            f"{id_}: " + ", ".join(f"{name} worse by {drop:g}" for name, drop in drops.items())
            for id_, drops in waiver.bounds.items()
        ]
    path = add_waiver(golden, waiver)
    say(title, *(f"  {each}" for each in accepted))
    say(f"Commit {path} for review, and run the gate again.")
    return 0


def _golden_of(outcome: RunOutcome, named: Path | None, usual: Path) -> Path:
    """The suite's usual folder may hold another model or none, since a baseline reads it too."""
    golden = named or usual
    if golden.resolve().is_relative_to(bundled("golden").resolve()):
        raise GlotgateError(
            f"{golden} is part of the glotgate package. Run the gate in a project of your own."
        )
    if golden.resolve() != usual.resolve():
        held, wanted = RecordSet.open(golden).cells.values(), outcome.golden_model
        if not any(wanted is None or cell.model.identity == wanted.identity for cell in held):
            raise GlotgateError(f"{golden} is not the golden of that run. Check --golden.")
    return golden


def _of_declarations(outcome: RunOutcome, model: ModelSummary, reason: str) -> Waiver:
    if broken := [each.sentence for each in outcome.differences if each.status == "broken"]:
        raise GlotgateError(f"This cannot be accepted, only mended. {broken[0]}")
    blocking = (each for each in outcome.differences if each.status in ("fail", "undecided"))
    if not (sentences := {each.key: each.sentence for each in blocking}):
        raise GlotgateError(NAME_CELLS)
    return Waiver(reason=reason, model=model.name, identity={}, bounds={}, differences=sentences)


def _of_drops(outcome: RunOutcome, model: ModelSummary, arguments: argparse.Namespace) -> Waiver:
    if "weights" not in model.identity:
        raise GlotgateError(
            "A waiver holds for one model, and a server does not say which weights it has. "
            "Run the gate again with --model-identity."
        )
    cells = _named(outcome, arguments.cells, arguments.lang)
    bounds = {cell.id: _bounds(cell, arguments.max_drop) for cell in cells if drops_in(cell)}
    if not bounds:
        raise GlotgateError(
            "None of those cells got worse in that run, so there is nothing to waive."
        )
    basis = {cell.id: cell.basis for cell in cells if cell.basis}
    if bounds.keys() - basis.keys():
        raise GlotgateError("Those results are from an earlier glotgate. Run the gate again first.")
    return Waiver(
        reason=arguments.reason,
        model=model.name,
        identity=model.identity,
        bounds=bounds,
        basis=basis,
    )


def _named(
    outcome: RunOutcome, patterns: Sequence[str], languages: Sequence[str]
) -> list[CellOutcome]:
    if not patterns and not languages:
        raise GlotgateError(NAME_CELLS)
    for pattern in patterns:
        if not any(fnmatchcase(cell.id, pattern) for cell in outcome.cells):
            raise unknown("cell of that run", pattern, [cell.id for cell in outcome.cells])
    codes = {resolve(name, sorted({cell.language for cell in outcome.cells})) for name in languages}
    return [
        cell
        for cell in outcome.cells
        if cell.language in codes or any(fnmatchcase(cell.id, each) for each in patterns)
    ]


def _bounds(cell: CellOutcome, max_drop: float | None) -> dict[str, float]:
    if cell.n < cell.total_items:
        raise GlotgateError(
            f"Only {cell.n} of the {cell.total_items} items of {cell.id} ran, so its drop is not "
            "known. Run the gate without --limit or --fail-fast first."
        )
    drops = drops_in(cell)
    if max_drop is None or cell.primary not in drops:
        return drops
    if (check := queries.main_check(cell)) and round(check.drop, 6) > max_drop:
        raise GlotgateError(
            f"{cell.id} is worse by {check.drop:.3f}, which is more than --max-drop."
        )
    return drops | {cell.primary: max_drop}
