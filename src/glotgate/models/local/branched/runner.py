"""Grouping jobs by the prefix that they share, and running each group in batches behind it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from glotgate.models.local.batching import pass_overhead, token_budget
from glotgate.models.local.branched.lockstep import tie_settler, write_in_lockstep
from glotgate.models.local.branched.rows import Rows, is_stepwise, rows_after
from glotgate.models.local.branched.shared_keys import SharedKeyRows
from glotgate.models.local.jobs import Generated, GenerateJob, Rating, ScoreJob, Tokens
from glotgate.models.local.logits import Settle, token_ratings
from glotgate.models.local.packed.budget import CRAMPED, Budget
from glotgate.models.local.packed.cache import Cache
from glotgate.models.local.packed.hardware import budget_for, within_memory
from glotgate.models.local.packed.scheduler import groups_of
from glotgate.models.local.plain import GENERATION_BUDGETS, PlainRunner
from glotgate.models.local.prefixes import PASSES_PER_GROUP, prefix_groups
from glotgate.models.local.runner import LogitsRunner, Measure, Measured, Result

# A recurrent state takes memory however short its row is. It is charged as this many tokens.
STATE_TOKENS = 32
# A recurrent layer's step makes a few copies of its own state, and rating makes one of all.
STATE_COPIES = 2
# Recurrent layers work in chunks of about this many tokens, and pad a narrower pass.
CHUNK = 64
# Where rows can be joined, prompts that are read together differ in length by less than this.
SPREAD = 8


class BranchedRunner(LogitsRunner):
    path = "branched"

    def __init__(self, model: Any, budget: Budget | None = None, *, share_keys: bool = False):
        """To `share_keys` lets more rows generate at once, where the model allows it."""
        self._model, self._budget, self._share_keys = model, budget, share_keys

    @cached_property
    def _empty(self) -> Rows:
        return Rows(self._model, is_stepwise(self._model))

    @property
    def shares_keys(self) -> bool:
        return self._share_keys and not self._empty.stepwise

    @torch.inference_mode()
    def measure(self, jobs: Sequence[ScoreJob], measure: Measure[Result]) -> Measured[Result]:
        # Choices of several tokens take a row each, and so may be worth a state of their own.
        owners = [at for at, job in enumerate(jobs) for _ in {c[:-1] for c in job.continuations}]
        if not owners:
            return
        passes = PASSES_PER_GROUP if self._empty.stepwise else 2
        worthwhile = passes * pass_overhead(self._model.device)
        by_prefix: defaultdict[Tokens, list[int]] = defaultdict(list)
        by_row = {row: jobs[owner].context for row, owner in enumerate(owners)}
        for prefix, rows in prefix_groups(by_row, worthwhile):
            # Equal prompts are never parted, so each owner is in one group.
            by_prefix[prefix] += dict.fromkeys(owners[row] for row in rows)
        for prefix, start in rows_after(sorted(by_prefix), self._empty, worthwhile):
            members = by_prefix[prefix]
            own = [replace(jobs[at], context=jobs[at].context[start.length :]) for at in members]
            for at, results in _PlainAfter(start).measure(own, measure):
                yield members[at], results

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]:
        return within_memory(self._generate, jobs, lambda: self._budget or self._fitted())

    def _fitted(self) -> Budget:
        if not self.shares_keys:
            held = token_budget(self._model.device) * GENERATION_BUDGETS
            return replace(budget_for(self._model, 1), cache_tokens=held, state_tokens=STATE_TOKENS)
        row = SharedKeyRows.of_prefix(self._model, CRAMPED, (0,))
        state_bytes = sum(table[key].nbytes for table, key in row.states())
        budget = budget_for(self._model, row.keys.nbytes)
        return replace(budget, state_tokens=STATE_COPIES * state_bytes // row.keys.nbytes)

    def _generate(
        self, jobs: Mapping[int, GenerateJob], budget: Budget
    ) -> Iterator[tuple[int, Generated]]:
        for group in groups_of(jobs, budget):
            settle = tie_settler(self._empty, group.prefix)
            order = sorted(group.jobs, key=lambda index: len(jobs[index].prompt))
            if self.shares_keys:
                shared = SharedKeyRows.of_prefix(self._model, budget, group.prefix)
                # The probe's few rows must be read apart, and then joined.
                spread, most = 2 if budget is CRAMPED else SPREAD, max(2, budget.tokens // CHUNK)
                for first in range(0, len(order), group.slots):
                    batch = {index: jobs[index] for index in order[first : first + group.slots]}
                    keys = Cache(len(batch), group.capacity)
                    alike = _alike(list(batch.values()), spread, most)
                    parts = [(shared.branch_into(keys, slots), slots) for slots in alike]
                    yield from _write(parts, batch, budget, settle)
            else:
                start = self._empty.after(group.prefix)
                most = budget.cache_tokens // (start.length + group.capacity + budget.state_tokens)
                # Catching up takes a pass for each token, which should not outweigh the writing.
                spread = max(job.max_new_tokens for job in group.jobs.values())
                for run in _alike([jobs[index] for index in order], spread, max(1, most)):
                    rows = start.branch(len(run), tokens_a_pass=budget.cache_tokens)
                    batch = {order[at]: jobs[order[at]] for at in run}
                    yield from _write([(rows, range(len(run)))], batch, budget, settle)


def _alike(jobs: Sequence[GenerateJob], spread: int, most: int) -> Iterator[range]:
    """Runs of jobs whose prompts are about as long. They come with the shortest first."""
    first = 0
    for at, job in enumerate(jobs):
        if at - first == most or len(job.prompt) >= len(jobs[first].prompt) + spread:
            yield range(first, at)
            first = at
    yield range(first, len(jobs))


def _write(
    parts: Sequence[tuple[Any, range]],
    jobs: Mapping[int, GenerateJob],
    budget: Budget,
    settle: Settle | None,
) -> Iterator[tuple[int, Generated]]:
    """Each part's rows read their jobs' prompts as far as the shortest goes. Then all write."""
    in_order, logits, ratings, lengths = list(jobs.values()), [], [], []
    for rows, run in parts:
        alike = in_order[run.start : run.stop]
        logits.append(rows.read([job.prompt[rows.length : len(alike[0].prompt)] for job in alike]))
        ratings += _rate_references(rows, alike, logits[-1], budget)
        lengths += [rows.length] * len(alike)
    batch, *others = (rows for rows, _ in parts)
    if others:
        batch.join(others)
    rated = dict(zip(jobs, ratings, strict=True))
    for index, tokens in write_in_lockstep(batch, jobs, lengths, torch.cat(logits), settle):
        yield index, Generated(tokens, rated[index])


def _rate_references(
    rows: Rows, jobs: Sequence[GenerateJob], logits: Tensor, budget: Budget
) -> list[list[Rating]]:
    """`rows` stay where they are. `logits` are those of their last token."""
    ratings: list[list[Rating]] = [[] for _ in jobs]
    texts = [job.prompt + job.reference if job.reference else () for job in jobs]
    position, end = rows.length, max(map(len, texts))
    if not end:
        return ratings
    # The copy is thrown away, so padding on the right does no harm.
    unread = [(text + (0,) * (end - len(text)))[position:-1] for text in texts]
    ahead = rows.copy(tokens_a_pass=min(budget.tokens, budget.logits))
    for part in chain([logits[:, None]], ahead.read_last(unread, end)):
        width = part.shape[1]
        wanted = [
            (at, place)
            for at, (job, text) in enumerate(zip(jobs, texts, strict=True))
            for place in range(max(position, len(job.prompt)), min(position + width, len(text)))
        ]
        found = token_ratings(
            part.flatten(0, 1),
            [at * width + place - position for at, place in wanted],
            [texts[at][place] for at, place in wanted],
        )
        for (at, _), rating in zip(wanted, found, strict=True):
            ratings[at].append(rating)
        position += width
    return ratings


class _PlainAfter(PlainRunner):
    """Scores what follows a prefix. Padding is on the right, where no earlier token can see it."""

    def __init__(self, prefix: Rows) -> None:
        # Each row has a copy of the prefix's keys, but none of its activations.
        super().__init__(prefix.model, held=prefix.length // GENERATION_BUDGETS + STATE_TOKENS)
        self._prefix = prefix
        # No job that is long enough to change the rotary frequencies comes to this path.
        self._pads_right = True

    def _forward(self, ids: Tensor, last: int) -> Tensor:
        if not self._prefix.length:
            return super()._forward(ids, last)
        parts = list(self._prefix.branch(len(ids)).read_last(ids.tolist(), last))
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
