"""What a model's input must keep to: its window, its embeddings, and the tokens that open it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, LikelihoodRequest, PastWindowError, TextRequest
from glotgate.models.local import architecture, shipped
from glotgate.models.local.jobs import Tokens
from glotgate.models.local.loading import Loaded
from glotgate.models.local.vocabulary import Vocabulary

RequestT = TypeVar("RequestT", ChoiceRequest, TextRequest, LikelihoodRequest)
JobT = TypeVar("JobT")


@dataclass(frozen=True)
class Encoded(Generic[JobT]):
    job: JobT
    # The exact text sent.
    prompt: str
    # How many positions of the window it takes.
    length: int
    shots_dropped: int = 0


class InputLimits:
    def __init__(self, loaded: Loaded, vocabulary: Vocabulary) -> None:
        model, tokenizer = loaded.model, loaded.tokenizer
        self._vocabulary = vocabulary
        self.seq2seq: bool = model.config.is_encoder_decoder
        self.window = architecture.window(model)
        # An encoder may have a larger vocabulary than its decoder.
        encoder_rows = getattr(model.config, "vocab_size", 0) if self.seq2seq else 0
        self.embeddings = max(architecture.embedding_rows(model), encoder_rows)
        self.end_tokens = shipped.end_tokens(model, tokenizer)
        self.eos = _if_any(tokenizer.eos_token_id) or tuple(sorted(self.end_tokens))[:1]
        self.decoder_start = (architecture.decoder_start(model),) if self.seq2seq else ()
        # Stands in for a context that has no tokens, since the first token cannot be scored.
        self._start = _if_any(tokenizer.bos_token_id) or self.eos

    def with_special_tokens(self, tokens: Tokens) -> Tokens:
        """With the tokenizer's BOS, unless the text brought its own."""
        opening, closing = self._vocabulary.opening, self._vocabulary.closing
        opened = tokens if tokens[: len(opening)] == opening else opening + tokens
        if whole := opened + (closing if self.seq2seq else ()) or self._start:
            return self.known(whole)
        raise GlotgateError(
            "The model has neither a BOS nor an EOS token, so nothing can come before a text's "
            "first token. Name one in its tokenizer, or leave this cell out."
        )

    def known(self, tokens: Tokens) -> Tokens:
        if (highest := max(tokens, default=0)) >= self.embeddings:
            raise GlotgateError(
                f"The token {self._vocabulary.decode([highest])!r} has id {highest}, but the model "
                f"has only {self.embeddings} embeddings. Save the resized embeddings with the "
                "model or adapter, or use the tokenizer that it was trained with."
            )
        return tokens

    def length(self, prompt: Tokens, new_tokens: int, decoder_opening: Tokens = ()) -> int:
        if self.seq2seq:
            return max(len(prompt), len(decoder_opening or self.decoder_start) + new_tokens)
        return len(prompt) + new_tokens

    def fits(self, length: int) -> bool:
        return self.window is None or length <= self.window

    def fitted(
        self,
        requests: Sequence[RequestT],
        encode: Callable[[Sequence[RequestT]], list[Encoded[JobT]]],
    ) -> list[Encoded[JobT]]:
        """Drop shots, the first one first, from each prompt that exceeds the window."""
        fitted: dict[int, Encoded[JobT]] = {}
        waiting, dropped = dict(enumerate(requests)), 0
        while waiting:
            for at, encoded in zip(list(waiting), encode(list(waiting.values())), strict=True):
                request = waiting.pop(at)
                if self.fits(encoded.length):
                    fitted[at] = replace(encoded, shots_dropped=encoded.shots_dropped + dropped)
                elif request.prompt and request.prompt.shots:
                    shorter = replace(request.prompt, shots=request.prompt.shots[1:])
                    waiting[at] = replace(request, prompt=shorter)
                else:
                    raise _too_long(request, encoded.length, self.window)
            dropped += 1
        return [fitted[at] for at in range(len(requests))]


def _if_any(token: int | None) -> Tokens:
    return () if token is None else (token,)


def _too_long(
    request: ChoiceRequest | TextRequest | LikelihoodRequest, length: int, window: int | None
) -> PastWindowError:
    with_what, remedy = "its longest choice", ""
    if isinstance(request, TextRequest):
        with_what = f"room for {request.decoding.max_new_tokens} new tokens"
        remedy = "lower max_new_tokens, "
    elif isinstance(request, LikelihoodRequest):
        with_what = "its answer"
    return PastWindowError(
        f"A prompt with no shots and {with_what} takes {length} tokens, but the model's window is "
        f"{window}. Nothing is cut short: {remedy}leave this cell out, or use a longer window."
    )
