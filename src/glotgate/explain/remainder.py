"""How much of the candidate's real change its weights do not reproduce.

Servers give no logits, so this goes by the likelihood of each piece of the text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from glotgate.golden.pieces import aligned
from glotgate.models.interface import Likelihood

# Two ways of running the same float32 weights differ by less, in bits a piece.
ROUNDING = 0.003


@dataclass(frozen=True)
class Remainder:
    """Sums over pieces of text. The first two are of squared bits."""

    real: float = 0.0
    missed: float = 0.0
    pieces: int = 0
    old_bits: float = 0.0
    new_bits: float = 0.0

    def __add__(self, other: Self) -> Self:
        return type(self)(*(value + vars(other)[name] for name, value in vars(self).items()))

    @property
    def unexplained(self) -> float:
        rounding = self.pieces * ROUNDING**2
        return min(1.0, self.missed / max(self.real, rounding)) if self.missed > rounding else 0.0

    @property
    def bits_change(self) -> float:
        return 100 * (self.new_bits / self.old_bits - 1)


def remainder(*runs: Sequence[Likelihood]) -> Remainder:
    """The runs are the old and the new model as they really run, then as plain weights."""
    return sum(
        (
            Remainder((new - old) ** 2, (new - old - (after - before)) ** 2, 1, old, new)
            for same_text in zip(*runs, strict=True)
            for _, (old, new, before, after) in aligned(
                zip(each.lengths, each.bits, strict=True) for each in same_text
            )
        ),
        Remainder(),
    )
