"""Benchmarks whose answer is generated text, scored against references."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from glotgate.metrics.appearance import normalized
from glotgate.metrics.base import Counts, Normalization
from glotgate.metrics.registry import TEXT_METRICS, USER_METRICS, counter
from glotgate.models.interface import (
    Capability,
    Decoding,
    LikelihoodRequest,
    Model,
    Models,
    Prompt,
    Shot,
    SimilarityRequest,
    TextAnswer,
    TextRequest,
    Translation,
)
from glotgate.tasks import preamble
from glotgate.tasks.base import (
    Benchmark,
    Cell,
    Item,
    Options,
    Question,
    Recounter,
    Response,
    Responses,
    Settings,
)
from glotgate.tasks.item_ids import seed_of
from glotgate.tasks.likelihood import scored_text

BERTSCORE = "bertscore"
# The layer that Atlas-Chat's evaluation uses for every encoder.
BERTSCORE_LAYER = 12
# A metric so named scores the item's source in place of the output: the baseline to beat.
OF_INPUT = "input_"


class TextBenchmark(Benchmark):
    defaults = Settings(max_new_tokens=256)
    writes_text = True
    # The first is gated.
    metrics: tuple[str, ...]
    # The encoder for BERTScore. The option `encoder` names another, and `false` turns it off.
    encoder: str | None = None
    # Whether an answer may open with a line break even outside chat mode.
    skip_leading_space: bool = False

    @property
    def default_options(self) -> Options:
        return {**({"encoder": self.encoder} if self.encoder else {}), **self.defaults.options}

    def encoder_of(self, settings: Settings) -> str | None:
        encoder = settings.options.get("encoder", self.encoder)
        return str(encoder) if encoder else None

    def extract(self, cell: Cell, item: Item, output: str) -> str:
        """The part of an output that is scored. The output itself is stored whole."""
        if cell.settings.chat:
            return preamble.without_preamble(output, item.references)
        return output.strip()

    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        name = metric.removeprefix(OF_INPUT)
        if name not in TEXT_METRICS:
            return None
        language = cell.variant.output_language or cell.variant.language
        counting = counter(name, language, cell.settings.normalize)

        def count(item: Item, output: str) -> Counts:
            text = self.extract(cell, item, output) if name == metric else item.source
            if name not in USER_METRICS:
                return counting.count(text, item.references)
            golden = output if item.golden_output is None else item.golden_output
            known = {"row": item.row, "golden": self.extract(cell, item, golden)}
            context = {key: known[key] for key in USER_METRICS[name].context}
            return counting.count(text, item.references, **context)

        return Recounter(_signed(cell, counting.signature), count)

    def likelihood_request(self, cell: Cell, question: Question) -> LikelihoodRequest:
        request = text_request(cell, question, False)
        return LikelihoodRequest(scored_text(question.item), request.prompt, request.translation)

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        answers = self.generate(cell, questions, models.candidate)
        outputs = [
            (asked.item, each.output) for asked, each in zip(questions, answers, strict=True)
        ]
        scored = {
            name: (counting.signature, [counting.count(*pair) for pair in outputs])
            for name in self.metrics
            if (counting := self.recounter(cell, name))
        }
        if encoder := self.encoder_of(cell.settings):
            texts = [(item, self.extract(cell, item, output)) for item, output in outputs]
            signature, counts = _bertscore(models.encoder(encoder), texts, cell.settings.normalize)
            scored[BERTSCORE] = _signed(cell, signature), counts
        responses = [
            text_response(answer, {name: counts[at] for name, (_, counts) in scored.items()})
            for at, answer in enumerate(answers)
        ]
        return Responses(responses, {name: signature for name, (signature, _) in scored.items()})

    def generate(self, cell: Cell, questions: Sequence[Question], model: Model) -> list[TextAnswer]:
        skip = self.skip_leading_space or cell.settings.chat
        requests = [text_request(cell, question, skip) for question in questions]
        needed = Capability.CHAT_LIKELIHOOD if cell.settings.chat else Capability.LIKELIHOOD
        if needed in model.info.capabilities and not self.is_assistant:
            requests = [
                replace(request, reference=scored_text(question.item) or None)
                for request, question in zip(requests, questions, strict=True)
            ]
        return model.ask(requests)


def translation_prompt(cell: Cell, text: str, source: str, target: str) -> str:
    """`source` and `target` are names. Outside a chat, it is AfroBench's prompt 1 in lm-eval."""
    if not cell.settings.chat:
        return f"{source}: {text} \n{target}:"
    instruction = f"Translate this text from {source} into {target}."
    return f"{instruction} Reply with only the translation.\n\n{text}"


def text_request(cell: Cell, question: Question, skip_leading_space: bool) -> TextRequest:
    settings, variant, item = cell.settings, cell.variant, question.item
    decoding = Decoding(
        max_new_tokens=settings.max_new_tokens or Decoding.max_new_tokens,
        stop=settings.stop,
        skip_leading_space=skip_leading_space,
        temperature=settings.temperature,
        seed=seed_of(cell.benchmark.id, variant.name, item.id) if settings.temperature else 0,
    )
    translation = None
    if variant.source_language and variant.output_language:
        translation = Translation(item.source, variant.source_language, variant.output_language)
    draft = None if settings.temperature else question.draft
    return TextRequest(_without_closing_spaces(question.prompt), decoding, translation, draft)


def text_response(answer: TextAnswer, counts: dict[str, Counts]) -> Response:
    return Response(
        prompt=answer.prompt,
        counts=counts,
        output=answer.output,
        cut_off=answer.cut_off,
        shots_dropped=answer.shots_dropped,
        cached=answer.cached,
        cut_off_thinking=answer.cut_off_thinking,
        likelihood=answer.likelihood,
    )


def _without_closing_spaces(prompt: Prompt) -> Prompt:
    """Most tokenizers join a space to the next word, so a prompt that ends in one misleads."""
    shots = tuple(Shot(shot.question.rstrip(" "), shot.answer) for shot in prompt.shots)
    return replace(prompt, text=prompt.text.rstrip(" "), shots=shots)


def _signed(cell: Cell, signature: str) -> str:
    return signature.replace("|", f"|{preamble.SIGNATURE}|", 1) if cell.settings.chat else signature


def _bertscore(
    encoder: Model, texts: Sequence[tuple[Item, str]], normalize: Normalization
) -> tuple[str, list[Counts]]:
    """The best F1 over an item's references. An empty output scores 0."""
    seen = partial(normalized, normalize=normalize)
    asked = [
        (at, SimilarityRequest(seen(text), seen(reference), BERTSCORE_LAYER))
        for at, (item, text) in enumerate(texts)
        for reference in item.references
        if text.strip() and reference.strip()
    ]
    scores: list[list[float]] = [[] for _ in texts]
    answers = encoder.ask([request for _, request in asked]) if asked else []
    for (at, _), similarity in zip(asked, answers, strict=True):
        scores[at].append(similarity.f1)
    # Its dtype and back end are left out, so that a golden from a GPU still holds on a CPU.
    weights = encoder.info.identity.get("weights", "unknown")
    signature = (
        f"bertscore|encoder:{encoder.info.name}|weights:{weights}"
        f"|layer:{BERTSCORE_LAYER}|idf:no|norm:{normalize}|v:2"
    )
    return signature, [(max(f1s, default=0.0), 1) for f1s in scores]
