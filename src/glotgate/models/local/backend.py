"""A checkpoint in this process, behind the `Backend` interface."""

import logging
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import Any, cast

import torch

from glotgate.errors import GlotgateError
from glotgate.models import layout
from glotgate.models.interface import (
    Answer,
    ChoiceAnswer,
    ChoiceRequest,
    Likelihood,
    LikelihoodRequest,
    Request,
    SimilarityRequest,
    TextAnswer,
    TextRequest,
    TokenCount,
    TokenCountRequest,
)
from glotgate.models.local.batching import free_memory
from glotgate.models.local.bertscore import BertScorer
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.devices import Parking, chosen_dtype, device_label, device_names
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import opening
from glotgate.models.local.file_identity import file_identity
from glotgate.models.local.identity import describe
from glotgate.models.local.jobs import Rating, Runner
from glotgate.models.local.loading import Loaded, load
from glotgate.models.local.paths import fastest_runner
from glotgate.models.local.plain import PlainRunner
from glotgate.models.local.rating import RatedText
from glotgate.models.spec import ModelSpec

Answers = Iterator[tuple[int, Answer]]


def open_local(spec: ModelSpec) -> "LocalBackend":
    """Load one replica on `spec.devices`: one device, or several that share the weights."""
    devices = device_names(spec.devices)
    # Refuses a mistyped name before any download.
    chosen_dtype(spec.dtype, devices)
    with opening(spec.name), ThreadPoolExecutor() as pool:
        checkpoint = find_checkpoint(spec)
        hashing = pool.submit(file_identity, checkpoint)
        loaded = load(checkpoint, spec, devices)
        backend = LocalBackend(checkpoint.name, loaded, hashing.result(), spec)
    backend.info = replace(backend.info, size_bytes=checkpoint.size_bytes)
    return backend


class LocalBackend:
    def __init__(
        self, name: str, loaded: Loaded, identity: dict[str, str], spec: ModelSpec
    ) -> None:
        self._loaded, self._spec = loaded, spec
        self._encoder = Encoder(loaded)
        self._parking = Parking(loaded.model)
        self._runner: Runner | None = None
        setbacks: list[str] = []
        if spec.plain and not spec.encoder:
            self._runner = PlainRunner(loaded.model)
        elif not spec.encoder:
            self._runner, setbacks = fastest_runner(loaded.model, self._note_fallback)
        device, path = device_label(loaded.model.device), (self._runner or PlainRunner).path
        info = describe(name, identity, loaded, self._encoder, device=device, path=path)
        self.info = replace(
            info,
            capabilities=frozenset() if spec.encoder else info.capabilities,
            warnings=tuple(f"{name} {each}" for each in setbacks),
        )

    def stream(self, requests: Sequence[Request[Any]]) -> Generator[tuple[int, Answer], None, None]:
        for kind in dict.fromkeys(map(type, requests)):
            positions = [at for at, request in enumerate(requests) if type(request) is kind]
            for at, answer in self._answers([requests[at] for at in positions]):
                yield positions[at], answer

    def rest(self) -> None:
        """Leave the GPU to other models until the next `stream`."""
        self._parking.park()

    def close(self) -> None:
        # Whoever still holds the backend should not be holding its weights.
        for name in ("_runner", "_parking", "_loaded", "_encoder"):
            vars(self).pop(name, None)
        free_memory()

    def _answers(self, requests: list[Any]) -> Answers:
        match requests[0]:
            case TokenCountRequest():
                encoded = self._encoder.vocabulary.encode([request.text for request in requests])
                return enumerate(TokenCount(len(tokens)) for tokens in encoded)
            case SimilarityRequest() if self._spec.encoder:
                self._wake()
                return BertScorer(self._loaded).score(requests)
            case ChoiceRequest() if not self._spec.encoder:
                return self._choose(requests)
            case TextRequest() if not self._spec.encoder:
                return self._write(requests)
            case LikelihoodRequest() if not self._spec.encoder:
                return self._rate(dict(enumerate(self._encoder.rated_texts(requests))))
        role = "a BERTScore encoder" if self._spec.encoder else "a language model"
        kind = type(requests[0]).__name__
        raise GlotgateError(f"{self.info.name} was opened as {role}, and cannot answer a {kind}.")

    def _choose(self, requests: Sequence[ChoiceRequest]) -> Answers:
        encoded = self._encoder.score_jobs(requests)
        for at, logprobs in self._ready_runner().score([each.job for each in encoded]):
            prompt, dropped = encoded[at].prompt, encoded[at].shots_dropped
            choices = layout.continuations(requests[at])
            yield at, ChoiceAnswer(prompt, choices, tuple(logprobs), dropped)

    def _write(self, requests: Sequence[TextRequest]) -> Answers:
        encoded = self._encoder.generate_jobs(requests)
        runner = self._ready_runner()
        jobs = [each.job for each in encoded]
        apart = self._encoder.references(requests, encoded)
        riding: dict[int, RatedText] = {}
        for at, rated in list(apart.items()):
            starts = [(job.context, job.decoder_opening) for job in rated.jobs]
            if starts == [(jobs[at].prompt, jobs[at].decoder_opening)]:
                riding[at] = apart.pop(at)
                jobs[at] = replace(jobs[at], reference=rated.tokens)
        likelihoods = dict(self._rate(apart))
        for at, (tokens, ratings) in runner.generate(jobs):
            if at in riding:
                likelihoods[at] = self._encoder.speller.likelihood(riding[at], ratings)
            prompt, dropped = encoded[at].prompt, encoded[at].shots_dropped
            reader = self._encoder.reader(requests[at], prompt)
            cut_off = not reader.is_finished(tokens)
            output, _, thinking = reader.read(tokens)
            if (asked := requests[at].prompt).tools:
                template = self._encoder.vocabulary.template
                output = template.with_calls(asked, output, prompt, reader.text(tokens))
            likelihood = likelihoods.pop(at, None)
            yield at, TextAnswer(prompt, output, cut_off, dropped, cut_off and thinking, likelihood)

    def _rate(self, texts: Mapping[int, RatedText]) -> Iterator[tuple[int, Likelihood]]:
        speller = self._encoder.speller
        yield from (
            (at, speller.likelihood(each, ())) for at, each in texts.items() if not each.jobs
        )
        owners = [at for at, each in texts.items() for _ in each.jobs]
        jobs = [job for each in texts.values() for job in each.jobs]
        windows: defaultdict[int, dict[int, list[Rating]]] = defaultdict(dict)
        for index, ratings in self._ready_runner().rate(jobs):
            at = owners[index]
            windows[at][index] = ratings
            if len(windows[at]) == len(texts[at].jobs):
                in_order = (each for _, each in sorted(windows.pop(at).items()))
                yield at, speller.likelihood(texts[at], list(chain.from_iterable(in_order)))

    def _wake(self) -> None:
        try:
            self._parking.fetch()
        except torch.OutOfMemoryError as error:
            raise GlotgateError(
                f"Out of memory: {self.info.name} no longer fits on its GPU. Free the device."
            ) from error

    def _ready_runner(self) -> Runner:
        self._wake()
        return cast(Runner, self._runner)

    def _note_fallback(self, what_happened: str) -> None:
        """The cache key stays, since the paths give the same answers."""
        warning = f"{self.info.name} {what_happened}"
        runtime = {**self.info.runtime, "path": f"{self.info.runtime['path']}, then plain"}
        self.info = replace(self.info, runtime=runtime, warnings=(*self.info.warnings, warning))
        logging.getLogger(__name__).warning(warning)
