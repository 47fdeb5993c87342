"""One of the server's slots, which keeps its last prompt, asked by the rules of a local run."""

from collections.abc import Sequence

from gguf.constants import TokenType

from glotgate.models.endpoint.llama import LlamaCompletion, LlamaScorer
from glotgate.models.endpoint.replies import Detokenised
from glotgate.models.endpoint.token_scorer import TokenIds
from glotgate.models.gguf.file import GgufFile
from glotgate.models.gguf.process import OwnServer
from glotgate.models.interface import Decoding, Prompt, TextAnswer
from glotgate.models.stopping import marks_among, read_answer

# Conversion fills in a BOS token that the tokenizer lacks, and a text with no prompt follows BOS
# or else EOS. For these tokenizers, by llama.cpp's name, it is known which of the two is right.
START_BY_TOKENIZER = {"smollm": "bos", "qwen2": "eos", "qwen35": "eos"}


class GgufSlot(LlamaScorer):
    def __init__(self, server: OwnServer, file: GgufFile, number: int) -> None:
        super().__init__(server, file.name, file.window)
        self.fields["id_slot"] = number
        self._own_server, self._file = server, file
        self._special = file.tokens_of_type(TokenType.CONTROL, TokenType.UNKNOWN, TokenType.UNUSED)
        added = self._special | file.tokens_of_type(TokenType.USER_DEFINED)
        self._marks = marks_among(set(added.values()))

    async def complete(self, tokens: TokenIds, budget: int, **fields: object) -> LlamaCompletion:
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

    async def start_without_bos(self) -> TokenIds:
        bos, eos = self._file.named_token("bos"), self._file.named_token("eos")
        if not bos or bos == eos:
            return tuple(eos)
        known = START_BY_TOKENIZER.get(self._file.metadata.get("tokenizer.ggml.pre", ""))
        return tuple(self._file.named_token(known)) if known else ()

    async def check(self, prompts: Sequence[Prompt]) -> None:
        """Prompts are measured before they are sent, so none is ever cut."""

    async def count(self, text: str) -> int:
        return len(await self.encode(text))

    async def write(self, decoding: Decoding, prompt: Prompt) -> TextAnswer:
        text = self._file.template.render(prompt)
        tokens = self.opened(await self.encode(text))
        self.require_room(len(tokens) + decoding.max_new_tokens)
        marks = [*decoding.stop, *self._marks]
        shown = {at: name for at, name in self._special.items() if any(name in m for m in marks)}
        written: TokenIds = ()
        while True:
            reply = await self.complete(
                tokens + written,
                decoding.max_new_tokens - len(written),
                temperature=decoding.temperature,
                seed=(decoding.seed + len(written)) % (2**32 - 1),
                stop=decoding.stop,
                preserved_tokens=list(shown.values()),
            )
            ended = reply.stop_type == "eos"
            written += tuple(reply.tokens[:-1] if ended else reply.tokens)
            kept = [token for token in written if token in shown or token not in self._special]
            reading = read_answer(text, await self._decode(kept), decoding)
            cut_off = not (ended or reading.stopped)
            # A stop string in a thinking block, or in leading space, ends nothing.
            if not (
                cut_off and reply.stop_type == "word" and len(written) < decoding.max_new_tokens
            ):
                thinking = cut_off and reading.thinking
                return TextAnswer(text, reading.answer, cut_off, cut_off_thinking=thinking)

    async def _decode(self, tokens: Sequence[int]) -> str:
        return (await self.server.ask("/detokenize", {"tokens": tokens}, Detokenised)).text
