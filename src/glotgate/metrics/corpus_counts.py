"""sacreBLEU's counts for chrF and BLEU, for a whole corpus at once in a fraction of the time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from glotgate.metrics.base import Counts

Ints = NDArray[np.int64]
# An output, and its only reference.
Pair = tuple[str, str]


def chrf_counts(pairs: Sequence[Pair]) -> list[Counts]:
    texts = ["".join(text.split()) for pair in pairs for text in pair]
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), dtype="<u4")
    columns = []
    for in_output, in_reference, shared in _ngrams(points.astype(np.int64), texts, orders=6):
        # sacreBLEU counts no n-grams that are longer than the reference.
        columns += [in_output * (in_reference > 0), in_reference, shared]
    return _rows(columns)


def bleu_counts(pairs: Sequence[Pair]) -> list[Counts]:
    from sacrebleu.tokenizers.tokenizer_13a import Tokenizer13a

    tokenise: Callable[[str], str] = Tokenizer13a()
    # A tab parts words as a space does, and spares the tokenizer a substitution at each.
    texts = [tokenise(text.rstrip().replace(" ", "\t")).split() for pair in pairs for text in pair]
    known: dict[str, int] = {}
    words = [known.setdefault(word, len(known)) for word in chain.from_iterable(texts)]
    orders = _ngrams(np.array(words, dtype=np.int64), texts, orders=4)
    in_output, in_reference, shared = zip(*orders, strict=True)
    return _rows([in_output[0], in_reference[0], *shared, *in_output])


def _ngrams(
    units: Ints, texts: Sequence[Sequence[str]], orders: int
) -> Iterator[tuple[Ints, Ints, Ints]]:
    """For each order: how many n-grams each output has, each reference has, and the two share.

    `units` numbers the letters or words of all the `texts`. Each reference follows its output.
    """
    sizes = np.array(list(map(len, texts)), dtype=np.int64)
    text_of = np.repeat(np.arange(len(texts)), sizes)
    ends, base = sizes.cumsum()[text_of], int(units.max(initial=0)) + 1
    # Where n-grams start, and a number that they share if they are alike and of one pair.
    starts, numbers = np.arange(len(units)), text_of // 2
    for last in range(orders):
        fits = starts + last < ends[starts]
        starts = starts[fits]
        kinds, numbers = np.unique(numbers[fits] * base + units[starts + last], return_inverse=True)
        owners = text_of[starts]
        times = np.bincount(2 * numbers + owners % 2, minlength=2 * len(kinds))
        matches, pair_of = np.minimum(times[::2], times[1::2]), np.empty_like(kinds)
        pair_of[numbers] = owners // 2
        shared = np.bincount(pair_of, matches, minlength=len(texts) // 2).astype(np.int64)
        totals = np.maximum(sizes - last, 0)
        yield totals[::2], totals[1::2], shared
        # Only a shared n-gram can open a longer one that is.
        is_shared = matches[numbers] > 0
        starts, numbers = starts[is_shared], numbers[is_shared]


def _rows(columns: Sequence[Ints]) -> list[Counts]:
    return list(map(tuple, np.stack(columns, axis=1).tolist()))
