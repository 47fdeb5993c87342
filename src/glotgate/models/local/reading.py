"""Reading generated tokens: whether they are finished, and what answer they hold."""

from collections.abc import Sequence
from functools import cache
from itertools import dropwhile

from glotgate.models.interface import Decoding
from glotgate.models.local.input_limits import InputLimits
from glotgate.models.local.response_template import parse_reply
from glotgate.models.local.vocabulary import BROKEN, Vocabulary
from glotgate.models.stopping import Reading, read_answer

LONGEST_PARTIAL_CHARACTER = 3


class Decoder:
    """Turns new tokens into text.

    Special tokens are shown, since one that leaks into an answer is a fault of the model.
    """

    def __init__(self, vocabulary: Vocabulary, limits: InputLimits) -> None:
        self.vocabulary, self.end_tokens = vocabulary, limits.end_tokens
        self._seq2seq = limits.seq2seq
        # SentencePiece drops the space that opens a text, so new tokens are decoded after others.
        self._lead = () if limits.seq2seq else vocabulary.anchor
        self._lead_length = len(vocabulary.decode(self._lead))
        self.characters = cache(self._characters)

    def text(self, tokens: Sequence[int]) -> str:
        vocabulary = self.vocabulary
        size, added = vocabulary.size, vocabulary.added
        # Padded embeddings have rows that no token stands for.
        shown = [t for t in tokens if t not in self.end_tokens and (t < size or t in added)]
        if self._seq2seq:
            # A decoder opens with BOS or a language's tag, and has no token for some characters.
            written = dropwhile(vocabulary.special.__contains__, shown)
            shown = [token for token in written if token != vocabulary.unknown]
        text = self._decode(shown)
        if text.endswith(BROKEN * 2):
            # With byte fallback, one unfinished character spoils all the whole ones before it.
            for dropped in range(1, LONGEST_PARTIAL_CHARACTER + 1):
                shorter = self._decode(shown[:-dropped])
                if len(shorter.rstrip(BROKEN)) > len(text.rstrip(BROKEN)):
                    return shorter + BROKEN
        return text

    def _decode(self, tokens: Sequence[int]) -> str:
        return self.vocabulary.decode([*self._lead, *tokens])[self._lead_length :]

    def _characters(self, token: int) -> str:
        piece = self.vocabulary.added.get(token) or self.text([token])
        # With no tokens to lead it, a piece has lost any space that it opens with.
        return piece if self._lead else f" {piece}"


class Reader:
    """Follows one request's output. Most tokens cost it a look-up, and no decoding."""

    def __init__(self, decoder: Decoder, prompt: str, decoding: Decoding, *, chat: bool) -> None:
        self._decoder, self._prompt, self._decoding = decoder, prompt, decoding
        self._chat, self._vocabulary = chat, decoder.vocabulary
        self._end_of_turn = "".join(self._vocabulary.names(self._vocabulary.end_of_turn))
        # Only a token that holds one of these can complete a stop string.
        self._last_characters = {text[-1:] for text in decoding.stop}
        if not "".join(self._last_characters).isascii():
            self._last_characters.add(BROKEN)
        self._known_unstopped: list[int] = []
        self.text = decoder.text

    def is_finished(self, tokens: Sequence[int]) -> bool:
        if tokens and tokens[-1] in self._decoder.end_tokens:
            return True
        tokens, known = list(tokens), self._known_unstopped
        news = tokens[len(known) :] if tokens[: len(known)] == known else tokens
        characters = "".join(map(self._decoder.characters, news))
        if any(last in characters for last in self._last_characters) and self.read(tokens).stopped:
            # Some models close their turn, and write their end token only after that.
            return not (self._chat and self._closes_turn(self.text(tokens)))
        self._known_unstopped = tokens
        return False

    def read(self, tokens: Sequence[int]) -> Reading:
        prompt, text = self._prompt, self.text(tokens)
        if not self._chat:
            return read_answer(prompt, text, self._decoding)
        if reply := parse_reply(self._vocabulary.tokenizer, prompt, text):
            if reply.thinking:
                return Reading("", stopped=False, thinking=True)
            prompt, text = "" if reply.thought else prompt, reply.content
        if not prompt.endswith(self._vocabulary.start_of_reply):
            text = text.removeprefix(self._vocabulary.start_of_reply)
        if tokens and tokens[-1] in self._decoder.end_tokens and self._closes_turn(text):
            text = text.rstrip().removesuffix(self._end_of_turn)
        return read_answer(prompt, text, self._decoding)

    def _closes_turn(self, text: str) -> bool:
        return bool(self._end_of_turn) and text.rstrip().endswith(self._end_of_turn)
