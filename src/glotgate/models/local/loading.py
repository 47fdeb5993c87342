"""Loading a checkpoint with transformers, and refusing one that would load only in part."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from glotgate.errors import GlotgateError, some
from glotgate.models.local.adapter import adapts_whole_model, apply_adapter
from glotgate.models.local.architecture import require_causal
from glotgate.models.local.checkpoint import Checkpoint, ModelFiles
from glotgate.models.local.devices import (
    chosen_dtype,
    largest_piece,
    room_for_weights,
    too_large,
    weight_bytes,
)
from glotgate.models.local.failures import is_out_of_memory
from glotgate.models.local.multimodal import is_multimodal, text_side
from glotgate.models.local.tokenizer import config_of, tokenizer_of
from glotgate.models.spec import ModelSpec

CPU_ENVIRONMENT = {
    # What loader threads allocate cannot be reused when the packed path rearranges the weights.
    "HF_DEACTIVATE_ASYNC_LOAD": "1",
    # oneDNN and torch each keep the kernels of 1,024 shapes, and few passes share a shape.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "16",
    "LRU_CACHE_CAPACITY": "16",
}
# On a GPU, these quantisers fetch their kernels whatever transformers is told.
NEED_HUB_KERNELS = ("eetq", "fbgemm_fp8", "fp8", "metal", "mxfp4", "nvfp4")


@dataclass(frozen=True)
class Loaded:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    # The checkpoint's own quantisation, if it had to be undone to run on this device.
    dequantised_from: str | None = None


def load(checkpoint: Checkpoint, spec: ModelSpec, devices: Sequence[str]) -> Loaded:
    base, adapter = checkpoint.base, checkpoint.adapter
    config = config_of(base, spec)
    tokenizer = tokenizer_of(checkpoint, config, spec)
    dtype = chosen_dtype(spec.dtype, devices)
    if devices[0] == "cpu":
        for name, value in CPU_ENVIRONMENT.items():
            os.environ.setdefault(name, value)
    adapts_whole = adapter is not None and adapts_whole_model(adapter)
    try:
        model, report = model_class(config, spec, base.name, whole=adapts_whole).from_pretrained(
            base.folder,
            dtype=dtype or "auto",
            trust_remote_code=spec.trust_remote_code,
            output_loading_info=True,
            # So that they reach the report, which names them.
            ignore_mismatched_sizes=True,
            **_placement(base, config, dtype, devices),
            **_kernels(config, spec, base.name, devices[0]),
        )
    except (RuntimeError, MemoryError) as error:
        if is_out_of_memory(error):
            raise too_large(base, dtype, devices) from error
        raise
    # transformers puts what the GPUs cannot hold on disk, and only logs that.
    places = getattr(model, "hf_device_map", {}).values()
    if devices[0] != "cpu" and {"cpu", "disk"} & set(map(str, places)):
        raise too_large(base, dtype, devices)
    require_all_weights(base, model, report, spec)
    # transformers widens FP8 and MXFP4 weights where it has no kernel, and only logs that.
    is_widened = not getattr(model, "quantization_method", None) or _simulates(model)
    dequantised_from = stored_quantisation(config) if is_widened else None
    if adapter and adapts_whole:
        apply_adapter(model, adapter, len(tokenizer))
    if not spec.encoder:
        model = text_side(model.eval(), base.name)
    if adapter and not adapts_whole:
        apply_adapter(model, adapter, len(tokenizer))
    return Loaded(model.eval().requires_grad_(False), tokenizer, dequantised_from)


def without_weights(
    base: ModelFiles, config: PreTrainedConfig, spec: ModelSpec, dtype: torch.dtype | None = None
) -> PreTrainedModel:
    # A config may name a repository on the Hub as its attention, which would be downloaded.
    options = {"trust_remote_code": spec.trust_remote_code, "attn_implementation": None}
    with torch.device("meta"):
        kind = model_class(config, spec, base.name, whole=True)
        model: PreTrainedModel = kind.from_config(config, dtype=dtype, **options)
    with suppress(OSError):
        model.generation_config = transformers.GenerationConfig.from_pretrained(base.folder)
    return model


def model_class(
    config: PreTrainedConfig, spec: ModelSpec, name: str, *, whole: bool = False
) -> Any:
    """transformers loads only the text side of some multimodal models, unless they are `whole`."""
    if spec.encoder:
        return transformers.AutoModel
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    require_causal(config, name)
    own_code = getattr(config, "auto_map", None) or {}
    if spec.trust_remote_code and "AutoModelForCausalLM" in own_code:
        return transformers.AutoModelForCausalLM
    if spec.trust_remote_code and "AutoModelForImageTextToText" in own_code:
        return transformers.AutoModelForImageTextToText
    has_text_class = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if is_multimodal(config) and (whole or not has_text_class):
        return transformers.AutoModelForMultimodalLM
    return transformers.AutoModelForCausalLM


def _kernels(config: PreTrainedConfig, spec: ModelSpec, name: str, device: str) -> dict[str, Any]:
    """Left alone, transformers downloads kernels from the Hub and runs them."""
    if spec.trust_remote_code:
        return {}
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    if device != "cpu" and (method := stored_quantisation(config)) in NEED_HUB_KERNELS:
        raise GlotgateError(
            f"{name} is stored as {method}, for which transformers downloads kernels and runs "
            "them. To allow that, pass --trust-remote-code."
        )
    # A config may name a repository as its attention.
    return {"use_kernels": False, "attn_implementation": None}


def _placement(
    source: ModelFiles, config: PreTrainedConfig, dtype: torch.dtype | None, devices: Sequence[str]
) -> dict[str, Any]:
    if devices[0] == "cpu":
        # A quantiser picks a GPU unless it is told otherwise.
        return {"device_map": "cpu"} if source.is_quantised else {}
    room = room_for_weights(devices)
    if (needed := weight_bytes(source, dtype)) > sum(room.values()):
        raise too_large(source, dtype, devices, sum(room.values()))
    if len(room) == 1:
        return {"device_map": devices[0]}
    # Equal shares would overflow a GPU that has less room than the others.
    share = needed / len(room) + largest_piece(config, dtype, needed)
    order = "balanced" if min(room.values()) >= share else "sequential"
    return {"device_map": order, "max_memory": room}


def require_all_weights(
    source: ModelFiles, model: PreTrainedModel, report: Mapping[str, Any], spec: ModelSpec
) -> None:
    # BERTScore never reads the pooler, which masked language models are saved without.
    missing = {key for key in report["missing_keys"] if not key.startswith("pooler.")}
    missing |= {key for key, *_ in report["mismatched_keys"]}
    # Extra heads, such as a value head from training, do no harm.
    parts = tuple(f"{name}." for name, _ in model.named_children())
    unused = {key for key in report["unexpected_keys"] if key.startswith(parts)}
    if missing or (unused and not spec.encoder):
        fate = "be left random" if missing else "go unused"
        raise GlotgateError(
            f"The weights of {source.name} do not match its config.json: "
            f"{some(sorted(missing or unused), 1)} would {fate}. Save the whole model again."
        )


def stored_quantisation(config: PreTrainedConfig) -> str | None:
    for part in (config, config.get_text_config(decoder=True)):
        if stored := getattr(part, "quantization_config", None):
            return str(stored.get("quant_method", "quantised"))
    return None


def _simulates(model: Any) -> bool:
    """Outside its FP8 kernel, compressed-tensors widens the weights in the first pass."""
    is_compressed = model.quantization_method == "compressed-tensors"
    return is_compressed and not getattr(model.hf_quantizer, "use_fp8_kernel", False)
