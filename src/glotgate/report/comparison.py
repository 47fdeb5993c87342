"""The changes between two runs, and their macro averages."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from glotgate.data.languages import ENGLISH, language
from glotgate.errors import some
from glotgate.grouping import grouped
from glotgate.report import formats, queries
from glotgate.report.tables import Table

Grouping = Literal["benchmark", "region", "script"]


@dataclass(frozen=True, kw_only=True)
class CellChange:
    cell: str
    language: str
    metric: str
    n: int
    old: float
    new: float
    # Of the change, at 95%.
    interval: tuple[float, float] | None = None

    @property
    def change(self) -> float:
        return self.new - self.old

    @property
    def gain(self) -> float:
        return self.change if queries.higher_is_better(self.metric) else -self.change

    @property
    def section(self) -> str:
        if self.cell.startswith("fertility/"):
            return "fertility"
        return "english" if self.language == ENGLISH else "languages"

    @property
    def task(self) -> str:
        """Cells are averaged only within one benchmark, direction and way of running it."""
        benchmark, _, name = self.cell.partition("/")
        variant, at, label = name.partition("@")
        direction = " from English" if f"{ENGLISH}-" in variant else ""
        direction = " into English" if variant.endswith(f"-{ENGLISH}") else direction
        return f"{benchmark}{at}{label}{direction}"


@dataclass(frozen=True, kw_only=True)
class Average:
    task: str
    metric: str
    group: str
    cells: int
    old: float
    new: float

    @property
    def change(self) -> float:
        return self.new - self.old


@dataclass(frozen=True, kw_only=True)
class Comparison:
    old_model: str
    new_model: str
    notices: list[str]
    # Largest gain first.
    changes: list[CellChange]
    # The reason, by cell id.
    not_comparable: dict[str, str]

    def section(self, name: str) -> list[CellChange]:
        return [change for change in self.changes if change.section == name]

    def averages(self, by: Grouping) -> list[Average]:
        """Every cell counts alike. English and fertility stay out."""
        groups = defaultdict(list)
        for change in self.section("languages"):
            group = "" if by == "benchmark" else getattr(language(change.language), by)
            groups[change.task, change.metric, group].append(change)
        return [
            Average(
                task=task,
                metric=metric,
                group=group,
                cells=len(changes),
                old=fmean(change.old for change in changes),
                new=fmean(change.new for change in changes),
            )
            for (task, metric, group), changes in sorted(groups.items())
        ]

    def averages_table(self, by: Grouping) -> Table:
        rows = [
            [each.task, each.group, _metric(each.metric), f"{each.cells:,}", *_scores(each)]
            for each in self.averages(by)
        ]
        return Table(["benchmark", by, "metric", "cells", "old", "new", "change"], rows)

    def not_comparable_table(self) -> Table:
        by_reason = grouped(self.not_comparable, self.not_comparable.__getitem__)
        rows = [[some(cells), reason] for reason, cells in by_reason.items()]
        return Table(["cells", "reason"], rows)


def changes_table(changes: Iterable[CellChange]) -> Table:
    rows = [
        [
            change.cell,
            language(change.language).name,
            _metric(change.metric),
            f"{change.n:,}",
            *_scores(change),
            " to ".join(formats.signed(end, change.metric) for end in change.interval or ()),
        ]
        for change in changes
    ]
    header = ["cell", "language", "metric", "items", "old", "new", "change", "95% interval"]
    return Table(header, rows)


def _metric(name: str) -> str:
    return name if queries.higher_is_better(name) else f"{name} (lower is better)"


def _scores(scores: CellChange | Average) -> list[str]:
    old, new = (formats.figure(scores.metric, each) for each in (scores.old, scores.new))
    return [old, new, formats.signed(scores.change, scores.metric)]
