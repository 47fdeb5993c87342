"""The report's first view: each language's worst score, likelihood and symptom."""

import math
from collections import defaultdict
from dataclasses import dataclass

from glotgate.report import phrasing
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
        return max(0.0, -phrasing.gain(self.check) / unit)

    @property
    def severity(self) -> tuple[bool, bool, bool, float]:
        check = self.check
        return check.status == "fail", check.blocks, check.verdict == "fail", self.margins

    @property
    def width(self) -> float:
        return bar_width(self.margins)

    @property
    def figure(self) -> str:
        check = self.check
        if phrasing.share_base(check):
            return phrasing.percent_change(check)
        return phrasing.score(check.new) if check.kind == "floor" else phrasing.signed(check.change)

    @property
    def caption(self) -> str:
        if self.cell is None:
            return f"{self.check.metric}, over all its cells"
        if self.check.kind == "health" and not self.check.change:
            return "no symptom changed"
        if self.check.status == "underpowered":
            return f"could not have failed, {self.cell.benchmark}"
        into = phrasing.drifted_into(self.cell, self.check)
        name = f"into {phrasing.language_name(into)}" if into else self.check.metric
        return f"{name.replace('_', ' ')}, {self.cell.benchmark}"


def bar_width(margins: float) -> float:
    """As a percentage of a full bar."""
    return round(100 * math.log1p(min(margins, FULL_BAR)) / math.log1p(FULL_BAR), 1)


def by_language(outcome: RunOutcome) -> dict[str, dict[str, Signal]]:
    """Worst language first. Languages with no comparison are left out."""
    found: dict[str, dict[str, list[Signal]]] = defaultdict(lambda: defaultdict(list))
    for cell in outcome.cells:
        for check in cell.checks if phrasing.scored_metric(cell) else ():
            if check.kind not in ("floor", "max_drop") or check.verdict == "fail":
                found[cell.language][_kind_of(check)].append(Signal(check, cell))
    for check in phrasing.blocking(outcome.checks):
        if check.kind == "language":
            found[check.subject]["score"].append(Signal(check, None))
    rows = {
        language: {kind: max(each, key=lambda s: s.severity) for kind, each in signals.items()}
        for language, signals in found.items()
    }
    order = sorted(
        rows, key=lambda code: max(s.severity for s in rows[code].values()), reverse=True
    )
    return {code: rows[code] for code in order}


def _kind_of(check: Check) -> str:
    if phrasing.is_symptom(check):
        return "symptoms"
    return "likelihood" if check.metric in phrasing.LIKELIHOODS else "score"
