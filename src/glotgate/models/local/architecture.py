"""What the plain path and the tokenizer need to know about a model's architecture."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from glotgate.errors import GlotgateError

# Each is tested against solo runs, with left padding and with rows dropped from its cache.
PADDABLE = frozenset(
    {"bloom", "gemma", "gemma2", "gemma3_text", "gpt2", "llama", "mistral", "mpt", "qwen2", "qwen3"}
)
FIXED_ROPE = frozenset({"default", "linear", "llama3", "proportional", "yarn"})


def text_config(model: PreTrainedModel) -> Any:
    return model.config.get_text_config(decoder=True)


def require_causal(config: PreTrainedConfig, name: str) -> None:
    """transformers would run a masked language model as one that sees the answers."""
    has_decoder = config.is_encoder_decoder or getattr(config, "is_decoder", False)
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not has_decoder:
        raise GlotgateError(
            f"{name} is an encoder ({config.model_type}), which cannot continue a text."
        )


def accepts(model: PreTrainedModel, argument: str) -> bool:
    return argument in inspect.signature(model.forward).parameters


def can_pad_left(model: PreTrainedModel) -> bool:
    return _is_stock(model) and model.config.model_type in PADDABLE and not depends_on_width(model)


def mixes_rows(model: PreTrainedModel) -> bool:
    """In a decoding step, transformers' RWKV broadcasts each row's last token to the others."""
    return model.config.model_type == "rwkv"


def is_stock_decoder(model: PreTrainedModel) -> bool:
    """Whether it is transformers' own, causal, and has no adapter that looks at the whole input."""
    config = text_config(model)
    adapters = getattr(model, "peft_config", {}).values()
    return (
        _is_stock(model)
        and not model.config.is_encoder_decoder
        and getattr(config, "is_causal", True)
        # Gemma 4 may also say "vision", which leaves text causal.
        and getattr(config, "use_bidirectional_attention", None) not in (True, "all")
        and all(each.peft_type == "LORA" for each in adapters)
        and not any(getattr(each, "alora_invocation_tokens", None) for each in adapters)
    )


def _is_stock(model: PreTrainedModel) -> bool:
    # Remote code may reuse the name of a stock architecture.
    return type(model).__module__.startswith("transformers.models.")


def depends_on_width(model: PreTrainedModel) -> bool:
    """Whether rotary frequencies follow the longest row, so that padding changes the others."""
    return any(each.get("rope_type") in ("dynamic", "longrope") for each in _ropes(model))


def steady_length(model: PreTrainedModel) -> float:
    """Up to how many tokens the rotary frequencies are sure to stay as they are."""

    def of(rope: Mapping[str, Any]) -> float:
        kind = rope.get("rope_type", "default")
        if kind == "longrope":
            return int(rope["original_max_position_embeddings"])
        return math.inf if kind in FIXED_ROPE else 0

    return min(map(of, _ropes(model)))


def _ropes(model: PreTrainedModel) -> list[Mapping[str, Any]]:
    rope = getattr(text_config(model), "rope_parameters", None) or {}
    return [rope, *(value for value in rope.values() if isinstance(value, dict))]


def cache_name(model: PreTrainedModel) -> str | None:
    """transformers renamed the argument within the versions that we support."""
    names = ("cache", "past_key_values", "cache_params")
    return next((name for name in names if accepts(model, name)), None)


def window(model: PreTrainedModel) -> int | None:
    """How many positions the model has. ALiBi, recurrent and T5 models may have no limit."""
    config = text_config(model)
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


def decoder_start(model: PreTrainedModel) -> int:
    """The token that an encoder-decoder's output begins from."""
    candidates = (
        getattr(model.config, "decoder_start_token_id", None),
        getattr(model.generation_config, "decoder_start_token_id", None),
        getattr(text_config(model), "bos_token_id", None),
    )
    return next(int(token) for token in candidates if token is not None)


def embedding_rows(model: PreTrainedModel) -> int:
    # The config follows a resize, and is right even where a quantiser has packed the weights.
    return int(text_config(model).vocab_size)
