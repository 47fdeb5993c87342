"""How far a model's predictions are from the approved model's: KL divergence, in nats a token.

Source: the approved model itself. It continues the opening words of preflight's sentences, at
temperature 1 with no truncation, and the golden keeps that text and each piece's bits. A candidate
only scores the text. The option `texts` is how many there are, and `tokens` how long they may be.
Metrics: KL, as metrics/divergence.py estimates it; bits per byte. Lower is better.

llama.cpp's `llama-perplexity --kl-divergence` gives the exact figure, on a text of one's choice.
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple, Self

import regex

from glotgate.benchmarks.preflight_sources import AUTO, BUILT_IN, PreflightBenchmark, opening_of
from glotgate.data.sources import DataFiles
from glotgate.metrics.divergence import BITS_DECIMALS, KL, nats_lost
from glotgate.metrics.drift.examples import spread_over
from glotgate.models.interface import (
    Capability,
    Decoding,
    Likelihood,
    LikelihoodRequest,
    Model,
    ModelInfo,
    Models,
    TextRequest,
    TokenCountRequest,
)
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Response, Responses, Settings
from glotgate.tasks.fitted import SOURCE, UnaskableError
from glotgate.tasks.item_ids import seed_of
from glotgate.tasks.likelihood import require_finite

TEXTS, TOKENS = "texts", "tokens"
_TEXTS_RANGE, _TOKENS_RANGE = (12, 10_000), (8, 1024)
# Broken bytes would be read back as other tokens, and a server may refuse a control character.
_UNREADABLE = regex.compile(r"[\ufffd\p{Cs}[\p{Cc}--[\n\t]]]", regex.VERSION1)
# Back ends split a word in different ways where it spans the end of the prompt.
_END_OF_WORD = regex.compile(r"^[\p{L}\p{M}]{1,8}(?=\s)")
# A text is cut where it repeats this many characters of a sentence that is not the package's.
_QUOTATION = 16


class Sample(NamedTuple):
    """What the approved model wrote after one opening."""

    text: str
    tokens: int
    # None until it has scored the text.
    likelihood: Likelihood | None = None


class Divergence(PreflightBenchmark):
    id = "divergence"
    defaults = Settings(options={SOURCE: AUTO, TEXTS: 96, TOKENS: 32})
    prefers_built_in = True
    # By item id. None for the model that is being approved, which writes its own.
    _samples: Mapping[str, Sample] | None = None

    def of_samples(self, samples: Mapping[str, Sample]) -> Self:
        scoring = copy.copy(self)
        scoring._samples = samples
        return scoring

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        sentences = cycle(self.read(files, cell)[1].values())
        numbered = zip(_ids(cell), sentences, strict=False)
        return [Item(key, key, opening_of(sentence), (), sentence) for key, sentence in numbered]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        items, model = [question.item for question in questions], models.candidate
        samples = self._samples or _sampled(cell, questions, model)
        known = [samples.get(item.id, Sample("", 0)) for item in items]
        prompts = (replace(each.prompt, continued=not each.prompt.chat) for each in questions)
        answers = model.ask(list(map(LikelihoodRequest, (each.text for each in known), prompts)))
        require_finite(cell, (bits for answer in answers for bits in answer.bits))
        responses = list(map(response_of, (item.prompt for item in items), known, answers))
        return Responses(responses, {KL: f"{KL}|estimator:k3|temperature:1|v:1"})


class ReplyDivergence(Divergence):
    """The same, on the approved model's replies to the prompts of a user's own benchmark."""

    dataset = Benchmark.dataset
    defaults = Settings(chat=True, options={TEXTS: 96, TOKENS: 32})
    any_language = False

    def __init__(self, origin: Benchmark) -> None:
        self._origin, self.label, self.confidential = origin, origin.id, origin.confidential
        self.languages = tuple(variant.language for variant in origin.variants())

    def takes(self, setting: str, settings: Settings) -> bool:
        """It takes `chat` so that a suite's `system` and `template_kwargs` reach it."""
        return setting in ("limit", "chat")

    def require(self, model: ModelInfo, *, approved: bool) -> None:
        if Capability.CHAT_LIKELIHOOD not in model.capabilities:
            raise UnaskableError("gives no log-probabilities for a reply")

    def prepared(self, files: DataFiles, cell: Cell) -> Cell:
        return cell

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        ids, own = _ids(cell), replace(cell, benchmark=self._origin)
        prompts = cycle(spread_over(self._origin.items(files, own), len(ids)))
        return [
            Item(key, key, item.prompt, (), item.source, history=item.history)
            for key, item in zip(ids, prompts, strict=False)
        ]


def _ids(cell: Cell) -> list[str]:
    return [str(at + 1) for at in range(cell.option_within(TEXTS, *_TEXTS_RANGE))]


def _sampled(cell: Cell, questions: Sequence[Question], model: Model) -> dict[str, Sample]:
    items = [question.item for question in questions]
    usual = Decoding(cell.option_within(TOKENS, *_TOKENS_RANGE), temperature=1.0)
    seeded = (replace(usual, seed=seed_of(cell.variant.name, item.id)) for item in items)
    answers = model.ask(list(map(TextRequest, (each.prompt for each in questions), seeded)))
    texts = [readable(answer.output, model.info, chat=cell.settings.chat) for answer in answers]
    if cell.settings.options.get(SOURCE, BUILT_IN) != BUILT_IN:
        texts = list(map(_before_quotation, texts, items))
    pairs = list(zip(items, texts, strict=True))
    # A reply does not go on from its prompt's last word.
    joint = "\n" if cell.settings.chat else ""
    before = model.ask([TokenCountRequest(item.prompt + joint) for item in items])
    after = model.ask([TokenCountRequest(item.prompt + joint + text) for item, text in pairs])
    return {
        item.id: Sample(text, max(whole.tokens - opening.tokens, 1) if text else 0)
        for (item, text), opening, whole in zip(pairs, before, after, strict=True)
    }


def readable(output: str, model: ModelInfo, *, chat: bool = False) -> str:
    for token in model.control_tokens:
        output = output.replace(token, "")
    text = str(_UNREADABLE.sub("", output))
    return text if chat else str(_END_OF_WORD.sub("", text))


def _before_quotation(text: str, item: Item) -> str:
    """A model may know a benchmark's sentence by heart, and a golden must not hold it."""
    starts = range(len(text) - _QUOTATION + 1)
    quoted = (at for at in starts if text[at : at + _QUOTATION] in item.source)
    return text[: next(quoted, None)]


def response_of(prompt: str, sample: Sample, answer: Likelihood) -> Response:
    """A text that the two models split differently counts no tokens."""
    answer = replace(answer, bits=tuple(round(bits, BITS_DECIMALS) for bits in answer.bits))
    approved = sample.likelihood or answer
    is_alike = approved.lengths == answer.lengths
    counts = (
        (round(nats_lost(approved.bits, answer.bits), 6), sample.tokens) if is_alike else (0, 0)
    )
    return Response(
        prompt, {KL: counts}, cached=answer.cached, likelihood=answer, sampled=sample.text
    )


BENCHMARKS = (Divergence(),)
