import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr

from glotgate.stats.signflip import convolved_tail, fewest_losses, lower_tail, saddlepoint_tail


def binomial_tail(lost, gained):
    return sum(math.comb(lost + gained, k) for k in range(gained + 1)) / 2 ** (lost + gained)


def enumerated_tail(effects):
    signs = np.array(list(itertools.product((-1, 1), repeat=len(effects))))
    return np.mean(signs @ np.abs(effects) <= sum(effects) + 1e-9)


@pytest.mark.parametrize(
    ("lost", "gained"), [(1, 0), (5, 5), (24, 3), (60, 13), (700, 500), (2, 9)]
)
def test_right_answers_get_mcnemars_exact_test(lost, gained):
    effects = np.array([-1.0] * lost + [1.0] * gained + [0.0] * 50) * 100 / 204
    assert lower_tail(effects) == pytest.approx(binomial_tail(lost, gained), rel=1e-9)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=11).filter(lambda e: 1 in map(abs, e)))
def test_whole_steps_equal_enumeration(effects):
    assert lower_tail(np.array(effects) / 7) == pytest.approx(enumerated_tail(effects))


@pytest.mark.parametrize("seed", range(5))
def test_any_sizes_are_close_to_enumeration(seed):
    effects = np.random.default_rng(seed).normal(-0.6, 1, 14)
    assert lower_tail(effects) == pytest.approx(enumerated_tail(effects), rel=0.1)


def test_rounding_keeps_the_test_exact():
    sizes = np.random.default_rng(0).lognormal(0, 2, 9)
    p = np.array([lower_tail(sizes * signs) for signs in itertools.product((-1, 1), repeat=9)])
    for alpha in (0.002, 0.01, 0.05, 0.3):
        assert np.mean(p <= alpha) <= alpha


@pytest.mark.parametrize("z", [-7, -4, -1, 0, 0.5, 3])
def test_the_saddlepoint_agrees_with_convolution_far_into_the_tail(z):
    steps = np.ceil(np.random.default_rng(0).exponential(8, 1500)).astype(np.int64)
    most = int((steps.sum() + z * np.linalg.norm(steps)) / 2)
    assert saddlepoint_tail(steps, most) == pytest.approx(convolved_tail(steps, most), rel=0.01)


def test_a_very_large_cell_gets_the_binomial_tail():
    effects = np.array([-1.0] * 4300 + [1.0] * 3900)
    assert lower_tail(effects) == pytest.approx(bdtr(3900, 8200, 0.5), rel=0.01)


def test_a_very_large_collapse_is_neither_zero_nor_nan():
    effects = -np.random.default_rng(0).exponential(1, 50_000)
    effects[:500] *= -1
    assert 0 < lower_tail(effects) < 1e-100


@pytest.mark.parametrize("alpha", [0.05, 0.03125, 0.00003])
def test_fewest_losses_is_where_the_threshold_is_reached(alpha):
    needed = fewest_losses(alpha)
    assert lower_tail(-np.ones(needed)) <= alpha < lower_tail(-np.ones(needed - 1))
