"""KL divergence from the bits that two models give a text which the first of them sampled.

With r the candidate's probability over the approved model's, r - 1 - ln r has the mean KL, is never
negative, and varies far less than -ln r (Schulman's k3: joschu.net/blog/kl-approx.html).
"""

import math
from collections.abc import Sequence

KL = "kl"
# Of a piece's bits in a record. Rounding so adds under 0.00001 nats.
BITS_DECIMALS = 2
_FAR = 3.0


def nats_lost(approved: Sequence[float], candidate: Sequence[float]) -> float:
    """Summed over the pieces of one text, each given in bits."""
    pairs = zip(approved, candidate, strict=True)
    return math.fsum(_of_log_ratio((was - now) * math.log(2)) for was, now in pairs)


def _of_log_ratio(log_ratio: float) -> float:
    """Beyond `_FAR` it grows in a straight line, or one rare token could outweigh all others."""
    near = min(log_ratio, _FAR)
    return math.expm1(near) - near + math.expm1(_FAR) * (log_ratio - near)
