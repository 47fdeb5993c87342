"""What a model declares about its own decoding: where it stops, and how it samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from torch import Tensor

from glotgate.errors import GlotgateError
from glotgate.models.interface import WHOLE_DISTRIBUTION
from glotgate.models.local.failures import first_line
from glotgate.models.local.jobs import GenerateJob, Shipped


def end_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    """Those on which `model.generate` stops. An adapter declares its own through its tokenizer."""
    tokens = named_end_tokens(getattr(model, "generation_config", model.config), model, tokenizer)
    if hasattr(model, "peft_config") and tokenizer.eos_token_id is not None:
        return tokens | {tokenizer.eos_token_id}
    return tokens


def named_end_tokens(config: Any, model: Any, tokenizer: Any) -> frozenset[int]:
    named = getattr(config, "eos_token_id", None)
    tokens = frozenset([named] if isinstance(named, int) else named or ())
    if hasattr(model, "peft_config"):
        # In a replaced vocabulary, the base's ids may be ordinary words.
        return tokens.intersection(tokenizer.added_tokens_decoder)
    return tokens


def as_shipped(job: GenerateJob, model: Any, decoder_start: Sequence[int]) -> GenerateJob:
    """The job as `model.generate` would decode it, with one beam."""
    before = tuple(job.decoder_opening or decoder_start or job.prompt)
    try:
        config, _ = model._prepare_generation_config(None)
        config.max_length = len(before) + job.max_new_tokens
        # Guidance would run the model a second time, from inside a pass.
        config.num_beams, config.guidance_scale = 1, None
        model._prepare_special_tokens(config, device="cpu")
        processors = model._get_logits_processor(
            config, len(before), torch.tensor([job.prompt]), device="cpu"
        )
    except (TypeError, ValueError) as error:
        raise GlotgateError(
            f"transformers refuses the model's generation_config.json: {first_line(error)}"
        ) from error

    def adjust(output: Sequence[int], logits: Tensor) -> Tensor:
        adjusted: Tensor = processors(torch.tensor([[*before, *output]]), logits[None].cpu())
        return adjusted[0]

    shipped = Shipped(config, adjust) if processors else None
    return replace(job, temperature=1.0 if config.do_sample else 0.0, shipped=shipped)


def truncated(job: GenerateJob, truncation: Mapping[str, float]) -> GenerateJob:
    """As a model that shipped with these settings, and no others, would sample."""
    makers: dict[str, Any] = {
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    warpers = [makers[name](value) for name, value in truncation.items()]

    def adjust(output: Sequence[int], logits: Tensor) -> Tensor:
        scores = logits[None] / job.temperature
        for warper in warpers:
            scores = warper(None, scores)
        return scores[0]

    settings = {**WHOLE_DISTRIBUTION, **truncation, "temperature": job.temperature}
    config = SimpleNamespace(do_sample=True, repetition_penalty=1.0, **settings)
    return replace(job, temperature=1.0, shipped=Shipped(config, adjust))
