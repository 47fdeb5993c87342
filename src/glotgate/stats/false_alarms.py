"""Splitting a run's false alarms over its tests, by Bonferroni's rule."""

from collections.abc import Mapping

# Scores have the rest. It is the benchmarks' pools that see a small drop in every cell, and
# likelihood is sharp enough to need little. Early looks have their share in every run, so that
# `--fail-fast` moves no other threshold.
_SHARES = {"benchmark": 0.3, "language": 0.15, "likelihood": 0.1, "symptoms": 0.04, "early": 0.01}
# Of a training's false alarms, for looks beyond those that its schedule foretold.
_UNPLANNED_SHARE = 0.1


def split(false_alarm: float, tests: Mapping[str, int]) -> dict[str, float]:
    """The threshold of one test of each kind, given how many there are. One kind is `score`."""
    rest = round(1 - sum(share for kind, share in _SHARES.items() if tests.get(kind)), 9)
    shares = {**_SHARES, "score": rest}
    return {kind: false_alarm * each / max(1, tests.get(kind, 0)) for kind, each in shares.items()}


def share_of_look(look: int, planned: int) -> float:
    """The part of the false alarms for the look with this number, from 1. All add up to 1."""
    if look <= planned:
        return (1 - _UNPLANNED_SHARE) / planned
    extra = look - planned
    return _UNPLANNED_SHARE / (extra * (extra + 1))
