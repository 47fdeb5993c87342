"""Which fast paths may be right for a model, by the `state` that it keeps between steps.

Whatever a layer needs of earlier tokens is in that. Each path still has to pass the probe.
"""

from typing import Any

import torch
from transformers import Cache, DynamicCache

from glotgate.models.local import architecture

# Their subclasses keep more. The last, which older releases lack, uses another layer's keys.
KEYS_AND_VALUES = {"DynamicLayer", "DynamicSlidingWindowLayer", "DummyLayer"}
RECURRENT = {
    "LinearAttentionLayer",
    "LinearAttentionAndFullAttentionLayer",
    "LinearAttentionAndSlidingWindowAttentionLayer",
}


@torch.inference_mode()
def state_of(model: Any) -> Any:
    if not (name := architecture.cache_name(model)):
        return None
    ids = torch.zeros(1, 2, dtype=torch.long, device=model.device)
    return model(input_ids=ids, use_cache=True).get(name)


def can_pack(model: Any, state: Any) -> bool:
    """Whether tokens meet only in attention, which transformers promises can be replaced."""
    return _keeps_only(KEYS_AND_VALUES, model, state) and model.is_backend_compatible()


def can_share_keys(model: Any, state: Any) -> bool:
    """Whether the model keeps both keys and recurrent states, and nothing else."""
    return (
        _keeps_only(KEYS_AND_VALUES | RECURRENT, model, state)
        and not _keeps_only(KEYS_AND_VALUES, model, state)
        and any(getattr(layer, "keys", None) is not None for layer in state.layers)
    )


def can_branch(state: Any) -> bool:
    return isinstance(state, Cache)


def _keeps_only(kinds: set[str], model: Any, state: Any) -> bool:
    """And takes tokens at any positions."""
    return (
        type(state) is DynamicCache
        and all(type(layer).__name__ in kinds for layer in state.layers)
        and all(architecture.accepts(model, name) for name in ("position_ids", "logits_to_keep"))
        # Llama 4 scales queries by their place in the pass, and not by their position.
        and not getattr(architecture.text_config(model), "attn_temperature_tuning", False)
    )
