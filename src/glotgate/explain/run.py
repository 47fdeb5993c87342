"""From the options to an explanation. The two models are never in memory together."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from glotgate.errors import GlotgateError
from glotgate.explain import opening
from glotgate.explain.asking import as_it_runs, written_by
from glotgate.explain.blame import TOLERANCE, Blame, Progress, blame
from glotgate.explain.blend import Blend
from glotgate.explain.explanation import BlamedTensor, Explanation, LanguageLoss
from glotgate.explain.passages import Passages
from glotgate.explain.recipes import recipe_for
from glotgate.explain.remainder import Remainder, remainder
from glotgate.explain.request import Request
from glotgate.explain.shelf import Shelf
from glotgate.explain.texts import WRITTEN, calibration_text
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import is_out_of_memory


@dataclass(frozen=True)
class _Compared:
    """All that is kept once the model has gone."""

    explanation: Explanation
    calibration: str
    blame: Blame
    texts: dict[str, list[str]]
    baseline_is_plain: bool


def explain(request: Request, scratch: Path, say: Progress) -> tuple[Explanation, str]:
    """With calibration text, where a recipe is ordered."""
    try:
        with closing(Shelf(scratch)) as shelf:
            compared = _compare(request, shelf, scratch, say)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise GlotgateError("Out of memory. Free the device, or try --dtype bfloat16.") from error
    opening.release()
    say("running the candidate as it will be shipped")
    return _with_remainders(request, compared), compared.calibration


def _compare(request: Request, shelf: Shelf, scratch: Path, say: Progress) -> _Compared:
    texts, order = request.texts, request.order
    sentences = {code: text.sentences for code, text in texts.items()}
    if lacking := {code: sentences[code] for code in texts if texts[code].source == WRITTEN}:
        say("having the approved model write text that is not gated")
        sentences |= written_by(request.baseline, lacking, request.limit)
    say("reading the weights")
    weights_for = opening.candidate_weights(request.candidate, shelf)
    baseline, loaded, is_plain = opening.approved_model(request.baseline, scratch)
    model, encoder = loaded.model, Encoder(loaded)
    weights = weights_for(model)
    if order and weights.has_adapter and not weights.method:
        raise GlotgateError(f"{weights.name} is not quantised, so it has no use for --recipe.")
    blend = Blend(model, weights, shelf)
    passages = {code: Passages(sentences[code], encoder, shelf, request.limit) for code in texts}
    found = blame(blend, passages, say)
    tensors = ranked(blend, found)
    shares = {each.name: each.share for each in tensors}
    explanation = Explanation(
        model=weights.name,
        baseline=baseline,
        tensors=tensors,
        unchanged_tensors=blend.unchanged,
        languages=[
            LanguageLoss(
                language=code,
                source=texts[code].source,
                sentences=len(own.sentences),
                tokens=own.tokens,
                kl=found.kl[code],
                estimated_kl=sum(found.estimates[code].values()),
            )
            for code, own in passages.items()
        ],
        notes=[*weights.notes, *blend.notes, *found.notes, *request.notes, *_doubts(found)],
        recipe=recipe_for(weights, shares, _linear(model), order) if order else None,
    )
    calibration = calibration_text(sentences, loaded.tokenizer) if order else ""
    read = {code: own.sentences for code, own in passages.items()}
    return _Compared(explanation, calibration, found, read, is_plain)


def _linear(model: Any) -> list[str]:
    """The matrices that a quantiser would round."""
    linear = (pair for pair in model.named_modules() if isinstance(pair[1], nn.Linear))
    return [f"{name}.weight" for name, each in linear if each is not model.get_output_embeddings()]


def ranked(blend: Blend, found: Blame) -> list[BlamedTensor]:
    """A language weighs as much as it lost."""
    wholes = {code: sum(own.values()) for code, own in found.estimates.items()}
    tensors = []
    for name, changed in blend.changed.items():
        swaps = {code: own[name] for code, own in found.swaps.items() if name in own}
        tensors.append(
            BlamedTensor(
                name=name,
                share=_part(found.total(name), sum(wholes.values())),
                by_language={
                    code: _part(own[name], wholes[code]) for code, own in found.estimates.items()
                },
                swapped=_part(sum(swaps.values()), sum(found.kl.values())) if swaps else None,
                swapped_by_language={code: _part(swaps[code], found.kl[code]) for code in swaps},
                type=changed.stored.type,
                retyped=changed.stored.retyped,
                change=changed.distance,
            )
        )
    return sorted(tensors, key=lambda each: (-each.share, -each.change))


def _part(nats: float, whole: float) -> float:
    return nats / abs(whole) if whole else 0.0


def _with_remainders(request: Request, compared: _Compared) -> Explanation:
    explanation, found, texts = compared.explanation, compared.blame, compared.texts
    try:
        new = as_it_runs(request.candidate, texts)
        old = found.before if compared.baseline_is_plain else as_it_runs(request.baseline, texts)
    except GlotgateError as error:
        note = f"What the weights leave unexplained could not be measured. {error}"
        return replace(explanation, notes=[*explanation.notes, note])
    runs = (old, new, found.before, found.after)
    left = [remainder(*(run[code] for run in runs)) for code in texts]
    languages = [
        replace(each, bits_change=own.bits_change, unexplained=own.unexplained)
        for each, own in zip(explanation.languages, left, strict=True)
    ]
    return replace(explanation, languages=languages, unexplained=sum(left, Remainder()).unexplained)


def _doubts(found: Blame) -> Iterator[str]:
    totals = list(map(found.total, next(iter(found.estimates.values()))))
    if -sum(min(each, 0) for each in totals) > abs(sum(totals)) / 2:
        yield (
            "Many changes offset each other, as they do in weights that were scaled or rotated. "
            "So a share says little about its tensor alone."
        )
    for code in found.swaps:
        if abs((part := sum(found.estimates[code].values()) / found.kl[code]) - 1) > TOLERANCE:
            yield (
                f"In {code} the estimates add up to {part:.0%} of the divergence, so their shares "
                "are rough. Go by the swaps."
            )
