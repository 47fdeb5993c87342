"""Reading generated tokens: whether they are finished, and what answer they hold."""

from collections.abc import Sequence
from functools import cache
from itertools import dropwhile

from glotgate.models.interface import Decoding
from glotgate.models.local.input_limits import InputLimits
from glotgate.models.local.response_template import has_response_template, parse_reply
from glotgate.models.local.vocabulary import BROKEN, Vocabulary
from glotgate.models.stopping import Reading, read_answer

LONGEST_PARTIAL_CHARACTER = 3


class Decoder:
    """Turns new tokens into text, for all requests that share their stop strings.

    Special tokens are shown, since one that leaks into an answer is a fault of the model.
    """

    def __init__(self, vocabulary: Vocabulary, stop: Sequence[str], limits: InputLimits) -> None:
        self.end_tokens = limits.end_tokens
        self._vocabulary, self._seq2seq = vocabulary, limits.seq2seq
        self._parses = has_response_template(vocabulary.tokenizer)
        # SentencePiece drops the space that opens a text, so new tokens are decoded after others.
        self._lead = () if limits.seq2seq else vocabulary.anchor
        self._lead_length = len(vocabulary.decode(self._lead))
        self._start_of_reply = vocabulary.start_of_reply
        self._end_of_turn = "".join(vocabulary.names(vocabulary.end_of_turn))
        self._last_characters = {text[-1:] if text[-1:].isascii() else BROKEN for text in stop}
        self._last_characters |= {text[-1:] for text in stop}
        self.may_complete_stop = cache(self._may_complete_stop)

    def read_chat(self, prompt: str, tokens: Sequence[int], decoding: Decoding) -> Reading:
        text = self.text(tokens)
        if self._parses and (reply := parse_reply(self._vocabulary.tokenizer, prompt, text)):
            if reply.thinking:
                return Reading("", stopped=False, thinking=True)
            prompt, text = "" if reply.thought else prompt, reply.content
        if not prompt.endswith(self._start_of_reply):
            text = text.removeprefix(self._start_of_reply)
        if tokens and tokens[-1] in self.end_tokens and self._closes_turn(text):
            text = text.rstrip().removesuffix(self._end_of_turn)
        return read_answer(prompt, text, decoding)

    def awaits_end(self, tokens: Sequence[int]) -> bool:
        """Some models close their turn, and write their end token only after that."""
        return self._closes_turn(self.text(tokens))

    def _closes_turn(self, text: str) -> bool:
        return bool(self._end_of_turn) and text.rstrip().endswith(self._end_of_turn)

    def text(self, tokens: Sequence[int]) -> str:
        vocabulary = self._vocabulary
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
        return self._vocabulary.decode([*self._lead, *tokens])[self._lead_length :]

    def _may_complete_stop(self, token: int) -> bool:
        piece = self._vocabulary.added.get(token) or self.text([token])
        # With no tokens to lead it, a piece has lost any space that it opens with.
        spaced = piece if self._lead else f" {piece}"
        return any(character in spaced for character in self._last_characters)


class Reader:
    """Follows one request's output. Most tokens cost it a look-up, and no decoding."""

    def __init__(self, decoder: Decoder, prompt: str, decoding: Decoding, *, chat: bool) -> None:
        self._decoder, self._prompt, self._decoding = decoder, prompt, decoding
        self._chat = chat
        self._known_unstopped: list[int] = []

    def is_finished(self, tokens: Sequence[int]) -> bool:
        if tokens and tokens[-1] in self._decoder.end_tokens:
            return True
        tokens, known = list(tokens), self._known_unstopped
        news = tokens[len(known) :] if tokens[: len(known)] == known else tokens
        if any(map(self._decoder.may_complete_stop, news)) and self.read(tokens).stopped:
            return not (self._chat and self._decoder.awaits_end(tokens))
        self._known_unstopped = tokens
        return False

    def text(self, tokens: Sequence[int]) -> str:
        return self._decoder.text(tokens)

    def read(self, tokens: Sequence[int]) -> Reading:
        if self._chat:
            return self._decoder.read_chat(self._prompt, tokens, self._decoding)
        return read_answer(self._prompt, self._decoder.text(tokens), self._decoding)
