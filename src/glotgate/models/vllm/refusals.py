"""What vLLM cannot run. It would say so late and in its own terms, or by a bare assertion."""

from collections.abc import Sequence
from typing import Any

import torch

from glotgate.errors import GlotgateError
from glotgate.models.local.checkpoint import Checkpoint
from glotgate.models.local.devices import DTYPES
from glotgate.models.local.loading import stored_quantisation

OTHER_BACKEND = "--backend transformers"
# Of the quantisers that transformers has, those that vLLM 0.36 lacks.
TRANSFORMERS_ONLY = (
    *("aqlm", "bitnet", "bitsandbytes", "eetq", "fouroversix", "fp_quant"),
    *("higgs", "hqq", "metal", "quanto", "sinq", "spqr", "vptq"),
)
# vLLM refuses these in float16, in which they are unstable.
NO_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "glm4", "shieldgemma2")
PREFERRED_DTYPES = ("bfloat16", "float16", "float32")


def require_platform(built_for: str, wanted: str) -> None:
    """vLLM takes no device by name. It runs on the kind that it was built for."""
    if not built_for:
        raise GlotgateError(
            "This build of vLLM finds no device that it can run on. Its usual build needs an "
            f"NVIDIA GPU. Without one, use {OTHER_BACKEND}."
        )
    if built_for != wanted:
        raise GlotgateError(
            f"This build of vLLM runs on {built_for}, but the run's device is {wanted}. "
            f"Change --devices, or use {OTHER_BACKEND}."
        )


def require_quantiser(config: Any, name: str) -> None:
    if (method := stored_quantisation(config)) in TRANSFORMERS_ONLY:
        raise GlotgateError(
            f"vLLM does not run {method}, as {name} is stored. Use {OTHER_BACKEND}."
        )
    if (getattr(config, "quantization_config", None) or {}).get("lm_head"):
        raise GlotgateError(
            f"The output layer of {name} is quantised, so vLLM cannot compute it in float32. "
            f"Use {OTHER_BACKEND}."
        )


def require_dtype(
    checkpoint: Checkpoint, skeleton: Any, device: str, supported: Sequence[torch.dtype]
) -> None:
    """Only a precision that meets no other refusal is advised."""
    reasons = {dtype: "on this device" for dtype in DTYPES.values() if dtype not in supported}
    if (kind := skeleton.config.model_type) in NO_FLOAT16:
        reasons[torch.float16] = f"for {kind} models"
    if checkpoint.adapter and device != "cpu":
        reasons[torch.float32] = "with an adapter"
    if skeleton.dtype in reasons:
        names = {dtype: name for name, dtype in DTYPES.items()}
        others = [each for each in PREFERRED_DTYPES if DTYPES[each] not in reasons]
        ways = [*(f"--dtype {each}" for each in others[:1]), OTHER_BACKEND]
        raise GlotgateError(
            f"vLLM cannot run {checkpoint.name} in {names[skeleton.dtype]} "
            f"{reasons[skeleton.dtype]}. Use {' or '.join(ways)}."
        )
