"""Spending extra bytes where they remove the most divergence."""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    """Tensors that must share a type."""

    names: tuple[str, ...]
    share: float
    weights: int
    bits: float
    # The types that they could have, with the bits that each takes for a weight.
    types: Mapping[str, float]

    def cost(self, bits: float) -> float:
        return self.weights * (bits - self.bits) / 8

    def gain(self, bits: float) -> float:
        """Each further bit halves the rounding, and so quarters the divergence."""
        return self.share * (1 - math.pow(4, self.bits - bits))


@dataclass(frozen=True)
class Spending:
    raised: dict[str, str]
    cost: int
    gain: float


def spend(choices: Sequence[Choice], budget_bytes: float) -> Spending:
    """Take the step up that gains most for its bytes, until none fits."""
    taken: dict[int, str] = {}
    steps: list[tuple[float, int, str, float]] = []
    cost = 0.0

    def offer(at: int, bits: float) -> None:
        choice = choices[at]
        higher = [(more, kind) for kind, more in choice.types.items() if more > bits]
        if higher and choice.share > 0:
            more, kind = min(higher)
            price = choice.cost(more) - choice.cost(bits)
            heapq.heappush(
                steps, ((choice.gain(bits) - choice.gain(more)) / price, at, kind, price)
            )

    for at, choice in enumerate(choices):
        offer(at, choice.bits)
    while steps:
        _, at, kind, price = heapq.heappop(steps)
        if cost + price <= budget_bytes:
            taken[at], cost = kind, cost + price
            offer(at, choices[at].types[kind])
    gain = sum(choices[at].gain(choices[at].types[kind]) for at, kind in taken.items())
    # Shares that are negative are noise, and so is as much of the others.
    whole = max(1.0, sum(max(choice.share, 0) for choice in choices))
    raised = {name: kind for at, kind in taken.items() for name in choices[at].names}
    return Spending(raised, round(cost), gain / whole)
