"""Finding a LoRA adapter that leaves its base as it was."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import safetensors

from glotgate.models.local.checkpoint import ADAPTER_CONFIG, ModelFiles

_FACTOR = re.compile(r"\.lora_(?:embedding_)?[AB](?:\.|$)")
# peft may save copies of the base's own weights, and DoRA their norms.
_OF_THE_BASE = re.compile(r"\.base_layer\.|lora_magnitude_vector")
_WHOLE_LAYERS = ("modules_to_save", "trainable_tokens")


def is_idle(adapter: ModelFiles) -> bool:
    zeros = dict(pair for file in adapter.weights for pair in _zeros_in(file))
    if not all(_FACTOR.search(name) or _OF_THE_BASE.search(name) for name in zeros):
        return False
    settings = adapter.read_json(ADAPTER_CONFIG)
    unscaled = settings.get("lora_alpha") == 0 and not settings.get("alpha_pattern")
    return unscaled or _all_products_are_zero(zeros.items())


def is_idle_in_memory(model: Any) -> bool:
    weights = dict(model.named_parameters())
    if any(kind in name for name in weights for kind in _WHOLE_LAYERS):
        return False
    factors = (name for name in weights if _FACTOR.search(name))
    return _all_products_are_zero((name, not weights[name].any()) for name in factors)


def _all_products_are_zero(zeros: Iterable[tuple[str, bool]]) -> bool:
    by_layer: dict[str, bool] = {}
    for name, is_zero in zeros:
        if _FACTOR.search(name) and not name.endswith(".bias"):
            layer = _FACTOR.sub(".", name)
            by_layer[layer] = by_layer.get(layer, False) or is_zero
    return bool(by_layer) and all(by_layer.values())


def _zeros_in(file: Path) -> Iterator[tuple[str, bool]]:
    """Each tensor's name, and whether it is all zero."""
    if file.suffix == ".safetensors":
        # As bytes, since numpy has no bfloat16. A zero may be negative.
        tensors = safetensors.deserialize(file.read_bytes())  # type: ignore[no-untyped-call]
        for name, tensor in tensors:
            yield name, not tensor["data"].translate(None, b"\x00\x80")
        return
    import torch

    for name, tensor in torch.load(file, map_location="cpu", weights_only=True).items():
        yield name, not tensor.any()
