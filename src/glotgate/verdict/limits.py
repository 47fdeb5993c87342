"""What the paired test cannot decide alone: fixed limits, and evidence that is too thin."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import Header, counts_of
from glotgate.metrics.base import Metric
from glotgate.metrics.ratios import error_rate
from glotgate.metrics.registry import METRICS
from glotgate.stats.effects import Evidence
from glotgate.stats.paired import drop_of
from glotgate.stats.signflip import NEGLIGIBLE, fewest_losses
from glotgate.verdict.outcomes import Check
from glotgate.verdict.policy import CellRules

# An unproved drop of this many points beyond the margin is undecided, and no pass.
FAR_BEYOND = 15.0
# The least default hard limit of a metric with no upper bound, in points.
RUNAWAY = 10.0


@dataclass(frozen=True)
class Scale:
    """How far a golden's score can fall."""

    # The drop when every answer is wrong. Infinite where that has no one score.
    room: float
    # A hundredth of the way from all right to all wrong, in the metric's units.
    point: float = 1.0

    @classmethod
    def of(cls, metric: Metric, old: float, pairing: Pairing | None = None) -> Self:
        if metric.higher_is_better:
            return cls(old)
        if metric.percent:
            return cls(100 - old if old < 100 or metric.score is not error_rate else math.inf)
        if pairing and metric.pooled_as in pairing.old[0]["counts"]:
            # An empty output is as far from its reference as that is long.
            length = float(counts_of(pairing.old, metric.pooled_as)[:, 1].mean())
            return cls(length - old if old < length else math.inf, length / 100)
        return cls(math.inf, max(old, 1.0) / 100)


def floor_checks(cell: Header, rules: CellRules) -> list[Check]:
    """The floor, or the ceiling of a metric that is better when lower."""
    metric = rules.metric
    bound = rules.floor if metric.higher_is_better else rules.ceiling
    if bound is None:
        return []
    score = cell.scores[metric.name]
    check = Check(
        kind="floor",
        subject=cell.id,
        metric=metric.name,
        verdict="fail" if drop_of(metric, bound, score) > NEGLIGIBLE else "pass",
        new=score,
        higher_is_better=metric.higher_is_better,
        bound=bound,
    )
    return [check]


def can_run_away(metric: Metric) -> bool:
    """Whether a few long outputs can move the score by any amount, and prove nothing."""
    return metric.score is error_rate or metric.pooled_as is not None


def is_no_better_than_empty(name: str, scores: Mapping[str, float]) -> bool:
    """Whether writing nothing would have given this error rate or distance, or a better one."""
    metric = METRICS[name]
    return can_run_away(metric) and scores.get(metric.pooled_as or name, 0.0) >= 100


def hard_limit_checks(paired: Check, rules: CellRules, scale: Scale) -> list[Check]:
    """The paired check's drop, significant or not. A score with no upper bound always has one."""
    metric, limit = rules.metric, rules.max_drop
    assert paired.old is not None
    if limit is None and (can_run_away(metric) or not metric.percent):
        limit = max(paired.old / 2, RUNAWAY * scale.point, 2 * (paired.bound or 0.0))
    if limit is None:
        return []
    check = replace(
        paired,
        kind="max_drop",
        verdict="fail" if paired.drop > limit + NEGLIGIBLE else "pass",
        p=None,
        alpha=None,
        bound=limit,
        detectable=limit,
        underpowered=False,
        undecided=False,
        items_needed=None,
    )
    return [check]


def is_covered(rules: CellRules, scale: Scale) -> bool:
    """Whether the policy has a hard limit that a model with every answer wrong would break."""
    return rules.max_drop is not None and rules.max_drop + NEGLIGIBLE < scale.room


def with_doubts(check: Check, evidence: Evidence, scale: Scale, items: int) -> Check:
    """Mark a passing check that could not have failed, or whose large drop is only unproved."""
    margin, drop = check.bound or 0.0, check.drop
    if check.verdict != "pass":
        return check
    if scale.room <= margin + NEGLIGIBLE:
        return replace(check, detectable=None, underpowered=True)
    if drop > margin + FAR_BEYOND * scale.point or drop >= scale.room - NEGLIGIBLE:
        return replace(check, undecided=True, items_needed=_items_needed(check, evidence, items))
    return check


def for_release(check: Check, *, covered: bool) -> Check:
    """A release is not approved by a check that could never fail, or by one that is undecided."""
    unproved = check.undecided or (check.underpowered and not covered)
    return replace(check, verdict="incomplete") if unproved else check


def _items_needed(check: Check, evidence: Evidence, items: int) -> int:
    """For the same pattern of changes to be proved four times in five."""
    alpha, normal = check.alpha or 0.05, NormalDist()
    effects = evidence.effects
    seen = max(-float(effects.sum()) / max(float(np.linalg.norm(effects)), NEGLIGIBLE), 0.5)
    by_size = ((normal.inv_cdf(0.8) - normal.inv_cdf(alpha)) / seen) ** 2
    by_count = fewest_losses(alpha) / max(1, int((effects < -NEGLIGIBLE).sum()))
    return math.ceil(items * max(by_size, by_count, 1.25))
