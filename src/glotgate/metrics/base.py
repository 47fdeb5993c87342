"""The two halves of a metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Counts = tuple[float, ...]
Normalization = Literal["nfc", "none"]


@dataclass(frozen=True)
class Metric:
    """Turns summed counts into a score. It needs no text, so stored counts can be gated."""

    name: str
    # Takes fractional totals too: the paired test evaluates it between two runs.
    score: Callable[[Sequence[float]], float]
    higher_is_better: bool = True
    # False for a metric that is not on 0-100, such as an edit distance.
    percent: bool = True
    # The 0-100 metric that stands in for this one in pooled checks.
    pooled_as: str | None = None
    # Every item moves a little whenever the model changes.
    graded: bool = False
    # Its own default margin, where sound models differ by several points. It then enters no pool.
    margin: float | None = None


@dataclass(frozen=True)
class Counter:
    """Reduces one output and its references to counts."""

    # Every setting behind the counts. Scores with different signatures are not comparable.
    signature: str
    # A user's metric may also take `row` and `golden`, by name.
    count: Callable[..., Counts]
