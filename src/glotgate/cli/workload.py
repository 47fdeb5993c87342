"""What a suite asks of a model, by kind of work, and how long that would take."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

from glotgate.cli.listening import requests_of
from glotgate.metrics.drift.examples import spread_over
from glotgate.models.interface import (
    Backend,
    ChoiceRequest,
    Request,
    TextRequest,
    TokenCountRequest,
)
from glotgate.pipeline.data_check import files_for
from glotgate.pipeline.plan import Plan
from glotgate.report.formats import count
from glotgate.tasks.base import Cell
from glotgate.tasks.fitted import FittedBenchmark
from glotgate.tasks.running import evaluate

# A cell's size is judged from this many of its requests.
REQUESTS_SIZED = 16


@dataclass(frozen=True)
class CellLoad:
    requests: int
    # Spread evenly over the cell.
    sample: Sequence[Request[Any]]
    # The tokens of a request's shots, and of the rest of it, on average.
    shot_tokens: float
    own_tokens: float

    def tokens(self, requests: int, *, shares_shots: bool) -> float:
        return requests * self.own_tokens + (1 if shares_shots else requests) * self.shot_tokens


@dataclass(frozen=True)
class Work:
    """The cells of one benchmark that are asked in the same way."""

    name: str
    cells: Sequence[CellLoad]

    @property
    def typical(self) -> CellLoad:
        return sorted(self.cells, key=lambda cell: cell.own_tokens)[len(self.cells) // 2]

    def estimate(self, sample_seconds: float, *, shares_shots: bool) -> float:
        """The seconds for all cells, if each token takes as long as in the typical one's sample."""
        timed = self.typical.tokens(len(self.typical.sample), shares_shots=shares_shots)
        whole = sum(cell.tokens(cell.requests, shares_shots=shares_shots) for cell in self.cells)
        return sample_seconds * whole / timed


def work_of(plan: Plan, backend: Backend, sample_size: int) -> list[Work]:
    """Reads all the suite's data. Preflight, and cells that only count tokens, are left out."""
    files = files_for(plan.suite, plan.golden)
    loads: defaultdict[str, list[CellLoad]] = defaultdict(list)
    for cell in plan.cells:
        if isinstance(cell.benchmark, FittedBenchmark):
            continue
        run = partial(evaluate, cell, files, limit=plan.options.limit)
        requests = requests_of(cell, backend.info, run)
        if not isinstance(requests[0], TokenCountRequest):
            shots, own = zip(*map(_texts_of, spread_over(requests, REQUESTS_SIZED)), strict=True)
            sizes = (_mean_tokens(backend, shots), max(1, _mean_tokens(backend, own)))
            load = CellLoad(len(requests), spread_over(requests, sample_size), *sizes)
            loads[_kind_of(cell, requests[0])].append(load)
    return [Work(name, cells) for name, cells in loads.items()]


def seconds_for(backend: Backend, requests: Sequence[Request[Any]]) -> float:
    started = time.perf_counter()
    for _ in backend.stream(requests):
        pass
    return time.perf_counter() - started


def _kind_of(cell: Cell, request: Request[Any]) -> str:
    parts = [cell.benchmark.id]
    parts += [count(cell.settings.shots, "shot")] if cell.settings.shots else []
    parts += ["chat"] if cell.settings.chat else []
    if isinstance(request, TextRequest):
        parts.append(f"up to {count(request.decoding.max_new_tokens, 'token')}")
    return ", ".join(parts)


def _texts_of(request: Any) -> tuple[str, str]:
    """Its shots, and the rest. The reference stands in for the output, which is not yet known."""
    if isinstance(request, ChoiceRequest):
        answer = " ".join(request.choices)
    else:
        answer = (request.reference or "") if isinstance(request, TextRequest) else request.text
    if not (prompt := request.prompt):
        return "", answer
    return " ".join(shot.question + shot.answer for shot in prompt.shots), prompt.text + answer


def _mean_tokens(backend: Backend, texts: Sequence[str]) -> float:
    answers: Any = backend.stream([TokenCountRequest(text) for text in texts])
    return fmean(answer.tokens for _, answer in answers)
