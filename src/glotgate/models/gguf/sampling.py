"""Choosing tokens with llama.cpp's own samplers, set up as llama-server sets them up."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from glotgate.errors import GlotgateError
from glotgate.models.gguf.model import LlamaModel
from glotgate.models.interface import Decoding
from glotgate.models.local.jobs import Tokens

NOT_FINITE = (
    "The model's logits are NaN or infinite, so no score would mean anything. "
    "Convert the file again."
)
# llama-server's, for whatever a file does not state under `general.sampling`.
DEFAULTS: dict[str, Any] = {
    "sequence": "top_k;top_p;min_p;xtc;temperature",
    "temp": 0.8,
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "xtc_probability": 0.0,
    "xtc_threshold": 0.1,
    "penalty_last_n": 64,
    "penalty_repeat": 1.0,
    "mirostat": 0,
    "mirostat_tau": 5.0,
    "mirostat_eta": 0.1,
}
MIROSTAT_TOKENS = 100


class Sampler:
    """For one answer. Its draws depend on its seed alone, and so not on the batch."""

    def __init__(self, model: LlamaModel, decoding: Decoding) -> None:
        self._model, self._call = model, model.library.call
        own: dict[str, Any] = dict(decoding.truncation)
        own |= {"sequence": ";".join(["temperature", *own]), "temp": decoding.temperature}
        self._settings = DEFAULTS | own
        if decoding.as_shipped:
            stated = model.file.metadata
            self._settings = {
                k: stated.get(f"general.sampling.{k}", v) for k, v in DEFAULTS.items()
            }
        self._chain = self._call.llama_sampler_chain_init(True)
        weakref.finalize(self, self._call.llama_sampler_free, self._chain)
        # The largest seed asks for a random one.
        for link in self._links(decoding.seed % (2**32 - 1)):
            self._call.llama_sampler_chain_add(self._chain, link)

    def __call__(self, at: int, before: Tokens) -> int:
        """The token to follow `before`, whose logits are at this place in the last pass."""
        logits = self._model.logits(at)
        if not np.isfinite(logits.max()):
            raise GlotgateError(NOT_FINITE)
        penalty, reach = self._settings["penalty_repeat"], self._settings["penalty_last_n"]
        # By hand, since the library's function for it has changed its arguments between builds.
        recent = list(set(before[-reach:] if reach > 0 else before)) if reach else []
        original = logits[recent]
        logits[recent] = np.where(original > 0, original / penalty, original * penalty)
        if self._settings["temp"] > 0:
            token = self._call.llama_sampler_sample(self._chain, self._model.context, at)
        else:
            token = logits.argmax()
        # Other jobs with the same prompt read the same logits.
        logits[recent] = original
        return int(token)

    def _links(self, seed: int) -> Iterator[int]:
        call, settings = self._call, self._settings
        if version := settings["mirostat"]:
            targets = (seed, settings["mirostat_tau"], settings["mirostat_eta"])
            yield call.llama_sampler_init_temp(settings["temp"])
            if version == 1:
                yield call.llama_sampler_init_mirostat(self._model.size, *targets, MIROSTAT_TOKENS)
            else:
                yield call.llama_sampler_init_mirostat_v2(*targets)
            return
        xtc = (settings["xtc_probability"], settings["xtc_threshold"], 0, seed)
        makers: dict[str, tuple[Any, ...]] = {
            "top_k": (call.llama_sampler_init_top_k, settings["top_k"]),
            "top_p": (call.llama_sampler_init_top_p, settings["top_p"], 0),
            "min_p": (call.llama_sampler_init_min_p, settings["min_p"], 0),
            "xtc": (call.llama_sampler_init_xtc, *xtc),
            "temperature": (call.llama_sampler_init_temp, settings["temp"]),
        }
        # A file has no settings for llama.cpp's other samplers, which do nothing without them.
        for name in settings["sequence"].split(";"):
            if name in makers:
                make, *arguments = makers[name]
                yield make(*arguments)
        yield call.llama_sampler_init_dist(seed)
