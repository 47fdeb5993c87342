"""What the evidence shows. A finding becomes a check once it is known whether it is excused."""

from dataclasses import replace
from typing import NamedTuple

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import counts_of
from glotgate.metrics.base import Metric
from glotgate.stats.effects import Evidence, number_clusters, weigh
from glotgate.stats.figures import NEGLIGIBLE, Figures
from glotgate.stats.paired import default_margin, items_needed, paired_test
from glotgate.stats.signflip import Floats, Integers
from glotgate.verdict.outcomes import BLOCKING, Check, CheckKind, Excuse, Found
from glotgate.verdict.scale import Scale


class Finding(NamedTuple):
    kind: CheckKind
    metric: str
    figures: Figures
    found: Found
    items_needed: int | None = None

    def as_check(self, subject: str, excuse: Excuse | None = None) -> Check:
        return Check(
            **vars(self.figures),
            kind=self.kind,
            subject=subject,
            metric=self.metric,
            status=excuse if excuse and self.found in BLOCKING else self.found,
            items_needed=self.items_needed,
        )


def clusters_of(pairing: Pairing) -> Integers:
    return number_clusters([item["cluster"] for item in pairing.old], {})


def weighed(pairing: Pairing, metric: Metric) -> tuple[Evidence, Floats]:
    """The evidence on a metric, and each item's effect."""
    old, new = counts_of(pairing.old, metric.name), counts_of(pairing.new, metric.name)
    return weigh(metric, old, new, clusters_of(pairing))


def paired_finding(
    kind: CheckKind,
    metric: Metric,
    evidence: Evidence,
    scale: Scale,
    alpha: float,
    margin: float | None,
    *,
    strict: bool = False,
) -> Finding:
    """The paired test. No margin means the default. `strict` needs a larger drop ruled out."""
    usual = default_margin(metric, evidence.old)
    margin = usual if margin is None else min(margin, max(usual, scale.ruin))
    figures = paired_test(metric, evidence, alpha, margin)
    if figures.is_proved_worse:
        return Finding(kind, metric.name, figures, "fail")
    if scale.room <= margin + NEGLIGIBLE:
        figures = replace(figures, detectable=None)
    if scale.is_large(figures.drop, margin):
        return Finding(kind, metric.name, figures, "undecided", items_needed(evidence, alpha))
    if strict and not figures.is_proved_within_margin:
        return Finding(kind, metric.name, figures, "unproven")
    found: Found = "underpowered" if figures.detectable is None else "pass"
    return Finding(kind, metric.name, figures, found)


def hard_limit(metric: str, figures: Figures, limit: float) -> Finding:
    """The same drop against a limit that holds whether or not chance could explain it."""
    figures = replace(figures, p=None, alpha=None, bound=limit, detectable=limit)
    broken = figures.drop > limit + NEGLIGIBLE
    return Finding("max_drop", metric, figures, "fail" if broken else "pass")


def fixed_limit(metric: str, score: float, bound: float, *, higher_is_better: bool) -> Finding:
    """A floor or a ceiling, which needs no golden."""
    beyond = bound - score if higher_is_better else score - bound
    figures = Figures(new=score, higher_is_better=higher_is_better, bound=bound)
    return Finding("floor", metric, figures, "fail" if beyond > NEGLIGIBLE else "pass")
