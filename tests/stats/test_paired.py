import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.synthetic import paired_check
from glotgate.metrics.classification import binary, confusion
from glotgate.metrics.registry import METRICS, counter
from tests.verdict.runs import REFERENCES


def check(metric, old, new, alpha=0.001, margin=None, clusters=None):
    return paired_check(METRICS[metric], old, new, clusters or range(len(old)), alpha, margin)


def accuracy(items, lost, gained, **options):
    old = [(at >= gained, 1) for at in range(items)]
    new = [(at < items - lost, 1) for at in range(items)]
    return check("accuracy", old, new, **options)


def counts(metric, outputs):
    count = counter(metric, "swh_Latn").count
    return [count(output, [wanted]) for output, wanted in zip(outputs, REFERENCES, strict=False)]


def test_a_drop_is_reported_in_full():
    found = accuracy(200, lost=20, gained=2)
    assert (found.verdict, found.lost, found.gained) == ("fail", 20, 2)
    assert (found.old, found.new, found.change) == pytest.approx((99, 90, -9))
    assert found.p == pytest.approx(254 / 2**22)
    assert found.interval[0] < -9 < found.interval[1] < 0
    assert {type(value) for value in (found.p, found.detectable, *found.interval)} == {float}


def test_failing_takes_both_the_margin_and_significance():
    assert accuracy(5000, lost=50, gained=0).verdict == "pass"
    assert accuracy(5000, lost=51, gained=0).verdict == "fail"
    assert accuracy(50, lost=9, gained=0).status == "undecided"
    assert accuracy(50, lost=10, gained=0).verdict == "fail"
    assert accuracy(50, lost=0, gained=30).verdict == "pass"


