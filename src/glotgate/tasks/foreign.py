"""Another tool's task as a cell: its variant, and which of its scores are gated."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from glotgate.data.languages import UNDETERMINED
from glotgate.data.task_names import TaskLanguages
from glotgate.errors import GlotgateError, some
from glotgate.metrics.foreign import foreign_name
from glotgate.metrics.reducing import Measure, reduced
from glotgate.tasks.base import Response, Responses, Variant
from glotgate.tasks.likelihood import BITS_PER_BYTE

LM_EVAL, INSPECT = TOOLS = ("lm-eval", "inspect")
# Metrics and scorers that look for a short answer, which may be a letter or a number.
_OF_SHORT_ANSWERS = re.compile(r"^acc|^em$|exact|match|f1|choice|pattern|answer|includes|math|pass")
# A formula that is not gated beside a steadier one of the same outputs.
_YIELDS_TO = {
    "perplexity": {"bits"},
    "bleu": {"chrf", "chrf++"},
    "ter": {"chrf", "chrf++", "bleu"},
}


def variant_of(name: str, languages: TaskLanguages, scored_by: Iterable[str] | None) -> Variant:
    """`scored_by` names what scores the task's outputs, and is None if it generates none."""
    *sources, target = languages.codes
    if scored_by is None or target == UNDETERMINED:
        return Variant(name, languages.under_test)
    is_prose = sources or not any(map(_OF_SHORT_ANSWERS.search, scored_by))
    return Variant(name, languages.under_test, target if is_prose else None, *sources)


def with_scores(responses: Responses, measures: Sequence[Measure], tool: str) -> Responses:
    """Add the counts of each measure. `responses` may have their own bits per byte already."""
    counts = [dict(each.counts) for each in responses.each]
    signatures, unreduced = dict(responses.signatures), []
    formulas = dict.fromkeys(signatures, "bits")
    # A lenient filter still scores a model that a strict one gives nothing.
    for measure in sorted(measures, key=lambda m: ("flexible" not in m.key, m.key[:4] != "acc,")):
        if (found := reduced(measure)) is None:
            unreduced.append(measure.key)
            continue
        name = (
            BITS_PER_BYTE if found.formula == "bits" else foreign_name(measure.key, found.formula)
        )
        formulas[name], signatures[name] = found.formula, f"{name}|by:{tool}{found.signature}"
        for own, values in zip(counts, found.counts, strict=True):
            own[name] = values
    if not formulas:
        raise GlotgateError(f"No score can be gated. {irreducible(unreduced or ['Its output'])}")
    present = set(formulas.values())
    gated = [name for name, own in formulas.items() if not present & _YIELDS_TO.get(own, set())]
    # Beside a score, the likelihood has a check of its own.
    primary, *others = [name for name in gated if name != BITS_PER_BYTE] or gated
    each: list[Response] = [
        replace(response, counts=own) for response, own in zip(responses.each, counts, strict=True)
    ]
    return Responses(
        each,
        {primary: "", **signatures},
        responses.chance if primary.startswith("acc") else None,
        also_gated=others,
        unreduced=unreduced,
    )


def irreducible(keys: Sequence[str]) -> str:
    return (
        f"{some(keys, 8)} cannot be worked out from counts for each item, or has no direction, so "
        "no paired test applies."
    )
