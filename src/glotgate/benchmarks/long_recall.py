"""Recall from far back in a long text, which quantisation hurts first (arXiv 2505.20276).

Source: preflight's sentences, shuffled and repeated. The first quarter of the text hides 16 facts,
each a word of the language and a code. The text ends by repeating them, and an item is one code.
Metric: the share of a code's bits that the text saves the model. 100 is certain recall, and 0 is
no better than a guess. Nothing is generated, so a model that follows no instruction can be gated.

The option `tokens` is the length, by the approved model's tokenizer and within its window. Every
candidate gets the same text. A cell is one request, so any back end reads it once.
The benchmark is this project's, so there is no published figure to compare with.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, islice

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
    Models,
    TokenCountRequest,
)
from glotgate.tasks.base import Cell, Item, Options, Question, Response, Responses, Settings
from glotgate.tasks.fitted import SOURCE, UnaskableError
from glotgate.tasks.likelihood import require_finite

CODE_RECALL = "code_recall"
TOKENS, SENTENCES = "tokens", "sentences"
FACTS = 16
_DIGITS = 5
_CODES = range(10 ** (_DIGITS - 1), 10**_DIGITS)
# The rest is for a tokenizer that needs a few more tokens.
_SHARE_OF_WINDOW = 0.9
_LENGTHS = 1024, 2**20
_MOST_DIFFERENT_SENTENCES = 200
# Short whole words first. A script without spaces has few of them.
_KEYS = (regex.compile(r"\b(?:\p{L}\p{M}*){3,7}\b"), regex.compile(r"(?:\p{L}\p{M}*){4}"))


class LongRecall(PreflightBenchmark):
    id = "long_recall"
    defaults = Settings(options={SOURCE: AUTO, TOKENS: 2048})

    def measure(self, files: DataFiles, cell: Cell, model: Model) -> Options:
        sentences = self._sentences(files, cell)
        facts = [_fact(word, code) for word, code in _facts(sentences)]
        pieces = [*facts, *(f" {sentence}" for sentence in sentences)]
        answers = model.ask([TokenCountRequest(piece) for piece in pieces])
        sizes = {piece: max(1, each.tokens) for piece, each in zip(pieces, answers, strict=True)}
        window, wanted = model.info.runtime.get("window", ""), cell.option_within(TOKENS, *_LENGTHS)
        room = _SHARE_OF_WINDOW * int(window) if window.isdigit() else math.inf
        total, length = 2 * sum(sizes[fact] for fact in facts), 0
        for size in (sizes[f" {sentence}"] for sentence in _endlessly(sentences)):
            if total > wanted or total + size > room:
                break
            total, length = total + size, length + 1
        if not length:
            raise UnaskableError("has too short a window for a long text")
        return {SENTENCES: length}

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        sentences = self._sentences(files, cell)
        # Until a model has been measured, a sentence is taken to have 32 tokens.
        guess = cell.option_within(TOKENS, *_LENGTHS) // 32
        length = int(cell.settings.options.get(SENTENCES, guess))
        facts = _facts(sentences)
        text = _hiding(facts, list(islice(_endlessly(sentences), length)))
        items = []
        for at, (word, code) in enumerate(facts, start=1):
            items.append(Item(str(at), str(at), f"{text}\n[{word} =", (code,), word))
            text += _fact(word, code)
        return items

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        """Each prompt goes on from the one before, so one request scores every code."""
        first, last = questions[0], questions[-1].item
        opening = len(first.item.prompt)
        rest = f"{last.prompt} {last.references[0]}"[opening + 1 :]
        [answer] = models.candidate.ask([LikelihoodRequest(rest, first.prompt)])
        require_finite(cell, answer.bits)
        responses = [
            Response(
                item.prompt,
                {CODE_RECALL: _recall(answer, len(item.prompt) - opening)},
                cached=answer.cached,
            )
            for item in (question.item for question in questions)
        ]
        return Responses(responses, {CODE_RECALL: f"{CODE_RECALL}|digits:{_DIGITS}|v:1"})

    def _sentences(self, files: DataFiles, cell: Cell) -> list[str]:
        return list(self.read(files, cell)[1].values())[:_MOST_DIFFERENT_SENTENCES]


def _recall(likelihood: Likelihood, start: int) -> Counts:
    """Of the code that begins at this character."""
    pieces = zip(accumulate(likelihood.lengths), likelihood.lengths, likelihood.bits, strict=True)
    bits = math.fsum(own for end, length, own in pieces if start < end < start + _DIGITS + length)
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
