"""From requests to jobs that fit the model's window."""

from collections.abc import Iterable, Sequence
from functools import cache

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models import layout
from glotgate.models.interface import (
    Capability,
    ChoiceRequest,
    LikelihoodRequest,
    Prompt,
    TextRequest,
)
from glotgate.models.local import shipped, template
from glotgate.models.local.frame import Encoded, Frame, present
from glotgate.models.local.jobs import GenerateJob, RateJob, ScoreJob, Tokens
from glotgate.models.local.loading import Loaded
from glotgate.models.local.rating import RatedText, Speller, in_windows
from glotgate.models.local.reading import Decoder, Reader
from glotgate.models.local.responses import past_any_thinking
from glotgate.models.local.sending import Sender, Sent
from glotgate.models.local.translators import convention_of
from glotgate.models.local.vocabulary import Vocabulary

# Those for chats stay, so that a model with no template is told what it lacks.
ANY_MODEL = frozenset(
    {Capability.PLAIN_PROMPTS, Capability.LIKELIHOOD, Capability.CHAT_LIKELIHOOD, Capability.RANKS}
)


class Encoder:
    def __init__(self, loaded: Loaded) -> None:
        tokenizer = loaded.tokenizer
        # First, since the tokenizer of a translator that is refused may take no ordinary text.
        convention = convention_of(loaded)
        self.vocabulary = vocabulary = Vocabulary(tokenizer)
        two_sides = convention is not None and convention.tokenises_targets_apart
        self._output = output = Vocabulary(tokenizer, targets=True) if two_sides else vocabulary
        self.speller = Speller(output)
        self._frame = frame = Frame(loaded, vocabulary)
        self._sender = Sender(vocabulary, frame, convention)
        self._model = loaded.model
        self._end_of_turn = present(template.end_of_turn(vocabulary))
        self.tuned_for_chat = template.is_tuned_for_chat(vocabulary, frame.end_tokens)
        self._decoder = cache(lambda stop: Decoder(output, stop, frame))

    @property
    def identity(self) -> dict[str, str]:
        model, tokenizer, frame = self._model, self.vocabulary.tokenizer, self._frame
        # Templates print these by name.
        named = (tokenizer.bos_token, tokenizer.eos_token)
        chat = fingerprint(tokenizer.chat_template, named) if tokenizer.chat_template else "none"
        # All that any of its files names as an end, whether or not it stops there.
        in_config = shipped.named_end_tokens(model.config.get_text_config(), model, tokenizer)
        ends = self._names({*frame.end_tokens, *in_config, *frame.eos, *self._end_of_turn})
        bos = template.bos_origin(self.vocabulary)
        return {"template": chat, "bos": bos, "end_tokens": " ".join(ends) or "none"}

    @property
    def stops_on(self) -> list[str]:
        return self._names(self._frame.end_tokens)

    @property
    def control_tokens(self) -> tuple[str, ...]:
        return tuple(self._names(self._output.special & self.vocabulary.added.keys()))

    def _names(self, tokens: Iterable[int]) -> list[str]:
        return [self.vocabulary.added.get(at, str(at)) for at in sorted(tokens)]

    @property
    def capabilities(self) -> frozenset[Capability]:
        choices = {Capability.CHOICES, Capability.CHAT_CHOICES}
        bare = set() if self._frame.seq2seq else {Capability.BARE_LIKELIHOOD}
        return ANY_MODEL | bare | (choices if self._sender.takes_prompts else set())

    def score_jobs(self, requests: Sequence[ChoiceRequest]) -> list[Encoded[ScoreJob]]:
        return self._frame.fitted(requests, self._encode_choices)

    def generate_jobs(self, requests: Sequence[TextRequest]) -> list[Encoded[GenerateJob]]:
        return self._frame.fitted(requests, self._encode_texts)

    def rated_texts(self, requests: Sequence[LikelihoodRequest]) -> list[RatedText]:
        bare = [not each.prompt and not self._sender.translates(each) for each in requests]
        texts = [each.text for each, is_bare in zip(requests, bare, strict=True) if is_bare]
        answers = [each for each, is_bare in zip(requests, bare, strict=True) if not is_bare]
        alone = iter(self._by_themselves(texts))
        prompted = iter(self._frame.fitted(answers, self._encode_answers))
        return [next(alone) if is_bare else next(prompted).job for is_bare in bare]

    def references(
        self, requests: Sequence[TextRequest], encoded: Sequence[Encoded[GenerateJob]]
    ) -> dict[int, RatedText]:
        """By position, each reference that fits after the prompt that its request is sent."""
        texts = {
            at: text for at, each in enumerate(requests) if (text := each.reference) is not None
        }
        sents = [
            Sent(
                encoded[at].prompt,
                encoded[at].job.prompt,
                self._sender.is_chat(requests[at]),
                encoded[at].job.decoder_opening,
            )
            for at in texts
        ]
        rated = zip(texts, self._answers_after(sents, list(texts.values())), strict=True)
        return {at: each.job for at, each in rated if self._frame.fits(each.length)}

    def reader(self, request: TextRequest, prompt: str) -> Reader:
        decoding = request.decoding
        return Reader(
            self._decoder(decoding.stop), prompt, decoding, chat=self._sender.is_chat(request)
        )

    def _encode_choices(self, requests: Sequence[ChoiceRequest]) -> list[Encoded[ScoreJob]]:
        frame = self._frame
        prompts = [
            self._to_the_answer(self._sender.render(each.prompt), each.prompt.chat)
            for each in requests
        ]
        contexts = [prompt.rstrip() for prompt in prompts]
        endings = [
            [prompt[len(context) :] + ending for ending in layout.continuations(request)]
            for request, prompt, context in zip(requests, prompts, contexts, strict=True)
        ]
        if frame.seq2seq:
            choices = [tuple(self.vocabulary.encode(request.choices)) for request in requests]
            splits = list(zip(self.vocabulary.encode(prompts), choices, strict=True))
        else:
            splits = self.vocabulary.split(contexts, endings)
        encoded = []
        for prompt, (context, continuations) in zip(prompts, splits, strict=True):
            if not continuations or not all(continuations):
                raise GlotgateError("A choice is empty once tokenised, so it cannot be scored.")
            job = ScoreJob(frame.framed(context), tuple(map(frame.known, continuations)))
            length = frame.length(job.context, max(map(len, continuations)) - 1)
            encoded.append(Encoded(job, prompt, length))
        return encoded

    def _encode_texts(self, requests: Sequence[TextRequest]) -> list[Encoded[GenerateJob]]:
        sents = self._sender.send(requests)
        encoded = []
        for request, sent, draft in zip(
            requests, sents, self._drafts(requests, sents), strict=True
        ):
            decoding = request.decoding
            job = GenerateJob(
                sent.tokens,
                decoding.max_new_tokens,
                self.reader(request, sent.text).is_finished,
                draft,
                decoding.temperature,
                decoding.seed,
                sent.decoder_opening,
            )
            if decoding.as_shipped:
                job = shipped.as_shipped(job, self._model, self._frame.decoder_start)
            length = self._frame.length(sent.tokens, job.max_new_tokens, sent.decoder_opening)
            encoded.append(Encoded(job, sent.text, length, sent.shots_dropped))
        return encoded

    def _encode_answers(self, requests: Sequence[LikelihoodRequest]) -> list[Encoded[RatedText]]:
        return self._answers_after(self._sender.send(requests), [each.text for each in requests])

    def _answers_after(
        self, sents: Sequence[Sent], texts: Sequence[str]
    ) -> list[Encoded[RatedText]]:
        frame = self._frame
        sents = [self._out_of_thinking(sent) for sent in sents]
        answers = self._output.as_text(
            ["" if frame.seq2seq else sent.text for sent in sents],
            [
                text
                if frame.seq2seq or not text
                else layout.as_answer(Prompt("", chat=sent.chat), text)
                for sent, text in zip(sents, texts, strict=True)
            ],
        )
        # BART's decoder writes BOS before its answer, where others begin from it.
        writes_bos = frame.seq2seq and self.vocabulary.opening != frame.decoder_start
        usual = frame.decoder_start + self.vocabulary.opening if writes_bos else ()
        encoded = []
        for sent, text, tokens in zip(sents, texts, answers, strict=True):
            job = RateJob(sent.tokens, frame.known(tokens), sent.decoder_opening or usual)
            length = frame.length(job.context, len(tokens) - 1, job.decoder_opening)
            encoded.append(Encoded(RatedText(text, (job,) if tokens else ()), sent.text, length))
        return encoded

    def _by_themselves(self, texts: Sequence[str]) -> list[RatedText]:
        frame = self._frame
        if texts and frame.seq2seq:
            raise GlotgateError(
                "An encoder-decoder gives the likelihood of an answer only, and not of a text by "
                "itself. Leave this cell out."
            )
        encoded = self.vocabulary.as_text([""] * len(texts), texts)
        return [
            RatedText(text, tuple(in_windows(frame.framed(()), frame.known(tokens), frame.window)))
            for text, tokens in zip(texts, encoded, strict=True)
        ]

    def _to_the_answer(self, prompt: str, chat: bool) -> str:
        """What is scored must come where an answer does, and never inside a thinking block."""
        if self._frame.seq2seq or not chat:
            return prompt
        return prompt + past_any_thinking(self.vocabulary.tokenizer, prompt)

    def _out_of_thinking(self, sent: Sent) -> Sent:
        if (text := self._to_the_answer(sent.text, sent.chat)) == sent.text:
            return sent
        return sent._replace(text=text, tokens=self._frame.framed(*self.vocabulary.encode([text])))

    def _drafts(self, requests: Sequence[TextRequest], sents: Sequence[Sent]) -> list[Tokens]:
        """Each draft and its ending, in the tokens that they would have after the prompt."""
        drafted = [at for at, request in enumerate(requests) if request.draft is not None]
        texts = [f"{requests[at].draft}{''.join(requests[at].decoding.stop[:1])}" for at in drafted]
        following = self.vocabulary.following([sents[at].text for at in drafted], texts)
        drafts: list[Tokens] = [()] * len(requests)
        for at, tokens in zip(drafted, following, strict=True):
            if not requests[at].decoding.stop:
                tokens += (sents[at].chat and self._end_of_turn) or self._frame.eos
            drafts[at] = tokens if max(tokens, default=0) < self._frame.embeddings else ()
        return drafts
