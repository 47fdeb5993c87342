"""The report's first view: each language's worst score, likelihood and symptom."""

import math
from collections import defaultdict
from dataclasses import dataclass

from glotgate.report import formats, phrasing, queries
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome

SIGNALS = ("score", "likelihood", "symptoms")
# A bar is full at this many margins. It grows with the logarithm, so that small damage shows.
FULL_BAR = 30.0


@dataclass(frozen=True)
class Signal:
    """The worst check of one kind in one language."""

    check: Check
    # None for the check of the language's cells together.
    cell: CellOutcome | None

    @property
    def margins(self) -> float:
        """How many times its margin it is worse by. A broken floor has no such size."""
        if self.check.kind == "floor":
            return FULL_BAR * (self.check.verdict == "fail")
        if self.check.bound is None:
            return 0.0
        unit = self.check.bound or (self.check.old or 0.0) / 100 or 1.0
        return max(0.0, self.check.drop / unit)

    @property
    def severity(self) -> tuple[bool, bool, bool, float]:
        check = self.check
        return check.status == "fail", check.blocks, check.verdict == "fail", self.margins

    @property
    def figure(self) -> str:
        check = self.check
        if queries.share_base(check):
            return phrasing.percent_change(check)
        return formats.score(check.new) if check.kind == "floor" else formats.signed(check.change)

    @property
    def caption(self) -> str:
        if self.cell is None:
            return f"{self.check.metric}, over all its cells"
        if self.check.kind == "health" and not self.check.change:
            return "no symptom changed"
        if self.check.status == "underpowered":
            return f"could not have failed, {self.cell.benchmark}"
        into = queries.drifted_into(self.cell, self.check)
        name = f"into {formats.language_name(into)}" if into else self.check.metric
        return f"{name.replace('_', ' ')}, {self.cell.benchmark}"


def bar_width(margins: float) -> float:
    """As a percentage of a full bar."""
    return round(100 * math.log1p(min(margins, FULL_BAR)) / math.log1p(FULL_BAR), 1)


def by_language(outcome: RunOutcome) -> dict[str, dict[str, Signal]]:
    """Worst language first. Languages with no comparison are left out."""
    rows: dict[str, dict[str, Signal]] = defaultdict(dict)

    def offer(language: str, kind: str, signal: Signal) -> None:
        if kind not in rows[language] or signal.severity > rows[language][kind].severity:
            rows[language][kind] = signal

    for cell in filter(queries.scored_metric, outcome.cells):
        for check in cell.checks:
            if check.kind not in ("floor", "max_drop") or check.verdict == "fail":
                offer(cell.language, queries.kind_of(check), Signal(check, cell))
    for check in queries.blocking(outcome.checks):
        if check.kind == "language":
            offer(check.subject, "score", Signal(check, None))
    worst = {code: max(each.severity for each in row.values()) for code, row in rows.items()}
    return {code: rows[code] for code in sorted(rows, key=worst.__getitem__, reverse=True)}
