"""Asking a model on the back end that the gate would use, and then letting it go."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from typing import Any

from glotgate.benchmarks.divergence import readable
from glotgate.benchmarks.preflight_sources import opening_of
from glotgate.errors import GlotgateError, some
from glotgate.explain.opening import release
from glotgate.explain.passages import TOKENS_IN_A_TEXT, request_for
from glotgate.models.engine.backends import open_on_devices, placements
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.interface import (
    Backend,
    Decoding,
    Likelihood,
    ModelInfo,
    Prompt,
    Request,
    TextRequest,
)
from glotgate.models.spec import ModelSpec

WRITTEN_TEXTS = 48
# By language.
Texts = Mapping[str, Sequence[str]]


def as_it_runs(spec: ModelSpec, texts: Texts) -> dict[str, list[Likelihood]]:
    return _asked(spec, {code: list(map(request_for, own)) for code, own in texts.items()})[0]


def written_by(spec: ModelSpec, sentences: Texts, limit: int | None) -> dict[str, list[str]]:
    """How it goes on from the sentences' first words, with other seeds than `divergence` has."""
    requests = {
        code: [
            TextRequest(
                Prompt(opening_of(sentence)), Decoding(TOKENS_IN_A_TEXT, temperature=1.0, seed=seed)
            )
            for seed, sentence in zip(range(limit or WRITTEN_TEXTS), cycle(own))
        ]
        for code, own in sentences.items()
    }
    answers, model = _asked(spec, requests)
    written = {
        code: [text for each in own if (text := " ".join(readable(each.output, model).split()))]
        for code, own in answers.items()
    }
    if silent := [code for code, own in written.items() if not own]:
        raise GlotgateError(
            f"All the text in {some(silent)} is gated, and the approved model wrote none. Put "
            "other sentences in DIR/calibration/CODE.txt and pass --data DIR."
        )
    return written


def _asked(
    spec: ModelSpec, requests: Mapping[str, Sequence[Request[Any]]]
) -> tuple[dict[str, list[Any]], ModelInfo]:
    backend: Backend
    if spec.is_gguf:
        backend = GgufBackend(spec)
    else:
        backend = open_on_devices(replace(spec, devices=placements(spec)[0]))
    found = {}
    with closing(backend):
        model = backend.info
        for code, own in requests.items():
            answers = dict(backend.stream(own))
            found[code] = [answers[at] for at in range(len(own))]
    del backend
    release()
    return found, model
