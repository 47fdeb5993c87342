"""One run of the gate: what it refuses at the start, what it gathers, and how it ends."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.models.engine import Status
from glotgate.models.interface import ModelInfo, Models
from glotgate.pipeline.concluding import Case
from glotgate.pipeline.data_check import files_for, require_data
from glotgate.pipeline.evaluating import Evaluator
from glotgate.pipeline.models import require_capabilities, template_warnings
from glotgate.pipeline.plan import Plan, name_of
from glotgate.report.phrasing import count
from glotgate.verdict.cell import Judgement
from glotgate.verdict.decision import Mishap, RunFacts
from glotgate.verdict.outcomes import ModelSummary, worst

ADD_TESTS = "If a benchmark has no test there, `glotgate init .` adds one."
_SAME_MODEL = "The baseline and the candidate are the same model, so nothing new was tested."


class Run:
    def __init__(self, plan: Plan, selected: Collection[str]) -> None:
        self.plan = plan
        chosen = set(selected)
        self.cells = [cell for cell in plan.cells if cell.id in chosen]
        self._left_out = [cell for cell in plan.suite.cells if cell.id not in chosen]
        self.model: ModelInfo | None = None
        self.judgements: dict[str, Judgement] = {}
        self.mishaps: dict[str, Mishap] = {}
        # Why the evidence is not whole, beyond what the cells say.
        self.troubles: list[str] = []
        self.warnings = list(plan.warnings)
        self.stopped_early = False

    def check_selection(self) -> None:
        """Refuse, before any model is loaded, a run that could never pass."""
        plan, options = self.plan, self.plan.options
        if not self.cells:
            judge = " Its cells need a --judge." if self._lacks_only_judge else ""
            raise GlotgateError(f"No cell of the {plan.suite.name} suite was selected.{judge}")
        if options.release and (reason := self._why_no_release()):
            raise GlotgateError(f"--release refuses this run: {reason}")
        if options.fail_fast and options.recording:
            raise GlotgateError("A recording needs every cell. Drop --fail-fast.")
        if (data := plan.suite.data) and not data.is_dir():
            raise GlotgateError(f"The data folder {data} does not exist.")
        if not options.recording and not options.baseline:
            plan.referee.golden.require_one_model()

    def check_data(self) -> dict[str, int]:
        """Download and read all the cells' data, so that no model is loaded in vain."""
        plan = self.plan
        # Not `plan.golden`, which would stay empty if a baseline is yet to be recorded.
        files = files_for(plan.suite, RecordSet.open(plan.golden_folder))
        return require_data(plan.suite, self.cells, files, plan.options.limit)

    def check_model(self, model: ModelInfo) -> None:
        """Refuse, before any cell runs, a model that cannot do what is asked."""
        self.model = model
        require_capabilities(model, self.cells)
        if self.plan.options.recording:
            golden, ids = self.plan.referee.golden, [cell.id for cell in self.cells]
            if reason := update.refusal(golden, model, ids, self.plan.options.limit):
                raise GlotgateError(reason)

    def add(self, cell_id: str, judgement: Judgement | None, mishap: Mishap | None = None) -> None:
        """Where several tests ran one cell, the worst mishap stands."""
        if judgement:
            self.judgements[cell_id] = judgement
        earlier = self.mishaps.get(cell_id)
        if mishap and (not earlier or worst([earlier.verdict, mishap.verdict]) != earlier.verdict):
            self.mishaps[cell_id] = mishap

    def has_ended(self, cell_id: str) -> bool:
        return cell_id in self.judgements or cell_id in self.mishaps

    def look_early(self, models: Models) -> None:
        if judgement := Evaluator(self.plan).look_early(self.cells, models):
            self.add(judgement.outcome.id, judgement)

    def stop_if_lost(self) -> bool:
        """Under `--fail-fast`: one failed cell fails the run, whatever the others would say."""
        failed = any(each.outcome.verdict == "fail" for each in self.judgements.values())
        self.stopped_early = self.plan.options.fail_fast and failed
        return self.stopped_early

    def case(self, status: Status) -> Case:
        """What is to be decided from the records in the results folder, once no more will come."""
        facts, new, old = self.facts(status), RecordSet(), RecordSet()
        try:
            if facts.selected:
                old = self.plan.golden
                # Workers that were stopped may still be writing other cells.
                new = RecordSet.open(self.plan.records)
                new = new.without(new.cells.keys() - self.judgements.keys())
        except GlotgateError as error:
            facts = replace(facts, troubles=[*facts.troubles, str(error)])
        return Case(new, old, self.plan.policy, facts)

    def facts(self, status: Status, ended: Collection[str] = ()) -> RunFacts:
        """`ended` names cells that ran, and are yet to be judged."""
        ids = {*ended, *self.judgements, *self.mishaps}
        done = [cell for cell in self.cells if cell.id in ids]
        troubles = list(self.troubles)
        if self.stopped_early:
            skipped = count(len(self.cells) - len(done), "other cell")
            troubles.append(f"--fail-fast ended the run once it had failed; {skipped} did not run.")
        shown = self.cells if done and not self.stopped_early else done
        return replace(
            self._known(status),
            selected=[name_of(cell) for cell in shown],
            judgements=self.judgements,
            mishaps=self.mishaps,
            troubles=troubles,
        )

    def _known(self, status: Status) -> RunFacts:
        """What holds however the cells went."""
        model = self.model
        warnings = [*status.warnings, *(model.warnings if model else ()), *self.warnings]
        if self._lacks_only_judge:
            warnings.append(
                f"Left out for want of a --judge: {count(len(self._left_out), 'cell')}."
            )
        if self.plan.options.recording:
            warnings += self.recording_warnings()
        if self.plan.options.baseline and model and self.plan.golden.model:
            warnings += [_SAME_MODEL] * (self.plan.golden.model.identity == model.identity)
        return replace(
            self.plan.facts,
            model=summary_of(model) if model else None,
            model_bytes=model.size_bytes if model else None,
            seconds={"load": status.load_seconds, "inference": status.inference_seconds},
            warnings=list(dict.fromkeys(warnings)),
        )

    def recording_warnings(self) -> Sequence[str]:
        return list(template_warnings(self.model, self.cells)) if self.model else []

    @property
    def _lacks_only_judge(self) -> bool:
        judged = [cell.benchmark.needs_judge for cell in self._left_out]
        return bool(judged) and all(judged) and not self.plan.options.judge

    def _why_no_release(self) -> str | None:
        if self.plan.suite.notice:
            return "sample data approves nothing. Choose a real --suite, on real data."
        if self.plan.options.recording:
            return "recording compares nothing. Drop --snapshot-update or --release."
        if not self._left_out:
            return None
        remedy = f"Run all of evals/, without --lang, -k or --lf. {ADD_TESTS}"
        left_out = f"{count(len(self._left_out), 'cell')}, such as {self._left_out[0].id}"
        return (
            f"it leaves out {left_out}. {'Give a --judge.' if self._lacks_only_judge else remedy}"
        )


def summary_of(model: ModelInfo) -> ModelSummary:
    return ModelSummary(name=model.name, identity=dict(model.identity), runtime=dict(model.runtime))
