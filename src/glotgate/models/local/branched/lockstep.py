"""Generating from prompts of mixed lengths with no padding, which a recurrent layer would read.

Each row takes one token a pass. Those with longer prompts are still reading them while the others
write.
"""

import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import torch
from torch import Tensor

from glotgate.models.local.branched.rows import Rows
from glotgate.models.local.jobs import GenerateJob, Tokens, Writer
from glotgate.models.local.logits import Settle, next_tokens, write_next

BLOCK = 256


def write_in_lockstep(
    batch: Rows,
    jobs: Mapping[int, GenerateJob],
    lengths: Sequence[int],
    logits: Tensor,
    settle: Settle | None,
) -> Iterator[tuple[int, list[int]]]:
    """The batch's rows have read `lengths` tokens of the jobs' prompts, which gave `logits`."""
    rows = list(map(Writer, jobs, jobs.values()))
    unread = {row.index: deque(row.job.prompt[at:]) for row, at in zip(rows, lengths, strict=True)}
    while True:
        if writing := [at for at, row in enumerate(rows) if not unread[row.index]]:
            write_next([rows[at] for at in writing], logits[writing], settle)
        yield from ((row.index, row.output) for row in rows if row.ended)
        going = [at for at, row in enumerate(rows) if not row.ended]
        if not going:
            return
        if len(going) < len(rows):
            batch.keep(going)
            rows = [rows[at] for at in going]
        tokens = [row.output[-1] if row.output else unread[row.index].popleft() for row in rows]
        logits = batch.read([(token,) for token in tokens])


def tie_settler(empty: Rows, shared: Tokens) -> Settle | None:
    """For texts that go on from `shared`."""
    # In half precision, rounding is too coarse for ties to be told from other tokens.
    if empty.model.dtype != torch.float32:
        return None
    block = sys.maxsize if empty.stepwise else BLOCK
    alone = empty.copy(tokens_a_pass=block)
    start = cache(lambda: alone.after(shared[: len(shared) // block * block]))
    return lambda tokens: next_tokens(start().copy().read([tokens[start().length :]]), {})[0]
