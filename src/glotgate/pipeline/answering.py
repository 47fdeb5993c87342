"""Having one model answer a run's cells, in one call and with no pytest."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from glotgate.golden.record_set import RecordSet
from glotgate.models import engine
from glotgate.models.interface import ModelInfo, Models
from glotgate.pipeline.concluding import Case
from glotgate.pipeline.evaluating import Evaluated, Evaluator, cost_of
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run
from glotgate.report.progress import ProgressPrinter, TimeLeft
from glotgate.verdict.decision import RunFacts
from glotgate.verdict.weak_golden import output_warnings


class InMemory(NamedTuple):
    model: object
    tokenizer: object


class Answered(NamedTuple):
    run: Run
    records: RecordSet
    facts: RunFacts

    @property
    def case(self) -> Case:
        """Against the plan's own golden."""
        return Case(self.records, self.run.plan.golden, self.run.plan.policy, self.facts)

    @property
    def asking_warnings(self) -> list[str]:
        """What recording would say of how the model is asked, where it stands in for a golden."""
        warnings = list(self.run.recording_warnings())
        for record in filter(None, map(self.records.read, self.records.cells)):
            found = output_warnings(record, self.facts.runs[record.header.id])
            warnings += [f"{warning} ({record.header.id})" for warning in found]
        return warnings


def answer(plan: Plan, in_memory: InMemory | None = None, *, progress: bool = False) -> Answered:
    """Anything that keeps a cell from being scored raises `GlotgateError`.

    With `progress`, a model that the engine loads reports it on the standard error.
    """
    run = Run(plan, [cell.id for cell in plan.cells])
    run.check_selection()
    wanted = engine_plan(plan.options, plan.suite, run.cells)
    items = run.check_data()
    evaluated: dict[str, Evaluated] = {}
    time_left = TimeLeft(run.cells, items, evaluated.__contains__) if progress else None
    started = time.monotonic()
    with _borrowed(wanted, in_memory) if in_memory else _loaded(wanted, time_left) as opened:
        loaded = time.monotonic()
        run.check_model(opened.info)
        evaluated.update(_evaluated(run, opened))
        facts = replace(
            run.facts(opened.status(), ended=evaluated),
            seconds={"load": loaded - started, "inference": time.monotonic() - loaded},
            runs={id_: each.run for id_, each in evaluated.items()},
        )
    return Answered(run, RecordSet.of(each.record for each in evaluated.values()), facts)


class _Opened(NamedTuple):
    info: ModelInfo
    # Takes the label under which its progress is shown.
    connect: Callable[[str], AbstractContextManager[Models]]
    status: Callable[[], engine.Status]


def _evaluated(run: Run, opened: _Opened) -> Iterator[tuple[str, Evaluated]]:
    evaluator, fail_fast = Evaluator(run.plan), run.plan.options.fail_fast
    if fail_fast:
        with opened.connect("early look") as models:
            run.look_early(models)
    for cell in sorted(run.cells, key=cost_of) if fail_fast else run.cells:
        if run.stop_if_lost():
            return
        with opened.connect(cell.id) as models:
            evaluated = evaluator.evaluate(cell, models)
        if fail_fast:
            run.add(cell.id, run.plan.referee.judge(*evaluated))
        yield cell.id, evaluated


@contextmanager
def _borrowed(plan: engine.EnginePlan, in_memory: InMemory) -> Iterator[_Opened]:
    with engine.in_process(*in_memory, plan) as models:
        status = engine.Status(warnings=models.judge.info.warnings if models.judge else ())
        yield _Opened(models.candidate.info, lambda _: nullcontext(models), lambda: status)


@contextmanager
def _loaded(plan: engine.EnginePlan, time_left: TimeLeft | None) -> Iterator[_Opened]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="glotgate-"))
        address = engine.EngineAddress.within(Path(folder))
        process = engine.EngineProcess(address, plan)
        stack.callback(process.close)
        info = process.wait_until_ready()
        if time_left:
            printer = ProgressPrinter(process, time_left, descriptor=2)
            printer.start()
            stack.callback(printer.stop)
        yield _Opened(info, partial(engine.connect, address), process.status)
