"""What a model is given before its answer: a prompt, or a translator's own form of the job."""

from collections.abc import Sequence
from typing import NamedTuple

from glotgate.errors import GlotgateError
from glotgate.models.interface import LikelihoodRequest, Prompt, TextRequest, Translation
from glotgate.models.local.input_limits import InputLimits
from glotgate.models.local.jobs import Tokens
from glotgate.models.local.language_tags import LanguageTags
from glotgate.models.local.response_template import closing_of_thought
from glotgate.models.local.translators import Convention, Part
from glotgate.models.local.vocabulary import Vocabulary
from glotgate.models.stopping import may_think


class ModelInput(NamedTuple):
    text: str
    tokens: Tokens
    chat: bool = False
    decoder_opening: Tokens = ()
    shots_dropped: int = 0


class InputBuilder:
    def __init__(
        self, vocabulary: Vocabulary, limits: InputLimits, convention: Convention | None
    ) -> None:
        self._vocabulary, self._limits = vocabulary, limits
        self._tags = LanguageTags(convention, vocabulary.tokenizer) if convention else None
        self.takes_prompts = convention is None or not limits.seq2seq

    def translates(self, request: TextRequest | LikelihoodRequest) -> bool:
        """Whether the request is to be sent as a bare job, without its prompt."""
        return not self.takes_prompts or bool(self._tags and request.translation)

    def is_chat(self, request: TextRequest | LikelihoodRequest) -> bool:
        """Whether what is sent comes out of the chat template."""
        if self._tags and request.translation:
            return self._tags.convention.message is not None
        return request.prompt is not None and request.prompt.chat

    def render(self, prompt: Prompt | None, *, thinking: bool = False) -> str:
        if prompt is None or not self.takes_prompts:
            raise GlotgateError(
                "This model takes a bare sentence in place of a prompt, so it can only translate. "
                "Use a suite of translation benchmarks."
            )
        scoring = not thinking and prompt.chat and not self._limits.seq2seq
        text = self._vocabulary.template.render(prompt, scoring=scoring)
        return text + closing_of_thought(self._vocabulary.tokenizer, text) if scoring else text

    def build(self, requests: Sequence[TextRequest | LikelihoodRequest]) -> list[ModelInput]:
        inputs = {
            at: self._to_translate(self._tags, each.translation, each.prompt or Prompt(""))
            for at, each in enumerate(requests)
            if self._tags and each.translation
        }
        texts = {
            at: self.render(each.prompt, thinking=_may_think(each))
            for at, each in enumerate(requests)
            if at not in inputs
        }
        for at, tokens in zip(texts, self._vocabulary.encode(list(texts.values())), strict=True):
            whole = self._limits.with_special_tokens(tokens)
            inputs[at] = ModelInput(texts[at], whole, self.is_chat(requests[at]))
        return [inputs[at] for at in range(len(requests))]

    def _to_translate(self, tags: LanguageTags, job: Translation, unused: Prompt) -> ModelInput:
        convention, limits = tags.convention, self._limits
        if unused.has_chat_parts:
            raise GlotgateError(
                f"{convention.name} is sent the sentence alone, and would never see a system "
                "prompt, earlier messages or template_kwargs. Leave them out of this suite."
            )
        source, target = tags.of(job)
        if convention.message:
            message = convention.message(job.text, source, target)
            text = self._vocabulary.template.apply([message])
            tokens = limits.with_special_tokens(*self._vocabulary.encode([text]))
            return ModelInput(text, tokens, chat=True, shots_dropped=len(unused.shots))
        text = f"{target} {job.text}" if convention.tag_in_text and target else job.text
        parts = {
            Part.TEXT: self._vocabulary.encode([text])[0],
            Part.SOURCE: tags.token(source),
            Part.TARGET: tags.token(target),
            Part.EOS: limits.eos,
            Part.START: limits.decoder_start,
        }
        tokens, opening = (
            limits.known(tuple(token for part in side for token in parts[part]))
            for side in (convention.encoder, convention.decoder)
        )
        return ModelInput(text, tokens, decoder_opening=opening, shots_dropped=len(unused.shots))


def _may_think(request: TextRequest | LikelihoodRequest) -> bool:
    return isinstance(request, TextRequest) and may_think(request.prompt, request.decoding)
