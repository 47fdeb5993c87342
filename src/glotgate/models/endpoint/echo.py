"""The log-probabilities that a server echoes for a prompt, and the probe that checks them.

Offsets are never read: servers count them in characters, in bytes, with or without the BOS token,
or not at all, and a token that holds part of a character has no length. Instead the context is
echoed alone, and an ending starts where its tokens part from the context's, as in a local run.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from glotgate.models.endpoint.failures import TooLongError
from glotgate.models.endpoint.replies import Logprobs
from glotgate.models.endpoint.scoring import (
    AFTER_PLAIN_PROMPTS,
    PROBE_ENDINGS,
    PROBE_OPENING,
    ROUNDING,
    TOO_FEW,
    ScoredEndings,
    ScoredToken,
    Scorer,
    UnscorableError,
    shared_start,
)
from glotgate.models.endpoint.served import ServedModel
from glotgate.models.interface import Capability, Decoding, Prompt
from glotgate.models.layout import as_text

# No boundary reaches this far back into the context, so the server has cut the prompt's start.
MOST_TOKENS_RESPLIT = 16
CUT = "The server cut a prompt to fit its window."


@dataclass(frozen=True)
class Echo:
    """A prompt's tokens, as the server spells them, and the log-probability of each."""

    tokens: list[str]
    logprobs: list[float | None]
    # The likeliest tokens at each position, where the server names them.
    likeliest: list[dict[str, float | None] | None]
    # How many tokens the server counted but did not echo. Some leave out the BOS token.
    left_out: int


async def echo(served: ServedModel, text: str) -> Echo:
    # Not every server takes a budget of 0, and SGLang echoes nothing for logprobs=0.
    reply = await served.complete(Prompt(text), Decoding(max_new_tokens=1), echo=True, logprobs=1)
    given = reply.logprobs or Logprobs()
    tokens, logprobs = given.tokens or [], given.token_logprobs or []
    echoed = len(tokens) - reply.completion_tokens
    if echoed <= 0:
        raise UnscorableError("it ignores `echo`, so it gives no log-probabilities of a prompt")
    if len(logprobs) != len(tokens):
        raise UnscorableError(TOO_FEW)
    if not reply.counts_output:
        raise UnscorableError("it does not count tokens, so a prompt's cannot be told apart")
    likeliest = given.top_logprobs or []
    return Echo(tokens[:echoed], logprobs[:echoed], likeliest, reply.prompt_tokens - echoed)


class EchoScorer(Scorer):
    def __init__(self, served: ServedModel, probed: Echo) -> None:
        self._served = served
        self._left_out = probed.left_out
        # Where the text starts in an echo: after the BOS token, if that is shown.
        self._first = int(_letters("".join(probed.tokens[1:])).startswith(_letters(PROBE_OPENING)))
        # With no BOS, a text's first token has no log-probability, or one that means nothing.
        has_bos = self._first + self._left_out == 1 and probed.logprobs[self._first] is not None
        bare = {Capability.BARE_LIKELIHOOD} if has_bos else set()
        self.capabilities = AFTER_PLAIN_PROMPTS | bare

    async def choices(self, prompt: Prompt, endings: Sequence[str]) -> ScoredEndings:
        text = as_text(prompt)
        wholes = [await self._echo(text + ending) for ending in endings]
        # lm-evaluation-harness's rule: white space that ends the context opens the ending.
        start = await self._start(text.rstrip(), wholes)
        return text, [_scored(whole, start) for whole in wholes]

    async def rate(self, prompt: Prompt | None, text: str, *, disjoint: bool) -> list[ScoredToken]:
        before = as_text(prompt) if prompt else ""
        whole = await self._echo(before + text)
        if not self._served.window:
            await self._require_uncut(before + text, whole)
        return _scored(whole, await self._start(before, [whole]) if prompt else self._first)

    async def _start(self, context: str, wholes: Sequence[Echo]) -> int:
        alone = await self._echo(context)
        start = shared_start(each.tokens for each in [alone, *wholes])
        lost_start = len(alone.tokens) - start > MOST_TOKENS_RESPLIT
        if lost_start or any(len(whole.tokens) == start for whole in wholes):
            raise TooLongError(CUT)
        return start

    async def _echo(self, text: str) -> Echo:
        echoed = await echo(self._served, text)
        if echoed.left_out != self._left_out:
            raise UnscorableError(TOO_FEW)
        return echoed

    async def _require_uncut(self, text: str, whole: Echo) -> None:
        """A text that lost its end would look likelier. Added words must add to its tokens."""
        if await self._served.prompt_tokens(text + " a b") <= len(whole.tokens) + whole.left_out:
            raise TooLongError(CUT)


def _scored(whole: Echo, start: int) -> list[ScoredToken]:
    scored = []
    for token, logprob in zip(whole.tokens[start:], whole.logprobs[start:], strict=True):
        if logprob is None:
            raise UnscorableError(TOO_FEW)
        scored.append(ScoredToken(logprob, token))
    return scored


async def probe_echo(served: ServedModel) -> EchoScorer:
    if not served.takes_plain_prompts:
        raise UnscorableError("it has no completions route")
    echoes = [await echo(served, PROBE_OPENING + ending) for ending in PROBE_ENDINGS]
    _require_aligned(echoes)
    for each, ending in zip(echoes, PROBE_ENDINGS, strict=True):
        _require_whole(each, ending)
    if not any(any(each.logprobs) for each in echoes):
        raise UnscorableError("the log-probabilities that it echoes are all 0")
    return EchoScorer(served, echoes[0])


def _require_whole(echoed: Echo, ending: str) -> None:
    if echoed.left_out not in (0, 1) or None in echoed.logprobs[1:]:
        raise UnscorableError(TOO_FEW)
    if not _letters("".join(echoed.tokens)).endswith(_letters("hot is" + ending)):
        raise UnscorableError("the tokens that it echoes do not spell the prompt")


def _letters(text: str) -> str:
    """Without spaces, which tokens spell in several ways."""
    return re.sub("[^a-z]", "", text)


def _require_aligned(echoes: Sequence[Echo]) -> None:
    """What is likeliest after the same words cannot depend on the token that then came.

    It does on a server that reads each log-probability one position late, as llama-cpp-python
    does for a model with no BOS token. The scores would look plausible and mean nothing.
    """
    fork = shared_start(each.tokens for each in echoes)
    named = [each.likeliest[fork] for each in echoes if fork < len(each.likeliest)]
    best = [
        max((-math.inf if logprob is None else logprob, token) for token, logprob in top.items())
        for top in named
        if top
    ]
    for (one, one_token), (other, other_token) in combinations(best, 2):
        if one_token != other_token and abs(one - other) > ROUNDING:
            raise UnscorableError("its log-probabilities belong to other tokens than it says")
