"""What lm-eval knows of a task's documents, from a log or from a run, as items and responses."""

import ast
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.metrics.reducing import Measure
from glotgate.tasks.base import Item, Response, Responses
from glotgate.tasks.foreign import LM_EVAL, with_scores
from glotgate.tasks.likelihood import BITS_PER_BYTE

GENERATE, CHOICE = "generate_until", "multiple_choice"
# The keys of a task's config that say what is asked, and how it is scored.
_WORDING = (
    *("description", "doc_to_text", "doc_to_choice", "gen_prefix", "use_prompt"),
    *("target_delimiter", "fewshot_delimiter", "fewshot_config"),
)
_SCORING = ("metric_list", "filter_list", "process_results", "repeats")
# What lm-eval does with these where the task names no aggregation.
_USUAL_AGGREGATIONS = {
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "mcc": "matthews_corrcoef",
}
Config = Mapping[str, Any]


@dataclass
class Document:
    """One document of a task, with all that came of it."""

    item: Item
    # The first answer to each request, before any filter: a text or a log-probability.
    answers: Sequence[Any]
    # By keys such as `acc,none`.
    values: dict[str, Any] = field(default_factory=dict)


def item_of(
    config: Config, row: Mapping[str, Any], arguments: Sequence[Sequence[Any]], digest: str
) -> Item:
    """`row` has the `doc_id`, `doc` and `target`, and `digest` covers the last two.

    Each request's `arguments` are a context, and a continuation or the settings for generating.
    """
    kind, context, target = config["output_type"], str(arguments[0][0]), str(row["target"])
    choices: tuple[str, ...] = ()
    references: tuple[str, ...] = (target,)
    if kind == CHOICE:
        # Those with no context are for mutual information.
        choices = tuple(str(own[1]).strip() for own in arguments if own[0] or not context)
        if target.isdecimal() and int(target) < len(choices):
            target = choices[int(target)]
        references = (target.strip(),) if choices.count(target.strip()) == 1 else ()
    elif kind == GENERATE:
        references = () if isinstance(config.get("doc_to_target"), int) else _texts_in(target)
    fields = row["doc"].values() if isinstance(row["doc"], Mapping) else ()
    # A translation's reference is among its fields too, but is not in its prompt.
    shown = (each for each in fields if isinstance(each, str) and each in context)
    source, id_ = max(shown, key=len, default=context), str(row["doc_id"])
    return Item(id_, id_, context, references, source, choices, digest=digest)


def options_of(config: Config) -> dict[str, str]:
    """What two runs of a task must share, beside its data, for their scores to compare."""
    return {
        "version": str((config.get("metadata") or {}).get("version")),
        "wording": fingerprint_of(config, _WORDING),
        "generation": fingerprint_of(config, ["generation_kwargs"]),
        "scoring": fingerprint_of(config, _SCORING),
    }


def fingerprint_of(config: Config, keys: Sequence[str]) -> str:
    """Functions are there as their source or, deeper down, as their name and address."""
    return fingerprint(_steady([config.get(key) for key in keys]), length=8)


def responses_of(
    config: Config,
    documents: Sequence[Document],
    reported: Mapping[str, object],
    higher_is_better: Mapping[str, bool | None],
) -> Responses:
    """`reported` has lm-eval's own scores, by keys such as `acc,none`."""
    kind = config["output_type"]
    each = [_response(kind, document) for document in documents]
    choices = [len(document.item.choices) for document in documents]
    rated = all(BITS_PER_BYTE in response.counts for response in each) and _are_texts(documents)
    responses = Responses(
        each,
        {BITS_PER_BYTE: f"{BITS_PER_BYTE}|by:{LM_EVAL}|of:answer"} if rated else {},
        _chance([document.item for document in documents]) if all(choices) else None,
    )
    named = {_name_of(own["metric"]): own for own in config.get("metric_list") or ()}
    measures = []
    for key, score in reported.items():
        metric = key.partition(",")[0]
        usual = _USUAL_AGGREGATIONS.get(metric, metric)
        aggregation = _name_of(named.get(metric, {}).get("aggregation", usual))
        values = [document.values.get(key) for document in documents]
        direction = higher_is_better.get(metric)
        measures.append(Measure(key, aggregation, direction, values, score, max(choices)))
    return with_scores(responses, measures, LM_EVAL)


def _chance(items: Sequence[Item]) -> float:
    """The best that a model scores without reading: by guessing, or by one choice for all."""
    right = Counter(item.choices.index(each) for item in items for each in item.references)
    constant = 100 * max(right.values(), default=0) / len(items)
    return max(constant, fmean(100 / len(item.choices) for item in items))


def _response(kind: str, document: Document) -> Response:
    item = document.item
    if kind == GENERATE:
        return Response(item.prompt, {}, output=str(document.answers[0]))
    logprobs = tuple(map(float, document.answers[: len(item.choices) or None]))
    if not all(map(math.isfinite, logprobs)):
        raise GlotgateError("The model gave log-probabilities that are NaN or infinite.")
    counts = {}
    if item.references:
        right = item.choices.index(item.references[0]) if item.choices else 0
        size = len(item.references[0].encode(errors="replace"))
        counts[BITS_PER_BYTE] = (-logprobs[right] / math.log(2), size)
    choice = logprobs.index(max(logprobs)) if item.choices else None
    return Response(item.prompt, counts, None, item.choices, logprobs, choice)


def _are_texts(documents: Sequence[Document]) -> bool:
    """The likelihood of a letter or a label says nothing of a language."""
    return len({document.item.choices for document in documents}) > 1 or not any(
        document.item.choices for document in documents
    )


def _texts_in(target: str) -> tuple[str, ...]:
    """A log holds several right answers as Python prints a list."""
    if target.startswith(("['", '["')):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return tuple(map(str, ast.literal_eval(target)))
    return (target,) if target else ()


def _name_of(function: object) -> str:
    found = re.search(r"(?m)^\s*def (\w+)", str(function))
    return found[1] if found else str(function)


def _steady(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _steady(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return list(map(_steady, value))
    return re.sub(r" at 0x[0-9a-fA-F]+", "", str(value))
