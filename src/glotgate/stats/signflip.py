"""The tail of a sign-flip test: how often a coin per cluster gives a total as low as the one seen.

This is Fisher's randomisation test for pairs. Nothing is resampled: sizes are rounded to whole
steps, which does not depend on their signs, so the test of the rounded total is still exact.
"""

import math

import numpy as np
from numpy.typing import NDArray

from glotgate.stats.figures import NEGLIGIBLE

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_STEPS_IN_ALL = 4096
_STEPS_PER_EFFECT = 8
# Convolution is quadratic. Past this many additions there are over a thousand effects, and the
# saddlepoint is as good.
_MOST_ADDITIONS = 20_000_000
_HALVINGS_AT_ONCE = 512
_SMALLEST_P = 1e-300


def lower_tail(effects: Floats) -> float:
    """The chance of a total at most `effects.sum()`, were each sign decided by a fair coin."""
    effects = effects[np.abs(effects) > NEGLIGIBLE]
    if not (effects < 0).any():
        return 1.0
    steps = _in_steps(np.abs(effects))
    gained = int(steps[effects > 0].sum())
    if len(steps) * gained <= _MOST_ADDITIONS:
        p = convolved_tail(steps, gained)
    else:
        p = saddlepoint_tail(steps, gained)
    return min(1.0, max(p, _SMALLEST_P))


def fewest_losses(alpha: float) -> int:
    """How many clusters must get worse, with none getting better, to reach `alpha`."""
    return math.ceil(-math.log2(alpha))


def _in_steps(sizes: Floats) -> Integers:
    total = max(_STEPS_IN_ALL, _STEPS_PER_EFFECT * len(sizes))
    multiples = sizes / sizes.min()
    # Counts of right answers are whole steps already, and rounding would break their ties.
    if multiples.sum() > total or np.abs(multiples - np.rint(multiples)).max() > 1e-6:
        multiples = sizes * (total / sizes.sum())
    steps: Integers = np.maximum(1, np.rint(multiples)).astype(np.int64)
    return steps // int(np.gcd.reduce(steps))


def convolved_tail(steps: Integers, most: int) -> float:
    """The chance that a random subset of `steps` sums to `most` or less."""
    chances = np.zeros(most + 1)
    chances[0] = 1.0
    reach = 1
    ordered = np.sort(steps).tolist()
    for start in range(0, len(ordered), _HALVINGS_AT_ONCE):
        batch = ordered[start : start + _HALVINGS_AT_ONCE]
        for step in batch:
            reach = min(reach + step, most + 1)
            if step < reach:
                chances[step:reach] += chances[: reach - step]
        chances *= 0.5 ** len(batch)
    return float(chances.sum())


def saddlepoint_tail(steps: Integers, most: int) -> float:
    """The same by Barndorff-Nielsen's r* formula, with half a step for continuity."""
    spread = math.sqrt(np.square(steps, dtype=float).sum())
    sizes = steps / spread
    total = (2 * most + 1 - int(steps.sum())) / spread
    if abs(total) < 0.01:
        return _normal_tail(total)
    # The slope is concave, so Newton's method climbs to the root and never overshoots.
    tilt = 0.0
    for _ in range(200):
        leaning = np.tanh(tilt * sizes)
        curvature = float(sizes**2 @ (1 - leaning**2))
        shortfall = abs(total) - float(sizes @ leaning)
        if shortfall < 1e-10:
            break
        tilt += shortfall / curvature
    cumulant = float((np.logaddexp(tilt * sizes, -tilt * sizes) - math.log(2)).sum())
    root = math.sqrt(2 * (tilt * abs(total) - cumulant))
    adjusted = root + math.log(tilt * math.sqrt(curvature) / root) / root
    return _normal_tail(math.copysign(adjusted, total))


def _normal_tail(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2
