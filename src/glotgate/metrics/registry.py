"""Every metric by name, and the counters of those that compare text with references."""

from collections.abc import Callable, Sequence
from functools import partial

from glotgate.errors import GlotgateError, unknown
from glotgate.metrics import classification, distance, final_number, overlap, translation
from glotgate.metrics.appearance import normalized
from glotgate.metrics.base import Counter, Counts, Metric, Normalization
from glotgate.metrics.foreign import foreign_metric
from glotgate.metrics.ratios import error_rate, percent, ratio
from glotgate.metrics.symptom_names import SYMPTOMS
from glotgate.metrics.user import UserMetric


class _Metrics(dict[str, Metric]):
    """It also knows other tools' metrics, which it does not list."""

    def __missing__(self, name: str) -> Metric:
        if metric := foreign_metric(name):
            return metric
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or bool(foreign_metric(str(name)))


METRICS = _Metrics()
METRICS |= {
    metric.name: metric
    for metric in (
        Metric("chrf", translation.chrf_score),
        Metric("chrf++", translation.chrf_score),
        Metric("bleu", translation.bleu_score),
        Metric("ter", error_rate, higher_is_better=False),
        Metric("rouge1", percent),
        Metric("rouge2", percent),
        Metric("rougeL", percent),
        Metric("token_f1", percent),
        Metric("exact_match", percent),
        Metric("number_match", percent),
        Metric("levenshtein", ratio, higher_is_better=False, percent=False, pooled_as="cer"),
        Metric("cer", error_rate, higher_is_better=False),
        Metric("input_levenshtein", ratio, higher_is_better=False, percent=False),
        Metric("input_cer", error_rate, higher_is_better=False),
        Metric("bertscore", percent),
        Metric("accuracy", percent),
        Metric("accuracy_norm", percent),
        Metric("macro_f1", classification.macro_f1),
        Metric("weighted_f1", classification.weighted_f1),
        Metric("precision", classification.precision),
        Metric("recall", classification.recall),
        Metric("f1", classification.f1),
        Metric("unparsed", percent, higher_is_better=False),
        Metric("code_recall", percent, margin=10.0),
        Metric("ends_turn", percent, margin=25.0),
        # Its symptoms have the narrower margins.
        Metric("sound_replies", percent, margin=10.0),
        Metric("reply_length", ratio, percent=False),
        Metric("json_match", percent),
        Metric("call_match", percent),
        Metric("judge_agreement", percent),
        Metric("not_asked", percent, higher_is_better=False),
        Metric("win_rate", percent),
        Metric("win_rate_consistent", percent),
        Metric("loss_rate", percent, higher_is_better=False),
        Metric("inconsistent", percent, higher_is_better=False),
        Metric("unparsed_verdicts", percent, higher_is_better=False),
        Metric("bits_per_byte", ratio, higher_is_better=False, percent=False, graded=True),
        Metric("kl", ratio, higher_is_better=False, percent=False, graded=True),
        Metric("log_rank", ratio, higher_is_better=False, percent=False, graded=True),
        Metric("log_loss", ratio, higher_is_better=False, percent=False, graded=True),
        Metric("fertility", ratio, higher_is_better=False, percent=False),
        Metric("tokens_vs_english", ratio, higher_is_better=False, percent=False),
    )
}

_MakeCounter = Callable[[str | None, Normalization], Counter]
_COUNTERS: dict[str, _MakeCounter] = {
    "chrf": translation.chrf_counter,
    "chrf++": translation.chrf_plus_counter,
    "bleu": translation.bleu_counter,
    "ter": translation.ter_counter,
    "rouge1": partial(overlap.rouge_counter, 1),
    "rouge2": partial(overlap.rouge_counter, 2),
    "rougeL": partial(overlap.rouge_counter, "L"),
    "token_f1": partial(overlap.answer_counter, exact=False),
    "exact_match": partial(overlap.answer_counter, exact=True),
    "number_match": final_number.number_match_counter,
    "levenshtein": distance.levenshtein_counter,
    "cer": distance.cer_counter,
}
# In a signature. A change that can count an output differently makes a new version.
_VERSIONS = {"number_match": 3, "token_f1": 2, "exact_match": 2}
TEXT_METRICS = _COUNTERS.keys()
_BUILT_IN = frozenset(METRICS)
USER_METRICS: dict[str, UserMetric] = {}


def register(metric: UserMetric) -> None:
    """Records name their metrics, so a user's must be known wherever a record is read."""
    # A waiver, and a check, name a symptom as they name a metric.
    if metric.name in (*_BUILT_IN, *SYMPTOMS) or metric.name.startswith("input_"):
        raise GlotgateError(f"The name {metric.name} is taken. Give that metric another.")
    METRICS[metric.name] = Metric(metric.name, percent, metric.higher_is_better)
    _COUNTERS[metric.name], USER_METRICS[metric.name] = metric.counter, metric


def counter(name: str, language: str | None, normalize: Normalization = "nfc") -> Counter:
    """The counter of a text metric, for outputs in a language such as `tha_Thai`."""
    if name not in _COUNTERS:
        raise unknown("text metric", name, _COUNTERS)
    plain = _COUNTERS[name](language, normalize)
    # Version 2 drops invisible characters, which `none` never did.
    version = _VERSIONS.get(name, 1 if normalize == "none" else 2)
    prepare = partial(normalized, normalize=normalize)

    def count(output: str, references: Sequence[str], **context: object) -> Counts:
        if isinstance(references, str):
            raise TypeError("references must be a sequence of texts, not one text")
        if not references and name not in USER_METRICS:
            raise GlotgateError(f"{name} needs a reference for every item, and one has none.")
        context = {
            k: prepare(each) if isinstance(each, str) else each for k, each in context.items()
        }
        return plain.count(prepare(output), list(map(prepare, references)), **context)

    return Counter(f"{name}|{plain.signature}|unicode:{normalize}|v:{version}", count)
