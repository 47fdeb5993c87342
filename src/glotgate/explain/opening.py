"""Opening the two models, one after the other."""

import copy
import ctypes
import gc
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.initialization import no_init_weights

from glotgate.errors import GlotgateError, some
from glotgate.explain.checkpoint_weights import is_plain, shelved
from glotgate.explain.gguf_weights import HEAD, GgufWeights
from glotgate.explain.shelf import Shelf
from glotgate.explain.weights import Weights, placed
from glotgate.models.gguf.file import read_gguf
from glotgate.models.local.batching import free_memory
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.devices import chosen_dtype, device_names, placements
from glotgate.models.local.failures import opening
from glotgate.models.local.loading import Loaded, load
from glotgate.models.spec import ModelSpec


def candidate_weights(spec: ModelSpec, shelf: Shelf) -> Callable[[Any], Weights]:
    """Nothing stays in memory. The approved model is needed to name a GGUF file's tensors."""
    if spec.is_gguf:
        return GgufWeights(read_gguf(spec.name))
    with opening(spec.name):
        checkpoint = find_checkpoint(spec)
        weights = shelved(checkpoint, load(checkpoint, spec, placements(spec)[0]).model, shelf)
    release()
    return lambda model: weights


def approved_model(spec: ModelSpec, scratch: Path) -> tuple[str, Loaded, bool]:
    """Its name, the model in plain floats, and whether that is also how it really runs."""
    with opening(spec.name):
        if spec.is_gguf:
            return *_from_gguf(spec), False
        checkpoint = find_checkpoint(spec)
        loaded = load(checkpoint, spec, placements(spec)[0])
        if is_plain(loaded.model):
            return checkpoint.name, loaded, True
        with closing(Shelf(scratch)) as shelf:
            weights = shelved(checkpoint, loaded.model, shelf)
            kind, config = type(loaded.model), copy.deepcopy(loaded.model.config)
            dtype, tokenizer = loaded.model.dtype, loaded.tokenizer
            vars(config).pop("quantization_config", None)
            del loaded
            release()
            with no_init_weights(), torch.device(device_names(spec.devices)[0]):
                model = kind._from_config(config, dtype=dtype)
            return checkpoint.name, Loaded(_filled(model, weights), tokenizer), False


def release() -> None:
    gc.collect()
    free_memory()
    # glibc keeps what is freed, where llama.cpp's process cannot have it.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _from_gguf(spec: ModelSpec) -> tuple[str, Loaded]:
    file, devices = read_gguf(spec.name), device_names(spec.devices)
    where: dict[str, Any] = {"gguf_file": file.parts[0].name, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(file.parts[0].parent, **where)
    config.tie_word_embeddings = HEAD not in file.tensors
    tokenizer = transformers.AutoTokenizer.from_pretrained(file.parts[0].parent, **where)
    dtype = chosen_dtype(spec.dtype, devices) or torch.float16
    with no_init_weights(), torch.device(devices[0]):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    weights = GgufWeights(file)(model)
    if not weights.settings["known_layout"]:
        raise GlotgateError(
            f"glotgate does not know how {file.name} lays out its tensors. Give --baseline the "
            "checkpoint that it was made from."
        )
    return file.name, Loaded(_filled(model, weights), tokenizer)


@torch.no_grad()
def _filled(model: Any, weights: Weights) -> Any:
    model.tie_weights()
    tensors, missing = placed(model, weights.tensors)
    if missing:
        raise GlotgateError(
            f"{weights.name} cannot be turned into plain weights: it lacks {some(missing)}. Give "
            "--baseline the unquantised checkpoint."
        )
    for each in tensors:
        each.within(model.get_parameter(each.parameter)).copy_(each.read())
    return model.eval().requires_grad_(False)
