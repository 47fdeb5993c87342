"""What a cell's own references, or its sources, say of their language."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from glotgate.metrics.drift.ngrams import PARTS, Ints, Runs, count_runs, runs_of, words_of
from glotgate.metrics.drift.profiles import weights_of

_MOST_TEXTS = 2000
# Prose repeats few of its pairs of words. Below this share of distinct pairs, it is a template.
_VARIED = 0.5
_PAIRS_READ = 3000

Each = TypeVar("Each")


def spread_over(things: Sequence[Each], most: int) -> Sequence[Each]:
    """At most so many, taken evenly."""
    taken = min(most, len(things))
    return [things[at * len(things) // taken] for at in range(taken)]


class Examples:
    """Counts of the runs in some texts, from which any of the texts can be left out."""

    def __init__(self, texts: Sequence[str]) -> None:
        distinct = spread_over(list(dict.fromkeys(texts)), _MOST_TEXTS)
        self._words = {text: words_of(text) for text in distinct}
        self._counts = count_runs([word for words in self._words.values() for word in words])
        self._total = int(self._counts.sum())

    def are_varied(self) -> bool:
        """Whether they show a language, and not just one way of putting things."""
        pairs = [pair for words in self._words.values() for pair in pairwise(words)]
        read = pairs[:_PAIRS_READ]
        return len(set(read)) >= _VARIED * len(read)

    def counts_of(self, runs: Runs, without: Iterable[str]) -> Ints:
        """How often each of the runs occurs in the texts, with some left out."""
        counts: Ints = self._counts[runs.buckets]
        if words := [word for text in set(without) for word in self._words.get(text, ())]:
            buckets, times = np.unique(runs_of(words).buckets, return_counts=True)
            at = np.minimum(np.searchsorted(buckets, runs.buckets), len(buckets) - 1)
            counts -= times[at] * ((buckets[at] == runs.buckets) & runs.real)
        return counts

    def score(self, runs: Runs, counts: Ints) -> float:
        """How well the texts explain the runs, on the scale of the shipped profiles."""
        return float(weights_of(counts, self._total).sum(axis=0) @ runs.shares)


def strangeness(runs: Runs, counts: Ints) -> float:
    """How unlike the examples a text is, given how often they hold each of its runs.

    A new topic brings new long words. A new language also brings new short words, and joins
    familiar letters in ways that the examples had every chance to show and did not.
    """
    counts, real = counts[PARTS], runs.real[PARTS]
    rarest = np.minimum.reduceat(np.where(real, counts, 1 << 30).min(axis=0), runs.starts)
    brevity = 1 / runs.widths
    rare_words = -np.log(rarest + 0.3).mean()
    unseen = np.add.reduceat(((counts == 0) & real).sum(axis=0), runs.starts)
    unseen = unseen / np.add.reduceat(real.sum(axis=0), runs.starts)
    new_short_words = unseen @ brevity / brevity.sum()
    # A run is expected as often as its two overlapping parts suggest.
    expected = counts[2:-1, :-1] * counts[2:-1, 1:] / np.maximum(counts[1:-2, 1:], 1)
    odd_joins = (np.log((expected + 1) / (counts[3:, :-1] + 1)) * real[3:, :-1]).sum()
    # These weights did best, of the few tried, with a neighbour's profile hidden.
    return float(rare_words + 10 * new_short_words + 5 * odd_joins / runs.size)
