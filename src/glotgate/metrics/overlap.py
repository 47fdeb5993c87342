"""ROUGE (Lin 2004), token F1 and exact match: the mean over items of the best reference's score."""

import collections
from collections.abc import Callable, Hashable, Sequence
from itertools import pairwise

from rapidfuzz.distance import LCSseq

from glotgate.metrics.appearance import as_read
from glotgate.metrics.base import Counter, Counts, Normalization
from glotgate.metrics.ratios import compact
from glotgate.metrics.words import answer_words, words

Units = Sequence[Hashable]


def rouge1_counter(language: str | None, normalize: Normalization) -> Counter:
    return _counter("tok:unicode|stem:no", lambda text: words(text, language), _bag_f1)


def rouge2_counter(language: str | None, normalize: Normalization) -> Counter:
    return _counter(
        "tok:unicode|stem:no", lambda text: list(pairwise(words(text, language))), _bag_f1
    )


def rouge_l_counter(language: str | None, normalize: Normalization) -> Counter:
    return _counter("tok:unicode|stem:no", lambda text: words(text, language), _subsequence_f1)


def token_f1_counter(language: str | None, normalize: Normalization) -> Counter:
    return _counter("tok:answer", _answer_splitter(language, normalize), _bag_f1)


def exact_match_counter(language: str | None, normalize: Normalization) -> Counter:
    return _counter("tok:answer", _answer_splitter(language, normalize), _same)


def _answer_splitter(language: str | None, normalize: Normalization) -> Callable[[str], Units]:
    return lambda text: answer_words(text if normalize == "none" else as_read(text), language)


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
