"""Asking a `divergence` cell: on the approved model's text, and on more only while undecided."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from glotgate.benchmarks.divergence import Divergence
from glotgate.golden.model import ModelSummary
from glotgate.golden.record import CellRecord
from glotgate.golden.samples import is_own_text, sample_of
from glotgate.metrics.divergence import KL
from glotgate.models.interface import AnswerT, Model, ModelInfo, Request
from glotgate.pipeline.plan import Plan
from glotgate.stats.looks import sizes_of_looks
from glotgate.tasks.base import Cell
from glotgate.tasks.fitted import not_asked
from glotgate.verdict.change import change_between


def looks(
    plan: Plan, cell: Cell, approved: CellRecord | None, texts: int
) -> tuple[Cell, list[int]]:
    """The cell as it is asked, and how many of its `texts` each look takes."""
    assert isinstance(cell.benchmark, Divergence)
    if not plan.suite.store_outputs(cell):
        return not_asked(cell, "may store none of its text, under store_outputs = false"), [1]
    sizes, most = sizes_of_looks(texts), plan.options.limit or texts
    if approved and KL in approved.header.signatures and is_own_text(approved):
        samples = {item["id"]: sample_of(item) for item in approved.items}
        cell = replace(cell, benchmark=cell.benchmark.of_samples(samples))
        most = min(most, approved.header.n)
        # The margin of a verdict that is given later is not known yet.
        sizes = sizes if plan.is_gated else sizes[-1:]
    elif plan.options.recording or not plan.is_gated:
        sizes = sizes[-1:]
    else:
        # A baseline is called back if a candidate needs more.
        sizes = sizes[:1]
    return cell, sorted({min(size, most) for size in sizes})


def may_need_more_text(plan: Plan, cell: Cell, model: ModelSummary) -> bool:
    """Whether this is a conversion, and the approved model has written less than it may take."""
    # From the file, since another candidate may have had the baseline write more.
    old = plan.golden.read(cell.id) if isinstance(cell.benchmark, Divergence) else None
    if old is None or change_between(old.header.model, model, plan.policy).kind == "training":
        return False
    return old.header.n < min(old.header.total_items, plan.options.limit or math.inf)


class Remembering:
    """A model that is asked nothing twice, so that a later look costs only its new texts."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._answers: dict[Request[Any], object] = {}

    @property
    def info(self) -> ModelInfo:
        return self._model.info

    def ask(self, requests: Sequence[Request[AnswerT]]) -> list[AnswerT]:
        if new := [each for each in dict.fromkeys(requests) if each not in self._answers]:
            self._answers.update(zip(new, self._model.ask(new), strict=True))
        return [cast(AnswerT, self._answers[each]) for each in requests]
