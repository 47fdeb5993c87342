"""The geometry of the page's heat map, intervals and trend lines."""

import math
import re
from collections.abc import Iterable, Sequence

from glotgate.grouping import grouped
from glotgate.report import queries
from glotgate.verdict.outcomes import CellOutcome, Check

# A tile darkens at these multiples of its cell's margin.
SHADE_STEPS = (0.5, 2.0, 5.0)
# In percent of an axis.
_TICKS_APART = 13


def heat_map(cells: Sequence[CellOutcome]) -> dict[str, dict[str, list[CellOutcome]]]:
    """By language, worst first, and then by benchmark."""
    rows = grouped(sorted(cells, key=queries.worst_first), lambda cell: cell.language)
    return {
        code: grouped(sorted(row, key=tile_label), lambda cell: cell.benchmark)
        for code, row in rows.items()
    }


def shade(cell: CellOutcome) -> str:
    check = queries.main_check(cell)
    if check is None or check.change is None or (check.base and check.bound is None):
        return "unjudged"
    level = sum(abs(check.change) >= step * (check.bound or 1.0) for step in SHADE_STEPS)
    return f"{'better' if check.drop < 0 else 'worse'}{level}" if level else "same"


def tile_label(cell: CellOutcome) -> str:
    """What a cell's name says beyond its row's language, such as `from eng`."""
    name, language = cell.id.partition("/")[2], re.escape(cell.language)
    name = re.sub(rf"([a-z]{{3}})_[A-Z][a-z]{{3}}-{language}", r" from \1", name)
    name = re.sub(rf"{language}-([a-z]{{3}})_[A-Z][a-z]{{3}}", r" to \1", name)
    return " ".join(word.strip("-_.") for word in name.replace(cell.language, " ").split())


class ChangeAxis:
    """For the changes of checks, in their metrics' own points. Worse is always to the left."""

    def __init__(self, checks: Iterable[Check]) -> None:
        known = [-1.0, 1.0, *(value for check in checks for value in extent(check))]
        self._least, self._most = min(known), max(known)
        ticks = round_ticks(self._least, self._most)
        self.ticks = [(self.at(tick), f"{tick:+g}" if tick else "0") for tick in ticks]

    def at(self, value: float) -> float:
        return _position(value, self._least, self._most)


def round_ticks(least: float, most: float) -> list[float]:
    rough = (most - least) / 6
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [at * step for at in range(math.ceil(least / step), math.floor(most / step) + 1)]


class LossAxis:
    """For losses, which span orders of magnitude and may be below zero: logarithmic beyond 1."""

    def __init__(self, values: Iterable[float | None], unit: str = "%") -> None:
        known = [0.0, 1.0, *(value for value in values if value is not None)]
        self._least, self._most = math.asinh(min(known)), math.asinh(max(known))
        sizes = [0.5, *(first * 10**power for power in range(7) for first in (1, 2, 5))]
        self.ticks = [(self.at(0), "0")]
        for tick in (sign * size for size in sizes for sign in (1, -1)):
            is_clear = all(abs(self.at(tick) - at) > _TICKS_APART for at, _ in self.ticks)
            if is_clear and 0 <= self.at(tick) <= 100:
                self.ticks.append((self.at(tick), f"{tick:,.10g}{unit}"))

    def at(self, value: float) -> float:
        return _position(math.asinh(value), self._least, self._most)


def _position(value: float, least: float, most: float) -> float:
    """As a percentage of the axis."""
    return round(4 + 92 * (value - least) / (most - least), 2)


def extent(check: Check) -> list[float]:
    """The low end, the change, the high end and the margin, signed so that more is better."""
    sign = 1 if check.higher_is_better else -1
    point = -check.drop
    ends = [sign * end for end in check.interval or ()]
    values = [min(ends, default=point), point, max(ends, default=point), -(check.bound or 0.0)]
    return [value if math.isfinite(value) else 0.0 for value in values]


def trend_range(known: Sequence[float]) -> tuple[float, float]:
    """It spans 2 points or more, so that noise looks flat."""
    spare = max(2.0 - (max(known) - min(known)), 0.0) / 2
    return min(known) - spare, max(known) + spare


def trend_points(scores: Sequence[float | None]) -> list[tuple[int, float, float]]:
    """Run, x and y, in a box of 240 by 36. `trend_range` lies between the heights 32 and 4."""
    known = [(at, score) for at, score in enumerate(scores) if score is not None]
    low, high = trend_range([score for _, score in known])
    step, middle = 230 / (len(scores) - 1), (low + high) / 2
    return [
        (at, round(5 + at * step, 1), round(18 - 28 * (score - middle) / (high - low), 1))
        for at, score in known
    ]
