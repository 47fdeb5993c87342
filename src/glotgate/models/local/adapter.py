"""Putting a LoRA adapter into a model, with the vocabulary that it was trained with."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from transformers import PreTrainedModel

from glotgate.errors import GlotgateError, some
from glotgate.models.local.checkpoint import ModelFiles
from glotgate.models.local.failures import first_line

# Where multimodal architectures keep their language model.
TEXT_TOWER = re.compile(r"\.(language_model|text_model)\.")


def require_lora(config: Any, name: str) -> None:
    if config.peft_type != "LORA" or config.alora_invocation_tokens:
        raise GlotgateError(
            f"{name} is not a plain LoRA adapter. Merge it into its base and pass the "
            "result as --model, or serve it and pass --endpoint."
        )


def weights_of(adapter: ModelFiles) -> dict[str, torch.Tensor]:
    # Only runs with an adapter should pay for this import.
    import peft

    return dict(peft.load_peft_weights(str(adapter.folder), device="cpu"))


def adapts_whole_model(adapter: ModelFiles) -> bool:
    """Whether it was trained on a whole multimodal model, and not on a language model alone."""
    return any(map(TEXT_TOWER.search, weights_of(adapter)))


def apply_adapter(model: PreTrainedModel, adapter: ModelFiles, tokenizer_size: int) -> None:
    """Change `model` in place. Nothing is merged, since that would round the adapter's effect."""
    import peft

    folder = str(adapter.folder)
    config: Any = peft.PeftConfig.from_pretrained(folder)
    require_lora(config, adapter.name)
    config.inference_mode = True
    rows = _embedding_rows(model, weights_of(adapter))
    if rows is None and config.trainable_token_indices:
        rows = max(tokenizer_size, _rows(model))
    new_tokens = _resize(model, rows or _rows(model))
    try:
        report = peft.PeftModel(model, config).load_adapter(folder, "default", torch_device="cpu")
    except (ValueError, RuntimeError, KeyError) as error:
        raise _misfit(adapter, first_line(error)) from error
    if report.missing_keys:
        raise _misfit(adapter, f"it lacks {some(sorted(report.missing_keys), 1)}")
    if report.unexpected_keys:
        raise _misfit(adapter, f"{some(sorted(report.unexpected_keys), 1)} would have no effect")
    if new_tokens and not _are_filled(model, new_tokens):
        raise GlotgateError(
            f"{adapter.name} adds {len(new_tokens)} tokens but does not hold their embeddings. "
            "Save it with `save_embedding_layers=True`."
        )


def _misfit(adapter: ModelFiles, reason: str) -> GlotgateError:
    return GlotgateError(
        f"The adapter {adapter.name} does not fit this model: {reason}. "
        "Check that --model is the base that it was trained on."
    )


def _rows(model: Any) -> int:
    return int(model.get_input_embeddings().weight.shape[0])


def _embedding_rows(model: PreTrainedModel, weights: Mapping[str, torch.Tensor]) -> int | None:
    """The size of the vocabulary in the adapter's weights, if they show it.

    The tokenizer's size is no guide, since a base's embeddings are often padded beyond it.
    """
    layers = (model.get_input_embeddings(), model.get_output_embeddings())
    names = [name.rpartition(".")[2] for name, layer in model.named_modules() if layer in layers]
    whole = r"(token_adapter\.)?(base_layer\.)?weight|lora_B\.weight"
    pattern = re.compile(rf"\.({'|'.join(names)})\.({whole}|(?P<across>lora_embedding_A))$")
    for key, weight in weights.items():
        if found := pattern.search(key):
            return weight.shape[1 if found["across"] else 0]
    return None


@torch.no_grad()
def _resize(model: Any, rows: int) -> range:
    """Give the new tokens, whose rows are NaN until the adapter fills them."""
    before = _rows(model)
    if rows != before:
        model.resize_token_embeddings(rows, mean_resizing=False)
        for layer in filter(None, (model.get_input_embeddings(), model.get_output_embeddings())):
            layer.weight[before:] = torch.nan
    return range(before, rows)


@torch.no_grad()
def _are_filled(model: Any, tokens: range) -> bool:
    vectors = model.get_input_embeddings()(torch.tensor(tokens, device=model.device))
    head = model.get_output_embeddings()
    return bool(vectors.isfinite().all() and (head is None or head(vectors[:1]).isfinite().all()))
