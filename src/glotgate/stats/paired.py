"""The paired check: did the score drop by more than the margin, and by more than chance?"""

import math
from collections.abc import Hashable, Sequence
from statistics import NormalDist

import numpy as np

from glotgate.errors import GlotgateError
from glotgate.metrics.base import Counts, Metric
from glotgate.stats.effects import Evidence, number_clusters, weigh
from glotgate.stats.signflip import NEGLIGIBLE, Floats, fewest_losses, lower_tail
from glotgate.verdict.outcomes import Check

_ENOUGH_CHANGES = 10


def compare(
    metric: Metric,
    old_counts: Sequence[Counts] | Floats,
    new_counts: Sequence[Counts] | Floats,
    clusters: Sequence[Hashable],
    alpha: float,
    margin: float | None,
    subject: str,
) -> Check:
    """Compare two runs on the same items, in the same order. No margin means the default."""
    old, new = np.asarray(old_counts, dtype=float), np.asarray(new_counts, dtype=float)
    if not len(old) or old.shape != new.shape or len(old) != len(clusters):
        raise GlotgateError(f"{subject}: a paired check needs the same items in both runs.")
    if not (np.isfinite(old).all() and np.isfinite(new).all()):
        raise GlotgateError(f"{subject}: some counts of {metric.name} are not finite numbers.")
    evidence, _ = weigh(metric, old, new, number_clusters(clusters, {}))
    return decide(metric, evidence, alpha, margin, subject)


def default_margin(metric: Metric, old_score: float) -> float:
    """One point on 0-100. A metric on another scale gets 1% of the old score."""
    return 1.0 if metric.percent else abs(old_score) / 100


def drop_of(metric: Metric, old: float, new: float) -> float:
    """How much worse the score got, whichever way the metric runs."""
    return old - new if metric.higher_is_better else new - old


def decide(
    metric: Metric, evidence: Evidence, alpha: float, margin: float | None, subject: str
) -> Check:
    if margin is None:
        margin = default_margin(metric, evidence.old)
    drop = drop_of(metric, evidence.old, evidence.new)
    p = lower_tail(evidence.effects)
    failed = drop > margin + NEGLIGIBLE and p <= alpha
    detectable = _detectable(metric, evidence, alpha, margin)
    # It is an estimate, which must not contradict what has just been decided.
    if failed:
        detectable = min(detectable or drop, drop)
    elif detectable is not None:
        detectable = max(detectable, drop)
    return Check(
        kind="cell",
        subject=subject,
        metric=metric.name,
        verdict="fail" if failed else "pass",
        new=evidence.new,
        old=evidence.old,
        change=evidence.new - evidence.old,
        higher_is_better=metric.higher_is_better,
        interval=_interval(metric, evidence),
        p=p,
        alpha=alpha,
        bound=margin,
        detectable=detectable,
        underpowered=detectable is None,
        lost=evidence.lost,
        gained=evidence.gained,
    )


def _interval(metric: Metric, evidence: Evidence) -> tuple[float, float] | None:
    """A t interval over clusters, at 95%. One cluster gives none.

    As in Bonett and Price's interval for paired proportions, one imagined loss and one gain widen
    it, so that few changes never read as no error. Unlike theirs, it stays centred on the change.
    """
    from scipy.special import stdtrit

    clusters = len(evidence.effects)
    if clusters < 2:
        return None
    unexplained = drop_of(metric, evidence.old, evidence.new) + float(evidence.effects.sum())
    variance = clusters * float(evidence.effects.var(ddof=1))
    variance += 2 * _imagined_change(evidence) ** 2 + unexplained**2
    reach = float(stdtrit(clusters - 1, 0.975)) * math.sqrt(variance)
    top = 100.0 if metric.percent and metric.higher_is_better else math.inf
    lowest = max(evidence.new - reach, min(evidence.new, 0.0))
    highest = min(evidence.new + reach, max(evidence.new, top))
    return lowest - evidence.old, highest - evidence.old


def _imagined_change(evidence: Evidence) -> float:
    """A whole cluster's worth, until enough have changed to show how large changes get."""
    sizes = np.abs(evidence.effects)
    if (sizes > NEGLIGIBLE).sum() < _ENOUGH_CHANGES:
        return evidence.cluster_weight
    return min(evidence.cluster_weight, float(sizes.max()))


def _detectable(metric: Metric, evidence: Evidence, alpha: float, margin: float) -> float | None:
    """The drop that would just fail, on top of the churn seen. None if not even a total one."""
    room = evidence.old if metric.higher_is_better else math.inf
    needed = fewest_losses(alpha)
    if len(evidence.at_stake) < needed or room <= margin:
        return None
    effects = evidence.effects[np.abs(evidence.effects) > NEGLIGIBLE]
    squares = effects**2
    # Churn is the part of the changes that cancels out.
    churn = 2 * min(float(squares[effects > 0].sum()), float(squares[effects < 0].sum()))
    loss = evidence.item_weight
    if len(effects) >= needed:
        loss = float(squares.sum() / np.abs(effects).sum())
    # Solves drop = z * sqrt(churn + drop * loss): the losses that make a drop add variance too.
    z = NormalDist().inv_cdf(alpha)
    half = z**2 * loss / 2
    significant = half + math.sqrt(half**2 + z**2 * churn)
    return min(room, max(margin, significant, needed * loss))
