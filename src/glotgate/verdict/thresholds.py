"""Splitting a run's false-alarm rate over its checks, by Bonferroni's rule."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from glotgate.golden.record import Header
from glotgate.metrics.base import Metric
from glotgate.metrics.registry import METRICS
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict.policy import CellRules, Policy

PoolKey = tuple[Literal["benchmark", "language"], str]

# Cells have the rest. It is the benchmarks' pools that see a small drop in every cell.
_POOLED_SHARES = {"benchmark": 0.3, "language": 0.15}
_HEALTH_SHARE = 0.04
# Spent only where the policy gates likelihood, which is sharp enough to need little.
_LIKELIHOOD_SHARE = 0.1
# Kept for `--fail-fast` in every run, so that the flag moves no other threshold.
_EARLY_SHARE = 0.01
_EARLY_LOOKS_PER_CELL = 2


class Thresholds:
    """Each check's threshold. It follows from the golden, so selecting tests changes none."""

    def __init__(self, golden: Iterable[Header], policy: Policy) -> None:
        ruled = [(cell, policy.for_cell(cell)) for cell in golden]
        blocking = [(cell, rules) for cell, rules in ruled if not rules.advisory]
        sizes = Counter(
            key for cell, rules in ruled if pooled_metric(cell, rules) for key in pools_of(cell)
        )
        pools = [key for key, size in sizes.items() if is_worth_pooling(key, size, policy)]
        kinds = Counter(kind for kind, _ in pools)
        likelihoods = [
            rules
            for cell, rules in blocking
            if BITS_PER_BYTE in cell.signatures and rules.metric.name not in LIKELIHOOD_METRICS
        ]
        spent = _HEALTH_SHARE + _EARLY_SHARE + sum(_POOLED_SHARES[kind] for kind in kinds)
        spent += _LIKELIHOOD_SHARE * any(rules.gates_likelihood for rules in likelihoods)

        def each(share: float, checks: int) -> float:
            return policy.false_alarm * share / max(1, checks)

        self.pools: dict[PoolKey, float] = {
            key: each(_POOLED_SHARES[key[0]], kinds[key[0]]) for key in pools
        }
        # For all of one cell's symptoms together.
        self.health = each(_HEALTH_SHARE, sum(bool(cell.health) for cell, _ in blocking))
        self.likelihood = each(_LIKELIHOOD_SHARE, len(likelihoods))
        self.early = each(_EARLY_SHARE, _EARLY_LOOKS_PER_CELL * len(blocking))
        self.cell = each(1.0 if policy.scores_only else round(1 - spent, 9), len(blocking))


def pools_of(cell: Header) -> tuple[PoolKey, PoolKey]:
    return ("benchmark", cell.benchmark), ("language", cell.language)


def pooled_metric(cell: Header, rules: CellRules) -> Metric | None:
    """The 0-100 metric through which a cell enters pooled checks, if it does."""
    name = rules.metric.name if rules.metric.percent else rules.metric.pooled_as
    if rules.advisory or name is None or name not in cell.signatures:
        return None
    return METRICS[name]


def is_worth_pooling(key: PoolKey, cells: int, policy: Policy) -> bool:
    """A pool of one would repeat that cell's check, unless the policy asks more of it."""
    return cells > 1 or policy.for_pool(*key).asked_for
