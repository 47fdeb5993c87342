"""Checks over many cells, which see a small drop that is everywhere.

A pool's score is the mean of its cells'. Translations of one source item err together, so their
effects are summed and take one coin between them. So do all uses of one sentence in one language.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import Header
from glotgate.metrics.base import Metric
from glotgate.metrics.registry import METRICS
from glotgate.stats.effects import Evidence, number_clusters
from glotgate.stats.paired import decide
from glotgate.stats.signflip import Integers
from glotgate.verdict.limits import Scale, for_release, with_doubts
from glotgate.verdict.outcomes import Check
from glotgate.verdict.policy import Policy, PoolRules
from glotgate.verdict.thresholds import PoolKey, Thresholds, is_worth_pooling, pools_of


@dataclass(frozen=True)
class PoolMember:
    """What one cell brings to its pools."""

    metric: str
    evidence: Evidence
    items: int
    # For each of its pools, the names of its clusters there. One text each, to stay small.
    clusters: Mapping[PoolKey, str]
    # Whether it has a hard limit that could trip.
    covered: bool

    @classmethod
    def of(cls, cell: Header, pairing: Pairing, metric: Metric, *, covered: bool) -> Self:
        in_corpus, in_language = {}, {}
        for item in pairing.new:
            if (cluster := item["cluster"]) not in in_corpus:
                in_corpus[cluster] = ascii(f"{cell.corpus}/{cluster}")
                in_language[cluster] = item.get("sentence") or in_corpus[cluster]
        names = ("\n".join(each.values()) for each in (in_corpus, in_language))
        clusters = dict(zip(pools_of(cell), names, strict=True))
        return cls(metric.name, pairing.weigh(metric)[0], len(pairing.new), clusters, covered)

    @property
    def higher_is_better(self) -> bool:
        return METRICS[self.metric].higher_is_better


def pooled_checks(
    members: Iterable[PoolMember], policy: Policy, thresholds: Thresholds, *, release: bool
) -> list[Check]:
    """A check per benchmark and per language."""
    pools = defaultdict(list)
    for member in members:
        for key in member.clusters:
            pools[key].append(member)
    return [
        _check(key, members, thresholds.pools[key], policy.for_pool(*key), release)
        for key, members in sorted(pools.items())
        if key in thresholds.pools and is_worth_pooling(key, len(members), policy)
    ]


def _check(
    key: PoolKey, members: Sequence[PoolMember], alpha: float, rules: PoolRules, release: bool
) -> Check:
    kind, subject = key
    metric = _shared_metric(members)
    evidence = _combined(key, members, metric)
    check = replace(decide(metric, evidence, alpha, rules.pooled_margin, subject), kind=kind)
    # A mean can hide an error rate above 100, so it says nothing of how far the pool could fall.
    check = with_doubts(check, evidence, Scale(np.inf), sum(each.items for each in members))
    if rules.strict and check.verdict == "pass" and not _rules_out(check, rules.pooled_margin):
        return replace(check, verdict="incomplete")
    return for_release(check, covered=all(each.covered for each in members)) if release else check


def _rules_out(check: Check, margin: float) -> bool:
    if check.interval is None:
        return False
    lowest, highest = check.interval
    return (-lowest if check.higher_is_better else highest) <= margin


def _shared_metric(members: Sequence[PoolMember]) -> Metric:
    if len({member.metric for member in members}) == 1:
        return METRICS[members[0].metric]
    rising = any(member.higher_is_better for member in members)
    return Metric("mean score" if rising else "mean error", fmean, higher_is_better=rising)


def _combined(key: PoolKey, members: Sequence[PoolMember], metric: Metric) -> Evidence:
    def facing(member: PoolMember, score: float) -> float:
        """An error rate among scores counts as 100 minus itself."""
        return score if member.higher_is_better == metric.higher_is_better else 100 - score

    cells = len(members)
    each = [member.evidence for member in members]
    known: dict[Hashable, int] = {}
    clusters: list[Integers] = [
        number_clusters(member.clusters[key].split("\n"), known) for member in members
    ]
    weights = np.concatenate([cell.effects for cell in each])
    return Evidence(
        old=fmean(facing(member, member.evidence.old) for member in members),
        new=fmean(facing(member, member.evidence.new) for member in members),
        effects=np.bincount(np.concatenate(clusters), weights=weights) / cells,
        at_stake=frozenset(
            int(numbers[at])
            for numbers, cell in zip(clusters, each, strict=True)
            for at in cell.at_stake
        ),
        item_weight=fmean(cell.item_weight for cell in each) / cells,
        cluster_weight=fmean(cell.cluster_weight for cell in each) / cells,
        lost=sum(cell.lost for cell in each),
        gained=sum(cell.gained for cell in each),
    )
