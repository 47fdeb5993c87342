"""A model's encoder without its weights. Only `show --model` imports this, since it is slow to."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download

from glotgate.models.local.checkpoint import (
    HUB_ID,
    SMALL_FILES,
    Checkpoint,
    ModelFiles,
    find_checkpoint,
)
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import opening
from glotgate.models.local.loading import Loaded, model_class
from glotgate.models.local.tokenizer import tokenizer_of
from glotgate.models.spec import ModelSpec


def encoder_of(spec: ModelSpec) -> Encoder:
    with opening(spec.name):
        checkpoint = _without_weights(spec)
        folder = checkpoint.base.folder
        trust: dict[str, Any] = {"trust_remote_code": spec.trust_remote_code}
        config = transformers.AutoConfig.from_pretrained(folder, **trust)
        tokenizer = tokenizer_of(checkpoint, config, spec)
        if checkpoint.adapter:
            text = config.get_text_config()
            text.vocab_size = max(text.vocab_size, len(tokenizer))
        with torch.device("meta"):
            model = model_class(config, spec, spec.name).from_config(config, **trust)
        with suppress(OSError):
            model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
        return Encoder(Loaded(model, tokenizer))


def _without_weights(spec: ModelSpec) -> Checkpoint:
    """Only an adapter and its base are found as a run finds them, weights and all."""
    folder = Path(spec.name).expanduser()
    if not folder.exists() and HUB_ID.fullmatch(spec.name):
        small = list(SMALL_FILES)
        folder = Path(snapshot_download(spec.name, revision=spec.revision, allow_patterns=small))
    files = ModelFiles(spec.name, folder)
    if spec.adapter or not folder.is_dir() or files.is_adapter:
        return find_checkpoint(spec)
    return Checkpoint(files, None)
