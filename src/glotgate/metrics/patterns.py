"""A user's regular expressions, which may take any time to match."""

import math
from functools import lru_cache

import regex

from glotgate.errors import GlotgateError

MOST_SECONDS = 1.0
# The least count of a repeat is written out when a pattern is compiled.
_MOST_WRITTEN_OUT = 100_000
_LEAST_COUNT = regex.compile(r"(\)|\})?\{(\d+)")


@lru_cache(maxsize=1024)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises `ValueError`."""
    counts = [(bool(nests), int(n[:9]) or 1) for nests, n in _LEAST_COUNT.findall(pattern)]
    widest = max((n for nests, n in counts if not nests), default=1)
    if widest * math.prod(n for nests, n in counts if nests) > _MOST_WRITTEN_OUT:
        raise ValueError(f"its repeats multiply to more than {_MOST_WRITTEN_OUT:,}")
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"it is no regular expression ({error})") from None


def is_found(pattern: str, text: str, owner: str) -> bool:
    try:
        return compiled(pattern).search(text, timeout=MOST_SECONDS) is not None
    except (TimeoutError, MemoryError):
        raise GlotgateError(
            f"A pattern of {owner} was stopped after {MOST_SECONDS:g} s on one reply. "
            "Simplify it: a repeat within a repeat, as in (a+)+, can take for ever."
        ) from None
