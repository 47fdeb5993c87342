import math

import pytest

from glotgate.metrics.divergence import nats_lost


@pytest.mark.parametrize("ratio", [1e-9, 0.25, 1, 2, 20])
def test_a_piece_costs_schulmans_k3(ratio):
    assert nats_lost([9], [9 - math.log2(ratio)]) == pytest.approx(ratio - 1 - math.log(ratio))


def test_a_piece_that_became_far_likelier_costs_only_what_the_tangent_does():
    assert nats_lost([10 / math.log(2)], [0]) == pytest.approx(math.e**3 - 4 + 7 * (math.e**3 - 1))


def test_texts_that_were_split_differently_are_never_paired():
    with pytest.raises(ValueError, match="shorter"):
        nats_lost([1, 2], [1])
