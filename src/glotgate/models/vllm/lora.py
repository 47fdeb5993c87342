"""Which LoRA adapters vLLM applies in full. It passes over parts of others, and only logs that."""

import re
from typing import Any

from glotgate.errors import GlotgateError, some
from glotgate.models.local.adapter import adapts_whole_model, apply_adapter, weights_of
from glotgate.models.local.checkpoint import ADAPTER_CONFIG, ModelFiles
from glotgate.models.local.multimodal import is_multimodal

MERGE = "Merge it into its base, or use --backend transformers."
# The values that vLLM's `max_lora_rank` takes.
RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
FACTOR = re.compile(r"(?P<layer>\w+)\.lora_[AB]\.weight$")


def require_applicable(adapter: ModelFiles, skeleton: Any, tokenizer_size: int) -> None:
    head = skeleton.get_output_embeddings()
    heads = {name.rpartition(".")[2] for name, layer in skeleton.named_modules() if layer is head}
    factors = {name: FACTOR.search(name) for name in weights_of(adapter)}
    if others := [name for name, found in factors.items() if not found or found["layer"] in heads]:
        raise GlotgateError(
            f"vLLM would not apply {some(sorted(others), 1)} of {adapter.name}: it takes plain "
            f"LoRA, outside the embeddings and the output layer. {MERGE}"
        )
    if is_multimodal(skeleton.config) and not adapts_whole_model(adapter):
        raise GlotgateError(
            f"{adapter.name} was trained on the language model alone, but vLLM loads the whole "
            f"multimodal model, whose layers have other names. {MERGE}"
        )
    # Refuses an adapter that was made for another model.
    apply_adapter(skeleton, adapter, tokenizer_size)


def room_for_rank(adapter: ModelFiles) -> int:
    config = adapter.read_json(ADAPTER_CONFIG)
    rank = max([config["r"], *(config.get("rank_pattern") or {}).values()])
    if rank > RANKS[-1]:
        raise GlotgateError(f"{adapter.name} has rank {rank}, and vLLM takes {RANKS[-1]}. {MERGE}")
    return next(room for room in RANKS if room >= rank)
