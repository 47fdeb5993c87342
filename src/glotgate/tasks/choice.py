"""Benchmarks whose answer is one of a few choices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glotgate.data.tables import DataRow
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.base import Counts
from glotgate.metrics.classification import binary, confusion, hit
from glotgate.metrics.registry import METRICS
from glotgate.models.interface import Capability, ChoiceAnswer, ChoiceRequest, Models, TextAnswer
from glotgate.tasks import extraction
from glotgate.tasks.base import (
    Benchmark,
    Cell,
    Item,
    Question,
    Recounter,
    Response,
    Responses,
    Settings,
)
from glotgate.tasks.likelihood import require_finite
from glotgate.tasks.text import text_request, text_response

LETTERS = tuple("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
SHARES_RIGHT = ("accuracy", "accuracy_norm")
BY_LABEL = ("macro_f1", "weighted_f1")
BINARY_METRICS = ("precision", "recall", "f1")


class ChoiceBenchmark(Benchmark):
    """An item's `choices` are the texts to score, letters or labels, and hold its reference."""

    # The first is gated. Any of accuracy, accuracy_norm, macro_f1, weighted_f1, precision, recall
    # and f1. All but the first two need the same choices in every item.
    metrics: tuple[str, ...] = ("accuracy",)
    # False where the prompt does not show the choices, so that no answer could name one.
    can_generate: bool = True

    def positive(self, cell: Cell) -> str | None:
        """The choice that precision, recall and f1 are about."""
        return None

    def takes(self, setting: str, settings: Settings) -> bool:
        if setting == "answers":
            return self.can_generate
        if setting in ("stop", "max_new_tokens", "temperature"):
            return self.can_generate and settings.answers == "generated"
        return setting != "normalize" and super().takes(setting, settings)

    def needs(self, settings: Settings) -> set[Capability]:
        if settings.answers == "generated":
            return super().needs(settings)
        return {Capability.CHAT_CHOICES if settings.chat else Capability.CHOICES}

    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        if cell.settings.answers != "generated":
            return None

        def count(item: Item, output: str) -> Counts:
            choice = extraction.read_choice(output, item.choices, cell.variant.language)
            return self._count(metric, cell, item, choice)

        return Recounter(self._signature(metric, cell), count)

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        items, model = [question.item for question in questions], models.candidate
        if cell.settings.answers == "generated":
            texts = model.ask([text_request(cell, each, True) for each in questions])
            responses = [self._extracted(cell, *pair) for pair in zip(items, texts, strict=True)]
        else:
            rated = model.ask([ChoiceRequest(each.prompt, each.item.choices) for each in questions])
            _require_sound(cell, rated)
            responses = [self._scored(cell, *pair) for pair in zip(items, rated, strict=True)]
        signatures = {name: self._signature(name, cell) for name in responses[0].counts}
        return Responses(responses, signatures, self._chance(cell, items))

    def _scored(self, cell: Cell, item: Item, answer: ChoiceAnswer) -> Response:
        choice = _best(answer.logprobs)
        pairs = zip(answer.logprobs, item.choices, strict=True)
        by_length = _best([logprob / max(len(text), 1) for logprob, text in pairs])
        counts = {
            name: self._count(name, cell, item, by_length if name == "accuracy_norm" else choice)
            for name in self.metrics
        }
        return Response(
            prompt=answer.prompt,
            counts={**counts, "log_loss": (_log_loss(item, answer.logprobs), 1)},
            choices=answer.choices,
            logprobs=answer.logprobs,
            choice=choice,
            shots_dropped=answer.shots_dropped,
            cached=answer.cached,
        )

    def _extracted(self, cell: Cell, item: Item, answer: TextAnswer) -> Response:
        choice = extraction.read_choice(answer.output, item.choices, cell.variant.language)
        names = (*self.metrics, "unparsed")
        counts = {name: self._count(name, cell, item, choice) for name in names}
        return replace(text_response(answer, counts), choice=choice)

    def _count(self, metric: str, cell: Cell, item: Item, choice: int | None) -> Counts:
        chosen = None if choice is None else item.choices[choice]
        if metric == "unparsed":
            return hit(choice is None)
        if metric in BY_LABEL:
            return confusion(item.choices.index(item.references[0]), choice, len(item.choices))
        if metric in BINARY_METRICS:
            positive = self.positive(cell)
            return binary(
                positive in item.references, None if chosen is None else chosen == positive
            )
        if metric not in SHARES_RIGHT:
            raise unknown(f"{self.id} metric", metric, (*SHARES_RIGHT, *BY_LABEL, *BINARY_METRICS))
        return hit(chosen in item.references)

    def _signature(self, metric: str, cell: Cell) -> str:
        parts = [metric, f"answers:{cell.settings.answers}"]
        if cell.settings.answers == "generated":
            parts.append(f"extraction:{extraction.VERSION}")
        if metric in BINARY_METRICS:
            parts.append(f"positive:{self.positive(cell)}")
        return "|".join(parts)

    def _chance(self, cell: Cell, items: Sequence[Item]) -> float:
        """The best that a model scores without reading: by one answer to all, or by guessing."""
        primary = METRICS[self.metrics[0]]
        counts = [
            np.array([self._count(primary.name, cell, item, at) for at in range(len(item.choices))])
            for item in items
        ]
        # An item with fewer choices gets its last.
        constant = [
            np.sum([each[min(at, len(each) - 1)] for each in counts], axis=0)
            for at in range(max(map(len, counts)))
        ]
        guessed = np.sum([each.mean(axis=0) for each in counts], axis=0)
        return max(primary.score(totals.tolist()) for totals in (guessed, *constant))


def position_in(row: DataRow, field: str, choices: int, first: int = 0) -> int:
    """That of the right one among so many choices, which the row numbers from `first`."""
    if not first <= (number := row.integer(field)) < first + choices:
        raise row.error(field, f"{number} is none of its {choices} choices, counted from {first}")
    return number - first


def with_decoding(settings: Settings) -> Settings:
    """Fill in how a generated answer ends. A base model would go on to a question of its own."""
    stop = settings.stop or (() if settings.chat else ("\n",))
    return replace(settings, stop=stop, max_new_tokens=settings.max_new_tokens or 64)


def _best(scores: Sequence[float]) -> int:
    """The first on ties, as in lm-evaluation-harness."""
    return max(range(len(scores)), key=scores.__getitem__)


def _log_loss(item: Item, logprobs: Sequence[float]) -> float:
    """The bits of the right choice, once the choices' probabilities are made to add up to 1."""
    pairs = zip(item.choices, logprobs, strict=True)
    right = [logprob for choice, logprob in pairs if choice in item.references]
    return float(np.logaddexp.reduce(logprobs) - np.logaddexp.reduce(right)) / math.log(2)


def _require_sound(cell: Cell, answers: Sequence[ChoiceAnswer]) -> None:
    """A broken model would otherwise score at chance, which looks like a result."""
    require_finite(cell, (logprob for answer in answers for logprob in answer.logprobs))
    if all(len(set(answer.logprobs)) == 1 for answer in answers):
        raise GlotgateError(
            f"{cell.id}: all choices tie on every item, so the model is not telling them apart. "
            "Check its weights, and that its tokenizer can spell the choices."
        )
