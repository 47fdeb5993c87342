"""Running a plan's cells on a model, whole or for an early look."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

from glotgate.benchmarks.divergence import Divergence
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, withheld
from glotgate.golden.record import CellRecord
from glotgate.golden.recorder import record_of
from glotgate.models.engine.messages import FIRST_LOOK
from glotgate.models.interface import Capability, ModelInfo, Models
from glotgate.pipeline import divergence
from glotgate.pipeline.data_check import files_for
from glotgate.pipeline.models import summary_of
from glotgate.pipeline.plan import Plan
from glotgate.tasks.base import Cell, CellRun
from glotgate.tasks.fitted import fitted
from glotgate.tasks.likelihood import BITS_PER_BYTE
from glotgate.tasks.running import evaluate, items_of
from glotgate.verdict import early_look
from glotgate.verdict.cell import Judgement

# Takes the label of its progress, and whether what is asked is confidential.
Connect = Callable[[str, bool], AbstractContextManager[Models]]


class Evaluated(NamedTuple):
    record: CellRecord
    run: CellRun


class _Look(NamedTuple):
    cell: Cell
    items: int
    only_likelihood: bool


def cost_of(cell: Cell) -> int:
    """Scoring is cheaper than generating, and judging dearer."""
    return cell.benchmark.writes_text + cell.benchmark.needs_judge


class Evaluator:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def evaluate(
        self, cell: Cell, models: Models, look: int | None = None, *, only_likelihood: bool = False
    ) -> Evaluated:
        """`look` is the number of items of an early look."""
        plan, files = self._plan, self._files
        old = plan.golden.read(cell.id)
        drafts = old.drafts if old else {}
        cell = plan.as_asked(cell, models.candidate.info)
        approved = None if plan.options.recording else old
        ids = [item["id"] for item in approved.items] if approved else []
        settings = approved.header.settings if approved else None
        store_outputs = plan.suite.store_outputs(cell)
        if cell.benchmark.takes_judge and (plan.options.recording or look):
            models = replace(models, judge=None)
        sizes: Sequence[int | None] = [look or plan.options.limit]
        with nullcontext() if store_outputs else _telling_no_text():
            cell = fitted(cell, files, models.candidate, settings)
            if isinstance(cell.benchmark, Divergence):
                cell, sizes = divergence.looks(plan, cell, approved, len(items_of(cell, files)))
                models = replace(models, candidate=divergence.Remembering(models.candidate))
            for size in sizes:
                run = evaluate(
                    cell, files, models, size, drafts, recorded=ids, only_likelihood=only_likelihood
                )
                evaluated = Evaluated(record_of(run, store_outputs, old), run)
                if size == sizes[-1] or not self._is_undecided(evaluated):
                    break
        return evaluated

    def short_of_text(self, cells: Sequence[Cell], model: ModelInfo, connect: Connect) -> list[str]:
        """The ids of the cells that a baseline's first texts leave undecided."""
        found = []
        for cell in cells:
            if divergence.may_need_more_text(self._plan, cell, summary_of(model)):
                # A cell that cannot run says so in its own test.
                with suppress(GlotgateError), connect(FIRST_LOOK, False) as models:
                    if self._is_undecided(self.evaluate(cell, models)):
                        found.append(cell.id)
        return found

    def look_early(
        self, cells: Sequence[Cell], model: ModelInfo, connect: Connect
    ) -> Judgement | None:
        """The first cell that a few of its items prove worse, if there is one."""
        for cell, items, only_likelihood in self._looks(cells, model):
            confidential = not self._plan.suite.store_outputs(cell)
            # A cell that cannot run says so in its own test.
            with suppress(GlotgateError), connect("early look", confidential) as models:
                evaluated = self.evaluate(cell, models, items, only_likelihood=only_likelihood)
                if judgement := early_look.early_failure(self._plan.gate, *evaluated):
                    return judgement
        return None

    def _looks(self, cells: Sequence[Cell], model: ModelInfo) -> Iterator[_Look]:
        """Likelihood first, which is the sharpest and needs no generation. Then generated text."""
        gate, limit = self._plan.gate, self._plan.options.limit
        recorded = [
            (self._plan.as_asked(cell, model), golden)
            for cell in cells
            if (golden := gate.golden.cells.get(cell.id))
            and not gate.policy.for_cell(golden).advisory
            # It takes its own looks.
            and not isinstance(cell.benchmark, Divergence)
        ]
        for cell, golden in recorded:
            items = min(early_look.items_to_look_at(gate, golden), limit or golden.n, golden.n)
            needed = Capability.CHAT_LIKELIHOOD if cell.settings.chat else Capability.LIKELIHOOD
            if needed in model.capabilities and BITS_PER_BYTE in golden.signatures:
                yield _Look(cell, items, only_likelihood=True)
        for cell, golden in recorded:
            items = early_look.items_to_look_at(gate, golden)
            cheap = cell.benchmark.writes_text and not cell.benchmark.needs_judge
            if cheap and 2 * items <= min(limit or golden.n, golden.n):
                yield _Look(cell, items, only_likelihood=False)

    @cached_property
    def _files(self) -> DataFiles:
        return files_for(self._plan.suite, self._plan.golden)

    def _is_undecided(self, evaluated: Evaluated) -> bool:
        checks = self._plan.gate.judge(*evaluated).outcome.checks
        return any(check.status == "unproven" for check in checks)


@contextmanager
def _telling_no_text() -> Iterator[None]:
    """Any other error's message may quote an item, and pytest prints each frame's arguments."""
    try:
        yield
    except GlotgateError as error:
        raise withheld(error) from None
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise GlotgateError(
            f"{type(error).__name__} at {PurePath(place.filename).name}, line {place.lineno}. "
            "Its message is withheld, since the cell is confidential."
        ) from None
