"""One base model that stays loaded while adapters are tried on it in turn."""

from pathlib import Path
from typing import Any

from glotgate.models.local.adapter import adapts_whole_model, apply_adapter, weights_of
from glotgate.models.local.checkpoint import ADAPTER_CONFIG, Checkpoint, ModelFiles, find_checkpoint
from glotgate.models.local.devices import placements
from glotgate.models.local.failures import opening
from glotgate.models.local.loading import load
from glotgate.models.local.tokenizer import tokenizer_of
from glotgate.models.local.twin import twin_of
from glotgate.models.spec import ModelSpec


class KeptBase:
    def __init__(self) -> None:
        # One at most, by its folder.
        self._kept: dict[Path, Any] = {}

    def adapted(self, spec: ModelSpec) -> tuple[Any, Any] | None:
        """The adapter on a twin of its base, and its tokenizer.

        None for a checkpoint that must be loaded whole. The base is then let go.
        """
        with opening(spec.name):
            checkpoint = find_checkpoint(spec)
            base, adapter = checkpoint.base, checkpoint.adapter
            if adapter is None or not _leaves_base_alone(adapter):
                self._kept.clear()
                return None
            if base.folder not in self._kept:
                self._kept.clear()
                self._kept[base.folder] = load(Checkpoint(base), spec, placements(spec)[0]).model
            model: Any = twin_of(self._kept[base.folder])
            tokenizer = tokenizer_of(checkpoint, model.config, spec)
            apply_adapter(model, adapter, len(tokenizer))
            model.name_or_path = checkpoint.name
            return model, tokenizer


def _leaves_base_alone(adapter: ModelFiles) -> bool:
    """Other weights, such as embeddings and biases, would be copied into the shared tensors."""
    names = weights_of(adapter)
    # These ways of starting an adapter rewrite the base's weights as it is put in.
    start = adapter.read_json(ADAPTER_CONFIG).get("init_lora_weights", True)
    plain = start in (True, False, "gaussian")
    return plain and all(".lora_" in name for name in names) and not adapts_whole_model(adapter)
