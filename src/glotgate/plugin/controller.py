"""The session's hooks in the main pytest process: it has the driver start and end the run."""

import signal
import sys
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import Any

import pytest

from glotgate.errors import GlotgateError, some
from glotgate.golden.record_set import RecordSet
from glotgate.models.engine import EngineProcess
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import STDOUT, Run
from glotgate.pipeline.selection import ADD_TESTS
from glotgate.plugin import reports
from glotgate.plugin.claim import claim, results_named
from glotgate.plugin.options import alert_targets
from glotgate.plugin.printing import ClosingSection
from glotgate.plugin.record_command import accept_command, record_command
from glotgate.plugin.shared_folder import SharedFolder
from glotgate.report import alerts, results, terminal
from glotgate.report.advice import Commands
from glotgate.report.folder import VERDICT_FILES, manifest_of
from glotgate.verdict.decision import RunFacts
from glotgate.verdict.outcomes import RunOutcome
from glotgate.verdict.policy import Policy


class _LostError(Exception):
    """Ends the loop over the tests, under `--fail-fast`."""


def report_false_start(config: pytest.Config, reason: str) -> None:
    """Say in the results folder why a run could not even start."""
    facts = RunFacts(suite=config.option.suite or "unknown", troubles=[reason])
    decision = Decision(RecordSet(), RecordSet(), Policy(), facts)
    folder = results_named(config)
    claim(config, folder)
    # Records and items stay: the cause may be that the golden is in this folder.
    manifest_of(folder).require_free(VERDICT_FILES)
    decision.publish(folder, None)
    alerts.notify(decision.outcome, alert_targets(config))


class Controller:
    def __init__(
        self,
        config: pytest.Config,
        plan: Plan,
        shared: SharedFolder,
        running: ExitStack,
        ahead: EngineProcess | None,
    ) -> None:
        """`running` is closed when the run ends. `ahead` is from `head_start`."""
        self._config = config
        self._plan = plan
        self._shared = shared
        self._run: Run | None = None
        self._may_write = False
        # Those that end the run. Some are seen before it is known to be a gate's.
        self._troubles: list[str] = []
        self._running, self._ahead = running, ahead
        self._outcome: RunOutcome | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._shared.invite(node.workerinput)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._start()

    @pytest.hookimpl(specname="pytest_runtestloop", tryfirst=True)
    def pytest_runtestloop_without_xdist(self) -> None:
        if not self._config.pluginmanager.has_plugin("dsession"):
            self._start()

    @property
    def _expects_verdict(self) -> bool:
        """With these options the user expects one, even if no eval could be collected."""
        options = self._plan.options
        return bool(options.model or options.baseline or options.suite or options.release)

    def _start(self) -> None:
        plan = self._plan
        selected = self._shared.announced()
        if self._run or (selected is None and not self._expects_verdict):
            return
        run = self._run = Run(plan, selected or [], self._ahead)
        claim(self._config, plan.results)
        results.begin(plan.results, run.decision().outcome, selected or ())
        self._may_write = True
        usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
        self._running.callback(signal.signal, signal.SIGTERM, usual)

        if self._troubles:
            raise GlotgateError(self._troubles.pop(0))
        alerts.check_targets(alert_targets(self._config))
        run.troubles += self._untested(run)
        run.prepare(all_data=False, say=self._say)
        self._shared.withdraw(run.data.lacking)
        sys.stdout.flush()
        self._running.enter_context(run.loaded(address=self._shared.address, progress=STDOUT))
        if run.stop_if_lost():
            raise _LostError

    def _untested(self, run: Run) -> list[str]:
        """Cells that are missing although the user asked for all of them."""
        given, ran = vars(self._config.option), {cell.id for cell in run.cells}
        filters = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob", "lf", "stepwise")
        if any(map(given.get, filters)) or any(".py" in each for each in self._config.args):
            return []
        missing = [cell.id for cell in self._plan.cells if cell.id not in ran]
        return [f"No test runs {some(missing)}. {ADD_TESTS}"] if missing else []

    def _say(self, line: str) -> None:
        if reporter := self._config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(line)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._troubles.append(f"{report.nodeid or 'The tests'} could not be collected.")

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, error: object) -> None:
        if error:
            self._troubles.append(f"A pytest worker died: {error}.")

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._run is None or self._outcome:
            return
        if reports.has_ending(report):
            self._run.add(*reports.ending_of(report))
        elif report.failed and report.when in ("setup", "call", "teardown"):
            self._run.troubles.append(f"{report.nodeid} did not pass.")
        # xdist reports a dead worker's test in a phase of its own.
        if report.when not in ("setup", "call"):
            if self._troubles:
                raise GlotgateError(self._troubles.pop(0))
            if death := self._run.engine_death:
                raise GlotgateError(death)
            if self._run.stop_if_lost():
                raise _LostError

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            return (yield)
        except _LostError:
            return True
        except GlotgateError as error:
            self._troubles.insert(0, str(error))
            return True
        except BaseException as error:
            stopped = str(error) or "interrupted"
            self._troubles.append(f"The run was stopped before its end ({stopped}).")
            raise
        finally:
            if self._run:
                self._conclude(session, self._run)

    def _conclude(self, session: pytest.Session, run: Run) -> None:
        plan, options = self._plan, self._plan.options
        self._running.close()
        run.troubles += self._troubles
        decision = run.decision()
        notes: list[str] = []
        if options.recording and decision.outcome.cells:
            try:
                offered = RecordSet.open(self._shared.staged).cells
                notes += decision.record_golden(plan.golden_folder, offered)
            except GlotgateError as error:
                decision = decision.troubled(str(error))
        record = record_command(self._config, decision.outcome, decision.old)
        command = Commands(None if options.baseline else record, accept_command(options))
        if self._may_write:
            try:
                decision.publish(plan.results, command)
                notes.append(f"Results: {plan.results}")
            except GlotgateError as error:
                decision = decision.troubled(str(error))
        outcome = self._outcome = decision.outcome
        notes += alerts.notify(outcome, alert_targets(self._config))
        lines = terminal.closing_lines(outcome, command, notes)
        self._config.pluginmanager.register(ClosingSection(outcome.verdict, lines))
        reports.emit_release_gate(session, outcome, lines)

    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        ours = reports.has_ending(report) or report.nodeid == reports.RELEASE_GATE
        if report.failed and ours and report.when != "call":
            return "error", "I", "INCOMPLETE"
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._run and session.exitstatus and self._expects_verdict:
            with suppress(GlotgateError):
                report_false_start(self._config, "pytest stopped before any cell was selected.")
        passed = self._outcome is not None and self._outcome.verdict == "pass"
        if self._run and not passed and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
