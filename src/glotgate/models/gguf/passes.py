"""Running a tree of jobs on llama.cpp: choose a batch, run it, record the results.

A sequence is only ever copied whole and never cut back, which suits recurrent models too.
"""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np

from glotgate.errors import GlotgateError
from glotgate.models.gguf.model import BATCH_TOKENS, SEQUENCES, Feed, LlamaModel, Logits
from glotgate.models.gguf.sampling import NOT_FINITE
from glotgate.models.gguf.tree import Job, Node, Rate, Write, grow
from glotgate.models.local.jobs import NEAR_TIE, Rating

# In tokens. Models such as Phi-3 change their rotary factors beyond this size.
USUAL_ROOM = 4096
ROOM_STEP = 1024
# llama.cpp attends across a multiple of this many tokens, however few are in use.
ATTENTION_STEP = 256


class Passes:
    def __init__(self, model: LlamaModel, jobs: Sequence[Job], long_answers: int) -> None:
        """There is room for `long_answers` of the longest answer, and for more of shorter ones."""
        self._model = model
        nodes = grow(jobs)
        root = nodes[0]
        longest = max(node.start + node.room for node in nodes)
        # What any one path may yet need is kept for the first in order, so that work never stalls.
        self._spare_room = longest - root.room
        budget = max(node.room if node.writer else 0 for node in nodes)
        wanted = longest + (long_answers - 1) * budget
        # Each token attends across all of the cache that is in use, other texts too. As many of
        # their tokens as the model is wide cost about a sixth of what its weights do.
        # Scoring needs fewer than writing to fill a batch.
        affordable = _rounded_up(longest + model.width // (1 if budget else 8), ATTENTION_STEP)
        self._free_room = max(wanted, min(USUAL_ROOM, affordable + self._spare_room))
        model.begin(_rounded_up(self._free_room, ROOM_STEP))
        self._free_sequences = list(reversed(range(SEQUENCES)))
        needs: dict[Node, int] = {}
        for node in reversed(nodes):
            forks = (needs[each] + (each is not node.children[-1]) for each in node.children)
            needs[node] = max(forks, default=0)
        self._spare_sequences = needs[root]
        self._waiting = [(root.order, root)]
        self._running: list[Node] = []

    def run(self) -> Iterator[list[Job]]:
        """The jobs that each pass finishes."""
        while self._waiting or self._running:
            feeds, readers = self._choose()
            if feeds:
                self._model.decode(feeds)
            finished = [job for at, jobs in readers.items() for job in self._read(at, jobs)]
            for node in [each for each in self._running if self._is_done(each)]:
                self._finish(node)
            yield finished

    def _choose(self) -> tuple[list[Feed], dict[int, list[Job]]]:
        """The batch, and the jobs that read the logits at each of its places."""
        feeds: list[Feed] = []
        readers: dict[int, list[Job]] = {}
        for node in self._nodes_to_run():
            tokens = node.writer.written if node.writer else node.tokens
            for token in tokens[node.fed : node.fed + BATCH_TOKENS - len(feeds)]:
                position, node.fed = node.start + node.fed, node.fed + 1
                jobs = [job for job in node.jobs if _reads_after(job, position + 1)]
                if jobs:
                    readers[len(feeds)] = jobs
                feeds.append(Feed(token, position, node.sequence, bool(jobs)))
            if len(feeds) == BATCH_TOKENS:
                break
        return feeds, readers

    def _nodes_to_run(self) -> Iterator[Node]:
        yield from tuple(self._running)
        while self._waiting and self._may_start(self._waiting[0][1]):
            yield self._start(heapq.heappop(self._waiting)[1])

    def _may_start(self, node: Node) -> bool:
        inherits = node.parent and node is node.parent.children[-1]
        return not self._running or (
            self._free_room - node.room >= self._spare_room
            and bool(inherits or len(self._free_sequences) > self._spare_sequences)
        )

    def _start(self, node: Node) -> Node:
        if node.parent and node is node.parent.children[-1]:
            node.sequence = node.parent.sequence
        else:
            node.sequence = self._free_sequences.pop()
            if node.parent:
                self._model.fork(node.parent.sequence, node.sequence)
        self._free_room -= node.room
        self._running.append(node)
        if node.writer and node.writer.ended:
            # Its first token, which came from its parent's logits, was its last.
            node.fed = len(node.writer.written)
        return node

    def _read(self, at: int, jobs: Sequence[Job]) -> Iterator[Job]:
        rates = [job for job in jobs if isinstance(job, Rate)]
        if rates:
            tokens = [job.ending[len(job.ratings)] for job in rates]
            for rate, rating in zip(rates, _ratings(self._model.logits(at), tokens), strict=True):
                rate.ratings.append(rating)
        yield from (job for job in rates if len(job.ratings) == len(job.ending))
        for job in jobs:
            if isinstance(job, Write):
                job.written.append(job.choose(at, (*job.path, *job.written)))
                job.ended = len(job.written) >= job.budget or job.is_finished(job.written)
                if job.ended:
                    yield job

    def _is_done(self, node: Node) -> bool:
        return node.writer.ended if node.writer else node.fed == len(node.tokens)

    def _finish(self, node: Node) -> None:
        self._running.remove(node)
        for child in node.children:
            heapq.heappush(self._waiting, (child.order, child))
        if not node.children:
            self._model.forget(node.sequence)
            self._free_sequences.append(node.sequence)
        while not node.children_left:
            self._free_room += node.room
            if node.parent is None:
                return
            node = node.parent
            node.children_left -= 1


def _rounded_up(tokens: int, step: int) -> int:
    return math.ceil(tokens / step) * step


def _reads_after(job: Job, tokens: int) -> bool:
    return tokens >= len(job.context if isinstance(job, Rate) else job.path)


def _ratings(logits: Logits, tokens: Sequence[int]) -> Iterator[Rating]:
    """By the rule of `local.logits.token_ratings`, which needs torch."""
    best = float(logits.max())
    if not math.isfinite(best):
        raise GlotgateError(NOT_FINITE)
    total = best + math.log(np.exp(logits - best).sum())
    finite = logits if math.isfinite(logits.min()) else np.nan_to_num(logits, neginf=0.0)
    width = max(2 * NEAR_TIE * (best - float(finite.mean())), 1e-30)
    for token in tokens:
        if not math.isfinite(own := float(logits[token])):
            raise GlotgateError(NOT_FINITE)
        places = np.clip((logits - own) / width, -0.5, 0.5) + 0.5
        yield Rating(own - total, float(places.sum()) + 0.5)
