"""The quick form of bench/calibration.py."""

import pytest

from bench.calibration import (
    Case,
    rates,
    refusal_verdicts,
    swapped_rates,
    undecided_runs,
    wmt_systems,
)
from glotgate.metrics.registry import METRICS


@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.parametrize("flipping", [0.03, 0.1])
def test_an_equally_good_model_is_seldom_failed(flipping, correlated):
    gate, _, tolerance, _ = rates(Case(2, 10, flipping=flipping, correlated=correlated), runs=200)
    assert gate <= 10
    assert gate < tolerance


@pytest.mark.parametrize("items", [100, 204])
def test_an_equally_good_model_is_seldom_undecided_at_ordinary_sizes(items):
    assert undecided_runs(Case(5, 20, items, flipping=0.1), runs=200) <= 2


def test_refusals_that_flip_by_chance_seldom_stop_a_model():
    assert refusal_verdicts(200, declining=0.5, flipping=0.05, runs=100)["pass"] >= 97
    assert refusal_verdicts(200, declining=0.5, flipping=0.4, runs=3) == {"incomplete": 3}


def test_real_systems_swapped_by_a_coin_are_seldom_failed(shared_data):
    systems = list(wmt_systems(shared_data / "wmt21", "bn-hi", "bleu"))
    assert swapped_rates(systems, METRICS["bleu"], runs=400)[0] <= 20


def test_five_points_in_one_of_a_hundred_cells_are_caught():
    assert rates(Case(5, 20, items=900, drop=5), runs=1000)[0] >= 950


def test_one_point_everywhere_is_caught_where_an_unpaired_test_is_blind():
    gate, _, _, unpaired = rates(Case(1, 100, drop=1, everywhere=True), runs=100)
    assert gate >= 99
    assert unpaired == 0
