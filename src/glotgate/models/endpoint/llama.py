"""Scoring on a llama-server that --endpoint names, through its own routes.

It gives no log-probabilities of a prompt, only of tokens that it writes. So it is made to write
each token in turn, with a bias, and reports the probability that the token had before the bias.
Its prompt cache keeps all that came before, so a token costs what generating one does.
"""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel

from glotgate.models.endpoint.dialects import EXTENSIONS, LLAMA_UNPARSED
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.replies import LlamaProperties, first_of
from glotgate.models.endpoint.scoring import (
    PROBE_OPENING,
    ROUNDING,
    TOO_FEW,
    ScoredToken,
    UnscorableError,
)
from glotgate.models.endpoint.served import ServedModel
from glotgate.models.endpoint.token_scorer import TokenScorer, score_by_steps
from glotgate.models.interface import Prompt
from glotgate.models.local.jobs import Tokens

ONE_STEP = {
    **EXTENSIONS["llama.cpp"],
    **LLAMA_UNPARSED,
    "temperature": 0.0,
    "n_predict": 1,
    "cache_prompt": True,
    "backend_sampling": False,
    "response_fields": ["completion_probabilities"],
}
# Outweighs any logit.
FORCING_BIAS = 1e4
# How many of the likeliest tokens are read at a position, in the hope of the wanted ones.
LIKELIEST = 64
# For `_beside_yardstick`: how far the yardstick is lifted above all other tokens, and how far
# the wanted token stays below it, at least. A float32 holds probabilities down to exp(-87).
LIFT, HEAD_START = 100.0, 20.0


class SpelledToken(BaseModel):
    id: int
    # Bytes, where they are not whole characters.
    piece: str | list[int]


class Spelled(BaseModel):
    tokens: list[SpelledToken]


class TokenChance(BaseModel):
    id: int
    # A log-probability, or with `post_sampling_probs` a probability. NaN comes as null.
    value: float | None = first_of("logprob", "prob")
    likeliest: list["TokenChance"] = first_of("top_logprobs", "top_probs", default=[])


class LlamaCompletion(BaseModel):
    completion_probabilities: list[TokenChance] = []


class LlamaScorer(TokenScorer):
    def __init__(self, served: ServedModel) -> None:
        super().__init__(served.window)
        self._served = served
        self.properties = LlamaProperties()
        self._spellings: dict[int, bytes] = {}
        # An ordinary token, which is written in place of one that the server would not report.
        self._yardstick = 0
        # Texts that took turns, token by token, would push each other out of the prompt cache.
        self._turn = asyncio.Lock()

    async def encode(self, text: str, *, special: bool = False) -> Tokens:
        return await self._tokenize(text, add_special=special)

    async def encode_literally(self, text: str) -> Tokens:
        return await self._tokenize(text, parse_special=False)

    async def _tokenize(self, text: str, **fields: bool) -> Tokens:
        body = fields | {"content": text, "with_pieces": True}
        tokens = (await self._served.ask("/tokenize", body, Spelled)).tokens
        for token in tokens:
            piece = token.piece
            self._spellings[token.id] = piece.encode() if isinstance(piece, str) else bytes(piece)
        return tuple(token.id for token in tokens)

    async def render_chat(self, prompt: Prompt) -> str:
        return await self._served.apply_template(prompt)

    async def score(
        self, context: Tokens, endings: Sequence[Tokens], *, spelled: bool
    ) -> list[list[ScoredToken]]:
        async with self._turn:
            stepped = await score_by_steps(context, endings, self._step)
        return [
            list(map(ScoredToken, logprobs, (self._spellings[token] for token in ending)))
            for ending, logprobs in zip(endings, stepped, strict=True)
        ]

    async def _step(self, before: Tokens, wanted: set[int]) -> dict[int, float]:
        known: dict[int, float] = {}
        for token in sorted(wanted):
            written = self._yardstick if _ends_within_character(self._spellings[token]) else token
            if token not in known and written not in known:
                likeliest = 1 if wanted == {written} else LIKELIEST
                bias = [[written, FORCING_BIAS]]
                known = await self._chances(before, written, likeliest, logit_bias=bias) | known
            if token not in known:
                known[token] = await self._beside_yardstick(before, token, known[written])
        return known

    async def _beside_yardstick(self, before: Tokens, token: int, yardstick: float) -> float:
        """The server reports nothing when it writes a token that ends within a character.

        So the token is biased into second place, and the ratio of the first two is read.
        """
        if not math.isfinite(yardstick):
            return yardstick
        bias = [[self._yardstick, LIFT - yardstick], [token, LIFT - HEAD_START]]
        fields = {"logit_bias": bias, "samplers": [], "post_sampling_probs": True}
        chances = await self._chances(before, self._yardstick, 2, **fields)
        ratio = chances.get(token, 0.0) / chances[self._yardstick]
        return math.log(ratio) + HEAD_START if ratio else -math.inf

    async def _chances(
        self, before: Tokens, written: int, likeliest: int, **fields: object
    ) -> dict[int, float]:
        body = ONE_STEP | fields | {"prompt": before, "n_probs": likeliest}
        reply = await self._served.ask("/completion", body, LlamaCompletion)
        if not reply.completion_probabilities:
            raise UnscorableError(TOO_FEW)
        chance = reply.completion_probabilities[0]
        if chance.value is None:
            return {written: math.nan}
        if chance.id != written:
            raise UnscorableError("it ignores `logit_bias`")
        named = [chance, *chance.likeliest]
        return {each.id: each.value for each in named if each.value is not None}

    async def probe(self) -> None:
        with suppress(RefusedError):
            self.properties = await self._served.ask("/props", None, LlamaProperties)
        self.chat_template = self.properties.chat_template or ""
        await self.find_opening()
        self._yardstick = (await self.encode("a"))[-1]
        before, token = self.opened(await self.encode(PROBE_OPENING)), (await self.encode("e"))[-1]
        known = await self._step(before, {token, self._yardstick})
        again = await self._beside_yardstick(before, token, known[self._yardstick])
        if abs(again - known[token]) > ROUNDING:
            raise UnscorableError("it reports log-probabilities that a bias has changed")
        self.start = self.start or await self._start_without_bos()
        await self.find_capabilities()

    async def _start_without_bos(self) -> Tokens:
        """A GGUF file names a BOS token even where the checkpoint's tokenizer has none.

        A local run would then use EOS, so the choice is certain only where the two are one.
        """
        bos, eos = self.properties.bos_token, self.properties.eos_token
        tokens = await self.encode(eos) if bos == eos else ()
        return tokens if len(tokens) == 1 else ()


def _ends_within_character(spelling: bytes) -> bool:
    """Whether a character starts in the token and does not end in it."""
    for back, byte in enumerate(reversed(spelling), start=1):
        if byte >> 6 != 0b10:
            return back < sum(byte >= lead for lead in (0x00, 0xC0, 0xE0, 0xF0))
    return False
