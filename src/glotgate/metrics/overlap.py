"""ROUGE (Lin 2004), token F1 and exact match: the mean over items of the best reference's score."""

import collections
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise
from typing import Literal

from rapidfuzz.distance import LCSseq

from glotgate.metrics.appearance import as_read
from glotgate.metrics.base import Counter, Counts, Normalization
from glotgate.metrics.ratios import compact
from glotgate.metrics.words import answer_words, words

Units = Sequence[Hashable]


def rouge_counter(order: Literal[1, 2, "L"], language: str | None, _: Normalization) -> Counter:
    def split(text: str) -> Units:
        return list(pairwise(words(text, language))) if order == 2 else words(text, language)

    return _counter("tok:unicode|stem:no", split, _subsequence_f1 if order == "L" else _bag_f1)


def answer_counter(language: str | None, normalize: Normalization, *, exact: bool) -> Counter:
    """Exact match, or else token F1."""

    def split(text: str) -> Units:
        return answer_words(text if normalize == "none" else as_read(text), language)

    return _counter("tok:answer", split, _same if exact else _bag_f1)


def _counter(
    signature: str, split: Callable[[str], Units], similarity: Callable[[Units, Units], float]
) -> Counter:
    def against(output: str, reference: str) -> float:
        if wanted := split(reference):
            return similarity(split(output), wanted)
        # Nothing is left of a reference such as "A" or "?", which an empty output must not match.
        return _same(output.casefold().split(), reference.casefold().split())

    def count(output: str, references: Sequence[str]) -> Counts:
        return compact(max(against(output, reference) for reference in references), 1)

    return Counter(f"case:folded|{signature}", count)


def _bag_f1(output: Units, reference: Units) -> float:
    shared = collections.Counter(output) & collections.Counter(reference)
    return 2 * shared.total() / (len(output) + len(reference))


def _subsequence_f1(output: Units, reference: Units) -> float:
    return 2 * LCSseq.similarity(output, reference) / (len(output) + len(reference))


def _same(output: Units, reference: Units) -> float:
    return float(output == reference)
