"""A ratio of two totals, estimated from more and more texts until it is clear of a margin.

Each of the looks spends an equal part of an error rate (Bonferroni's rule), so the rate holds
wherever the run stops.
"""

import math
from dataclasses import dataclass
from typing import Self

from glotgate.stats.signflip import Floats

LOOKS = 2
# On each side of the interval, over all the looks.
_MISSES = 0.025
_FEWEST_TEXTS = 12
# How much one piece's divergence varies, over its mean. A few texts often show less, since most
# of it comes from rare pieces. bench/divergence.py measures it.
_LEAST_VARIATION = 2.5


def sizes_of_looks(texts: int) -> list[int]:
    """Each has twice the texts of the one before."""
    halved = (math.ceil(texts / 2**times) for times in range(LOOKS))
    return sorted({min(texts, max(size, _FEWEST_TEXTS)) for size in halved})


@dataclass(frozen=True)
class Estimate:
    value: float
    # The standard error, which is that of the logarithm where the losses are `skewed`.
    error: float
    texts: int
    skewed: bool = False

    @classmethod
    def of_ratio(cls, losses: Floats, wholes: Floats) -> Self:
        """A pair for each of two or more independent texts."""
        value, texts = float(losses.sum() / wholes.sum()), len(losses)
        squares = float(((losses - value * wholes) ** 2).sum())
        return cls(value, math.sqrt(squares * texts / (texts - 1)) / float(wholes.sum()), texts)

    @classmethod
    def of_divergence(cls, losses: Floats, wholes: Floats, pieces: int) -> Self:
        """For losses that are never negative, and have a long tail."""
        plain = cls.of_ratio(losses, wholes)
        if plain.value <= 0:
            return plain
        error = max(plain.error / plain.value, _LEAST_VARIATION / math.sqrt(pieces))
        return cls(plain.value, error, plain.texts, skewed=True)

    @property
    def interval(self) -> tuple[float, float]:
        """At 95% for all the looks together."""
        from scipy.special import stdtrit

        reach = self.error * float(stdtrit(self.texts - 1, 1 - _MISSES / LOOKS))
        if self.skewed:
            return self.value * math.exp(-reach), self.value * math.exp(reach)
        return self.value - reach, self.value + reach

    def p_beyond(self, margin: float) -> float:
        """The chance of so large an estimate at one look, if the truth were at the margin."""
        from scipy.special import stdtr

        if not self.error or (self.skewed and margin <= 0):
            return float(self.value <= margin)
        excess = math.log(self.value / margin) if self.skewed else self.value - margin
        return float(stdtr(self.texts - 1, -excess / self.error))
