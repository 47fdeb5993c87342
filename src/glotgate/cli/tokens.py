"""A model's encoder without its weights. Only `show --model` imports this, since it is slow to."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils.hub import cached_file

from glotgate.errors import GlotgateError
from glotgate.models.local.checkpoint import ADAPTER_CONFIG, HUB_ID, find_checkpoint
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import opening
from glotgate.models.local.loading import Loaded, model_class
from glotgate.models.local.processor_template import (
    PROCESSOR_TEMPLATE,
    fit_template,
    saved_template,
)
from glotgate.models.spec import ModelSpec


def encoder_of(spec: ModelSpec) -> Encoder:
    with opening(spec.name):
        base, own_tokenizer = _sources(spec)
        trust: dict[str, Any] = {"trust_remote_code": spec.trust_remote_code}
        config = transformers.AutoConfig.from_pretrained(base, revision=spec.revision, **trust)
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            own_tokenizer or base, config=config, revision=spec.revision, **trust
        )
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise GlotgateError(f"{spec.name} has no tokenizer. Save it beside the model.")
        if not tokenizer.chat_template:
            tokenizer.chat_template = _processors_template(own_tokenizer or base, spec.revision)
        fit_template(tokenizer, None)
        if own_tokenizer:
            text = config.get_text_config()
            text.vocab_size = max(text.vocab_size, len(tokenizer))
        with torch.device("meta"):
            model = model_class(config, spec, spec.name).from_config(config, **trust)
        with suppress(OSError):
            declared = transformers.GenerationConfig.from_pretrained(
                base, revision=spec.revision or "main"
            )
            model.generation_config = declared
        return Encoder(Loaded(model, tokenizer))


def _processors_template(source: Path | str, revision: str | None) -> str | None:
    try:
        file = cached_file(source, PROCESSOR_TEMPLATE, revision=revision)
    except OSError:
        return None
    return saved_template(Path(file).parent) if file else None


def _sources(spec: ModelSpec) -> tuple[Path | str, Path | None]:
    """The base model, and an adapter's folder where it brings a tokenizer."""
    folder = Path(spec.name).expanduser()
    if folder.is_dir() and not spec.adapter and not (folder / ADAPTER_CONFIG).is_file():
        return folder, None
    if not folder.exists() and not spec.adapter and HUB_ID.fullmatch(spec.name):
        return spec.name, None
    checkpoint = find_checkpoint(spec)
    if checkpoint.adapter and any(checkpoint.adapter.folder.glob("tokenizer*.json")):
        return checkpoint.base.folder, checkpoint.adapter.folder
    return checkpoint.base.folder, None
