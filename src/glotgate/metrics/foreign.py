"""Other tools' metrics. Each name says how it is scored, so a record needs nothing else.

A name is the tool's own key, as `acc,none`: a metric, and its filter or scorer. Where the formula
is not the usual one for that metric it follows, as in `f1,none:weighted_f1`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from glotgate.metrics import classification, translation
from glotgate.metrics.base import Metric
from glotgate.metrics.ratios import error_rate, percent, ratio

_LARGEST_EXPONENT = 700


def _perplexity(totals: Sequence[float]) -> float:
    return math.exp(min(ratio(totals), _LARGEST_EXPONENT))


def _macro_f1(totals: Sequence[float]) -> float:
    """As in scikit-learn, a label that is only ever predicted counts too."""
    labels = [totals[at : at + 3] for at in range(0, len(totals), 3)]
    scores = [classification.f1(label) for label in labels if any(label)]
    return ratio((sum(scores), len(scores)))


def _mcc(totals: Sequence[float]) -> float:
    """Matthews' correlation for any number of labels (Gorodkin, 2004), times 100."""
    right, gold, predicted = totals[::3], totals[1::3], totals[2::3]

    def covariance(agreed: float, one: Sequence[float], other: Sequence[float]) -> float:
        return agreed * sum(gold) - sum(a * b for a, b in zip(one, other, strict=True))

    spread = math.prod(covariance(sum(gold), side, side) for side in (gold, predicted))
    return percent((covariance(sum(right), gold, predicted), math.sqrt(max(spread, 0))))


FORMULAS = {
    formula.name: formula
    for formula in (
        # Means of values from 0 to 1, and then of any others.
        Metric("share", percent),
        Metric("error", percent, higher_is_better=False),
        Metric("mean", ratio, percent=False),
        Metric("cost", ratio, higher_is_better=False, percent=False),
        Metric("chrf", translation.chrf_score),
        Metric("chrf++", translation.chrf_score),
        Metric("bleu", translation.bleu_score),
        Metric("ter", error_rate, higher_is_better=False),
        Metric("binary_f1", classification.f1),
        Metric("weighted_f1", classification.weighted_f1),
        Metric("macro_f1", _macro_f1),
        Metric("mcc", _mcc),
        Metric("bits", ratio, higher_is_better=False, percent=False, graded=True),
        Metric("perplexity", _perplexity, higher_is_better=False, percent=False, graded=True),
    )
}
_USUAL = {
    **{name: name for name in ("chrf", "chrf++", "bleu", "ter", "mcc", "perplexity")},
    **dict.fromkeys(("word_perplexity", "byte_perplexity"), "perplexity"),
}


def foreign_name(key: str, formula: str) -> str:
    return key if formula == _usual_formula(key) else f"{key}:{formula}"


def foreign_metric(name: str) -> Metric | None:
    if "," not in name:
        return None
    formula = FORMULAS.get(name.rpartition(":")[2]) or FORMULAS[_usual_formula(name)]
    return replace(formula, name=name)


def _usual_formula(key: str) -> str:
    return _USUAL.get(key.partition(",")[0], "share")
