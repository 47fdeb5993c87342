"""How hard the right answer is for a model to predict: bits per byte, and the log rank.

Bits are divided by UTF-8 bytes, not tokens, so that scores compare across tokenizers
(Gao et al., 2020; arXiv 2101.00027).
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from glotgate.errors import GlotgateError
from glotgate.metrics.base import Counts
from glotgate.models.interface import Capability, Likelihood, LikelihoodRequest, Models
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Response, Responses, Settings

BITS_PER_BYTE, LOG_RANK = "bits_per_byte", "log_rank"
LIKELIHOOD_METRICS = (BITS_PER_BYTE, LOG_RANK)


class LikelihoodBenchmark(Benchmark):
    """Each item's reference is scored as a text that stands by itself. Nothing is generated."""

    def takes(self, setting: str, settings: Settings) -> bool:
        return setting == "limit"

    def needs(self, settings: Settings) -> set[Capability]:
        return {Capability.BARE_LIKELIHOOD}

    def likelihood_request(self, cell: Cell, question: Question) -> LikelihoodRequest:
        return LikelihoodRequest(scored_text(question.item))

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        return likelihoods_alone(cell, questions, models)


def scored_text(item: Item) -> str:
    """The first reference. Empty where the item has none."""
    return item.references[0].strip() if item.references else ""


def likelihoods_alone(cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
    """The references' likelihoods without any generation, which is most of a cell's cost."""
    answers = models.candidate.ask(
        [cell.benchmark.likelihood_request(cell, each) for each in questions]
    )
    responses = [
        Response(question.item.prompt, {}, cached=answer.cached, likelihood=answer)
        for question, answer in zip(questions, answers, strict=True)
    ]
    return Responses(responses, {})


def with_likelihood_counts(
    cell: Cell, questions: Sequence[Question], responses: Responses
) -> Responses:
    """Add the metrics of whatever likelihoods the responses carry."""
    known = [each.likelihood for each in responses.each if each.likelihood]
    if not known:
        return responses
    require_finite(cell, (sum(each.bits) for each in known))
    ranked = all(each.log_rank is not None for each in known)
    names = LIKELIHOOD_METRICS if ranked else (BITS_PER_BYTE,)

    def counted(item: Item, response: Response) -> Response:
        text = response.sampled or scored_text(item)
        counts = {name: _count(name, text, response.likelihood) for name in names}
        return replace(response, counts={**response.counts, **counts})

    pairs = zip(questions, responses.each, strict=True)
    signatures = {name: f"{name}|of:reference|eos:no|v:1" for name in names}
    return replace(
        responses,
        each=[counted(question.item, response) for question, response in pairs],
        signatures={**responses.signatures, **signatures},
    )


def require_finite(cell: Cell, logprobs: Iterable[float]) -> None:
    if not all(map(math.isfinite, logprobs)):
        raise GlotgateError(
            f"{cell.id}: the model gave log-probabilities that are NaN or infinite. "
            "Check its weights, or try --dtype float32."
        )


def _count(metric: str, text: str, likelihood: Likelihood | None) -> Counts:
    """An item that could not be scored has no bytes."""
    if likelihood is None:
        return 0, 0
    bits = math.fsum(likelihood.bits) if metric == BITS_PER_BYTE else likelihood.log_rank or 0.0
    return bits, len(text.encode(errors="replace"))
