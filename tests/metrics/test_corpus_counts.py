import random

import pytest

from glotgate.metrics.corpus_counts import bleu_counts, chrf_counts
from glotgate.metrics.registry import counter

PIECES = [*"aab1.,-  \t\n'ọ́ሰ漢😀\ud800", "na ", "na na ", "&amp;", "<skipped>", "-\n", "\u00a0"]


@pytest.mark.parametrize(("name", "at_once"), [("chrf", chrf_counts), ("bleu", bleu_counts)])
def test_a_corpus_has_sacrebleus_counts(name, at_once):
    draw, count = random.Random(0), counter(name, "eng_Latn", "none").count
    pairs = [("", ""), ("a", ""), ("", "a")]
    for _ in range(400):
        pieces = draw.choices(PIECES, k=draw.randrange(30))
        changed = [draw.choice(PIECES) if draw.random() < 0.2 else each for each in pieces]
        pairs.append(("".join(changed[: draw.randrange(40)]), "".join(pieces)))

    for some in (pairs, pairs[:1]):
        assert at_once(some) == [count(output, [reference]) for output, reference in some]
