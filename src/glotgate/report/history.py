"""The trend of scores over the approved models in a folder of past runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from glotgate.errors import GlotgateError, some
from glotgate.grouping import grouped
from glotgate.hashing import fingerprint
from glotgate.metrics.signatures import canonical
from glotgate.report import queries
from glotgate.report.comparison import Comparison
from glotgate.report.folder import RESULTS
from glotgate.report.reading import read
from glotgate.verdict.outcomes import CellOutcome, RunOutcome

MOST_RUNS = 30
MOST_CELLS = 10
DEEPEST = 3


@dataclass(frozen=True)
class Line:
    name: str
    metric: str
    # One for each run; None where that run did not measure the same thing.
    scores: list[float | None]

    @property
    def known(self) -> list[float]:
        return [score for score in self.scores if score is not None]

    @property
    def change(self) -> float:
        return self.known[-1] - self.known[0]

    @property
    def gain(self) -> float:
        return self.change if queries.higher_is_better(self.metric) else -self.change


@dataclass(frozen=True)
class Trend:
    # Oldest first. The last is this run.
    runs: list[RunOutcome]
    benchmarks: list[Line]
    fallen_cells: list[Line]


@dataclass(frozen=True)
class Drift:
    """What a report says beyond its own run."""

    # The distance from a pinned golden, and the trend over past runs.
    pinned: Comparison | None = None
    trend: Trend | None = None
    warnings: Sequence[str] = ()


def trend(history: Path, outcome: RunOutcome, own_folder: Path) -> tuple[Trend | None, list[str]]:
    """The trend, where there is one, and warnings about runs that could not be used."""
    past, warnings = _past_runs(history, outcome.suite, own_folder)
    runs = [*sorted(past, key=lambda run: run.started)[-MOST_RUNS:], outcome]
    scores = [_scores_of(run) for run in runs]
    scored = [cell for cell in outcome.cells if _key(cell) in scores[-1]]
    groups = grouped(scored, lambda cell: (cell.benchmark, cell.primary))
    benchmarks = _lines([(name, own) for (name, _), own in sorted(groups.items())], scores)
    cells = _lines([(cell.id, [cell]) for cell in scored], scores)
    if not cells:
        warnings.append(f"No run in --history that passed has these cells of {outcome.suite}.")
        return None, warnings
    fallen = sorted((line for line in cells if line.gain < 0), key=lambda line: line.gain)
    return Trend(runs, benchmarks, fallen[:MOST_CELLS]), warnings


def _past_runs(history: Path, suite: str, own_folder: Path) -> tuple[list[RunOutcome], list[str]]:
    patterns = ["*/" * depth + RESULTS for depth in range(DEEPEST + 1)]
    folders = {path.parent.resolve() for pattern in patterns for path in history.glob(pattern)}
    outcomes, unread = [], []
    for folder in sorted(folders - {own_folder.resolve()}):
        try:
            outcome = read(folder)
        except GlotgateError:
            unread.append(folder.name)
            continue
        if outcome.suite == suite and outcome.cells:
            outcomes.append(outcome)
    # A pass on part of the suite does not outweigh a failure of the same model.
    rejected = [each.model.identity for each in outcomes if each.model and each.verdict == "fail"]
    runs = [
        each
        for each in outcomes
        if each.verdict == "pass"
        and not (each.partial and each.model and each.model.identity in rejected)
    ]
    return runs, [f"Past runs that could not be read: {some(unread)}."] if unread else []


def _scores_of(outcome: RunOutcome) -> dict[str, float]:
    return {
        _key(cell): score
        for cell in outcome.cells
        # A divergence is a distance from the golden of its day, so it has no trend.
        if (score := queries.new_score(cell)) is not None and cell.tokens is None
    }


def _key(cell: CellOutcome) -> str:
    """Equal for two runs of a cell that measured the same thing."""
    signature = canonical(cell.signatures.get(cell.primary or "", ""))
    return fingerprint(cell.id, cell.n, cell.primary, signature, cell.settings)


def _lines(
    named: Sequence[tuple[str, list[CellOutcome]]], runs: list[dict[str, float]]
) -> list[Line]:
    """The mean of each group of cells, where an earlier run has all of them too."""
    lines = []
    for name, cells in named:
        keys = {_key(cell) for cell in cells}
        means = [fmean(run[key] for key in keys) if keys <= run.keys() else None for run in runs]
        lines.append(Line(name, cells[0].primary or "", means))
    return [line for line in lines if len(line.known) > 1]
