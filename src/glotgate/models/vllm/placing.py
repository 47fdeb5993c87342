"""How many GPUs one vLLM replica takes. It splits each layer's attention heads evenly over them."""

from typing import Any

from glotgate.errors import GlotgateError
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.devices import (
    chosen_dtype,
    device_names,
    joined_devices,
    total_bytes,
    weight_bytes,
)
from glotgate.models.local.failures import opening
from glotgate.models.spec import ModelSpec
from glotgate.models.vllm.launching import require_vllm
from glotgate.models.vllm.skeleton import decoder_config

# Less than under transformers: vLLM is fast only with a large key-value cache.
WEIGHTS_SHARE = 0.7


def placements(spec: ModelSpec) -> list[tuple[str, ...]]:
    """The devices of each replica: the fewest that hold the weights, or else the most."""
    require_vllm()
    devices = device_names(spec.devices)
    if len(set(devices)) < len(devices):
        raise GlotgateError("vLLM takes a whole device, so name each only once in --devices.")
    if len(devices) == 1:
        return [devices]
    with opening(spec.name):
        base = find_checkpoint(spec).base
        needed = weight_bytes(base, chosen_dtype(spec.dtype, devices))
        counts = even_splits(decoder_config(base, spec), len(devices))
    if joined := joined_devices(spec.devices):
        if uneven := [len(each) for each in joined if len(each) not in counts]:
            raise GlotgateError(
                f"vLLM cannot split the attention heads of {base.name} over {uneven[0]} GPUs. "
                f"In --devices, give each replica {' or '.join(map(str, counts))}."
            )
        return joined
    smallest = min(map(total_bytes, devices))
    count = next((each for each in counts if each * smallest * WEIGHTS_SHARE >= needed), counts[-1])
    return [devices[first : first + count] for first in range(0, len(devices) - count + 1, count)]


def even_splits(config: Any, most: int) -> list[int]:
    """The numbers of GPUs that the model can be split over. Key heads may also be repeated."""
    text = config.get_text_config(decoder=True)
    heads = getattr(text, "num_attention_heads", None) or 1
    key_heads = getattr(text, "num_key_value_heads", None) or heads
    return [
        count
        for count in range(1, most + 1)
        if heads % count == 0 and (key_heads % count == 0 or count % key_heads == 0)
    ]
