"""From requests to jobs that fit the model's window."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models import layout
from glotgate.models.interface import (
    Capability,
    ChoiceRequest,
    LikelihoodRequest,
    Prompt,
    TextRequest,
    Translation,
)
from glotgate.models.local import shipped
from glotgate.models.local.input_limits import Encoded, InputLimits
from glotgate.models.local.jobs import GenerateJob, RateJob, ScoreJob, Tokens
from glotgate.models.local.language_tags import LanguageTags
from glotgate.models.local.loading import Loaded
from glotgate.models.local.rating import RatedText, Speller, in_windows
from glotgate.models.local.reading import Decoder, Reader
from glotgate.models.local.response_template import closing_of_thought
from glotgate.models.local.translators import MARIAN, Part, convention_of
from glotgate.models.local.vocabulary import Vocabulary
from glotgate.models.stopping import may_think

# Those for chats stay, so that a model with no template is told what it lacks.
ANY_MODEL = frozenset(
    {Capability.PLAIN_PROMPTS, Capability.LIKELIHOOD, Capability.CHAT_LIKELIHOOD, Capability.RANKS}
)


class ModelInput(NamedTuple):
    text: str
    tokens: Tokens
    chat: bool = False
    decoder_opening: Tokens = ()
    shots_dropped: int = 0


class Encoder:
    def __init__(self, loaded: Loaded) -> None:
        tokenizer = loaded.tokenizer
        # First, since the tokenizer of a translator that is refused may take no ordinary text.
        convention = convention_of(loaded)
        self.vocabulary = vocabulary = Vocabulary(tokenizer)
        output = Vocabulary(tokenizer, targets=True) if convention is MARIAN else vocabulary
        self._output = output
        self.speller = Speller(output)
        self._limits = limits = InputLimits(loaded, vocabulary)
        self._tags = LanguageTags(convention, tokenizer) if convention else None
        self._takes_prompts = convention is None or not limits.seq2seq
        self._model = loaded.model
        self.stops_on = vocabulary.names(limits.end_tokens)
        self.tuned_for_chat = vocabulary.template.is_tuned_for_chat(
            vocabulary.names(limits.end_tokens & vocabulary.added.keys()), tokenizer.eos_token
        )
        self.control_tokens = tuple(vocabulary.names(output.special & vocabulary.added.keys()))
        self._decoder = Decoder(output, limits)

    @property
    def identity(self) -> dict[str, str]:
        model, tokenizer, limits = self._model, self.vocabulary.tokenizer, self._limits
        # Templates print these by name.
        named = (tokenizer.bos_token, tokenizer.eos_token)
        chat = fingerprint(tokenizer.chat_template, named) if tokenizer.chat_template else "none"
        # All that any of its files names as an end, whether or not it stops there.
        in_config = shipped.named_end_tokens(model.config.get_text_config(), model, tokenizer)
        ends = {*limits.end_tokens, *in_config, *limits.eos, *self.vocabulary.end_of_turn}
        named_ends = " ".join(self.vocabulary.names(ends)) or "none"
        return {"template": chat, "bos": self.vocabulary.bos_origin, "end_tokens": named_ends}

    @property
    def capabilities(self) -> frozenset[Capability]:
        choices = {Capability.CHOICES, Capability.CHAT_CHOICES}
        bare = set() if self._limits.seq2seq else {Capability.BARE_LIKELIHOOD}
        return ANY_MODEL | bare | (choices if self._takes_prompts else set())

    def score_jobs(self, requests: Sequence[ChoiceRequest]) -> list[Encoded[ScoreJob]]:
        return self._limits.fitted(requests, self._encode_choices)

    def generate_jobs(self, requests: Sequence[TextRequest]) -> list[Encoded[GenerateJob]]:
        return self._limits.fitted(requests, self._encode_texts)

    def rated_texts(self, requests: Sequence[LikelihoodRequest]) -> list[RatedText]:
        bare = [not each.prompt and not self._translates(each) for each in requests]
        texts = [each for each, is_bare in zip(requests, bare, strict=True) if is_bare]
        answers = [each for each, is_bare in zip(requests, bare, strict=True) if not is_bare]
        alone = iter(self._by_themselves(texts))
        prompted = iter(self._limits.fitted(answers, self._encode_answers))
        return [next(alone) if is_bare else next(prompted).job for is_bare in bare]

    def references(
        self, requests: Sequence[TextRequest], encoded: Sequence[Encoded[GenerateJob]]
    ) -> dict[int, RatedText]:
        """By position, each reference that fits after the prompt that its request is given."""
        asked = {
            at: LikelihoodRequest(
                request.reference,
                replace(request.prompt, shots=request.prompt.shots[encoded[at].shots_dropped :]),
                request.translation,
            )
            for at, request in enumerate(requests)
            if request.reference is not None
        }
        rated = zip(asked, self._encode_answers(list(asked.values())), strict=True)
        return {at: each.job for at, each in rated if self._limits.fits(each.length)}

    def reader(self, request: TextRequest, prompt: str) -> Reader:
        return Reader(self._decoder, prompt, request.decoding, chat=self._is_chat(request))

    def _encode_choices(self, requests: Sequence[ChoiceRequest]) -> list[Encoded[ScoreJob]]:
        limits = self._limits
        prompts = [self._render(each.prompt) for each in requests]
        contexts = [prompt.rstrip() for prompt in prompts]
        endings = [
            [prompt[len(context) :] + ending for ending in layout.continuations(request)]
            for request, prompt, context in zip(requests, prompts, contexts, strict=True)
        ]
        if limits.seq2seq:
            choices = [tuple(self.vocabulary.encode(request.choices)) for request in requests]
            splits = list(zip(self.vocabulary.encode(prompts), choices, strict=True))
        else:
            splits = self.vocabulary.split(contexts, endings)
        encoded = []
        for prompt, (context, continuations) in zip(prompts, splits, strict=True):
            if not continuations or not all(continuations):
                raise GlotgateError("A choice is empty once tokenised, so it cannot be scored.")
            job = ScoreJob(
                limits.with_special_tokens(context), tuple(map(limits.known, continuations))
            )
            length = limits.length(job.context, max(map(len, continuations)) - 1)
            encoded.append(Encoded(job, prompt, length))
        return encoded

    def _encode_texts(self, requests: Sequence[TextRequest]) -> list[Encoded[GenerateJob]]:
        inputs = self._inputs(requests)
        encoded = []
        for request, given, draft in zip(
            requests, inputs, self._drafts(requests, inputs), strict=True
        ):
            decoding = request.decoding
            job = GenerateJob(
                given.tokens,
                decoding.max_new_tokens,
                self.reader(request, given.text).is_finished,
                draft,
                decoding.temperature,
                decoding.seed,
                given.decoder_opening,
            )
            if decoding.as_shipped:
                job = shipped.as_shipped(job, self._model, self._limits.decoder_start)
            elif decoding.truncation:
                job = shipped.truncated(job, dict(decoding.truncation))
            length = self._limits.length(given.tokens, job.max_new_tokens, given.decoder_opening)
            encoded.append(Encoded(job, given.text, length, given.shots_dropped))
        return encoded

    def _encode_answers(self, requests: Sequence[LikelihoodRequest]) -> list[Encoded[RatedText]]:
        limits, texts = self._limits, [each.text for each in requests]
        inputs = self._inputs(requests)
        answers = self._output.as_text(
            ["" if limits.seq2seq else given.text for given in inputs],
            [
                each.text
                if limits.seq2seq or not each.text
                else layout.as_answer(
                    replace(each.prompt or Prompt(""), chat=given.chat), each.text
                )
                for given, each in zip(inputs, requests, strict=True)
            ],
        )
        # BART's decoder writes BOS before its answer, where others begin from it.
        writes_bos = limits.seq2seq and self.vocabulary.opening != limits.decoder_start
        usual = limits.decoder_start + self.vocabulary.opening if writes_bos else ()
        encoded = []
        for given, text, tokens in zip(inputs, texts, answers, strict=True):
            job = RateJob(given.tokens, limits.known(tokens), given.decoder_opening or usual)
            length = limits.length(job.context, len(tokens) - 1, job.decoder_opening)
            encoded.append(Encoded(RatedText(text, (job,) if tokens else ()), given.text, length))
        return encoded

    def _by_themselves(self, requests: Sequence[LikelihoodRequest]) -> list[RatedText]:
        limits, texts = self._limits, [each.text for each in requests]
        if texts and limits.seq2seq:
            raise GlotgateError(
                "An encoder-decoder gives the likelihood of an answer only, and not of a text by "
                "itself. Leave this cell out."
            )
        encoded = self.vocabulary.as_text([""] * len(texts), texts)
        start = limits.with_special_tokens(()) if texts else ()
        rated = []
        for each, tokens in zip(requests, encoded, strict=True):
            jobs = in_windows(start, limits.known(tokens), limits.window, disjoint=each.disjoint)
            rated.append(RatedText(each.text, tuple(jobs)))
        return rated

    def _drafts(
        self, requests: Sequence[TextRequest], inputs: Sequence[ModelInput]
    ) -> list[Tokens]:
        """Each draft and its ending, in the tokens that they would have after the prompt."""
        drafted = [at for at, request in enumerate(requests) if request.draft is not None]
        texts = [f"{requests[at].draft}{''.join(requests[at].decoding.stop[:1])}" for at in drafted]
        following = self.vocabulary.following([inputs[at].text for at in drafted], texts)
        drafts: list[Tokens] = [()] * len(requests)
        for at, tokens in zip(drafted, following, strict=True):
            if not requests[at].decoding.stop:
                tokens += (inputs[at].chat and self.vocabulary.end_of_turn) or self._limits.eos
            drafts[at] = tokens if max(tokens, default=0) < self._limits.embeddings else ()
        return drafts

    def _translates(self, request: TextRequest | LikelihoodRequest) -> bool:
        """Whether the request is to be sent as a bare job, without its prompt."""
        return not self._takes_prompts or bool(self._tags and request.translation)

    def _is_chat(self, request: TextRequest | LikelihoodRequest) -> bool:
        """Whether what is sent comes out of the chat template."""
        if self._tags and request.translation:
            return self._tags.convention.message is not None
        return request.prompt is not None and request.prompt.chat

    def _render(self, prompt: Prompt | None, *, thinking: bool = False) -> str:
        if prompt is None or not self._takes_prompts:
            raise GlotgateError(
                "This model takes a bare sentence in place of a prompt, so it can only translate. "
                "Use a suite of translation benchmarks."
            )
        scoring = not thinking and prompt.chat and not self._limits.seq2seq
        text = self.vocabulary.template.render(prompt, scoring=scoring)
        return text + closing_of_thought(self.vocabulary.tokenizer, text) if scoring else text

    def _inputs(self, requests: Sequence[TextRequest | LikelihoodRequest]) -> list[ModelInput]:
        inputs = {
            at: self._to_translate(self._tags, each.translation, each.prompt or Prompt(""))
            for at, each in enumerate(requests)
            if self._tags and each.translation
        }
        texts = {
            at: self._render(each.prompt, thinking=_may_think(each))
            for at, each in enumerate(requests)
            if at not in inputs
        }
        for at, tokens in zip(texts, self.vocabulary.encode(list(texts.values())), strict=True):
            whole = self._limits.with_special_tokens(tokens)
            inputs[at] = ModelInput(texts[at], whole, self._is_chat(requests[at]))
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
            text = self.vocabulary.template.apply([message])
            tokens = limits.with_special_tokens(*self.vocabulary.encode([text]))
            return ModelInput(text, tokens, chat=True, shots_dropped=len(unused.shots))
        text = f"{target} {job.text}" if convention.tag_in_text and target else job.text
        parts = {
            Part.TEXT: self.vocabulary.encode([text])[0],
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
