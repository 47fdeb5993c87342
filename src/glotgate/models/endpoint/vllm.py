"""Scoring on vLLM, which takes token ids and gives each one's log-probability and rank."""

from collections.abc import Sequence
from itertools import chain

from pydantic import BaseModel

from glotgate.models.endpoint.dialects import chat_fields
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.replies import Logprobs, first_of
from glotgate.models.endpoint.scoring import (
    PROBE_ENDINGS,
    PROBE_OPENING,
    ROUNDING,
    TOO_FEW,
    ScoredToken,
    UnscorableError,
)
from glotgate.models.endpoint.served import ServedModel
from glotgate.models.endpoint.token_scorer import TokenScorer, forks, score_by_steps
from glotgate.models.interface import Capability, Prompt
from glotgate.models.local.jobs import Tokens

# `prompt_logprobs` and `echo` compute the whole prompt again for each choice, past the prefix
# cache. Asking about the next token uses the cache, but takes a request for each position.
MOST_STEPS = 32


class RankedToken(BaseModel):
    logprob: float
    rank: int | None = None
    decoded_token: str | None = None


class VllmScores(BaseModel):
    prompt: list[dict[int, RankedToken] | None] | None = first_of(
        "choices.0.prompt_logprobs", default=None
    )
    following: Logprobs | None = first_of("choices.0.logprobs", default=None)


class VllmScorer(TokenScorer):
    def __init__(self, served: ServedModel) -> None:
        super().__init__(served.window)
        self._served = served
        self._can_step = False

    async def encode(self, text: str, *, special: bool = False) -> Tokens:
        return await self._served.tokenize(text, special=special) if text else ()

    async def render_chat(self, prompt: Prompt) -> str:
        tokens = await self._served.tokenize_chat(chat_fields(prompt))
        text = await self._served.detokenize(tokens)
        # Mistral's tokenizers do not read back the special tokens that they print.
        if await self.encode(text) != tokens:
            raise UnscorableError("the text of a chat does not give back the chat's tokens")
        return text

    async def score(
        self, context: Tokens, endings: Sequence[Tokens], *, spelled: bool
    ) -> list[list[ScoredToken]]:
        if self._can_step and not spelled and len(forks(endings)) <= MOST_STEPS:
            stepped = await score_by_steps(context, endings, self._step)
            return [list(map(ScoredToken, logprobs)) for logprobs in stepped]
        return [await self._score_at_once(context, ending) for ending in endings]

    async def _score_at_once(self, context: Tokens, ending: Tokens) -> list[ScoredToken]:
        rows = (await self._ask(context + ending, prompt_logprobs=1)).prompt or []
        pairs = zip(ending, rows[len(context) :], strict=False)
        found = [row[token] for token, row in pairs if row and token in row]
        if len(rows) != len(context + ending) or len(found) != len(ending):
            raise UnscorableError(TOO_FEW)
        return [ScoredToken(each.logprob, each.decoded_token or "", each.rank) for each in found]

    async def _step(self, before: Tokens, wanted: set[int]) -> dict[int, float]:
        reply = await self._ask(
            before, logprobs=1, logprob_token_ids=sorted(wanted), return_tokens_as_token_ids=True
        )
        rows = reply.following and reply.following.top_logprobs
        named = (rows and rows[0]) or {}
        found = {at: value for at in wanted if (value := named.get(f"token_id:{at}")) is not None}
        if len(found) < len(wanted):
            raise UnscorableError(TOO_FEW)
        return found

    async def _ask(self, tokens: Tokens, **fields: object) -> VllmScores:
        body = {"prompt": tokens, "max_tokens": 1, "temperature": 0.0}
        return await self._served.ask("completions", body | fields, VllmScores)

    async def probe(self) -> None:
        await self.find_opening()
        probe = Prompt(PROBE_OPENING)
        _, at_once = await self.choices(probe, PROBE_ENDINGS)
        await self.find_capabilities()
        if all(token.rank for token in chain(*at_once)):
            self.capabilities |= {Capability.RANKS}
        # Older releases ignore `logprob_token_ids`.
        self._can_step = True
        try:
            _, stepped = await self.choices(probe, PROBE_ENDINGS)
            pairs = zip(chain(*at_once), chain(*stepped), strict=True)
            self._can_step = all(abs(a.logprob - b.logprob) < ROUNDING for a, b in pairs)
        except (RefusedError, UnscorableError):
            self._can_step = False
