"""Several candidates against one baseline: their table, their plot, and the one to choose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from glotgate.errors import some
from glotgate.report import causes, formats, loss, phrasing, queries
from glotgate.report.charts import LossAxis, round_ticks
from glotgate.report.signals import Signal, by_language
from glotgate.report.tables import Table
from glotgate.verdict.outcomes import RunOutcome, verdict_of, worst


@dataclass(frozen=True)
class Candidate:
    # As the user gave it.
    name: str
    outcome: RunOutcome
    # Its own results folder, within the sweep's. None where it has none there.
    folder: str | None = None

    @property
    def size(self) -> str:
        size = self.outcome.model_bytes
        return "unknown" if size is None else f"{size / 1e6:,.{0 if size >= 1e7 else 2}f} MB"

    @cached_property
    def signals(self) -> dict[str, dict[str, Signal]]:
        return by_language(self.outcome)

    @cached_property
    def losses(self) -> dict[str, loss.LanguageLoss]:
        return loss.by_language(self.outcome)

    @property
    def likelihood_rises(self) -> list[float]:
        return [each.percent for each in self.losses.values()]

    @property
    def score_drops(self) -> list[float]:
        checks = filter(None, map(queries.main_check, self.outcome.cells))
        return [check.drop for check in checks if queries.is_percent(check.metric)]

    def entry(self, language: str) -> str:
        """The language's verdict and its worst figures, in a few words."""
        found = self.signals.get(language, {})
        if not found:
            return "not compared"
        labels = {"score": "score", "likelihood": "bits", "symptoms": "symptoms"}
        figures = [
            f"{labels[kind]} {found[kind].figure}"
            for kind in labels
            if kind in found and (kind != "symptoms" or found[kind].check.verdict != "pass")
        ]
        return f"{self.state(language)}: {', '.join(figures)}"

    def state(self, language: str) -> str:
        cells = [cell for cell in self.outcome.cells if cell.language == language]
        pools = [check for check in self.outcome.checks if check.subject == language]
        verdicts = [each.verdict for each in cells] or ["incomplete"]
        verdict = worst([*verdicts, verdict_of(pools, [])])
        return "waived" if verdict == "pass" and any(cell.waiver for cell in cells) else verdict


class Point(NamedTuple):
    """A candidate in the plot. Positions are percentages of its width and height."""

    candidate: Candidate
    damage: float
    x: float
    y: float


class Plot(NamedTuple):
    points: list[Point]
    # Positions and labels.
    across: list[tuple[float, str]]
    up: list[tuple[float, str]]
    # The margin's, where all that is plotted has the same.
    allowed: tuple[float, str] | None


