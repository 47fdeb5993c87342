"""Padded batches, sized by a token budget that shrinks when memory runs out."""

import gc
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import torch

from glotgate.errors import GlotgateError
from glotgate.models.local.failures import MAKE_ROOM, is_out_of_memory
from glotgate.models.local.jobs import Tokens

ResultT = TypeVar("ResultT")
# A position's logits take several times the memory of its activations.
TOKENS_PER_LOGIT = 4


class Shape(NamedTuple):
    """What a row asks of its batch."""

    tokens: int
    # How many of its last positions need logits.
    logits: int = 0
    # Only rows of one kind may share a batch.
    kind: tuple[int, ...] = ()


def token_budget(device: torch.device) -> int:
    return 2048 if device.type == "cpu" else 16384


def pass_overhead(device: torch.device) -> int:
    """What a forward pass costs before any token is in it, in tokens."""
    return 32 if device.type == "cpu" else 1024


def in_batches(
    shapes: Sequence[Shape],
    budget: int,
    run: Callable[[list[int]], Iterable[tuple[int, ResultT]]],
) -> Iterator[tuple[int, ResultT]]:
    """Call `run` with the positions of each batch's rows, and yield each row's result once."""
    # Longest first, so that a budget which is too large shows at once.
    order = sorted(range(len(shapes)), key=lambda at: (shapes[at].kind, -shapes[at].tokens))
    waiting = deque(order)
    while waiting:
        batch = _take_batch(waiting, shapes, budget)
        finished = set()
        try:
            for at, result in run(batch):
                finished.add(at)
                yield at, result
            continue
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        # Only out here has the traceback let go of the failed batch's tensors.
        free_memory()
        width = shapes[batch[0]].tokens
        if len(batch) == 1:
            raise GlotgateError(f"Out of memory on a single input of {width} tokens. {MAKE_ROOM}")
        budget = len(batch) * width // 2
        waiting.extendleft(at for at in reversed(batch) if at not in finished)


def _take_batch(waiting: deque[int], shapes: Sequence[Shape], budget: int) -> list[int]:
    batch = [waiting.popleft()]
    widest = shapes[batch[0]]
    logits = widest.logits
    while waiting and (shape := shapes[waiting[0]]).kind == widest.kind:
        if shape.logits:
            logits = max(logits, shape.logits + widest.tokens - shape.tokens)
        if (len(batch) + 1) * max(widest.tokens, logits * TOKENS_PER_LOGIT) > budget:
            break
        batch.append(waiting.popleft())
    return batch


def padded(
    rows: Sequence[Tokens], device: torch.device, *, left: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Token ids and their attention mask. Padding is never read, so it needs no pad token."""
    width = max(map(len, rows))
    ids = torch.zeros(len(rows), width, dtype=torch.long)
    mask = torch.zeros_like(ids)
    for at, row in enumerate(rows):
        columns = slice(width - len(row), width) if left else slice(len(row))
        ids[at, columns] = torch.tensor(row)
        mask[at, columns] = 1
    return ids.to(device), mask.to(device)


def free_memory() -> None:
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        gc.collect()
        torch.mps.empty_cache()
