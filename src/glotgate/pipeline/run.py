"""The driver: it takes one model through a plan's cells, for pytest, Python and the commands."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.model import ModelSummary
from glotgate.golden.record_set import RecordSet
from glotgate.models import engine
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.reading import with_tensors
from glotgate.models.interface import ModelInfo
from glotgate.pipeline.data_check import DataCheck, check_data, files_for
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.declarations import (
    InMemory,
    Reading,
    check_declared,
    has_files,
    model_name,
    read,
)
from glotgate.pipeline.evaluating import Evaluated, Evaluator, cost_of
from glotgate.pipeline.keys import with_keys
from glotgate.pipeline.loading import Loader
from glotgate.pipeline.models import (
    engine_plan,
    require_capabilities,
    summary_of,
    template_warnings,
)
from glotgate.pipeline.plan import Plan, name_of
from glotgate.pipeline.selection import awaiting_judge, check_selection
from glotgate.pipeline.starting import head_start
from glotgate.report.formats import count
from glotgate.report.progress import ProgressPrinter, TimeLeft
from glotgate.verdict.cell import Judgement
from glotgate.verdict.decision import CellError, RunFacts
from glotgate.verdict.description import NO_DATA
from glotgate.verdict.outcomes import DeclaredDifference, worst
from glotgate.verdict.weak_golden import output_warnings

STDOUT, STDERR = 1, 2


class Run:
    """`answer` does it all. pytest calls `prepare` and `loaded`, and its workers `add` cells."""

    def __init__(
        self,
        plan: Plan,
        selected: Collection[str] | None = None,
        ahead: engine.EngineProcess | None = None,
    ) -> None:
        """`ahead` is from `head_start`."""
        self.plan, self._loader = plan, Loader(ahead)
        chosen = None if selected is None else set(selected)
        self.cells = [cell for cell in plan.cells if chosen is None or cell.id in chosen]
        self.data = DataCheck()
        self.model: ModelInfo | None = None
        # Why the evidence is not whole, beyond what the cells say.
        self.troubles: list[str] = []
        self.warnings = list(plan.warnings)
        self.stopped_early = False
        self._declared: Reading | None = None
        self._refused: list[DeclaredDifference] = []
        self._has_workers = True
        self._evaluated: dict[str, Evaluated] = {}
        self._judgements: dict[str, Judgement] = {}
        self._errors: dict[str, CellError] = {}

    def answer(
        self,
        in_memory: InMemory | None = None,
        *,
        progress: int | None = None,
        gating: bool = False,
    ) -> Self:
        """Anything that keeps a cell from being scored raises `GlotgateError`."""
        evaluator, fail_fast = Evaluator(self.plan), self.plan.options.fail_fast
        self._has_workers = False
        with ExitStack() as stack:
            if in_memory is None:
                self._loader.ahead = head_start(self.plan.options, stack)
            self.prepare(in_memory, gating=gating)
            stack.enter_context(self.loaded(in_memory, progress=progress))
            for cell in sorted(self.cells, key=cost_of) if fail_fast else self.cells:
                if self.stop_if_lost():
                    break
                confidential = not self.plan.suite.store_outputs(cell)
                with self._loader.connect(cell.id, confidential) as models:
                    evaluated = self._evaluated[cell.id] = evaluator.evaluate(cell, models)
                if fail_fast:
                    self.add(cell.id, self.plan.gate.judge(*evaluated))
        return self

    def prepare(
        self,
        in_memory: InMemory | None = None,
        *,
        gating: bool = True,
        all_data: bool = True,
        say: Callable[[str], None] | None = None,
    ) -> None:
        """All that comes before the model loads. Without `all_data`, cells may lack their files.

        With `gating`, what the model declares may end the run here.
        """
        plan, options = self.plan, self.plan.options
        check_selection(plan, self.cells)
        baseline, old = None if plan.golden_folder.exists() else plan.baseline, None
        if gating and not options.recording:
            self._declared, old, self._refused = check_declared(
                plan, self.cells, in_memory, baseline.candidate if baseline else None
            )
        if self._refused:
            return
        # Not `plan.golden`, which would stay empty if a baseline is yet to be recorded.
        files = files_for(plan.suite, RecordSet.open(plan.golden_folder))
        self.data = check_data(plan.suite, self.cells, files, options.limit)
        if self.data.trouble and (all_data or options.recording or not self.data.items):
            raise GlotgateError(self.data.trouble)
        self.troubles += filter(None, [self.data.trouble])
        self._errors |= dict.fromkeys(self.data.lacking, CellError(NO_DATA))
        if say:
            say(self.data.size)
        if baseline:
            self._record_baseline(baseline, self.data.items, old)

    @contextmanager
    def loaded(
        self,
        in_memory: InMemory | None = None,
        *,
        address: engine.EngineAddress | None = None,
        progress: int | None = None,
    ) -> Iterator[None]:
        """With the model ready to answer. `progress` is the descriptor to report it on."""
        if self._refused:
            yield
            return
        plan, loader = self.plan, self._loader
        if self._declared is None:
            [self._declared] = read(plan, in_memory)
        if has_files(in_memory) and isinstance(self._declared, Declaration):
            self._declared = with_tensors(self._declared, plan.candidate)
        with ExitStack() as stack:
            model = self._load(stack, in_memory, address, progress)
            if isinstance(self._declared, GlotgateError):
                raise GlotgateError(f"What the model declares cannot be read. {self._declared}")
            if (baseline := plan.baseline) and (
                undecided := Evaluator(plan).short_of_text(self.cells, model, loader.connect)
            ):
                # The two models need not fit in memory together.
                stack.close()
                recording = replace(baseline.options, recording=True)
                self._record_baseline(replace(baseline, options=recording), undecided)
                model = self._load(stack, in_memory, address, progress)
            if plan.options.fail_fast and (
                judgement := Evaluator(plan).look_early(self.cells, model, loader.connect)
            ):
                self.add(judgement.outcome.id, judgement)
            yield

    @property
    def engine_death(self) -> str | None:
        return self._loader.process.died if self._loader.process else None

    def add(self, id_: str, judgement: Judgement | None, error: CellError | None = None) -> None:
        """Where several tests ran one cell, the worst error stands."""
        if judgement:
            self._judgements[id_] = judgement
        earlier = self._errors.get(id_)
        if error and (not earlier or worst([earlier.verdict, error.verdict]) != earlier.verdict):
            self._errors[id_] = error

    def has_ended(self, id_: str) -> bool:
        return id_ in self._judgements or id_ in self._errors or id_ in self._evaluated

    def stop_if_lost(self) -> bool:
        """Under `--fail-fast`: one failed cell fails the run, whatever the others would say."""
        failed = any(each.outcome.verdict == "fail" for each in self._judgements.values())
        self.stopped_early = self.plan.options.fail_fast and failed
        return self.stopped_early or bool(self._refused)

    def decision(self) -> Decision:
        """Against the plan's own golden, once no more cells will come."""
        plan, facts = self.plan, self.facts
        try:
            new, old = (self.records, plan.golden) if facts.selected else (RecordSet(), RecordSet())
        except GlotgateError as error:
            return Decision(RecordSet(), RecordSet(), plan.policy, facts).troubled(str(error))
        return Decision(new, old, plan.policy, facts, plan.options)

    @property
    def records(self) -> RecordSet:
        if self._has_workers and self._judgements:
            # pytest's workers write theirs, and those that were stopped may be writing others.
            plan = self.plan
            written = with_keys(RecordSet.open(plan.records), plan.suite, plan.project.benchmarks)
            records = written.without(written.cells.keys() - self._judgements.keys())
        else:
            records = RecordSet.of(each.record for each in self._evaluated.values())
        return records.declaring(
            self._declared if isinstance(self._declared, Declaration) else None
        )

    @property
    def facts(self) -> RunFacts:
        if self._refused:
            unloaded = ModelSummary(name=model_name(self.plan.candidate), identity={})
            return replace(
                self.plan.facts, model=unloaded, refused=self._refused, troubles=self.troubles
            )
        status, model = self._loader.status(), self.model
        done = [cell for cell in self.cells if self.has_ended(cell.id)]
        troubles = list(self.troubles)
        if self.stopped_early:
            skipped = count(len(self.cells) - len(done), "other cell")
            troubles.append(f"--fail-fast ended the run once it had failed; {skipped} did not run.")
        warnings = [*status.warnings, *(model.warnings if model else ()), *self.warnings]
        if waiting := awaiting_judge(self.plan, self.cells):
            warnings.append(f"Left out for want of a --judge: {count(waiting, 'cell')}.")
        judged = (cell.benchmark.needs_judge or cell.benchmark.takes_judge for cell in self.cells)
        if self.plan.options.judge and not any(judged):
            warnings.append('--judge was not used. Of your own kinds, only "prompts" is judged.')
        shown = self.cells if done and not self.stopped_early else done
        return replace(
            self.plan.facts,
            selected=[name_of(cell) for cell in shown],
            model=summary_of(model) if model else None,
            model_bytes=model.size_bytes if model else None,
            seconds={"load": status.load_seconds, "inference": status.inference_seconds},
            runs={id_: each.run for id_, each in self._evaluated.items()},
            judgements=self._judgements,
            errors=self._errors,
            troubles=troubles,
            warnings=list(dict.fromkeys(warnings)),
        )

    def stand_in_for_golden(self) -> list[str]:
        """Store the answers as the plan's golden, and return what recording would warn of."""
        update.commit(self.plan.golden_folder, self.records, self._evaluated)
        return [
            f"{warning} ({id_})"
            for id_, evaluated in self._evaluated.items()
            for warning in output_warnings(*evaluated)
        ]

    def check_model(self, model: ModelInfo) -> None:
        """Refuse, before any cell runs, a model that cannot do what is asked."""
        plan, self.model = self.plan, model
        cells = [plan.as_asked(cell, model) for cell in self.cells]
        require_capabilities(model, cells)
        self.warnings += template_warnings(model, cells)
        if plan.options.recording:
            ids = [cell.id for cell in cells]
            if reason := update.refusal(plan.gate.golden, model, ids, plan.options.limit):
                raise GlotgateError(reason)
        elif (
            plan.options.baseline and (old := plan.golden.model) and old.identity == model.identity
        ):
            self.warnings.append("The model is a copy of the baseline, so nothing new was tested.")

    def _load(
        self,
        stack: ExitStack,
        in_memory: InMemory | None,
        address: engine.EngineAddress | None,
        progress: int | None,
    ) -> ModelInfo:
        loader, wanted = self._loader, engine_plan(self.plan.options, self.plan.suite, self.cells)
        if in_memory:
            model = loader.borrow(stack, wanted, in_memory)
        else:
            model = loader.start(stack, wanted, address)
        self.check_model(model)
        if progress and loader.process:
            time_left = TimeLeft(self.cells, self.data.items, self.has_ended)
            printer = ProgressPrinter(loader.process, time_left, progress, model.name)
            printer.start()
            stack.callback(printer.stop)
        return model

    def _record_baseline(
        self, baseline: Plan, cells: Collection[str], declared: Reading | None = None
    ) -> None:
        run = Run(baseline, cells)
        run._declared = declared
        try:
            run.answer(progress=STDERR)
        except GlotgateError as error:
            raise GlotgateError(
                f"The baseline {baseline.options.model} could not be run. {error}"
            ) from error
        self.warnings += [f"In the baseline: {each}" for each in run.stand_in_for_golden()]


def gated(plan: Plan, in_memory: InMemory | None = None, progress: int | None = None) -> Decision:
    """For one model of several. One that cannot be run is `incomplete`, and the others go on."""
    try:
        return Run(plan).answer(in_memory, progress=progress, gating=True).decision()
    except GlotgateError as error:
        return Decision.refused(plan, str(error))
