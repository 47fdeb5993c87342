"""Generating one batch on the plain path: in a loop of our own, or in that of transformers."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from transformers import GenerationConfig, PreTrainedModel

from glotgate.models.local.architecture import accepts, cache_name, decoder_start
from glotgate.models.local.batching import padded
from glotgate.models.local.jobs import GenerateJob, Writer
from glotgate.models.local.logits import write_next

Finished = Iterator[tuple[int, list[int]]]


@torch.inference_mode()
def generate_padded(model: PreTrainedModel, jobs: Mapping[int, GenerateJob]) -> Finished:
    """Pad on the left and drop finished rows. Right only where `can_pad_left` says so."""
    rows = [Writer(at, job) for at, job in jobs.items()]
    ids, mask = padded([row.job.prompt for row in rows], model.device, left=True)
    cache = cache_name(model) or ""
    takes_positions = accepts(model, "position_ids")
    inputs: dict[str, Any] = {"use_cache": True, "logits_to_keep": 1}
    while True:
        if takes_positions:
            inputs["position_ids"] = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        output = model(input_ids=ids, attention_mask=mask, **inputs)
        inputs[cache] = output[cache]
        write_next(rows, output.logits[:, -1])
        yield from ((row.index, row.output) for row in rows if row.ended)
        going = [at for at, row in enumerate(rows) if not row.ended]
        if not going:
            return
        if len(going) < len(rows):
            inputs[cache].reorder_cache(torch.tensor(going, device=mask.device))
            rows, mask = [rows[at] for at in going], mask[going]
        ids = torch.tensor([row.output[-1:] for row in rows], device=mask.device)
        mask = torch.cat([mask, torch.ones_like(ids)], dim=1)


@torch.inference_mode()
def generate_stock(model: Any, jobs: Mapping[int, GenerateJob]) -> Finished:
    """Leave the cache to `model.generate`, which knows it, and only choose the tokens.

    A decoder's prompts must be equally long, since it may not know how to ignore padding.
    """
    rows = [Writer(at, job) for at, job in jobs.items()]

    def choose(_ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        going = [at for at, row in enumerate(rows) if not row.ended]
        forced = torch.zeros_like(logits)
        if going:
            write_next([rows[at] for at in going], logits[going])
            forced[going, [rows[at].output[-1] for at in going]] = 1.0
        return forced

    def are_finished(ids: torch.Tensor, _logits: object, **_: object) -> torch.Tensor:
        return torch.tensor([row.ended for row in rows], device=ids.device)

    ids, mask = padded([row.job.prompt for row in rows], model.device)
    inputs = {"input_ids": ids, "attention_mask": mask}
    settings = GenerationConfig(
        max_new_tokens=max(job.max_new_tokens for job in jobs.values()), do_sample=False
    )
    if model.config.is_encoder_decoder:
        openings = [row.job.decoder_opening or (decoder_start(model),) for row in rows]
        # transformers puts this token before any opening that does not begin with it.
        settings.decoder_start_token_id = [opening[0] for opening in openings]
        inputs["decoder_input_ids"], _ = padded(openings, model.device)
    # Settings that are passed in are filled up from the checkpoint's, so those must be put away.
    inherited, model.generation_config = model.generation_config, settings
    try:
        model.generate(
            **inputs, logits_processor=[choose], stopping_criteria=[are_finished], use_cache=True
        )
    finally:
        model.generation_config = inherited
    yield from ((row.index, row.output) for row in rows)