def test_items_of_one_cluster_count_once():
    assert accuracy(200, 20, 0, clusters=[at // 10 for at in range(200)]).p == 0.25


def test_no_change_is_not_certainty():
    found = accuracy(204, lost=0, gained=0)
    assert found.p == 1
    assert found.interval[0] < -1
    assert found.detectable == pytest.approx(100 * 10 / 204)


def test_one_cluster_has_no_interval():
    assert accuracy(30, 30, 0, clusters=["one"] * 30).interval is None


@pytest.mark.parametrize(("items", "gained"), [(204, 0), (204, 3), (900, 14), (900, 45)])
def test_the_detectable_drop_is_where_the_verdict_turns(items, gained):
    turn = next(lost for lost in range(items) if accuracy(items, lost, gained).verdict == "fail")
    estimate = accuracy(items, gained, gained).detectable * items / 100
    assert estimate == pytest.approx(turn - gained, abs=2)


def test_a_check_that_could_never_fail_is_underpowered():
    assert accuracy(9, 9, 0).underpowered
    assert not accuracy(10, 0, 0).underpowered
    few_right = [(at < 9, 1) for at in range(500)]
    found = check("accuracy", few_right, few_right)
    assert (found.underpowered, found.detectable) == (True, None)


def test_lower_is_better_fails_on_a_rise_with_a_margin_of_its_own():
    old, new = [(4, 1)] * 30, [(5, 1)] * 30
    worse = check("levenshtein", old, new)
    assert (worse.verdict, worse.lost, worse.bound) == ("fail", 30, 0.04)
    assert worse.interval[0] < worse.change == 1 < worse.interval[1]
    assert check("levenshtein", new, old).verdict == "pass"


STYLES = {
    "right": REFERENCES,
    "wordy": [
        f"{text} Maelezo: hii ni tafsiri yangu ya sentensi hiyo ndefu sana." for text in REFERENCES
    ],
    "rambling": [f"{text} " * 5 for text in REFERENCES],
    "clipped": [" ".join(text.split()[:6]) for text in REFERENCES],
    "three words": [" ".join(text.split()[:3]) for text in REFERENCES],
    "unrelated": ["xx qq zz ff pp"] * len(REFERENCES),
    "empty": [""] * len(REFERENCES),
}


@pytest.mark.parametrize("metric", ["bleu", "chrf", "chrf++", "rougeL", "token_f1", "cer", "ter"])
def test_every_change_of_style_that_costs_points_fails(metric):
    counted = {style: counts(metric, outputs[:16]) for style, outputs in STYLES.items()}
    for old, new in itertools.permutations(counted, 2):
        found = check(metric, counted[old], counted[new])
        drop = -found.change if found.higher_is_better else found.change
        assert (found.verdict == "fail") == (drop > 1), (old, new, found)


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_never_predicting_the_positive_class_fails(metric):
    old = [binary(at < 50, 10 <= at < 60) for at in range(200)]
    new = [binary(at < 50, False) for at in range(200)]
    assert check(metric, old, new).verdict == "fail"


@pytest.mark.parametrize("metric", ["macro_f1", "weighted_f1"])
@pytest.mark.parametrize("answer", [0, 3, None])
def test_one_answer_for_everything_fails(metric, answer):
    old = [confusion(at % 3, at % 3, 4) for at in range(60)]
    new = [confusion(at % 3, answer, 4) for at in range(60)]
    assert check(metric, old, new).verdict == "fail"


def test_losing_the_only_item_of_a_class_is_a_large_drop_but_no_proof():
    old = [confusion(at == 0, at == 0, 2) for at in range(100)]
    new = [confusion(at == 0, 0, 2) for at in range(100)]
    found = check("macro_f1", old, new)
    assert found.change < -50
    assert (found.verdict, found.p) == ("incomplete", 0.5)
    assert found.interval[1] >= 0


@pytest.mark.parametrize("metric", ["bleu", "precision", "macro_f1"])
def test_false_alarms_keep_to_alpha_over_every_swap_of_a_tiny_rough_cell(metric):
    if metric == "bleu":
        sides = counts(metric, STYLES["wordy"][:8]), counts(metric, STYLES["empty"][:8])
    elif metric == "precision":
        sides = (
            [binary(at < 6, True) for at in range(8)],
            [binary(at < 6, False) for at in range(8)],
        )
    else:
        sides = (
            [confusion(at % 4, guess(at), 4) for at in range(8)]
            for guess in (int.bit_count, lambda at: at % 4)
        )
    first, second = map(np.array, sides)
    swaps = np.array(list(itertools.product((False, True), repeat=8)))[:, :, None]
    found = [check(metric, np.where(s, first, second), np.where(s, second, first)) for s in swaps]
    for alpha in (0.004, 0.02, 0.05):
        assert np.mean([each.p <= alpha and each.change < 0 for each in found]) <= alpha


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 9)), min_size=1), st.randoms()
)
def test_the_order_of_items_does_not_matter(rows, random):
    def of(rows):
        old, new, clusters = zip(*rows, strict=True)
        return check("accuracy", [(x, 1) for x in old], [(x, 1) for x in new], clusters=clusters)

    assert of(random.sample(rows, len(rows))).p == pytest.approx(of(rows).p)


def test_the_interval_covers_the_true_change():
    random = np.random.default_rng(0)
    drawn = random.multinomial(100, [0.04, 0.01, 0.95], 300).tolist()
    intervals = [accuracy(100, lost, gained).interval for lost, gained, _ in drawn]
    assert 0.93 <= np.mean([low <= -3 <= high for low, high in intervals]) < 1


def test_a_few_small_changes_get_an_interval_of_their_own_size():
    old = [(400 + at, 100) for at in range(9)]
    new = [(bits * (1.013 + 0.005 * (at % 3 - 1)), size) for at, (bits, size) in enumerate(old)]
    for metric in ("bits_per_byte", "levenshtein"):
        found = check(metric, old, new)
        assert 0 < found.interval[0] / found.old < 0.013 < found.interval[1] / found.old < 0.025
