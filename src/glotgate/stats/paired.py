"""The paired check: did the score drop by more than the margin, and by more than chance?"""

import math
from statistics import NormalDist

import numpy as np

from glotgate.metrics.base import Metric
from glotgate.stats.effects import Evidence
from glotgate.stats.figures import NEGLIGIBLE, Figures
from glotgate.stats.signflip import fewest_losses, lower_tail

_ENOUGH_CHANGES = 10


def default_margin(metric: Metric, old_score: float) -> float:
    """Its own, or one point on 0-100. A metric on another scale gets 1% of the old score."""
    if metric.margin is not None:
        return metric.margin
    return 1.0 if metric.percent else abs(old_score) / 100


def drop_of(metric: Metric, old: float, new: float) -> float:
    """How much worse the score got, whichever way the metric runs."""
    return old - new if metric.higher_is_better else new - old


def paired_test(metric: Metric, evidence: Evidence, alpha: float, margin: float) -> Figures:
    drop = drop_of(metric, evidence.old, evidence.new)
    p = lower_tail(evidence.effects)
    failed = drop > margin + NEGLIGIBLE and p <= alpha
    detectable = _detectable(metric, evidence, alpha, margin)
    # It is an estimate, which must not contradict what has just been decided.
    if failed:
        detectable = min(detectable or drop, drop)
    elif detectable is not None:
        detectable = max(detectable, drop)
    return Figures(
        new=evidence.new,
        old=evidence.old,
        change=evidence.new - evidence.old,
        higher_is_better=metric.higher_is_better,
        interval=_interval(metric, evidence),
        p=p,
        alpha=alpha,
        bound=margin,
        detectable=detectable,
        lost=evidence.lost,
        gained=evidence.gained,
    )


def items_needed(evidence: Evidence, alpha: float) -> int:
    """For the same pattern of changes to be proved four times in five."""
    effects, normal = evidence.effects, NormalDist()
    seen = max(-float(effects.sum()) / max(float(np.linalg.norm(effects)), NEGLIGIBLE), 0.5)
    by_size = ((normal.inv_cdf(0.8) - normal.inv_cdf(alpha)) / seen) ** 2
    by_count = fewest_losses(alpha) / max(1, int((effects < -NEGLIGIBLE).sum()))
    return math.ceil(evidence.items * max(by_size, by_count, 1.25))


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
    variance += 2 * _imagined_change(metric, evidence) ** 2 + unexplained**2
    reach = float(stdtrit(clusters - 1, 0.975)) * math.sqrt(variance)
    top = 100.0 if metric.percent and metric.higher_is_better else math.inf
    lowest = max(evidence.new - reach, min(evidence.new, 0.0))
    highest = min(evidence.new + reach, max(evidence.new, top))
    return lowest - evidence.old, highest - evidence.old


def _imagined_change(metric: Metric, evidence: Evidence) -> float:
    """As large as the largest change, or larger while few have changed and many might yet."""
    sizes = np.abs(evidence.effects)
    changed = int((sizes > NEGLIGIBLE).sum())
    unseen = 0.0 if metric.graded else 1 - changed / min(len(sizes), _ENOUGH_CHANGES)
    return min(evidence.cluster_weight, max(float(sizes.max()), unseen * evidence.cluster_weight))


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
