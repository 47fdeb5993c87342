"""Other tools' values as counts, against the libraries that those tools score with."""

import math
from statistics import fmean

import pytest
import sacrebleu
from sklearn import metrics as sklearn

from glotgate.metrics.foreign import FORMULAS, foreign_metric, foreign_name
from glotgate.metrics.reducing import Measure, reduced
from glotgate.metrics.registry import METRICS
from tests.metrics.support import total

GOLDS, ANSWERS = [0, 1, 2, 2, 1, 0, 2, 2], [0, 2, 2, 1, 1, 3, 2, 0]
OUTPUTS = ["the bus leaves at eight today", "buy a ticket at the office"]
REFERENCES = ["the bus leaves at nine today", "buy your ticket at the office"]
OTHERS = ["a bus leaves at eight today", "tickets are sold here"]


def reducing(aggregation, values, reported, higher=True, choices=0):
    return reduced(Measure("key,none", aggregation, higher, values, reported, choices))


@pytest.mark.parametrize(
    ("aggregation", "formula", "score"),
    [
        ("weighted_f1_score", "weighted_f1", sklearn.f1_score(GOLDS, ANSWERS, average="weighted")),
        ("macro_f1_score", "macro_f1", sklearn.f1_score(GOLDS, ANSWERS, average="macro")),
        ("micro_f1_score", "share", sklearn.f1_score(GOLDS, ANSWERS, average="micro")),
        ("matthews_corrcoef", "mcc", sklearn.matthews_corrcoef(GOLDS, ANSWERS)),
    ],
)
def test_labels_score_as_in_scikit_learn(aggregation, formula, score):
    pairs = list(zip(GOLDS, ANSWERS, strict=True))
    found = reducing(aggregation, pairs, score, choices=4)
    assert (found.formula, len(found.counts)) == (formula, len(pairs))
    assert FORMULAS[formula].score(total(found.counts)) == pytest.approx(100 * score)
    assert reducing(aggregation, pairs, score + 0.001, choices=4) is None


def test_binary_f1_is_of_the_label_one():
    pairs = [(1, 1), (1, 0), (0, 0), (0, 0), (0, 0), (1, 1)]
    assert reducing("f1", pairs, sklearn.f1_score(*zip(*pairs, strict=True))).formula == "binary_f1"


def test_runs_share_their_labels_whatever_they_answer():
    def signature(pairs, score, choices=0):
        return reducing("weighted_f1_score", pairs, score, choices=choices).signature

    right = signature([(0, 0), (1, 1)], 1)
    assert right == signature([(0, 1), (1, 7)], 0) == signature([(0, 0), None, (1, 1)], 1)
    assert right != signature([(0, 0), (1, 1)], 1, choices=3)


def test_more_than_a_thousand_labels_are_answers():
    assert reducing("macro_f1_score", [(0, 0)], 1, choices=1000)
    assert reducing("macro_f1_score", [(0, 0)], 1, choices=1001) is None


@pytest.mark.parametrize("name", ["chrf", "bleu", "ter"])
@pytest.mark.parametrize("references", [[REFERENCES], [REFERENCES, OTHERS]])
def test_translations_score_as_in_sacrebleu(name, references):
    score = getattr(sacrebleu, f"corpus_{name}")(OUTPUTS, references).score
    pairs = list(zip(zip(*references, strict=True), OUTPUTS, strict=True))
    assert reducing(name, pairs, score).formula == name
    assert not any(reducing(name, [None, *pairs], score).counts[0])


@pytest.mark.parametrize(
    ("values", "higher", "formula"),
    [
        ([0, 0.5, 1], True, "share"),
        ([0, 1, 4], True, "mean"),
        ([-1, 0, 1], True, "mean"),
        ([0, 1, 1], False, "error"),
        ([0, 0.5, 1], False, "cost"),
        ([0, 1, 4], False, "cost"),
    ],
)
def test_a_mean_is_a_percentage_only_if_its_values_allow(values, higher, formula):
    found = reducing("mean", values, fmean(values), higher)
    assert (found.formula, FORMULAS[found.formula].higher_is_better) == (formula, higher)


def test_an_item_counts_each_part_that_has_a_value():
    found = reducing("mean", [[True, False, True], None, math.nan, 1], 0.75)
    assert found.counts == [(2, 3), (0, 0), (0, 0), (1, 1)]


@pytest.mark.parametrize(
    ("aggregation", "values", "score", "formula"),
    [
        ("bits_per_byte", [(-6, 4), (-2, 4)], 1 / math.log(2), "bits"),
        ("weighted_perplexity", [(-6, 3), (-2, 1)], math.exp(2), "perplexity"),
        ("perplexity", [-1, -5], math.exp(3), "perplexity"),
        ("brier_score", [(0, "[0.75 0.25]"), (1, [0.5, 0.5])], (0.125 + 0.5) / 2, "cost"),
    ],
)
def test_losses_are_better_when_lower(aggregation, values, score, formula):
    metric = FORMULAS[reducing(aggregation, values, score, higher=None).formula]
    assert (metric.name, metric.higher_is_better, metric.percent) == (formula, False, False)
    assert metric.graded == (formula != "cost")


@pytest.mark.parametrize(
    ("aggregation", "values", "score", "higher"),
    [
        ("median", [0, 0.5, 1], 0.5, True),
        ("mean", [0, 1], 0.5, None),
        ("mean", [0, 1], "N/A", True),
        ("mean", ["yes", "no"], 0.5, True),
        ("mean", [math.inf], math.inf, True),
    ],
    ids=["a median that is the mean", "no direction", "no score", "no numbers", "infinite"],
)
def test_what_counts_cannot_reproduce_is_not_reduced(aggregation, values, score, higher):
    assert reducing(aggregation, values, score, higher) is None


@pytest.mark.parametrize("key", ["acc,none", "chrf,none", "word_perplexity,none"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_a_name_says_how_it_is_scored(key, formula):
    name = foreign_name(key, formula)
    assert name in METRICS
    assert vars(METRICS[name]) == vars(FORMULAS[formula]) | {"name": name}


def test_the_usual_formula_is_not_named():
    assert foreign_name("acc,none", "share") == "acc,none"
    assert foreign_name("word_perplexity,none", "perplexity") == "word_perplexity,none"
    assert foreign_name("f1,none", "weighted_f1") == "f1,none:weighted_f1"
    assert not METRICS["ter,none"].higher_is_better


def test_a_name_with_no_filter_is_no_tools():
    assert foreign_metric("acc") is None
    assert "acc" not in METRICS
    with pytest.raises(KeyError):
        METRICS["acc"]
