"""Fitting the packed path to a CPU or a GPU."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch

from glotgate.errors import GlotgateError
from glotgate.models.local.batching import pass_overhead
from glotgate.models.local.devices import free_bytes
from glotgate.models.local.failures import MAKE_ROOM, is_out_of_memory
from glotgate.models.local.packed.budget import Budget
from glotgate.models.local.packed.replay import KEPT

Job = TypeVar("Job")
Result = TypeVar("Result")

# Larger ones generate faster, but take more memory than lm-evaluation-harness does.
CPU_CACHE_BYTES = 256 * 2**20
CPU_LOGIT_BYTES = 48 * 2**20
GPU_MOST_TOKENS = 2**14
# Beyond these, the GPU is busy for longer than Python, and padding would only add to that.
REPLAYED_TOKENS = 1024
REPLAYED_KEY_BYTES = 4 * 2**30


def budget_for(model: Any, cache_bytes: int) -> Budget:
    """`cache_bytes` is what the keys and values of one token take."""
    config = model.config.get_text_config()
    logit_bytes = 4 * config.vocab_size

    gpus = {parameter.device for parameter in model.parameters() if not parameter.is_cpu}
    if not gpus:
        weight_bytes = model.num_parameters() * model.dtype.itemsize
        return Budget(
            tokens=512,
            logits=max(1, CPU_LOGIT_BYTES // logit_bytes),
            cache_tokens=max(CPU_CACHE_BYTES, weight_bytes // 2) // cache_bytes,
            block=64,
            pass_overhead=pass_overhead(model.device),
            call_overhead=4096,
        )
    # Rounded down, so that small changes in free memory leave the batches, and the bytes, alone.
    free = min(map(free_bytes, gpus))
    free -= free % 2 ** max(0, free.bit_length() - 4)
    activation_bytes = 128 * config.hidden_size
    logits = max(1, free // 24 // logit_bytes)
    on_one_gpu = len(gpus) == 1 and all(parameter.is_cuda for parameter in model.parameters())
    return Budget(
        tokens=max(1, min(GPU_MOST_TOKENS, free // 12 // activation_bytes)),
        logits=logits,
        cache_tokens=max(1, free * 3 // 4 // cache_bytes),
        block=256,
        pass_overhead=pass_overhead(model.device),
        call_overhead=2**21,
        replayed_tokens=min(REPLAYED_TOKENS, logits // KEPT) if on_one_gpu else 0,
        replayed_keys=REPLAYED_KEY_BYTES // cache_bytes,
    )


@torch.inference_mode()
def within_memory(
    run: Callable[[Mapping[int, Job], Budget], Iterator[tuple[int, Result]]],
    jobs: Sequence[Job],
    first_budget: Callable[[], Budget],
) -> Iterator[tuple[int, Result]]:
    """Whenever memory runs out, run the unfinished jobs again with half the budget."""
    left = dict(enumerate(jobs))
    budget = None
    while left:
        try:
            budget = budget or first_budget()
            for index, result in run(dict(left), budget):
                del left[index]
                yield index, result
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            budget = budget and budget.halved()
            if budget is None:
                raise GlotgateError(
                    f"Out of memory with one token at a time. {MAKE_ROOM}"
                ) from None
