"""From the options to an explanation. The two models are never in memory together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from torch import nn

from glotgate.errors import GlotgateError
from glotgate.explain import opening
from glotgate.explain.asking import as_it_runs, written_by
from glotgate.explain.blame import TOLERANCE, Blame, Progress, blame
from glotgate.explain.blend import Blend
from glotgate.explain.calibration import calibration_text
from glotgate.explain.explanation import BlamedTensor, Explanation, LanguageLoss
from glotgate.explain.passages import Passages
from glotgate.explain.recipes import Order, recipe_for
from glotgate.explain.remainder import Remainder, remainder
from glotgate.explain.request import Request
from glotgate.explain.shelf import Shelf
from glotgate.explain.texts import WRITTEN
from glotgate.explain.weights import Weights
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import is_out_of_memory


@dataclass(frozen=True)
class _Compared:
    """All that is kept once the model has gone."""

    baseline: str
    baseline_is_plain: bool
    weights: Weights
    # The matrices that a quantiser would round.
    linear: list[str]
    blame: Blame
    tensors: list[BlamedTensor]
    unchanged: int
    texts: dict[str, list[str]]
    tokens: dict[str, int]
    calibration: str


def explain(
    request: Request, scratch: Path, order: Order | None, say: Progress
) -> tuple[Explanation, str]:
    """With calibration text, where a recipe is ordered."""
    try:
        with closing(Shelf(scratch)) as shelf:
            compared = _compare(request, shelf, scratch, say)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise GlotgateError("Out of memory. Free the device, or try --dtype bfloat16.") from error
    opening.release()
    found, weights = compared.blame, compared.weights
    notes = [*weights.notes, *found.notes, *request.notes, *_doubts(found)]
    say("running the candidate as it will be shipped")
    try:
        remainders = _remainders(request, compared)
    except GlotgateError as error:
        remainders = {}
        notes.append(f"What the weights leave unexplained could not be measured. {error}")
    languages = [
        LanguageLoss(
            language=code,
            source=text.source,
            sentences=len(compared.texts[code]),
            tokens=compared.tokens[code],
            kl=found.kl[code],
            estimated_kl=sum(found.estimates[code].values()),
            bits_change=remainders[code].bits_change if remainders else None,
            unexplained=remainders[code].unexplained if remainders else None,
        )
        for code, text in request.texts.items()
    ]
    shares = {each.name: each.share for each in compared.tensors}
    explanation = Explanation(
        model=weights.name,
        baseline=compared.baseline,
        tensors=compared.tensors,
        unchanged_tensors=compared.unchanged,
        languages=languages,
        unexplained=sum(remainders.values(), Remainder()).unexplained if remainders else None,
        notes=notes,
        recipe=recipe_for(weights, shares, compared.linear, order) if order else None,
    )
    return explanation, compared.calibration


def _compare(request: Request, shelf: Shelf, scratch: Path, say: Progress) -> _Compared:
    sentences = _sentences(request, say)
    say("reading the weights")
    weights_for = opening.candidate_weights(request.candidate, shelf)
    baseline, loaded, is_plain = opening.approved_model(request.baseline, scratch)
    model, encoder = loaded.model, Encoder(loaded)
    weights = weights_for(model)
    if request.for_recipe and weights.has_adapter and not weights.method:
        raise GlotgateError(f"{weights.name} is not quantised, so it has no use for --recipe.")
    blend = Blend.of(model, weights, shelf)
    passages = {
        code: Passages(own, encoder, shelf, request.limit) for code, own in sentences.items()
    }
    found = blame(blend, passages, say)
    head = model.get_output_embeddings()
    return _Compared(
        baseline=baseline,
        baseline_is_plain=is_plain,
        weights=replace(weights, notes=[*weights.notes, *blend.notes]),
        linear=[
            f"{name}.weight"
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and module is not head
        ],
        blame=found,
        tensors=ranked(blend, found),
        unchanged=blend.unchanged,
        texts={code: own.sentences for code, own in passages.items()},
        tokens={code: own.tokens for code, own in passages.items()},
        calibration=calibration_text(sentences, loaded.tokenizer) if request.for_recipe else "",
    )


def _sentences(request: Request, say: Progress) -> dict[str, Sequence[str]]:
    sentences: dict[str, Sequence[str]] = {
        code: text.sentences for code, text in request.texts.items()
    }
    lacking = {code: sentences[code] for code in sentences if request.texts[code].source == WRITTEN}
    if lacking:
        say("having the approved model write text that is not gated")
        sentences.update(written_by(request.baseline, lacking, request.limit))
    return sentences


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


def _remainders(request: Request, compared: _Compared) -> Mapping[str, Remainder]:
    found, texts = compared.blame, compared.texts
    new = as_it_runs(request.candidate, texts)
    old = found.before if compared.baseline_is_plain else as_it_runs(request.baseline, texts)
    return {
        code: remainder(old[code], new[code], found.before[code], found.after[code])
        for code in texts
    }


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
