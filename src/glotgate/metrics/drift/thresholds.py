"""How high a measure of drift must be to count, learned from the cell's references."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Threshold:
    """Measures are averages over a text, so a shorter text has to stand out further."""

    floor: float
    usual: float = -math.inf
    spread: float = 0.0
    # A text longer than the references gets no lower threshold: its style may differ throughout.
    longest: float = 1.0

    def for_size(self, size: int) -> float:
        return max(self.floor, self.usual + self.spread / math.sqrt(min(size, self.longest)))


def learn_threshold(
    measures: Sequence[float], sizes: Sequence[int], share: float, floor: float, gap: float
) -> Threshold:
    """One that `share` of the references stay under, at least `gap` above their median."""
    if not measures:
        return Threshold(floor)
    usual, longest = float(np.median(measures)), float(np.quantile(sizes, 0.75))
    excess = (np.array(measures) - usual) * np.sqrt(np.minimum(sizes, longest))
    spread = float(np.quantile(excess, share, method="higher"))
    return Threshold(max(floor, usual + gap), usual, spread, longest)
