"""Several candidates against one baseline: their table, their plot, and the one to choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from glotgate.report import causes, phrasing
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

    @property
    def likelihood_rises(self) -> list[float]:
        checks = filter(None, map(phrasing.likelihood_check, self.outcome.cells))
        return [100 * check.drop / check.old for check in checks if check.old]

    @property
    def score_drops(self) -> list[float]:
        checks = filter(None, map(phrasing.main_check, self.outcome.cells))
        return [check.drop for check in checks if phrasing.is_percent(check.metric)]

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
        verdict = worst(
            [*(each.verdict for each in cells), verdict_of(pools, [] if cells else ["-"])]
        )
        return "waived" if verdict == "pass" and any(cell.waiver for cell in cells) else verdict


class Point(NamedTuple):
    """A candidate in the plot. Positions are percentages of its width and height."""

    candidate: Candidate
    damage: float
    x: float
    y: float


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
        return "mean rise in bits per byte, %" if self.by_likelihood else "mean drop in score"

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
                f"Not gated: {phrasing.some(self.waiting)}."
            )
        if (best := self.smallest_passing) is None:
            return "No candidate passes."
        if best.outcome.model_bytes is None:
            return f"The least damaged candidate that passes is {best.name}. Sizes are unknown."
        return f"The smallest candidate that passes is {best.name} ({best.size})."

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
            notes += [f"{each.name}: {phrasing.shorten(text, 300)}" for text in said]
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
            [self.damage_name, *(phrasing.signed(self.damage(one)) for one in each)],
        ]
        rows += [
            [f"{phrasing.language_name(code)} ({code})", *(one.entry(code) for one in each)]
            for code in self.languages
        ]
        return Table(["candidate", *(one.name for one in each)], rows)

    def points(self) -> list[Point]:
        known = [
            (each, size, damage)
            for each in self.candidates
            if (size := each.outcome.model_bytes) and (damage := self.damage(each)) is not None
        ]
        # Damage spans orders of magnitude, and may be below zero.
        heights = [0.0, *(math.asinh(damage) for _, _, damage in known)]
        low, span = min(heights), max(heights) - min(heights) or 1.0
        widest = max((size for _, size, _ in known), default=1)
        return [
            Point(each, damage, 100 * size / widest, 100 * (math.asinh(damage) - low) / span)
            for each, size, damage in known
        ]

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
