"""How far a score can fall, and which falls are too large to pass unproved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import counts_of
from glotgate.metrics.base import Metric
from glotgate.metrics.ratios import error_rate
from glotgate.metrics.registry import METRICS
from glotgate.stats.figures import NEGLIGIBLE

# In points. An unproved drop of this much beyond the margin is undecided.
_FAR_BEYOND = 15.0
# So is the loss of a whole score of more than this. Less is what a weak model gets by luck.
_WORTH_KEEPING = 5.0
# The least default hard limit of a score with no upper bound.
_RUNAWAY = 10.0


@dataclass(frozen=True)
class Scale:
    old: float
    # The drop when every answer is wrong. Infinite where that has no one score.
    room: float
    # A hundredth of the way from all right to all wrong, in the metric's units.
    point: float = 1.0

    @classmethod
    def of(cls, metric: Metric, old: float, pairing: Pairing | None = None) -> Self:
        if metric.higher_is_better:
            return cls(old, old)
        if metric.percent:
            return cls(old, 100 - old if old < 100 or metric.score is not error_rate else math.inf)
        if pairing and metric.pooled_as in pairing.old[0]["counts"]:
            # An empty output is as far from its reference as that is long.
            length = float(counts_of(pairing.old, metric.pooled_as)[:, 1].mean())
            return cls(old, length - old if old < length else math.inf, length / 100)
        return cls(old, math.inf, (old if metric.graded else max(old, 1.0)) / 100)

    @property
    def ruin(self) -> float:
        """A drop that no margin tolerates: half of what there was to lose."""
        return max(_FAR_BEYOND * self.point, (self.old if math.isinf(self.room) else self.room) / 2)

    def is_large(self, drop: float, margin: float) -> bool:
        if drop >= self.room - NEGLIGIBLE and self.room > _WORTH_KEEPING * self.point:
            return True
        return drop > min(margin + _FAR_BEYOND * self.point, max(margin, self.ruin)) + NEGLIGIBLE

    def runaway_limit(self, margin: float) -> float:
        return max(self.old / 2, _RUNAWAY * self.point, 2 * margin)


def can_run_away(metric: Metric) -> bool:
    """Whether a few long outputs can move the score by any amount, and prove nothing."""
    return metric.score is error_rate or metric.pooled_as is not None


def is_no_better_than_empty(name: str, scores: Mapping[str, float]) -> bool:
    """Whether writing nothing would have given this error rate or distance, or a better one."""
    metric = METRICS[name]
    return can_run_away(metric) and scores.get(metric.pooled_as or name, 0.0) >= 100
