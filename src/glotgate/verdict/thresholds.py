"""Each check's threshold. It follows from the golden, so selecting tests changes none."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from glotgate.golden.record import Header
from glotgate.stats.false_alarms import split
from glotgate.tasks.likelihood import BITS_PER_BYTE
from glotgate.verdict.policy import Policy

PoolKey = tuple[Literal["benchmark", "language"], str]
_EARLY_LOOKS_PER_CELL = 2


class Thresholds:
    def __init__(self, golden: Iterable[Header], policy: Policy) -> None:
        ruled = ((cell, policy.for_cell(cell)) for cell in golden)
        blocking = [(cell, rules) for cell, rules in ruled if not rules.advisory]
        sizes = Counter(key for cell, rules in blocking if rules.pooled for key in pools_of(cell))
        pools = [key for key, size in sizes.items() if is_worth_pooling(key, size, policy)]
        tests: dict[str, int] = {
            "score": len(blocking),
            "early": _EARLY_LOOKS_PER_CELL * len(blocking),
            # All of one cell's symptoms share one threshold.
            "symptoms": sum(bool(cell.health) for cell, _ in blocking),
            "likelihood": sum(
                BITS_PER_BYTE in cell.signatures and rules.metric.name != BITS_PER_BYTE
                for cell, rules in blocking
            ),
            **Counter(str(kind) for kind, _ in pools),
        }
        each = split(policy.false_alarm, tests)
        self.pools: dict[PoolKey, float] = {key: each[key[0]] for key in pools}
        self.score, self.likelihood = each["score"], each["likelihood"]
        self.symptoms, self.early = each["symptoms"], each["early"]


def pools_of(cell: Header) -> tuple[PoolKey, PoolKey]:
    return ("benchmark", cell.benchmark), ("language", cell.language)


def is_worth_pooling(key: PoolKey, cells: int, policy: Policy) -> bool:
    """A pool of one would repeat that cell's check, unless the policy asks more of it."""
    return cells > 1 or policy.for_pool(*key).asked_for
