"""From the values that another tool gives each item to counts that reproduce its score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from glotgate.hashing import fingerprint
from glotgate.metrics.base import Counts
from glotgate.metrics.classification import binary, confusion
from glotgate.metrics.corpus_counts import bleu_counts, chrf_counts
from glotgate.metrics.foreign import FORMULAS
from glotgate.metrics.registry import counter

_TRANSLATION = ("chrf", "chrf++", "bleu", "ter")
_AT_ONCE = {"chrf": chrf_counts, "bleu": bleu_counts}
# By the name of the function that aggregates them.
_OF_LABELS = {
    "weighted_f1_score": "weighted_f1",
    "macro_f1_score": "macro_f1",
    "matthews_corrcoef": "mcc",
}
_MOST_LABELS = 1000


@dataclass(frozen=True)
class Measure:
    """One score of another tool."""

    # As `acc,none`.
    key: str
    # The name of the function that made the score of the values.
    aggregation: str
    higher_is_better: bool | None
    # One for each item. None where the tool gave that item none.
    values: Sequence[Any]
    reported: object
    # How many choices the items have, where the values are positions among them.
    choices: int = 0


class Reduced(NamedTuple):
    formula: str
    counts: list[Counts]
    # What else two runs must share for their counts to mean the same.
    signature: str = ""


def reduced(measure: Measure) -> Reduced | None:
    """None unless the counts give the very score that the tool reported."""
    try:
        found = _reduced(measure)
        formula = FORMULAS[found.formula]
        score = formula.score([math.fsum(column) for column in zip(*found.counts, strict=True)])
        scale = 100 if formula.percent and found.formula not in _TRANSLATION else 1
        same = math.isclose(score / scale, measure.reported, rel_tol=1e-6, abs_tol=1e-7)  # type: ignore[arg-type]
    except (TypeError, ValueError, LookupError, AttributeError):
        # The values, or the score, are not of the shape that their aggregation's name suggests.
        return None
    return found if same and math.isfinite(score) else None


def _reduced(measure: Measure) -> Reduced:
    name = measure.aggregation

    def each(count: Callable[[Any], Counts]) -> list[Counts]:
        counts = [None if value is None else count(value) for value in measure.values]
        [width] = {len(own) for own in counts if own}
        return [own or (0,) * width for own in counts]

    if name in _AT_ONCE and (pairs := _with_one_reference(measure.values)):
        return Reduced(name, _AT_ONCE[name](pairs))
    if name in _TRANSLATION:
        count = counter(name, "eng_Latn", "none").count
        return Reduced(name, each(lambda pair: count(_texts(pair[1])[0], _texts(pair[0]))))
    if name in _OF_LABELS:
        labels = _labels(measure)
        counts = each(lambda pair: confusion(labels[pair[0]], labels.get(pair[1]), len(labels)))
        return Reduced(_OF_LABELS[name], counts, f"|labels:{fingerprint(list(labels), length=8)}")
    if name in _OF_PAIRS:
        formula, count_one = _OF_PAIRS[name]
        return Reduced(formula, each(count_one))
    if name == "median" or measure.higher_is_better is None:
        raise ValueError("It has no counts, or no direction.")
    counts = each(_summed)
    is_share = all(0 <= part <= whole for part, whole in counts)
    if measure.higher_is_better:
        return Reduced("share" if is_share else "mean", counts)
    # A rate of errors passes 1 in some runs only, and must be the same metric in all.
    is_count = is_share and all(part % 1 == 0 for part, _ in counts)
    return Reduced("error" if is_count else "cost", counts)


def _summed(value: Any) -> Counts:
    """A list holds a value for each part of the item, such as IFEval's instructions."""
    parts = value if isinstance(value, list) else [value]
    known = [float(part) for part in parts if not math.isnan(part)]
    return math.fsum(known), len(known)


def _texts(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _with_one_reference(values: Sequence[Any]) -> list[tuple[str, str]] | None:
    """Each output and its reference, unless some item has several or none."""
    if any(pair is None or len(_texts(pair[0])) != 1 for pair in values):
        return None
    return [(_texts(pair[1])[0], _texts(pair[0])[0]) for pair in values]


def _labels(measure: Measure) -> dict[Any, int]:
    """The same in any run on these items, whatever its model answers."""
    golds = {pair[0] for pair in measure.values if pair is not None}
    labels = sorted(golds | set(range(measure.choices)))
    if len(labels) > _MOST_LABELS:
        raise ValueError("These are answers, and no labels.")
    return {label: at for at, label in enumerate(labels)}


def _brier(pair: Any) -> Counts:
    gold, chances = pair
    # A log holds them as numpy prints an array.
    chances = chances.strip("[]").split() if isinstance(chances, str) else chances
    return math.fsum((float(each) - (at == gold)) ** 2 for at, each in enumerate(chances)), 1


_OF_PAIRS: dict[str, tuple[str, Callable[[Any], Counts]]] = {
    "bits_per_byte": ("bits", lambda pair: (-pair[0] / math.log(2), pair[1])),
    "weighted_perplexity": ("perplexity", lambda pair: (-pair[0], pair[1])),
    "perplexity": ("perplexity", lambda logprob: (-logprob, 1)),
    "f1": ("binary_f1", lambda pair: binary(pair[0] == 1, pair[1] == 1)),
    "micro_f1_score": ("share", lambda pair: (pair[0] == pair[1], 1)),
    "brier_score": ("cost", _brier),
}
