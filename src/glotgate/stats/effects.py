"""Sharing a change of score out among the items that caused it.

The midpoint of two runs' totals stays put when items are swapped between the runs. So effects
taken from the metric's slope there only change sign under a swap, as a sign-flip test needs,
whatever the metric.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from glotgate.metrics.base import Metric
from glotgate.stats.figures import NEGLIGIBLE
from glotgate.stats.signflip import Floats, Integers

# No threshold asks for more losses than this, so counting can stop there.
_ENOUGH_AT_STAKE = 48


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a paired test needs to know of two runs. A positive effect is for the better."""

    old: float
    new: float
    items: int
    # By cluster.
    effects: Floats
    # The positions of clusters that have something to lose; not all of them, where many do.
    at_stake: frozenset[int]
    # What the score moves by when one item, or one cluster, goes from all right to all wrong.
    item_weight: float
    cluster_weight: float
    lost: int
    gained: int


def number_clusters(clusters: Sequence[Hashable], known: dict[Hashable, int]) -> Integers:
    """Each cluster's position in `known`, to which new ones are added."""
    return np.array([known.setdefault(name, len(known)) for name in clusters], dtype=np.int64)


def weigh(metric: Metric, old: Floats, new: Floats, clusters: Integers) -> tuple[Evidence, Floats]:
    """The evidence in two runs' counts, a row per item, and each item's effect."""
    old_score, new_score = score(metric, old), score(metric, new)
    by_item = _item_effects(metric, old, new, clusters, new_score - old_score)
    if not metric.higher_is_better:
        by_item = -by_item
    effects = _by_cluster(by_item, clusters)
    full_scale = 100.0 if metric.percent else max(old_score, new_score, 1.0)
    evidence = Evidence(
        old=old_score,
        new=new_score,
        items=len(old),
        effects=effects,
        at_stake=_at_stake(metric, old, clusters),
        item_weight=full_scale / len(old),
        cluster_weight=full_scale / len(effects),
        lost=int((by_item < -NEGLIGIBLE).sum()),
        gained=int((by_item > NEGLIGIBLE).sum()),
    )
    return evidence, by_item


def score(metric: Metric, counts: Floats) -> float:
    return float(metric.score(counts.sum(axis=0).tolist()))


def _item_effects(
    metric: Metric, old: Floats, new: Floats, clusters: Integers, change: float
) -> Floats:
    linear = _linear_effects(metric, old, new)
    noise = float(np.linalg.norm(_by_cluster(linear, clusters)))
    if abs(change - linear.sum()) <= max(abs(change) / 2, noise, NEGLIGIBLE):
        return linear

    # The slope has missed the change. Emptying every output leaves precision as it was at the
    # midpoint, for one. Each item's own score sees that, and also only changes sign when swapped.
    def strength(effects: Floats) -> float:
        spread = float(np.linalg.norm(_by_cluster(effects, clusters)))
        return float(np.sign(change) * effects.sum()) / max(spread, NEGLIGIBLE)

    best = max(linear, _own_scores(metric, new) - _own_scores(metric, old), key=strength)
    return best * (change / float(best.sum())) if strength(best) >= 1 else linear


def _linear_effects(metric: Metric, old: Floats, new: Floats) -> Floats:
    differences = new - old
    midpoint = (old.sum(axis=0) + new.sum(axis=0)) / 2
    # Steps of one item's size never take a count below zero, and span a kink that it would.
    steps = np.diag(np.abs(differences).max(axis=0) / 2)
    slopes = np.zeros(len(midpoint))
    for at in np.flatnonzero(steps.diagonal() > NEGLIGIBLE):
        above, below = midpoint + steps[at], midpoint - steps[at]
        rise = metric.score(above.tolist()) - metric.score(below.tolist())
        slopes[at] = rise / (2 * steps[at, at])
    return differences @ slopes


def _own_scores(metric: Metric, counts: Floats) -> Floats:
    return np.array([metric.score(row) for row in counts.tolist()], dtype=float)


def _by_cluster(by_item: Floats, clusters: Integers) -> Floats:
    return np.bincount(clusters, weights=by_item).astype(float)


def _at_stake(metric: Metric, old: Floats, clusters: Integers) -> frozenset[int]:
    found: set[int] = set()
    for cluster, counts in zip(clusters.tolist(), old, strict=True):
        if not metric.higher_is_better or metric.score(counts.tolist()) > 0:
            found.add(cluster)
        if len(found) == _ENOUGH_AT_STAKE:
            break
    return frozenset(found)
