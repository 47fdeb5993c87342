"""Generating from prompts of mixed lengths with no padding, which a recurrent layer would read.

Each row takes one token a pass. Those with longer prompts are still reading them while the others
write.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import Tensor

from glotgate.models.local.branched.rows import Rows
from glotgate.models.local.jobs import GenerateJob, Tokens
from glotgate.models.local.logits import TIES_SETTLED_PER_ROW, near_ties, next_tokens

BLOCK = 256
Settle = Callable[[Tokens], int]


@dataclass
class _Row:
    index: int
    job: GenerateJob
    # How many tokens it has read.
    length: int
    output: list[int] = field(default_factory=list)
    ties_settled: int = 0

    def advance(self) -> Tokens:
        """The token that it reads next."""
        self.length += 1
        return (self.output[-1] if self.output else self.job.prompt[self.length - 1],)


def write_in_lockstep(
    batch: Rows,
    jobs: Mapping[int, GenerateJob],
    lengths: Sequence[int],
    logits: Tensor,
    settle: Settle | None,
) -> Iterator[tuple[int, list[int]]]:
    """The batch's rows have read `lengths` tokens of the jobs' prompts, which gave `logits`."""
    rows = list(map(_Row, jobs, jobs.values(), lengths))
    while True:
        writing = [at for at, row in enumerate(rows) if len(row.job.prompt) <= row.length]
        ended = _write([rows[at] for at in writing], logits[writing], settle) if writing else {}
        yield from ended.items()
        going = [at for at, row in enumerate(rows) if row.index not in ended]
        if not going:
            return
        if ended:
            batch.keep(going)
            rows = [rows[at] for at in going]
        logits = batch.read([row.advance() for row in rows])


def _write(rows: Sequence[_Row], logits: Tensor, settle: Settle | None) -> dict[int, list[int]]:
    """Give each row its next token. Returns the outputs that this ends."""
    sampled = {at: (row.job, row.output) for at, row in enumerate(rows) if not row.job.is_greedy}
    tokens = next_tokens(logits, sampled)
    ties = near_ties(logits, tokens) - sampled.keys() if settle else ()
    for at, row in enumerate(rows):
        if settle and at in ties and row.ties_settled < TIES_SETTLED_PER_ROW:
            row.ties_settled += 1
            tokens[at] = settle((*row.job.prompt, *row.output))
        row.output.append(tokens[at])
    return {row.index: row.output for row in rows if row.job.ends_with(row.output)}


def tie_settler(empty: Rows, shared: Tokens) -> Settle | None:
    """Finds the token after a text that goes on from `shared`, in passes that no batch shapes."""
    # In half precision, rounding is too coarse for ties to be told from other tokens.
    if empty.model.dtype != torch.float32:
        return None
    block = sys.maxsize if empty.stepwise else BLOCK
    alone = empty.copy(tokens_a_pass=block)
    start = cache(lambda: alone.after(shared[: len(shared) // block * block]))
    return lambda tokens: next_tokens(start().copy().read([tokens[start().length :]]), {})[0]
