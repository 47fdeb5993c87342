"""Each tensor's part of the divergence: estimated for all, and measured for the top few.

The divergence is the integral of its slope along the line from the approved weights to the new
ones, and that slope is a sum over tensors (integrated gradients; Sundararajan et al., arXiv
1703.01365). One point, halfway, is exact while the divergence grows as a square.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from numpy.polynomial.legendre import leggauss

from glotgate.errors import GlotgateError
from glotgate.explain.blend import Blend
from glotgate.explain.opening import release
from glotgate.explain.passages import Passages
from glotgate.models.interface import Likelihood
from glotgate.models.local.failures import is_out_of_memory

SWAPS = 3
# Below this, a divergence is the arithmetic's own rounding.
NO_DIVERGENCE = 1e-5
# More points are taken while the estimates miss the measured divergence by over this share.
POINTS, TOLERANCE = (1, 4), 0.3

# In nats a token, by language and then by tensor.
Nats = dict[str, dict[str, float]]
Progress = Callable[[str], None]


@dataclass
class Blame:
    kl: dict[str, float] = field(default_factory=dict)
    estimates: Nats = field(default_factory=dict)
    swaps: Nats = field(default_factory=dict)
    # Of each language's texts: under the approved weights, and under the new.
    before: dict[str, list[Likelihood]] = field(default_factory=dict)
    after: dict[str, list[Likelihood]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def total(self, name: str) -> float:
        return sum(own[name] for own in self.estimates.values())


def blame(blend: Blend, texts: Mapping[str, Passages], say: Progress, swaps: int = SWAPS) -> Blame:
    """`blend` starts at the approved weights."""
    found = Blame()
    say("measuring the divergence")
    found.before = {code: text.approve(blend.model) for code, text in texts.items()}
    blend.move(1)
    for code, text in texts.items():
        found.kl[code], found.after[code] = text.measure(blend.model)
    if not all(map(math.isfinite, found.kl.values())):
        raise GlotgateError("The weights give logits that are not numbers. Try --dtype float32.")
    found.estimates = {code: dict.fromkeys(blend.changed, 0.0) for code in texts}
    moved = {code: text for code, text in texts.items() if found.kl[code] > NO_DIVERGENCE}
    if not moved or not blend.changed:
        return found
    if by_gradient := _by_gradient(blend, moved, found.kl, say):
        found.estimates |= by_gradient
        top = sorted(blend.changed, key=found.total, reverse=True)[:swaps]
        found.swaps = _by_swaps(blend, moved, found.kl, top, say)
    else:
        release()
        found.notes.append("No backward pass was possible here, so every tensor was swapped.")
        found.swaps = _by_swaps(blend, moved, found.kl, list(blend.changed), say)
        found.estimates |= found.swaps
    return found


def _by_gradient(
    blend: Blend, texts: Mapping[str, Passages], kl: Mapping[str, float], say: Progress
) -> Nats | None:
    """None where the gradients do not fit, do not exist, or overflow."""
    nats: Nats = {}
    try:
        for points in POINTS:
            nats |= _integrated(blend, texts, points, say)
            misses = {code: abs(sum(nats[code].values()) / kl[code] - 1) for code in texts}
            texts = {code: texts[code] for code in texts if not misses[code] <= TOLERANCE}
            if not texts:
                break
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error) or isinstance(error, NotImplementedError):
            return None
        raise
    return nats if all(math.isfinite(sum(own.values())) for own in nats.values()) else None


def _integrated(blend: Blend, texts: Mapping[str, Passages], points: int, say: Progress) -> Nats:
    nats = {code: dict.fromkeys(blend.changed, 0.0) for code in texts}

    def add(code: str, weight: float, name: str, slope: float) -> None:
        nats[code][name] += weight * slope

    for node, weight in zip(*(each.tolist() for each in leggauss(points)), strict=True):
        blend.move(place := (node + 1) / 2)
        for code, text in texts.items():
            say(f"gradients in {code}, {place:.0%} of the way to the new weights")
            with blend.slopes(partial(add, code, weight / 2)):
                text.backward(blend.model)
    return nats


def _by_swaps(
    blend: Blend,
    texts: Mapping[str, Passages],
    kl: Mapping[str, float],
    names: list[str],
    say: Progress,
) -> Nats:
    nats: Nats = {code: {} for code in texts}
    if names:
        blend.move(1)
    for name in names:
        say(f"putting back {name}")
        blend.move(0, [name])
        for code, text in texts.items():
            nats[code][name] = kl[code] - text.measure(blend.model)[0]
        blend.move(1, [name])
    return nats
