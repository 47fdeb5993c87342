"""Answering one request of any kind. Shots are dropped and counted here, never cut by a server."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.failures import TooLongError
from glotgate.models.endpoint.scoring import Scorer
from glotgate.models.interface import (
    Answer,
    ChoiceRequest,
    Decoding,
    LikelihoodRequest,
    PastWindowError,
    Prompt,
    Request,
    TextAnswer,
    TextRequest,
    TokenCount,
    TokenCountRequest,
)
from glotgate.models.layout import require_chat_for_its_parts

ResultT = TypeVar("ResultT")


class Responder(ABC):
    scorer: Scorer

    @abstractmethod
    async def write(self, decoding: Decoding, prompt: Prompt) -> TextAnswer: ...

    @abstractmethod
    async def count(self, text: str) -> int: ...

    async def answer(self, request: Request[Any]) -> Answer:
        if asked := getattr(request, "prompt", None):
            require_chat_for_its_parts(asked)
        match request:
            case TextRequest():
                return await self.with_reference(request)
            case ChoiceRequest(prompt, choices):
                answer, dropped = await fitted(prompt, partial(self.scorer.choose, choices))
                return replace(answer, shots_dropped=dropped)
            case LikelihoodRequest(text, None, disjoint=disjoint):
                return await self.scorer.likelihood(text, None, disjoint=disjoint)
            case LikelihoodRequest(text, Prompt() as prompt):
                return (await fitted(prompt, partial(self.scorer.likelihood, text)))[0]
            case TokenCountRequest(text):
                return TokenCount(await self.count(text))
        raise GlotgateError("A server cannot be a BERTScore encoder. Name a checkpoint for it.")

    async def with_reference(self, request: TextRequest) -> TextAnswer:
        prompt, likelihood = request.prompt, None
        answer, dropped = await fitted(prompt, partial(self.write, request.decoding))
        if request.reference is not None and self.scorer.scores_after(prompt):
            with suppress(TooLongError):
                as_asked = replace(prompt, shots=prompt.shots[dropped:])
                likelihood = await self.scorer.likelihood(request.reference, as_asked)
        return replace(answer, shots_dropped=dropped, likelihood=likelihood)


async def fitted(
    prompt: Prompt, ask: Callable[[Prompt], Awaitable[ResultT]]
) -> tuple[ResultT, int]:
    """Ask with as many of the last shots as there is room for, and count the others."""
    for dropped in range(len(prompt.shots) + 1):
        try:
            return await ask(replace(prompt, shots=prompt.shots[dropped:])), dropped
        except TooLongError as error:
            reason = str(error)
    raise PastWindowError(
        f"A prompt does not fit even without shots. {reason} "
        "Serve the model with a longer window, or lower max_new_tokens."
    )
