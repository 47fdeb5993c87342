"""The settings that change what a model computes or writes, in transformers' and GGUF's names."""

import struct
from collections.abc import Mapping
from typing import Any

from glotgate.models.declared.declaration import Format, Settings

WINDOW, SLIDING_WINDOW, ROPE_TYPE = "max_position_embeddings", "sliding_window", "rope_type"
# What both formats have: transformers' name, and GGUF's after the architecture.
CONFIG_IN_GGUF = {
    WINDOW: "context_length",
    SLIDING_WINDOW: "attention.sliding_window",
    "rope_theta": "rope.freq_base",
    ROPE_TYPE: "rope.scaling.type",
    "rope_scaling.factor": "rope.scaling.factor",
    "rope_scaling.original_max_position_embeddings": "rope.scaling.original_context_length",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_experts_per_tok": "expert_used_count",
}
# transformers' name, and GGUF's after `general.sampling`.
DECODING_IN_GGUF = {
    "temperature": "temp",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
    "repetition_penalty": "penalty_repeat",
}
DECODING_DEFAULTS: dict[Format, Settings] = {
    "transformers": {
        **dict.fromkeys(["temperature", "top_p", "typical_p", "length_penalty"], 1),
        **dict.fromkeys(["repetition_penalty", "num_beams"], 1),
        **dict.fromkeys(["min_p", "epsilon_cutoff", "eta_cutoff", "no_repeat_ngram_size"], 0),
        **dict.fromkeys(["min_length", "min_new_tokens"], 0),
        **dict.fromkeys(["max_new_tokens", "stop_strings", "bad_words_ids", "sequence_bias"]),
        **dict.fromkeys(["suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id"]),
        **dict.fromkeys(["forced_eos_token_id", "exponential_decay_length_penalty"]),
        **dict.fromkeys(["guidance_scale", "encoder_repetition_penalty"], 1),
        **dict.fromkeys(["penalty_alpha", "presence_penalty", "frequency_penalty"], 0),
        **dict.fromkeys(["top_h", "max_time"]),
        "do_sample": False,
        "top_k": 50,
    },
    "gguf": {
        "temperature": 0.8,
        "top_k": 40,
        "top_p": 0.95,
        "min_p": 0.05,
        "repetition_penalty": 1,
        "penalty_last_n": 64,
        **dict.fromkeys(["xtc_probability", "mirostat", "dry_multiplier"], 0),
        **dict.fromkeys(["presence_penalty", "frequency_penalty"], 0),
    },
}
# What llama.cpp takes where a file is silent.
_GGUF_DEFAULTS: Settings = {"rope_theta": 10_000, ROPE_TYPE: "default", SLIDING_WINDOW: None}
# Llama 3's and Phi's scalings are stored as tensors.
_ROPE_TENSORS = {"rope_freqs.weight": "llama3", "rope_factors_long.weight": "longrope"}
# Quantisers pad these, and weights that do not fit them never load.
PADDED_SIZES = ("vocab_size", "intermediate_size", "feed_forward_length")


def gguf_config(metadata: Mapping[str, Any], tensor_names: tuple[str, ...] = ()) -> Settings:
    architecture = metadata.get("general.architecture")
    own = _under(f"{architecture}.", metadata, CONFIG_IN_GGUF)
    stated = {key: value for key, value in own.items() if key not in PADDED_SIZES}
    config = _GGUF_DEFAULTS | stated | {"general.architecture": architecture}
    config[SLIDING_WINDOW] = config[SLIDING_WINDOW] or None
    if config[ROPE_TYPE] in ("none", "default"):
        in_tensors = (kind for name, kind in _ROPE_TENSORS.items() if name in tensor_names)
        # With a factor and no type, llama.cpp scales linearly.
        is_linear = ROPE_TYPE not in stated and config.get("rope_scaling.factor", 1) not in (0, 1)
        config[ROPE_TYPE] = next(in_tensors, "linear" if is_linear else "default")
    return config


def gguf_decoding(metadata: Mapping[str, Any]) -> Settings:
    return _under("general.sampling.", metadata, DECODING_IN_GGUF)


def _under(prefix: str, metadata: Mapping[str, Any], in_gguf: Mapping[str, str]) -> Settings:
    """The keys with this prefix, by transformers' names where it has them."""
    names = {theirs: ours for ours, theirs in in_gguf.items()}
    keys = (key.removeprefix(prefix) for key in metadata if key.startswith(prefix))
    return {names.get(key, key): plain(metadata[prefix + key]) for key in keys}


def plain(value: Any) -> Any:
    """As JSON holds it. GGUF has single precision, so numbers keep the digits that survive it."""
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if not isinstance(value, float):
        return value if isinstance(value, str | int | None) else str(value)
    if not abs(value) < 1e38:
        return str(value)
    [single] = struct.unpack("f", struct.pack("f", value))
    return int(value) if value.is_integer() else float(f"{single:.6g}")
