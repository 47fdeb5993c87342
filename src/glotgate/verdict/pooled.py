"""Checks over many cells, which see a small drop that is everywhere.

A pool's score is the mean of its cells'. Translations of one source item err together, so their
effects are summed and take one coin between them. So do all uses of one sentence in one language.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Self

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import Header
from glotgate.metrics.base import Metric
from glotgate.metrics.registry import METRICS
from glotgate.stats.effects import Evidence, number_clusters
from glotgate.stats.signflip import Integers
from glotgate.verdict.findings import Finding, paired_finding, weighed
from glotgate.verdict.outcomes import Check
from glotgate.verdict.policy import PoolRules
from glotgate.verdict.scale import Scale
from glotgate.verdict.thresholds import PoolKey, is_worth_pooling, pools_of

if TYPE_CHECKING:
    from glotgate.verdict.cell import Gate


@dataclass(frozen=True)
class PoolMember:
    """What one cell brings to its pools."""

    metric: str
    evidence: Evidence
    # For each of its pools, the names of its clusters there. One text each, to stay small.
    clusters: Mapping[PoolKey, str]
    # Whether the golden does better there than a model that does not know the language.
    informed: bool

    @classmethod
    def of(cls, cell: Header, pairing: Pairing, metric: Metric, *, informed: bool) -> Self:
        in_corpus, in_language = {}, {}
        for item in pairing.new:
            if (cluster := item["cluster"]) not in in_corpus:
                in_corpus[cluster] = ascii(f"{cell.corpus}/{cluster}")
                in_language[cluster] = item.get("sentence") or in_corpus[cluster]
        names = ("\n".join(each.values()) for each in (in_corpus, in_language))
        clusters = dict(zip(pools_of(cell), names, strict=True))
        return cls(metric.name, weighed(pairing, metric)[0], clusters, informed)

    @property
    def higher_is_better(self) -> bool:
        return METRICS[self.metric].higher_is_better


def pooled_checks(members: Iterable[PoolMember], gate: "Gate") -> list[Check]:
    """A check per benchmark and per language."""
    pools = defaultdict(list)
    for member in members:
        for key in member.clusters:
            pools[key].append(member)
    thresholds, policy = gate.thresholds.pools, gate.policy
    return [
        _finding(key, members, thresholds[key], policy.for_pool(*key)).as_check(
            key[1], "accepted" if gate.recording else None
        )
        for key, members in sorted(pools.items())
        if key in thresholds and is_worth_pooling(key, len(members), policy)
    ]


def _finding(
    key: PoolKey, members: Sequence[PoolMember], alpha: float, rules: PoolRules
) -> Finding:
    metric = _shared_metric(members)
    evidence = _combined(key, members, metric)
    # A mean can hide an error rate above 100, so it says nothing of how far the pool could fall.
    scale = Scale(evidence.old, np.inf)
    return paired_finding(
        key[0], metric, evidence, scale, alpha, rules.pooled_margin, strict=rules.strict
    )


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
        items=sum(cell.items for cell in each),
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
