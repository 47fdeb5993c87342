"""Starting vLLM's engine in this process."""

import os
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from transformers import PreTrainedConfig

from glotgate.errors import GlotgateError
from glotgate.models.local import architecture
from glotgate.models.local.checkpoint import Checkpoint
from glotgate.models.local.devices import too_large, total_bytes, weight_bytes
from glotgate.models.local.multimodal import is_multimodal
from glotgate.models.spec import ModelSpec
from glotgate.models.vllm import refusals
from glotgate.models.vllm.lora import room_for_rank
from glotgate.models.vllm.runner import TOKENS_ASKED_AT_ONCE

# The release whose interface this was written against. The extra has the same bound.
OLDEST = (0, 36)
INSTALL = "Install glotgate with its [vllm] extra."
ENVIRONMENT = {
    # In this process, batches follow from the requests alone, and a stop takes effect at once.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    # The workers of a split model cannot be forked from a process that has threads.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    # For the one position that `_longest` adds.
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1",
}
# The rest is for what a judge or an encoder leaves on the GPU between its turns.
MEMORY_SHARE = 0.9
# Prompts do fill such a window, and any GPU that holds the model has room for it.
SHORT_WINDOW = 8192
AS_LONG_AS_FITS = -1


def require_vllm() -> str:
    """Its version. This does not import it, which takes long."""
    try:
        found = version("vllm")
    except PackageNotFoundError:
        raise GlotgateError(f"--backend vllm needs vLLM. {INSTALL}") from None
    if tuple(map(int, found.split(".")[:2])) < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise GlotgateError(f"--backend vllm needs vLLM {oldest} or later, not {found}. {INSTALL}")
    return found


def own_settings() -> dict[str, str]:
    """The user's variables for vLLM. Some choose its kernels, and so change its answers."""
    chosen = {name: value for name, value in os.environ.items() if name.startswith("VLLM_")}
    return ENVIRONMENT | chosen


def launch(checkpoint: Checkpoint, skeleton: Any, spec: ModelSpec, devices: Sequence[str]) -> Any:
    """vLLM's `LLMEngine`, with the model split over `devices`."""
    os.environ.update(own_settings())
    import vllm
    from vllm.platforms import current_platform

    refusals.require_platform(current_platform.device_type, devices[0].partition(":")[0])
    refusals.require_quantiser(skeleton.config, checkpoint.base.name)
    refusals.require_dtype(checkpoint, skeleton, devices[0], current_platform.supported_dtypes)
    arguments: dict[str, Any] = {
        "runner": "generate",
        # Left alone, vLLM prefers Mistral's own files where a folder has both kinds.
        "config_format": "hf",
        "load_format": "hf",
        # Named, since vLLM would narrow a float32 checkpoint.
        "dtype": str(skeleton.dtype).removeprefix("torch."),
        "hf_overrides": with_float32_head,
        "max_model_len": _longest(skeleton),
        "max_logprobs": TOKENS_ASKED_AT_ONCE,
        "logprobs_mode": "raw_logprobs",
        "generation_config": "vllm",
        "skip_tokenizer_init": True,
        "language_model_only": is_multimodal(skeleton.config),
        "trust_remote_code": spec.trust_remote_code,
    }
    if checkpoint.adapter:
        arguments |= {"enable_lora": True, "max_lora_rank": room_for_rank(checkpoint.adapter)}
    if devices[0] != "cpu":
        room = MEMORY_SHARE * len(devices) * min(map(total_bytes, devices))
        if weight_bytes(checkpoint.base, skeleton.dtype) > room:
            raise too_large(checkpoint.base, skeleton.dtype, devices, room)
        arguments |= {
            "device_ids": [int(device.partition(":")[2]) for device in devices],
            "tensor_parallel_size": len(devices),
            "gpu_memory_utilization": MEMORY_SHARE,
            "enable_sleep_mode": True,
        }
    return vllm.LLM(str(checkpoint.base.folder.resolve()), **arguments).llm_engine


def with_float32_head(config: Any) -> Any:
    """Half-precision logits often tie, and vLLM ranks a token below all that it ties with.

    A multimodal model's head reads an inner config, whose name vLLM's own classes may choose.
    """
    for inner in vars(config).values():
        if isinstance(inner, PreTrainedConfig):
            with_float32_head(inner)
    config.head_dtype = "float32"
    return config


def _longest(skeleton: Any) -> int:
    window = architecture.window(skeleton)
    if window is None or window > SHORT_WINDOW or architecture.depends_on_width(skeleton):
        return AS_LONG_AS_FITS
    # vLLM counts the last token, though it is only predicted and takes no position.
    return window + 1