@dataclass(frozen=True)
class Sweep:
    baseline: str
    candidates: Sequence[Candidate]
    # The names of those that are not gated yet. One of them may be smaller, so none is chosen.
    waiting: Sequence[str] = ()

    @cached_property
    def by_likelihood(self) -> bool:
        """Likelihood is the sharper measure of damage, where all that were compared have it."""
        compared = [each for each in self.candidates if each.signals]
        return bool(compared) and all(each.likelihood_rises for each in compared)

    @property
    def damage_name(self) -> str:
        return "mean rise in bits, %" if self.by_likelihood else "mean drop in score"

    def damage(self, candidate: Candidate) -> float | None:
        figures = candidate.likelihood_rises if self.by_likelihood else candidate.score_drops
        return fmean(figures) if figures else None

    @cached_property
    def smallest_passing(self) -> Candidate | None:
        """Among equals in size, the least damaged."""
        passing = [each for each in self.candidates if each.outcome.verdict == "pass"]

        def order(each: Candidate) -> tuple[float, float]:
            return each.outcome.model_bytes or float("inf"), self.damage(each) or 0.0

        return None if self.waiting else min(passing, key=order, default=None)

    @property
    def conclusion(self) -> str:
        if self.waiting:
            return (
                "The sweep has not finished: it is still going, or it was stopped. "
                f"Not gated: {some(self.waiting)}."
            )
        outcomes = [each.outcome for each in self.candidates if each.outcome.cells]
        partial = " this partial run" if outcomes and all(each.partial for each in outcomes) else ""
        if (best := self.smallest_passing) is None:
            return f"No candidate passes{partial}."
        passes = "passes this partial run" if best.outcome.partial else "passes"
        if accepted := best.outcome.max_loss:
            passes += f", with a loss of up to {accepted:g}% accepted,"
        if best.outcome.model_bytes is None:
            return f"The least damaged candidate that {passes} is {best.name}. Sizes are unknown."
        return f"The smallest candidate that {passes} is {best.name} ({best.size})."

    @property
    def foremost(self) -> Candidate | None:
        """The one to choose or, where none passes, the least damaged."""
        measured = [each for each in self.candidates if each.losses]
        nearest = min(measured, key=lambda each: max(each.likelihood_rises), default=None)
        return self.smallest_passing or nearest

    @property
    def languages(self) -> list[str]:
        """Those that most candidates fail in come first."""
        codes = {cell.language for each in self.candidates for cell in each.outcome.cells}
        failures = {c: sum(each.state(c) == "fail" for each in self.candidates) for c in codes}
        return sorted(codes, key=lambda code: (-failures[code], code))

    @property
    def notes(self) -> list[str]:
        notes = [each.outcome.notice for each in self.candidates if each.outcome.notice]
        if any(each.outcome.partial and each.outcome.verdict == "pass" for each in self.candidates):
            notes.append("These runs are partial, and do not cover the suite.")
        for each in self.candidates:
            said = [*causes.of(each.outcome)[:1], *phrasing.waivers(each.outcome)]
            if each.outcome.verdict == "pass" and each.outcome.untested:
                said.append(f"{phrasing.not_tested(each.outcome)}.")
            if accepted := loss.loss_to_accept(each.outcome):
                said.append(f"`--max-loss {accepted:g}` would accept its loss.")
            notes += [f"{each.name}: {formats.shorten(text, 300)}" for text in said]
        return list(dict.fromkeys(notes))

    @property
    def warnings(self) -> list[str]:
        """One that does not hold for every candidate names those that it is about."""
        about: dict[str, list[str]] = {}
        for each in self.candidates:
            for warning in phrasing.warnings(each.outcome):
                about.setdefault(warning, []).append(each.name)
        return [
            warning if len(names) == len(self.candidates) else f"{', '.join(names)}: {warning}"
            for warning, names in about.items()
        ]

    def table(self) -> Table:
        each = self.candidates
        rows = [
            ["verdict", *(one.outcome.verdict for one in each)],
            ["size on disk", *(one.size for one in each)],
            [self.damage_name, *(formats.signed(self.damage(one)) for one in each)],
        ]
        rows += [
            [f"{formats.language_name(code)} ({code})", *(one.entry(code) for one in each)]
            for code in self.languages
        ]
        return Table(["candidate", *(one.name for one in each)], rows)

    def plot(self) -> Plot:
        known = [
            (each, size, damage)
            for each in self.candidates
            if (size := each.outcome.model_bytes) and (damage := self.damage(each)) is not None
        ]
        margins = {one.allowed: one.margin for each, _, _ in known for one in each.losses.values()}
        label, margin = (
            margins.popitem() if self.by_likelihood and len(margins) == 1 else ("", None)
        )
        axis = LossAxis([margin, *(damage for _, _, damage in known)], "%" * self.by_likelihood)
        widest = max((size for _, size, _ in known), default=1)
        unit, scale = ("GB", 1e9) if widest >= 2e9 else ("MB", 1e6)
        return Plot(
            [
                Point(each, damage, 100 * size / widest, axis.at(damage))
                for each, size, damage in known
            ],
            [(100 * tick / widest, f"{tick / scale:,g} {unit}") for tick in round_ticks(0, widest)],
            axis.ticks,
            None if margin is None else (axis.at(margin), label),
        )

    def as_json(self) -> dict[str, Any]:
        best = self.smallest_passing
        return {
            "format": 1,
            "baseline": self.baseline,
            "smallest_passing": best.name if best else None,
            "waiting": list(self.waiting),
            "damage": "bits_per_byte" if self.by_likelihood else "score",
            "notes": self.notes,
            "warnings": self.warnings,
            "candidates": [
                {
                    "name": each.name,
                    "verdict": each.outcome.verdict,
                    "bytes": each.outcome.model_bytes,
                    "damage": self.damage(each),
                    "languages": {code: each.state(code) for code in self.languages},
                    "results": each.folder,
                }
                for each in self.candidates
            ],
        }
