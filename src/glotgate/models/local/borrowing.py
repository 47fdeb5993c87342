"""Opening a model that the caller already holds in memory, and may go on training."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import logging as transformers_logging

from glotgate.errors import GlotgateError
from glotgate.models.local import architecture
from glotgate.models.local.adapter import require_lora
from glotgate.models.local.backend import LocalBackend
from glotgate.models.local.devices import chosen_dtype
from glotgate.models.local.failures import explained
from glotgate.models.local.identity import memory_identity
from glotgate.models.local.loading import Loaded
from glotgate.models.local.multimodal import text_side
from glotgate.models.local.tokenizer import fit_template
from glotgate.models.local.twin import SAVE_INSTEAD, require_apart, twin_of
from glotgate.models.spec import ModelSpec

# Embeddings are padded beyond the vocabulary, but never to twice its size.
LEAST_SHARE_OF_EMBEDDINGS = 0.5


def open_borrowed(model: Any, tokenizer: Any, spec: ModelSpec) -> LocalBackend:
    """A back end over copies of both, which share only the weights. Call it `undisturbed`."""
    _require_whole(model)
    with explained("the model in memory"):
        own = _language_model(twin_of(model))
        _require_no_loading_options(own, spec)
        name = f"{PurePath(own.name_or_path or '').name or type(own).__name__} (in memory)"
        tokenizer = _own_tokenizer(tokenizer, own)
        identity = memory_identity(own)
        _prepare(own)
        loaded = Loaded(text_side(own, name), tokenizer)
        require_apart(loaded.model, model)
        backend = LocalBackend(name, loaded, identity, spec)
    backend.info = replace(backend.info, cache_key=None)
    return backend


@contextmanager
def undisturbed(model: Any) -> Iterator[None]:
    """Keep the caller's autocast from the work inside, and that work from the caller's state."""
    tensors = model.parameters() if isinstance(model, torch.nn.Module) else ()
    devices = {tensor.device for tensor in tensors}
    kind = "mps" if any(each.type == "mps" for each in devices) else "cuda"
    gpus = [each.index for each in devices if each.type == kind]
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        # Some models draw a number for layer drop even when they are not training.
        with (
            torch.random.fork_rng(gpus, device_type=kind),
            torch.autocast("cpu", enabled=False),
            torch.autocast(kind, enabled=False),
        ):
            yield
    finally:
        transformers_logging.set_verbosity(verbosity)


def _require_whole(model: Any) -> None:
    if not isinstance(model, torch.nn.Module):
        raise GlotgateError(
            f"The model is a {type(model).__name__}. Pass a transformers model, "
            "or the folder or Hub id of one."
        )
    # FSDP leaves distributed tensors or flat views, DeepSpeed stubs, and offloading empty ones.
    marks = ("device_mesh", "_is_flat_param", "_fsdp_flattened", "ds_id")
    for name, tensor in model.named_parameters():
        if tensor.is_meta or any(hasattr(tensor, mark) for mark in marks):
            raise GlotgateError(
                f"The weights of this model are sharded, offloaded or not loaded: {name} is not "
                f"all in this process's memory. {SAVE_INSTEAD}"
            )
        if tensor.device.type not in ("cpu", "cuda", "mps"):
            raise GlotgateError(
                f"The model is on {tensor.device}. Move it to the CPU, a CUDA device or mps."
            )


def _language_model(model: Any) -> PreTrainedModel:
    for config in getattr(model, "peft_config", {}).values():
        require_lora(config, "The model's adapter")
    # LoRA's layers sit in the base model itself.
    inner = model.get_base_model() if hasattr(type(model), "get_base_model") else model
    if not isinstance(inner, PreTrainedModel) or not inner.can_generate():
        raise GlotgateError(
            f"The model is a {type(inner).__name__}, which cannot continue a text. Pass one such "
            "as AutoModelForCausalLM or AutoModelForSeq2SeqLM gives."
        )
    architecture.require_causal(inner.config, "The model")
    return inner


def _require_no_loading_options(model: PreTrainedModel, spec: ModelSpec) -> None:
    """An option that would be ignored is an error, since another model would be gated."""
    for option in ("adapter", "revision", "endpoint"):
        if getattr(spec, option):
            raise GlotgateError(f"A model in memory runs as it is, so {option} cannot be set.")
    # Only on a GPU does "auto" stand for the model's own.
    if chosen_dtype(spec.dtype, ("cuda",)) not in (None, model.dtype):
        raise GlotgateError(
            f"The model in memory is {model.dtype} and runs as it is, so dtype cannot be "
            f"{spec.dtype}. Convert it first, or pass its folder."
        )


def _own_tokenizer(given: Any, model: PreTrainedModel) -> PreTrainedTokenizerBase:
    # A multimodal model's processor holds its tokenizer.
    is_tokenizer = isinstance(given, PreTrainedTokenizerBase)
    tokenizer = given if is_tokenizer else getattr(given, "tokenizer", None)
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        found = "" if given is None else f", and not a {type(given).__name__}"
        raise GlotgateError(
            f"A model in memory needs its tokenizer. Pass `tokenizer=` with what "
            f"`AutoTokenizer.from_pretrained` gives{found}."
        )
    rows = architecture.embedding_rows(model)
    # Some vocabularies end in added tokens that the model lacks. Using one is an error later.
    ordinary = set(tokenizer.get_vocab().values()) - set(tokenizer.added_tokens_decoder)
    if max(ordinary, default=rows) >= rows or len(tokenizer) < rows * LEAST_SHARE_OF_EMBEDDINGS:
        raise GlotgateError(
            f"The tokenizer does not fit the model: it has {len(tokenizer)} tokens, and the model "
            f"{rows} embeddings. Pass the tokenizer that the model was trained with."
        )
    # Any call clears the padding and truncation that a tokenizer was left with.
    own = copy.deepcopy(tokenizer)
    fit_template(own, getattr(given, "chat_template", None))
    return own


def _prepare(twin: PreTrainedModel) -> None:
    """Set the twin up as loading would have."""
    # Flash attention, for one, takes float32 weights only under autocast.
    twin.set_attn_implementation(twin.get_correct_attn_implementation(None))
    # RWKV rescales its weights in place when it first runs in evaluation mode.
    if twin.config.model_type.startswith("rwkv"):
        twin.load_state_dict(copy.deepcopy(twin.state_dict()), assign=True)
