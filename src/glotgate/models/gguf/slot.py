"""One of the server's slots, which keeps its last prompt, asked by the rules of a local run."""

from collections.abc import Sequence
from functools import cached_property

from gguf.constants import TokenType

from glotgate.models.endpoint.llama import NEUTRAL, LlamaCompletion, LlamaScorer
from glotgate.models.endpoint.replies import Detokenised
from glotgate.models.endpoint.responder import Responder
from glotgate.models.gguf.file import GgufFile
from glotgate.models.gguf.process import OwnServer
from glotgate.models.interface import Decoding, Prompt, TextAnswer
from glotgate.models.local.jobs import Tokens
from glotgate.models.stopping import may_think, read_answer

# Conversion fills in a BOS token that the tokenizer lacks, and a text with no prompt follows BOS
# or else EOS. For these tokenizers, by llama.cpp's name, it is known which of the two is right.
START_BY_TOKENIZER = {"smollm": "bos", "qwen2": "eos", "qwen35": "eos"}


class GgufSlot(LlamaScorer, Responder):
    def __init__(self, server: OwnServer, file: GgufFile, number: int) -> None:
        super().__init__(server, file.name, file.window)
        self.fields["id_slot"] = number
        self._own_server, self._file, self.scorer = server, file, self
        self._control = file.control_tokens
        # Padded embeddings have rows that no token stands for.
        self._padding = file.tokens_of_type(TokenType.UNUSED)

    async def complete(self, tokens: Tokens, budget: int, **fields: object) -> LlamaCompletion:
        await self._own_server.make_room(len(tokens) + budget)
        return await super().complete(tokens, budget, **fields)

    async def chats(self) -> bool:
        """With no template too, so that the user is told what the file lacks."""
        return True

    async def render_chat(self, prompt: Prompt) -> str:
        """As transformers would. llama.cpp prints today's date, and turns thinking on."""
        return self._file.template.render(prompt)

    async def before_answer(self, prompt: Prompt) -> str:
        return self._file.template.render(prompt, scoring=True)

    async def start_without_bos(self) -> Tokens:
        bos, eos = self._file.named_token("bos"), self._file.named_token("eos")
        if not bos or bos == eos:
            return tuple(eos)
        known = START_BY_TOKENIZER.get(self._file.metadata.get("tokenizer.ggml.pre", ""))
        return tuple(self._file.named_token(known)) if known else ()

    async def count(self, text: str) -> int:
        return len(await self.encode(text))

    async def write(self, decoding: Decoding, prompt: Prompt) -> TextAnswer:
        text = self._file.template.render(prompt, scoring=not may_think(prompt, decoding))
        tokens = self.opened(await self.encode(text))
        self.require_room(len(tokens) + decoding.max_new_tokens)
        sampling = {} if decoding.as_shipped else NEUTRAL | {"temperature": decoding.temperature}
        written: Tokens = ()
        while True:
            reply = await self.complete(
                tokens + written,
                decoding.max_new_tokens - len(written),
                **sampling,
                seed=(decoding.seed + len(written)) % (2**32 - 1),
                stop=decoding.stop,
                preserved_tokens=[t for t in self._control if any(t in s for s in decoding.stop)],
            )
            ended = reply.stop_type == "eos"
            written += tuple(reply.tokens[:-1] if ended else reply.tokens)
            generated = await self._decode(written)
            if prompt.chat:
                opening, closing = self._around_reply
                generated = generated.removeprefix("" if text.endswith(opening) else opening)
                if ended and closing and generated.rstrip().endswith(closing):
                    generated = generated.rstrip().removesuffix(closing)
            reading = read_answer(text, generated, decoding)
            cut_off = not (ended or reading.stopped)
            # A stop string in a thinking block, or in leading space, ends nothing.
            if not (
                cut_off and reply.stop_type == "word" and len(written) < decoding.max_new_tokens
            ):
                thinking = cut_off and reading.thinking
                return TextAnswer(text, reading.answer, cut_off, cut_off_thinking=thinking)

    @cached_property
    def _around_reply(self) -> tuple[str, str]:
        """The control tokens with which a model may open and close its turn, and leak nothing."""
        before, after = self._file.template.around_reply()
        opening = next(filter(before.endswith, self._control), "")
        return opening, next(filter(after.lstrip().startswith, self._control), "")

    async def _decode(self, tokens: Sequence[int]) -> str:
        """With control tokens, since one that leaks into an answer is a fault of the model."""
        body = {"tokens": [token for token in tokens if token not in self._padding]}
        return (await self.server.ask("/detokenize", body, Detokenised)).text
