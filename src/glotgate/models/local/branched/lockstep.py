"""Generating from prompts of mixed lengths with no padding, which a recurrent layer would read.

Each row takes one token a pass. Those with longer prompts are still reading them while the others
write.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from torch import Tensor

from glotgate.models.local.branched.settling import TieSettler
from glotgate.models.local.jobs import GenerateJob, Tokens
from glotgate.models.local.logits import next_tokens
from glotgate.models.local.ties import TIES_SETTLED_PER_ROW, near_ties


class Batch(Protocol):
    def read(self, tokens: Sequence[Tokens]) -> Tensor:
        """[row, vocabulary]: the logits of each row's last token."""

    def keep(self, rows: Sequence[int]) -> None: ...


@dataclass
class _Row:
    index: int
    job: GenerateJob
    # How many tokens it has read.
    length: int
    output: list[int] = field(default_factory=list)
    ties_settled: int = 0

    @property
    def is_finished(self) -> bool:
        at_limit = len(self.output) >= self.job.max_new_tokens
        return bool(self.output) and (at_limit or self.job.is_finished(self.output))

    def advance(self) -> Tokens:
        """The token that it reads next."""
        self.length += 1
        return (self.output[-1] if self.output else self.job.prompt[self.length - 1],)


def write_in_lockstep(
    batch: Batch,
    jobs: Mapping[int, GenerateJob],
    lengths: Sequence[int],
    logits: Tensor,
    settler: TieSettler,
) -> Iterator[tuple[int, list[int]]]:
    """The batch's rows have read `lengths` tokens of the jobs' prompts, which gave `logits`."""
    rows = list(map(_Row, jobs, jobs.values(), lengths))
    while True:
        writing = [at for at, row in enumerate(rows) if len(row.job.prompt) <= row.length]
        if writing:
            _write([rows[at] for at in writing], logits[writing], settler)
        finished = [row.is_finished for row in rows]
        going = [at for at in range(len(rows)) if not finished[at]]
        for row, ended in zip(rows, finished, strict=True):
            if ended:
                yield row.index, row.output
        if not going:
            return
        if len(going) < len(rows):
            batch.keep(going)
            rows = [rows[at] for at in going]
        logits = batch.read([row.advance() for row in rows])


def _write(rows: Sequence[_Row], logits: Tensor, settler: TieSettler) -> None:
    sampled = {at: (row.job, row.output) for at, row in enumerate(rows) if not row.job.is_greedy}
    tokens = next_tokens(logits, sampled)
    ties = near_ties(logits, tokens) - sampled.keys() if settler.is_needed else set()
    for at, row in enumerate(rows):
        if at in ties and row.ties_settled < TIES_SETTLED_PER_ROW:
            row.ties_settled += 1
            tokens[at] = settler.next_token((*row.job.prompt, *row.output))
        row.output.append(tokens[at])
