"""Collecting and running cells, in each xdist worker or in a plain pytest process."""

from collections.abc import Generator, Iterator
from typing import Any

import pytest
from syrupy.assertion import SnapshotAssertion

from glotgate.errors import GlotgateError, unknown
from glotgate.pipeline.evaluating import Evaluator, cost_of
from glotgate.pipeline.plan import Plan, name_of
from glotgate.plugin import reports
from glotgate.plugin.evaluation import GatedModel
from glotgate.plugin.shared_folder import SharedFolder
from glotgate.plugin.snapshot import GoldenExtension
from glotgate.report.terminal import explain
from glotgate.tasks.base import Cell
from glotgate.verdict.decision import CellError, with_error
from glotgate.verdict.outcomes import CellOutcome

MODEL = pytest.StashKey[GatedModel]()


class Worker:
    def __init__(self, plan: Plan, shared: SharedFolder) -> None:
        self._plan = plan
        self._shared = shared
        self._evaluator = Evaluator(plan)
        self._saw_evals = False

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not (marker := metafunc.definition.get_closest_marker("cells")):
            return
        self._saw_evals = True
        project = self._plan.project
        for name in set(marker.args) - project.benchmarks.keys():
            raise unknown("benchmark", name, project.benchmarks)
        names = marker.args or {
            name
            for name in project.benchmarks
            if project.is_own(name)
            or not metafunc.definition.path.with_name(f"test_{name}.py").exists()
        }
        cells = [cell for cell in self._plan.cells if cell.benchmark.id in names]
        ids = [cell.name if len(marker.args) == 1 else cell.id for cell in cells]
        metafunc.parametrize("cell", cells, ids=ids)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """A benchmark that the suite does not use is absent, where pytest would skip it."""
        made = yield
        if not isinstance(made, list):
            return made
        return [item for item in made if _cell_of(item) or not item.get_closest_marker("cells")]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._plan.options.fail_fast:
            items.sort(key=lambda item: cost_of(cell) if (cell := _cell_of(item)) else 0)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._saw_evals:
            cells = filter(None, map(_cell_of, session.items))
            self._shared.announce(list(dict.fromkeys(cell.id for cell in cells)))

    @pytest.fixture
    def model(self, cell: Cell, request: pytest.FixtureRequest) -> GatedModel:
        """The model under test. One engine holds it for all workers."""
        if cell.id in self._shared.lacking_data():
            pytest.skip("its data is missing")
        model = GatedModel(self._plan, self._evaluator, self._shared.address, cell)
        request.node.stash[MODEL] = model
        return model

    @pytest.fixture
    def golden(self, cell: Cell, snapshot: SnapshotAssertion) -> Iterator[SnapshotAssertion]:
        """The approved model's recorded run of this cell."""
        extension = GoldenExtension.for_cell(cell.id, self._plan, self._shared.staged)
        golden = snapshot.use_extension(extension)
        yield golden
        # syrupy's summary would count these, and call a golden updated that is only staged.
        golden.executions.clear()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Make the report say what the gate found, whatever the test did or did not assert."""
        report = yield
        cell = _cell_of(item)
        if cell is None or (call.when != "call" and report.passed):
            return report
        model = item.stash.get(MODEL, None)
        judgement = model._judgement if model else None
        judged = judgement.outcome if judgement else None
        error = _error_of(judged, call.excinfo)
        reports.attach(report, reports.Ending(cell.id, judgement, error))
        outcome = with_error(name_of(cell), judged, error)
        item.user_properties.append(("verdict", outcome.verdict))
        if self._plan.suite.notice:
            item.user_properties.append(("notice", self._plan.suite.notice))
        if outcome.verdict != "pass" and not report.skipped:
            # An exception that the gate's findings do not account for keeps its traceback.
            explained = not (error and call.excinfo) or call.excinfo.errisinstance(GlotgateError)
            reports.mark_failed(report, outcome.verdict, explain(outcome) if explained else None)
        return report


def _cell_of(item: pytest.Item) -> Cell | None:
    callspec = getattr(item, "callspec", None)
    cell = callspec.params.get("cell") if callspec else None
    return cell if isinstance(cell, Cell) and item.get_closest_marker("cells") else None


def _error_of(
    outcome: CellOutcome | None, raised: pytest.ExceptionInfo[Any] | None
) -> CellError | None:
    """What went wrong in the test itself, beyond what the gate found."""
    if raised is None:
        return None if outcome else CellError("The test never called `model.evaluate(cell)`.")
    if outcome is None or not raised.errisinstance(AssertionError):
        return CellError(_describe(raised))
    if outcome.verdict != "pass":
        return None
    said = str(raised.value).partition("\n")[0]
    return CellError(f"The test failed: {said}", "fail")


def _describe(raised: pytest.ExceptionInfo[Any]) -> str:
    if raised.errisinstance(GlotgateError):
        return str(raised.value)
    return f"{raised.typename}: {raised.value}"
