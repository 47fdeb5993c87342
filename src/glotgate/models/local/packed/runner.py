"""The main loops: choose a pass, run it, record the results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from glotgate.models.local.jobs import Generated, GenerateJob, Rating, ScoreJob, Tokens
from glotgate.models.local.logits import Sampled, chooser, next_tokens, token_ratings
from glotgate.models.local.packed.budget import CRAMPED, Budget
from glotgate.models.local.packed.cache import Cache
from glotgate.models.local.packed.forward import forward
from glotgate.models.local.packed.hardware import budget_for, within_memory
from glotgate.models.local.packed.replay import Replayer
from glotgate.models.local.packed.row_attention import Prefix, RowPacking
from glotgate.models.local.packed.scheduler import Scheduler, Span, groups_of
from glotgate.models.local.packed.tree import Tree
from glotgate.models.local.packed.tree_attention import TreePacking
from glotgate.models.local.runner import LogitsRunner, Measure, Measured, Result

SOLO_TOKENS = 256


class PackedRunner(LogitsRunner):
    path = "packed"

    def __init__(self, model: Any, budget: Budget | None = None) -> None:
        self._model = model
        self._budget = budget

    def measure(self, jobs: Sequence[ScoreJob], measure: Measure[Result]) -> Measured[Result]:
        return within_memory(partial(self._measure, measure), jobs, self._first_budget)

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]:
        return within_memory(self._generate, jobs, self._first_budget)

    def _first_budget(self) -> Budget:
        return self._budget or budget_for(self._model, self._cache_bytes)

    @cached_property
    def _cache_bytes(self) -> int:
        """What one token's keys and values take. Configs say it in too many ways, so one is run."""
        return self._read_prefix((0,), CRAMPED).cache.nbytes

    def _measure(
        self, measure: Measure[Result], jobs: Mapping[int, ScoreJob], budget: Budget
    ) -> Measured[Result]:
        results: dict[int, list[list[Result]]] = {
            index: [[] for _ in job.continuations] for index, job in jobs.items()
        }
        unread = {index: sum(map(len, job.continuations)) for index, job in jobs.items()}
        tree = Tree.of_jobs(jobs)
        for nodes, logits in self._walk(tree, _cache_for(tree, budget), budget):
            rows = [row for row, node in enumerate(nodes) for _ in tree.reads[node]]
            reads = [read for node in nodes for read in tree.reads[node]]
            measured = measure(logits, rows, [read.token for read in reads]) if rows else []
            for read, result in zip(reads, measured, strict=True):
                results[read.job][read.choice].append(result)
                unread[read.job] -= 1
                if not unread[read.job]:
                    yield read.job, results.pop(read.job)

    def _walk(self, tree: Tree, cache: Cache, budget: Budget) -> Iterator[tuple[list[int], Tensor]]:
        """Each pack's nodes that are read, with their logits."""
        for pack in tree.packs(budget):
            packing = TreePacking(tree, pack, cache, budget)
            nodes = [node for node in pack.nodes if node in tree.reads]
            yield nodes, forward(self._model, packing, [node - pack.nodes.start for node in nodes])
            packing.keep_ancestors()

    def _generate(
        self, jobs: Mapping[int, GenerateJob], budget: Budget
    ) -> Iterator[tuple[int, Generated]]:
        exact = self._model.dtype == torch.float32
        settle = partial(self._next_token_alone, budget) if exact else None
        for group in groups_of(jobs, budget):
            prefix = self._read_prefix(group.prefix, budget)
            cache = Cache(group.slots, group.capacity + 1)
            scheduler = Scheduler(group, budget)
            replayer = Replayer(self._model, prefix, cache, budget)
            while spans := scheduler.next_pass():
                logits = replayer.logits(spans)
                if logits is None:
                    packing = RowPacking(spans, prefix, cache, budget)
                    logits = forward(self._model, packing, _reads(spans))
                # Before the chooser, which overwrites the logits.
                ratings = _ratings(logits, spans)
                chosen = chooser(logits, _sampled(spans), settle)
                for row in scheduler.record(spans, chosen, ratings):
                    yield row.index, Generated(row.output, row.ratings)

    def _read_prefix(self, tokens: Tokens, budget: Budget) -> Prefix:
        tree = Tree.of_sequence(tokens)
        cache = _cache_for(tree, budget)
        for _ in self._walk(tree, cache, budget):
            pass
        return Prefix(cache, len(tokens))

    def _next_token_alone(self, budget: Budget, tokens: Tokens) -> int:
        alone = replace(budget, tokens=min(SOLO_TOKENS, budget.tokens))
        tree = Tree.of_sequence(tokens)
        tree.reads[len(tokens) - 1] = []
        *_, (_, logits) = self._walk(tree, _cache_for(tree, alone), alone)
        return next_tokens(logits, {})[0]


def _cache_for(tree: Tree, budget: Budget) -> Cache:
    deepest = max(tree.positions, default=0)
    return Cache(slots=1, capacity=min(len(tree.tokens), deepest + budget.tokens))


def _reads(spans: Sequence[Span]) -> list[int]:
    stops = accumulate(len(span.tokens) for span in spans)
    return [
        at for span, stop in zip(spans, stops, strict=True) for at in range(stop - span.reads, stop)
    ]


def _sampled(spans: Sequence[Span]) -> Sampled:
    reads = [(span, read) for span in spans for read in range(span.reads)]
    return {
        at: (span.row.job, span.output_before(read))
        for at, (span, read) in enumerate(reads)
        if not span.row.job.is_greedy
    }


def _ratings(logits: Tensor, spans: Sequence[Span]) -> list[Rating]:
    firsts = accumulate((span.reads for span in spans), initial=0)
    rows = [
        first + at
        for first, span in zip(firsts, spans, strict=False)
        for at in range(len(span.rated))
    ]
    return token_ratings(logits, rows, [token for span in spans for token in span.rated])
