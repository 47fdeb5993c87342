"""Scoring on a server that tokenises and takes token ids, by the rules of a local run."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.failures import RefusedError, TooLongError
from glotgate.models.endpoint.scoring import (
    AFTER_PLAIN_PROMPTS,
    IN_CHATS,
    PROBE_OPENING,
    ScoredEndings,
    ScoredToken,
    Scorer,
    UnscorableError,
    shared_start,
)
from glotgate.models.interface import Capability, Prompt
from glotgate.models.layout import as_text
from glotgate.models.local.jobs import Tokens
from glotgate.models.local.rating import in_windows
from glotgate.models.local.vocabulary import TAIL_CHARACTERS
from glotgate.models.stopping import THINKING_OFF, empty_thought_for, past_thinking


class TokenScorer(Scorer, ABC):
    def __init__(self, window: int | None) -> None:
        self.window = window
        # Its source, where the server tells.
        self.chat_template = ""
        # What the tokenizer puts before a text, such as BOS.
        self.opening: Tokens = ()
        # What a text with no prompt comes after, where that is known.
        self.start: Tokens = ()

    @abstractmethod
    async def encode(self, text: str, *, special: bool = False) -> Tokens: ...

    async def encode_literally(self, text: str) -> Tokens:
        """With the name of a special token as text like any other, where the server can."""
        return await self.encode(text)

    @abstractmethod
    async def render_chat(self, prompt: Prompt) -> str: ...

    @abstractmethod
    async def score(
        self, context: Tokens, endings: Sequence[Tokens], *, spelled: bool
    ) -> list[list[ScoredToken]]: ...

    async def find_opening(self) -> None:
        bare, framed = await self.encode("a"), await self.encode("a", special=True)
        self.start = self.opening = tuple(takewhile(lambda token: token not in bare, framed))

    async def find_capabilities(self) -> None:
        self.capabilities = AFTER_PLAIN_PROMPTS
        if self.start:
            self.capabilities |= {Capability.BARE_LIKELIHOOD}
        with suppress(RefusedError, UnscorableError):
            if await self.render_chat(Prompt(PROBE_OPENING, chat=True)):
                self.capabilities |= IN_CHATS

    async def before_answer(self, prompt: Prompt) -> str:
        """The text that ends where the answer begins, and never where a thought would."""
        if not prompt.chat:
            return as_text(prompt)
        values = tuple((dict(prompt.template_kwargs) | THINKING_OFF).items())
        text = await self.render_chat(replace(prompt, template_kwargs=values))
        has_switch = any(re.search(rf"\b{name}\b", self.chat_template) for name in THINKING_OFF)
        empty = empty_thought_for(self.chat_template, text.rpartition(prompt.text or " ")[2])
        return text + (past_thinking(text) or ("" if has_switch else empty))

    def opened(self, tokens: Tokens) -> Tokens:
        """With the tokenizer's BOS, unless the text brought its own."""
        has_own = tokens[: len(self.opening)] == self.opening
        return (tokens if has_own else self.opening + tokens) or self.start

    def require_room(self, tokens: int) -> None:
        if self.window and tokens > self.window:
            raise TooLongError(f"It takes {tokens} tokens, and the window is {self.window}.")

    async def choices(self, prompt: Prompt, endings: Sequence[str]) -> ScoredEndings:
        text = await self.before_answer(prompt)
        # lm-evaluation-harness's rule: white space that ends the context opens the continuation.
        alone = await self.encode(text.rstrip())
        wholes = [await self.encode(text + ending) for ending in endings]
        # Every ending keeps at least one token, so that there is something to score.
        shared = shared_start([alone, *(whole[:-1] for whole in wholes)])
        context, rests = self.opened(alone[:shared]), [whole[shared:] for whole in wholes]
        if not (context and all(rests)):
            raise GlotgateError("A choice is empty once tokenised, so it cannot be scored.")
        self.require_room(len(context) + max(map(len, rests)))
        return text, await self.score(context, rests, spelled=False)

    async def rate(self, prompt: Prompt | None, text: str, *, disjoint: bool) -> list[ScoredToken]:
        before = await self.before_answer(prompt) if prompt else ""
        context = self.opened(await self.encode(before))
        tokens = await self._following(before[-TAIL_CHARACTERS:], text)
        if prompt:
            self.require_room(len(context) + len(tokens))
        # A server needs room for the last token too, and for one that it writes.
        window = self.window - 2 if self.window and not prompt else None
        return [
            token
            for job in in_windows(context, tokens, window, disjoint=disjoint)
            for token in (await self.score(job.context, [job.tokens], spelled=True))[0]
        ]

    async def _following(self, tail: str, text: str) -> Tokens:
        """The text's tokens after the tail's, by the rule of a local run."""
        names_special = await self.encode(text) != await self.encode_literally(text)
        encode = self.encode_literally if names_special else self.encode
        # A token that spans the join is one that the model cannot write.
        for lead in (tail, "\n"):
            alone, whole = await encode(lead), await encode(lead + text)
            if whole[: len(alone)] == alone:
                return whole[len(alone) :]
        return await encode(text)


def forks(endings: Sequence[Tokens]) -> dict[Tokens, set[int]]:
    """Each start that the endings have, and the tokens that follow it."""
    following = defaultdict(set)
    for ending in endings:
        for at, token in enumerate(ending):
            following[ending[:at]].add(token)
    return following


async def score_by_steps(
    context: Tokens,
    endings: Sequence[Tokens],
    step: Callable[[Tokens, set[int]], Awaitable[Mapping[int, float]]],
) -> list[list[float]]:
    """Ask about one position at a time. In sorted order, each extends what the server has kept."""
    known = {
        start: await step(context + start, wanted)
        for start, wanted in sorted(forks(endings).items())
    }
    return [[known[ending[:at]][token] for at, token in enumerate(ending)] for ending in endings]
