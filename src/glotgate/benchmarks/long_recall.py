"""Recall from far back in a long text, which quantisation hurts first (arXiv 2505.20276).

Source: preflight's sentences, shuffled and repeated. The first quarter of the text hides 16 facts,
each a word of the language and a code. An item ends the text with one word, and scores its code.
Metric: the share of a code's bits that the text saves the model. 100 is certain recall, and 0 is
no better than a guess. Nothing is generated, so a model that follows no instruction can be gated.

The option `tokens` is the length, by the approved model's tokenizer and within its window. Every
candidate gets the same text. The items share it, so a cell costs about one reading of it.
The benchmark is this project's, so there is no published figure to compare with.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice

import regex

from glotgate.benchmarks.preflight_sources import AUTO, PreflightBenchmark
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.metrics.base import Counts
from glotgate.models.interface import (
    Likelihood,
    LikelihoodRequest,
    Model,
    ModelInfo,
    Models,
    TokenCountRequest,
)
from glotgate.tasks.base import Cell, Item, Question, Response, Responses, Settings
from glotgate.tasks.fitted import SOURCE, Options, UnaskableError, require_likelihood
from glotgate.tasks.likelihood import require_finite

CODE_RECALL = "code_recall"
TOKENS, SENTENCES = "tokens", "sentences"
FACTS = 16
_CODES = range(10_000, 100_000)
# The rest is for the question, and for a tokenizer that needs a few more tokens.
_SHARE_OF_WINDOW = 0.9
_MOST_TOKENS = 2**20
_MOST_DIFFERENT_SENTENCES = 200
# Short whole words first. A script without spaces has few of them.
_KEYS = (regex.compile(r"\b(?:\p{L}\p{M}*){3,7}\b"), regex.compile(r"(?:\p{L}\p{M}*){4}"))


class LongRecall(PreflightBenchmark):
    id = "long_recall"
    defaults = Settings(options={SOURCE: AUTO, TOKENS: 2048})

    def require(self, model: ModelInfo, *, approved: bool) -> None:
        require_likelihood(model)

    def measure(self, files: DataFiles, cell: Cell, model: Model) -> Options:
        sentences = self._sentences(files, cell)
        facts = [_fact(word, code) for word, code in _facts(sentences)]
        pieces = [*facts, *sentences]
        answers = model.ask([TokenCountRequest(f" {piece}") for piece in pieces])
        sizes = {piece: max(1, each.tokens) for piece, each in zip(pieces, answers, strict=True)}
        window, wanted = model.info.runtime.get("window", ""), _tokens(cell)
        room = _SHARE_OF_WINDOW * int(window) if window.isdigit() else math.inf
        total, length = sum(sizes[fact] for fact in facts), 0
        for sentence in _endlessly(sentences):
            if total >= wanted or total + sizes[sentence] > room:
                break
            total, length = total + sizes[sentence], length + 1
        if not length:
            raise UnaskableError("has too short a window for a long text")
        return {SENTENCES: length}

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        sentences = self._sentences(files, cell)
        # Until a model has been measured, a sentence is taken to have 32 tokens.
        length = int(cell.settings.options.get(SENTENCES, _tokens(cell) // 32))
        facts = _facts(sentences)
        text = _hiding(facts, list(islice(_endlessly(sentences), length)))
        return [
            Item(str(at), str(at), f"{text}\n[{word} =", (code,), word)
            for at, (word, code) in enumerate(facts, start=1)
        ]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        answers = models.candidate.ask(
            [LikelihoodRequest(each.item.references[0], each.prompt) for each in questions]
        )
        responses = [
            Response(question.item.prompt, {CODE_RECALL: _recall(cell, each)}, cached=each.cached)
            for question, each in zip(questions, answers, strict=True)
        ]
        return Responses(responses, {CODE_RECALL: f"{CODE_RECALL}|digits:5|v:1"})

    def _sentences(self, files: DataFiles, cell: Cell) -> list[str]:
        return list(self.read(files, cell)[1].values())[:_MOST_DIFFERENT_SENTENCES]


def _tokens(cell: Cell) -> int:
    tokens = int(cell.settings.options[TOKENS])
    if not 1024 <= tokens <= _MOST_TOKENS:
        raise GlotgateError(f"The option `{TOKENS}` must be from 1,024 to {_MOST_TOKENS:,}.")
    return tokens


def _recall(cell: Cell, likelihood: Likelihood) -> Counts:
    require_finite(cell, likelihood.bits)
    bits = math.fsum(likelihood.bits)
    return round(max(0.0, 1 - bits / math.log2(len(_CODES))), 2), 1


def _facts(sentences: Sequence[str]) -> list[tuple[str, str]]:
    text = " ".join(sentences)
    words = dict.fromkeys(chain.from_iterable(pattern.findall(text) for pattern in _KEYS))
    if len(words) < FACTS:
        raise GlotgateError(f"The text has fewer than {FACTS} different words. Give more of it.")
    codes = (_CODES[int(fingerprint(at), 16) % len(_CODES)] for at in range(FACTS))
    return list(zip(words, map(str, codes), strict=False))


def _fact(word: str, code: str) -> str:
    return f"\n[{word} = {code}]"


def _endlessly(sentences: Sequence[str]) -> Iterator[str]:
    """In another order each time round, so that the text is no loop."""
    for turn in count():
        yield from sorted(sentences, key=lambda each: fingerprint(turn, each))


def _hiding(facts: Iterable[tuple[str, str]], sentences: Sequence[str]) -> str:
    parts = [f" {sentence}" for sentence in sentences]
    for at, fact in reversed(list(enumerate(facts))):
        parts.insert(1 + at * len(sentences) // (4 * FACTS), _fact(*fact))
    return "".join(parts).lstrip()


BENCHMARKS = (LongRecall(),)
