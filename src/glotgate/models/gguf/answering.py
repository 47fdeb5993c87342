"""Answering requests on a GGUF file, by the rules of a local run.

Each request is a coroutine, as it is for a server. Once all of them wait for the model, their jobs
are run together.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from gguf.constants import TokenType

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.failures import TooLongError
from glotgate.models.endpoint.responder import Responder, fitted
from glotgate.models.endpoint.scoring import AFTER_PLAIN_PROMPTS, IN_CHATS, ScoredToken
from glotgate.models.endpoint.token_scorer import TokenScorer
from glotgate.models.engine.slices import Answers, Requests
from glotgate.models.gguf.model import LlamaModel
from glotgate.models.gguf.passes import Passes
from glotgate.models.gguf.sampling import Sampler
from glotgate.models.gguf.tree import Job, Rate, Write
from glotgate.models.interface import (
    Capability,
    Decoding,
    Likelihood,
    Prompt,
    TextAnswer,
    TextRequest,
)
from glotgate.models.local.jobs import Tokens
from glotgate.models.stopping import Reading, may_think, read_answer

# Conversion fills in a BOS token that the tokenizer lacks, and a text with no prompt follows BOS
# or else EOS. For these tokenizers, by llama.cpp's name, it is known which of the two is right.
START_BY_TOKENIZER = {"smollm": "bos", "qwen2": "eos", "qwen35": "eos"}
# More turns of the event loop than a request takes to get from one wait to the next.
TURNS = 8


class GgufResponder(TokenScorer, Responder):
    def __init__(self, model: LlamaModel, long_answers: int, *, plain: bool) -> None:
        super().__init__(model.file.window)
        self._model, self._file, self.scorer = model, model.file, self
        self._long_answers, self._plain = long_answers, plain
        # Padded embeddings have rows that no token stands for.
        self._padding = self._file.tokens_of_type(TokenType.UNUSED)
        self._awaited: dict[Job, asyncio.Future[None]] = {}
        asyncio.run(self.probe())

    def stream(self, requests: Requests) -> Answers:
        self._awaited = {}
        with asyncio.Runner() as runner:
            loop = runner.get_loop()
            tasks = {at: loop.create_task(self.answer(each)) for at, each in enumerate(requests)}

            def ready() -> Answers:
                loop.run_until_complete(_turns())
                for at in [at for at, task in tasks.items() if task.done()]:
                    yield at, tasks.pop(at).result()

            while tasks:
                yield from ready()
                awaited, self._awaited = self._awaited, {}
                groups = [[job] for job in awaited] if self._plain else [list(awaited)]
                for jobs in filter(None, groups):
                    for finished in filter(
                        None, Passes(self._model, jobs, self._long_answers).run()
                    ):
                        for job in finished:
                            awaited[job].set_result(None)
                        yield from ready()

    async def _run(self, jobs: Sequence[Job]) -> None:
        futures = {job: asyncio.get_running_loop().create_future() for job in jobs}
        self._awaited |= futures
        for future in futures.values():
            await future

    async def probe(self) -> None:
        await self.find_opening()
        self.start = self.start or self._start_without_bos()
        # Chats even with no template, so that the user is told what the file lacks.
        self.capabilities = AFTER_PLAIN_PROMPTS | IN_CHATS | {Capability.RANKS}
        if self.start:
            self.capabilities |= {Capability.BARE_LIKELIHOOD}

    def _start_without_bos(self) -> Tokens:
        bos, eos = self._file.named_token("bos"), self._file.named_token("eos")
        if not bos or bos == eos:
            return tuple(eos)
        known = START_BY_TOKENIZER.get(self._file.metadata.get("tokenizer.ggml.pre", ""))
        return tuple(self._file.named_token(known)) if known else ()

    async def encode(self, text: str, *, special: bool = False) -> Tokens:
        return self._model.tokenise(text, framed=special)

    async def encode_literally(self, text: str) -> Tokens:
        return self._model.tokenise(text, literally=True)

    async def count(self, text: str) -> int:
        return len(self._model.tokenise(text))

    async def render_chat(self, prompt: Prompt) -> str:
        """As transformers would. llama.cpp prints today's date, and turns thinking on."""
        return self._file.template.render(prompt)

    async def before_answer(self, prompt: Prompt) -> str:
        return self._file.template.render(prompt, scoring=True)

    async def score(
        self, context: Tokens, endings: Sequence[Tokens], *, spelled: bool
    ) -> list[list[ScoredToken]]:
        jobs = [Rate(context, ending) for ending in endings]
        await self._run(jobs)
        return [
            [
                ScoredToken(rating.logprob, self._model.spelling(token), rating.rank)
                for token, rating in zip(job.ending, job.ratings, strict=True)
            ]
            for job in jobs
        ]

    async def with_reference(self, request: TextRequest) -> TextAnswer:
        """Both at once, so that they share the prompt's tokens."""
        _, dropped = await fitted(
            request.prompt, lambda each: self._opening(request.decoding, each)
        )
        prompt = replace(request.prompt, shots=request.prompt.shots[dropped:])

        async def of_reference() -> Likelihood | None:
            if request.reference is not None:
                with suppress(TooLongError):
                    return await self.likelihood(request.reference, prompt)
            return None

        answer, rated = await asyncio.gather(self.write(request.decoding, prompt), of_reference())
        return replace(answer, shots_dropped=dropped, likelihood=rated)

    async def _opening(self, decoding: Decoding, prompt: Prompt) -> tuple[str, Tokens]:
        text = self._file.template.render(prompt, scoring=not may_think(prompt, decoding))
        tokens = self.opened(self._model.tokenise(text))
        if not tokens:
            raise GlotgateError("A prompt is empty once tokenised, so it cannot be continued.")
        self.require_room(len(tokens) + decoding.max_new_tokens)
        return text, tokens

    async def write(self, decoding: Decoding, prompt: Prompt) -> TextAnswer:
        text, tokens = await self._opening(decoding, prompt)

        def read(written: Sequence[int]) -> Reading:
            ended = self._model.is_end(written[-1])
            generated = self._decode(written[:-1] if ended else written)
            if prompt.chat:
                opening, closing = self._around_reply
                generated = generated.removeprefix("" if text.endswith(opening) else opening)
                if ended and closing and generated.rstrip().endswith(closing):
                    generated = generated.rstrip().removesuffix(closing)
            return read_answer(text, generated, decoding)

        def is_finished(written: Sequence[int]) -> bool:
            return self._model.is_end(written[-1]) or bool(decoding.stop and read(written).stopped)

        job = Write(tokens, decoding.max_new_tokens, Sampler(self._model, decoding), is_finished)
        await self._run([job])
        reading, cut_off = read(job.written), not is_finished(job.written)
        output = self._file.template.with_calls(prompt, reading.answer)
        return TextAnswer(text, output, cut_off, cut_off_thinking=cut_off and reading.thinking)

    @cached_property
    def _around_reply(self) -> tuple[str, str]:
        """The control tokens with which a model may open and close its turn, and leak nothing."""
        (before, after), control = self._file.template.around_reply(), self._file.control_tokens
        opening = next(filter(before.endswith, control), "")
        return opening, next(filter(after.lstrip().startswith, control), "")

    def _decode(self, tokens: Sequence[int]) -> str:
        """With control tokens, since one that leaks into an answer is a fault of the model."""
        spellings = (self._model.spelling(token) for token in tokens if token not in self._padding)
        return b"".join(spellings).decode(errors="replace")


async def _turns() -> None:
    for _ in range(TURNS):
        await asyncio.sleep(0)
