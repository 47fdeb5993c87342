"""The geometry of the page's heat map, intervals and trend lines."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from glotgate.report import phrasing
from glotgate.verdict.outcomes import CellOutcome, Check

# A tile darkens at these multiples of its cell's margin.
SHADE_STEPS = (0.5, 2.0, 5.0)
# In percent of an axis.
_TICKS_APART = 13


@dataclass(frozen=True)
class HeatMap:
    benchmarks: list[str]
    # By language, worst first, and then by benchmark.
    rows: dict[str, dict[str, list[CellOutcome]]]


def heat_map(cells: Sequence[CellOutcome]) -> HeatMap:
    rows: dict[str, dict[str, list[CellOutcome]]] = {
        cell.language: defaultdict(list) for cell in sorted(cells, key=phrasing.worst_first)
    }
    for cell in sorted(cells, key=tile_label):
        rows[cell.language][cell.benchmark].append(cell)
    return HeatMap(sorted({cell.benchmark for cell in cells}), rows)


def shade(cell: CellOutcome) -> str:
    check = phrasing.main_check(cell)
    if check is None or check.change is None or (check.base and check.bound is None):
        return "unjudged"
    level = sum(abs(check.change) >= step * (check.bound or 1.0) for step in SHADE_STEPS)
    return f"{'better' if phrasing.gain(cell) > 0 else 'worse'}{level}" if level else "same"


def tile_label(cell: CellOutcome) -> str:
    """What a cell's name says beyond its row's language, such as `from eng`."""
    name, language = cell.id.partition("/")[2], re.escape(cell.language)
    name = re.sub(rf"([a-z]{{3}})_[A-Z][a-z]{{3}}-{language}", r" from \1", name)
    name = re.sub(rf"{language}-([a-z]{{3}})_[A-Z][a-z]{{3}}", r" to \1", name)
    return " ".join(word.strip("-_.") for word in name.replace(cell.language, " ").split())


class Whisker(NamedTuple):
    """Positions are percentages of the axis, on which worse is always to the left."""

    check: Check
    low: float
    point: float
    high: float
    margin: float


@dataclass(frozen=True)
class Forest:
    bars: list[Whisker]
    zero: float
    ticks: list[tuple[float, str]]


def forest(checks: Sequence[Check]) -> Forest:
    extents = [_extent(check) for check in checks]
    least = min([-1.0, *(value for extent in extents for value in extent)])
    most = max([1.0, *(value for extent in extents for value in extent)])

    def position(value: float) -> float:
        return round(4 + 92 * (value - least) / (most - least), 2)

    return Forest(
        [
            Whisker(check, *map(position, extent))
            for check, extent in zip(checks, extents, strict=True)
        ],
        position(0),
        [(position(tick), f"{tick:+g}" if tick else "0") for tick in round_ticks(least, most)],
    )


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
        """As a percentage of the axis."""
        return round(4 + 92 * (math.asinh(value) - self._least) / (self._most - self._least), 2)


def _extent(check: Check) -> list[float]:
    sign = 1 if check.higher_is_better else -1
    point = phrasing.gain(check)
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
    middle, span = (low + high) / 2, high - low
    return [
        (
            at,
            round(5 + 230 * at / (len(scores) - 1), 1),
            round(18 - 28 * (score - middle) / span, 1),
        )
        for at, score in known
    ]
