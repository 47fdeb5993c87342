"""A checkpoint as transformers would load it, but with no weights: they go to vLLM."""

from collections.abc import Sequence
from typing import Any

import torch

from glotgate.errors import GlotgateError, some
from glotgate.models.local.checkpoint import WEIGHTS, Checkpoint, ModelFiles
from glotgate.models.local.devices import chosen_dtype
from glotgate.models.local.loading import (
    Loaded,
    model_class,
    require_all_weights,
    stored_quantisation,
    without_weights,
)
from glotgate.models.local.tokenizer import config_of, tokenizer_of
from glotgate.models.spec import ModelSpec
from glotgate.models.vllm.lora import require_applicable


def decoder_config(base: ModelFiles, spec: ModelSpec) -> Any:
    config = config_of(base, spec)
    if config.is_encoder_decoder:
        raise GlotgateError(f"{base.name} is an encoder-decoder. Use --backend transformers.")
    return config


def load_skeleton(checkpoint: Checkpoint, spec: ModelSpec, devices: Sequence[str]) -> Loaded:
    base, adapter = checkpoint.base, checkpoint.adapter
    _require_no_other_weights(base)
    config = decoder_config(base, spec)
    tokenizer = tokenizer_of(checkpoint, config, spec)
    model = _weightless(base, config, spec, chosen_dtype(spec.dtype, devices))
    if adapter:
        require_applicable(adapter, model, len(tokenizer))
    return Loaded(model, tokenizer)


def _weightless(base: ModelFiles, config: Any, spec: ModelSpec, dtype: torch.dtype | None) -> Any:
    if method := stored_quantisation(config):
        # transformers could name these weights only with the quantiser's package installed.
        model: Any = without_weights(base, config, spec, dtype or config.dtype or torch.float16)
        model.quantization_method = method
        return model
    model, report = model_class(config, spec, base.name, whole=True).from_pretrained(
        base.folder,
        dtype=dtype or "auto",
        device_map="meta",
        use_kernels=False,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        attn_implementation=None,
        trust_remote_code=spec.trust_remote_code,
    )
    # vLLM does not notice every missing weight, and would compute with whatever memory held.
    require_all_weights(base, model, report, spec)
    return model


def _require_no_other_weights(base: ModelFiles) -> None:
    """vLLM reads the files that an index names, or else all. Others than were hashed, perhaps."""
    has_index = (base.folder / f"{WEIGHTS[0]}.index.json").is_file()
    if has_index and not (base.folder / WEIGHTS[0]).is_file():
        return
    files = set(base.folder.glob("*.safetensors")) or set(base.folder.glob("pytorch_model*.bin"))
    if others := [file.name for file in files - set(base.weights)]:
        raise GlotgateError(
            f"vLLM would also read weights from {some(sorted(others), 1)}, beside those of "
            f"{base.name}. Move what is not part of the model to another folder."
        )
