"""What a checkpoint's files are, from their content alone. It needs no torch."""

from collections.abc import Mapping
from typing import Any

from glotgate.hashing import file_digests, fingerprint
from glotgate.models.local.checkpoint import ADAPTER_CONFIG, Checkpoint
from glotgate.models.local.weight_samples import rounding_of, stored_samples

# They say how a file came to be saved, and play no part in what the model computes.
INCIDENTAL = frozenset(
    {
        "_name_or_path",
        "base_model_name_or_path",
        "inference_mode",
        "peft_version",
        "revision",
        "transformers_version",
        "use_cache",
    }
)


def file_identity(checkpoint: Checkpoint) -> dict[str, str]:
    base, adapter = checkpoint.base, checkpoint.adapter
    identity = {
        "weights": fingerprint(file_digests(base.weights)),
        "config": fingerprint(without_incidentals(base.read_json("config.json"))),
        **rounding_of(stored_samples(base.weights, matrices_only=True)),
    }
    # transformers clears it with each call, but servers that read the file themselves obey it.
    source = checkpoint.tokenizer_files
    saved = source.read_json("tokenizer.json") if source.has("tokenizer.json") else {}
    if truncation := saved.get("truncation"):
        identity["truncation"] = f"{truncation['max_length']} tokens"
    if adapter:
        settings = adapter_settings(adapter.read_json(ADAPTER_CONFIG))
        identity["adapter"] = fingerprint(file_digests(adapter.weights), settings)
    return identity


def without_incidentals(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in INCIDENTAL}


def adapter_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = without_incidentals(config)
    # peft keeps these as sets, and writes them in any order.
    for key in ("target_modules", "exclude_modules"):
        if isinstance(settings.get(key), list | set):
            settings[key] = sorted(settings[key])
    return settings
