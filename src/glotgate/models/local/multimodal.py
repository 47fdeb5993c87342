"""The text side of a model that also takes images or sound."""

from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_MULTIMODAL_LM_MAPPING,
    PreTrainedConfig,
    PreTrainedModel,
)

from glotgate.errors import GlotgateError
from glotgate.models.local.failures import first_line, is_out_of_memory

# Two texts that differ in their second halves alone.
SHARED = tuple(range(40, 48))
PROBES = ((*SHARED, *range(48, 56)), (*SHARED, *range(20, 28)))
# What loading and adapters note on the outermost model.
NOTES = ("generation_config", "hf_quantizer", "peft_config", "quantization_method")


def is_multimodal(config: PreTrainedConfig) -> bool:
    return type(config) in MODEL_FOR_MULTIMODAL_LM_MAPPING and not config.is_encoder_decoder


def text_side(model: PreTrainedModel, name: str) -> PreTrainedModel:
    """The language model alone where that computes the same, else the whole.

    Alone, it may take the packed path, and the other towers' memory is freed.
    """
    if not is_multimodal(model.config):
        return model
    first, second = (_probe(model, tokens, name) for tokens in PROBES)
    if not _agree(first[: len(SHARED)], second[: len(SHARED)], model):
        raise GlotgateError(
            f"{name} ({model.config.model_type}) reads a text in both directions, so it would see "
            "the answers that it is scored on. Serve it and pass --endpoint."
        )
    text = _grafted(model)
    return text if text and _agree(first, _probe(text, PROBES[0], name), model) else model


def _grafted(whole: Any) -> Any:
    """The stock language model of this architecture, with the whole's decoder and head."""
    decoder, head = whole.get_decoder(), whole.get_output_embeddings()
    config = getattr(decoder, "config", None)
    classes: Any = MODEL_FOR_CAUSAL_LM_MAPPING
    if head is None or config is whole.config or type(config) not in classes:
        return None
    with torch.device("meta"):
        text = classes[type(config)](config)
    if text._modules.keys() != {"model", "lm_head"} or type(text.model) is not type(decoder):
        return None
    text.model, text.lm_head, text.training = decoder, head, False
    vars(text).update({note: vars(whole)[note] for note in NOTES if note in vars(whole)})
    return text


@torch.no_grad()
def _probe(model: PreTrainedModel, tokens: tuple[int, ...], name: str) -> torch.Tensor:
    try:
        ids = torch.tensor([tokens], device=model.device)
        logits: torch.Tensor = model(input_ids=ids, use_cache=False).logits[0]
    except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        raise GlotgateError(
            f"{name} ({model.config.model_type}) does not run on text alone: {first_line(error)}"
        ) from error
    return logits.float().cpu()


def _agree(left: torch.Tensor, right: torch.Tensor, model: PreTrainedModel) -> bool:
    """To within rounding. Logits that are not numbers are left for a runner to report."""
    tolerance = 1e-3 if model.dtype == torch.float32 else 5e-2
    return left.shape == right.shape and not (left - right).norm() > tolerance * left.norm()
