"""Tables of text, for a terminal or for Markdown."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from glotgate.grouping import grouped
from glotgate.report import formats, phrasing, queries
from glotgate.verdict.outcomes import CellOutcome, Check

MARKDOWN_WIDTH = 600
_FIGURE = re.compile(r"[-+]?[\d,.]+(e[-+]\d+|%)?( to [-+]?[\d.]+%?)?|none|")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def as_text(self) -> list[str]:
        return self._lines("simple", formats.printable)

    def as_markdown(self) -> list[str]:
        return self._lines("pipe", markdown)

    def filled(self) -> "Table":
        """Without the columns that have nothing in them."""
        kept = [at for at in range(len(self.header)) if any(row[at] for row in self.rows)]
        rows = [[row[at] for at in kept] for row in self.rows]
        return Table([self.header[at] for at in kept], rows)

    def first(self, most: int) -> "Table":
        return Table(self.header, self.rows[:most])

    def sides(self) -> list[str]:
        """Figures are set to the right."""
        columns = zip(*self.rows, strict=True)
        return ["right" if all(map(_FIGURE.fullmatch, texts)) else "left" for texts in columns]

    def _lines(self, style: str, escape: Callable[[str], str]) -> list[str]:
        from tabulate import tabulate

        if not self.rows:
            return []
        table = self.filled()
        rows = [
            [text if _FIGURE.fullmatch(text) else escape(text) for text in row]
            for row in table.rows
        ]
        header = [escape(text) if text else text for text in table.header]
        drawn = tabulate(rows, header, style, colalign=table.sides(), disable_numparse=True)
        return [line.rstrip() for line in drawn.split("\n")]


def write_csv(rows: Iterable[Iterable[object]]) -> None:
    """To the standard output."""
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_inert_in_sheet, row) for row in rows)


def _inert_in_sheet(value: object) -> object:
    """A spreadsheet would run text that opens like a formula."""
    if isinstance(value, str):
        text = formats.printable(value)
        formula = text.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{text}" if formula and not re.fullmatch(r"[-+]\d+\.\d+", text) else text
    return round(value, 6) if isinstance(value, float) else value


def markdown(text: str) -> str:
    """Text that stays text on GitHub and GitLab: no markup, link, mention or reference."""
    text = formats.shorten(formats.printable(" ".join(text.split())), MARKDOWN_WIDTH)
    # A bar ends a table's cell even inside a code span.
    text = re.sub(r"`[^`]+`|\S+", _inert, text.replace("|", "¦"))
    # Neighbours share one span, so that a command or a setting can be copied.
    return re.sub(r"`[^`]+`(?: `[^`]+`)*", lambda run: f"`{run[0].replace('`', '')}`", text)


def _inert(match: re.Match[str]) -> str:
    """Only a code span stops mentions and bare links, so any doubtful word goes in one."""
    word = match[0]
    if re.fullmatch(r"`[^`]+`|->|(?!.*(?i:www\.|:/|\b_|_\b))[\w(,.;][\w,.;:()%/'+-]*", word):
        return word
    return "`" + word.replace("`", "'") + "`"


def of_cells(cells: Iterable[CellOutcome]) -> Table:
    rows = [
        [
            cell.id,
            f"{cell.n:,}" if queries.scored_metric(cell) else "",
            queries.scored_metric(cell),
            formats.figure(cell.primary, cell.old_metrics.get(queries.scored_metric(cell))),
            formats.figure(cell.primary, queries.new_score(cell)),
            formats.signed(queries.change(cell), cell.primary),
            phrasing.detectable(queries.main_check(cell)),
            phrasing.percent_change(queries.likelihood_check(cell)),
            phrasing.status(cell),
        ]
        for cell in cells
    ]
    header = ["cell", "items", "metric", "golden", "score", "change", "detectable"]
    return Table([*header, "bits per byte", "verdict"], rows)


def of_metrics(cells: Iterable[CellOutcome]) -> Table:
    rows = [
        [
            cell.id,
            f"{cell.n:,}",
            f"{name} (gated)" if name == cell.primary else name,
            formats.figure(name, old := cell.old_metrics.get(name)),
            formats.figure(name, score),
            "" if old is None else formats.signed(score - old, name),
        ]
        for cell in cells
        for name, score in cell.metrics.items()
    ]
    return Table(["cell", "items", "metric", "golden", "score", "change"], rows)


def of_groups(cells: Iterable[CellOutcome]) -> Table:
    rows = [
        [cell.id, group, cell.primary or "", formats.score(score)]
        for cell in cells
        for group, score in cell.groups.items()
    ]
    return Table(["cell", "group", "metric", "score"], rows)


def of_benchmarks(cells: Iterable[CellOutcome]) -> Table:
    """Macro averages, which stand in for the cells when those are too many to read."""
    groups = grouped(cells, lambda cell: (cell.benchmark, cell.primary or ""))
    header = ["benchmark", "metric", "cells", "not passed"]
    header += ["mean score", "mean change", "median detectable"]
    return Table(header, [[*key, *_averages(group)] for key, group in sorted(groups.items())])


def _averages(cells: list[CellOutcome]) -> list[str]:
    scores = [value for value in map(queries.new_score, cells) if value is not None]
    changes = [value for value in map(queries.change, cells) if value is not None]
    checks = filter(None, map(queries.main_check, cells))
    drops = [check.detectable for check in checks if check.detectable is not None]
    return [
        f"{len(cells):,}",
        f"{sum(cell.verdict != 'pass' for cell in cells):,}",
        formats.score(fmean(scores) if scores else None),
        formats.signed(fmean(changes) if changes else None),
        formats.score(median(drops) if drops else None),
    ]


def of_checks(checks: Iterable[Check]) -> Table:
    rows = [
        [
            check.subject,
            check.metric,
            formats.signed(check.change),
            " to ".join(map(formats.signed, check.interval or ())),
            "" if check.p is None else f"{check.p:.2g}",
            phrasing.detectable(check),
            phrasing.status(check),
        ]
        for check in checks
    ]
    header = ["pooled over", "metric", "change", "95% interval", "p", "detectable", "verdict"]
    return Table(header, rows)
