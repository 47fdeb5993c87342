"""The `model` fixture, and the result that a test asserts on."""

from dataclasses import dataclass, field

from glotgate.errors import GlotgateError
from glotgate.models.engine import EngineAddress, connect
from glotgate.pipeline.evaluating import Evaluator
from glotgate.pipeline.plan import Plan
from glotgate.report import results
from glotgate.tasks.base import Cell
from glotgate.verdict.cell import Judgement
from glotgate.verdict.outcomes import CellOutcome


@dataclass(frozen=True)
class Result:
    """An evaluated cell. It equals the `golden` fixture unless the gate finds it worse."""

    id: str
    n: int
    metrics: dict[str, float]
    _outcome: CellOutcome = field(repr=False)

    @property
    def meets_thresholds(self) -> bool:
        """Whether the floors and hard limits of `glotgate.toml` hold."""
        limits = [check for check in self._outcome.checks if check.kind in ("floor", "max_drop")]
        return not any(check.blocks for check in limits)


class GatedModel:
    """The model under test, as one test sees it."""

    def __init__(
        self, plan: Plan, evaluator: Evaluator, address: EngineAddress, cell: Cell
    ) -> None:
        self._plan, self._evaluator, self._address, self._cell = plan, evaluator, address, cell
        self._judgement: Judgement | None = None

    def evaluate(self, cell: Cell) -> Result:
        if cell != self._cell:
            raise GlotgateError("A test evaluates its own cell. Change settings in glotgate.toml.")
        if self._judgement is None:
            confidential = not self._plan.suite.store_outputs(cell)
            with connect(self._address, cell.id, confidential) as models:
                record, run = self._evaluator.evaluate(cell, models)
            results.write_cell(self._plan.results, record, run)
            self._judgement = self._plan.gate.judge(record, run)
        outcome = self._judgement.outcome
        return Result(outcome.id, outcome.n, dict(outcome.metrics), outcome)
