"""Runs and goldens on disk, and the changes between two of them."""

from dataclasses import dataclass, replace
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.golden.logs.reading import Logs, find_logs, read_logs, tool_of
from glotgate.golden.record import Header
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.keys import with_keys
from glotgate.report import queries
from glotgate.report.comparison import CellChange, Comparison
from glotgate.report.folder import PAGE, RECORDS, RESULTS, UNFINISHED
from glotgate.report.reading import read
from glotgate.settings import Project
from glotgate.suites.suite import SAMPLE_NOTICE
from glotgate.tasks.foreign import TOOLS
from glotgate.verdict.decision import CellError, CellName, RunFacts, decide
from glotgate.verdict.outcomes import CellOutcome, RunOutcome, Verdict
from glotgate.verdict.policy import Policy, SuitePolicyTable


@dataclass(frozen=True)
class StoredRun:
    records: RecordSet
    # None for a golden.
    outcome: RunOutcome | None = None
    logs: Logs | None = None

    @property
    def suite(self) -> str:
        """A golden's folder is named for its suite, unless the user chose another."""
        if tool := self.logs.tool if self.logs else tool_of(self.records):
            return tool
        folder = self.records.folder
        return self.outcome.suite if self.outcome else folder.resolve().name if folder else ""

    @property
    def notice(self) -> str | None:
        if self.outcome:
            return self.outcome.notice
        return SAMPLE_NOTICE if _is_of_sample_data(self.records) else None

    @property
    def failed_early(self) -> bool:
        """On an early look, or for what the model declares. Neither leaves a record."""
        if not self.outcome or self.outcome.verdict != "fail" or self.records.cells:
            return False
        # A run with any other cell had records, and has lost them.
        return all(cell.verdict == "fail" for cell in self.outcome.cells)

    def opened_in(self, project: Project, data: Path | None) -> "StoredRun":
        """Able to read its confidential cells, with the project's data or that of `--data`."""
        if all(cell.store_outputs for cell in self.records.cells.values()):
            return self
        suite = project.suite(self.suite if self.suite in project.suite_names else None)
        records = with_keys(self.records, suite.with_data(data, False), project.benchmarks)
        return replace(self, records=records)

    def policy_in(self, project: Project) -> Policy:
        """A run keeps the `change` that it was told."""
        known = [*project.suite_names, *TOOLS]
        if not self.outcome and project.policy.suite and self.suite not in known:
            raise GlotgateError(
                f"The policy has rules for some suites, and {self.records.folder} does not say "
                "which is its own. Name the folder after its suite, or give a run's results."
            )
        policy, run = project.policy.for_suite(self.suite), self.outcome
        if run is None or run.change_source == "inferred":
            return policy
        if run.change_source == "flag":
            return policy.with_change(run.change, run.max_loss)
        return replace(policy, tables=(*policy.tables, SuitePolicyTable(change=run.change)))

    @property
    def facts(self) -> RunFacts:
        """For judging it again. What a run left undone, it has still left undone."""
        facts = RunFacts(suite=self.suite, notice=self.notice)
        if logs := self.logs:
            return replace(
                facts,
                selected=[CellName(id_, logs.tool, code) for id_, code in logs.languages.items()],
                errors={id_: CellError(reason) for id_, reason in logs.lacking.items()},
                warnings=logs.notes,
            )
        if self.outcome is None:
            return facts
        run = self.outcome
        return replace(
            facts,
            selected=[CellName(cell.id, cell.benchmark, cell.language) for cell in run.cells],
            partial=run.partial,
            model=run.model,
            model_bytes=run.model_bytes,
            errors={cell.id: error for cell in run.cells if (error := _error_of(cell))},
            troubles=run.troubles or ([] if run.cells else [UNFINISHED]),
        )


def with_tasks_owed(facts: RunFacts, new: RecordSet, old: StoredRun, policy: Policy) -> RunFacts:
    """Logs have no suite, so every task that the old side has is owed, and must be whole there."""
    recorded = (CellName(id_, cell.benchmark, cell.language) for id_, cell in new.cells.items())
    selected = {name.id: name for name in facts.selected or recorded}
    errors = dict(facts.errors)
    for id_, cell in old.records.cells.items():
        if id_ not in selected and not policy.retires(cell):
            selected[id_] = CellName(id_, cell.benchmark, cell.language)
            errors[id_] = CellError(
                "The new logs lack this task. Run it or, if it is meant to go, name it in the "
                "policy's `retired`."
            )
    for name in (old.facts.selected or ()) if old.logs else ():
        if error := old.facts.errors.get(name.id):
            selected.setdefault(name.id, name)
            errors.setdefault(name.id, CellError(f"In the old logs: {error.reason}"))
    return replace(facts, selected=list(selected.values()), errors=errors)


def _error_of(cell: CellOutcome) -> CellError | None:
    # The first release did not mark a failed assertion, which is a failure with no failed check.
    asserted = cell.verdict == "fail" and not queries.blocking(cell.checks)
    verdict: Verdict | None = "fail" if asserted else cell.mishap
    return CellError("".join(cell.reasons[-1:]), verdict) if verdict else None


def open_stored(
    path: Path, project: Project | None = None, *, needs_records: bool = True
) -> StoredRun:
    if not path.exists():
        raise GlotgateError(f"{path} does not exist. Give a results folder or a golden's folder.")
    if path.name in (RESULTS, RECORDS) and (path.parent / RESULTS).is_file():
        path = path.parent
    if (path / RESULTS).is_file():
        stored = StoredRun(RecordSet.open(path / RECORDS), read(path))
    elif found := find_logs(path):
        chosen = (project.task_languages, project.score_directions) if project else ({}, {})
        logs = read_logs(found, *chosen, project.confidential_tasks if project else ())
        return StoredRun(logs.records, logs=logs)
    else:
        stored = StoredRun(RecordSet.open(path))
    if stored.failed_early and needs_records:
        raise GlotgateError(
            f"The run in {path} failed before any cell had run whole, so it has no records to "
            f"compare. Its {PAGE} says why."
        )
    if not (stored.records.cells or stored.failed_early):
        raise GlotgateError(
            f"{path} holds no recorded cell. Give a results folder with its {RECORDS}/, "
            "one suite's golden, such as golden/african, or the logs of lm-eval or Inspect."
        )
    stored.records.require_one_model()
    return stored


def _is_of_sample_data(golden: RecordSet) -> bool:
    """A golden does not name its suite, but its items give it away wherever it is kept."""
    sample = RecordSet.open(bundled("golden") / "sample")
    for cell in sorted(golden.cells.keys() & sample.cells.keys())[:1]:
        records = filter(None, (golden.read(cell), sample.read(cell)))
        own, bundled_items = ({item["data"] for item in record.items} for record in records)
        return bool(own) and own <= bundled_items
    return False


def compare(
    old: StoredRun, new: StoredRun, policy: Policy, metric: str | None = None
) -> Comparison:
    """On the metric that each cell is gated on, unless `metric` names another."""
    before, after = old.records.cells, new.records.cells
    ran = {cell.id: cell.primary for run in (old, new) if run.outcome for cell in run.outcome.cells}
    metrics = {
        id_: metric or policy.named_metric(cell) or ran.get(id_) or cell.primary
        for id_, cell in after.items()
    }
    reasons = dict.fromkeys(before.keys() - after.keys(), "only in the old run")
    for id_, cell in after.items():
        if id_ not in before:
            reasons[id_] = "only in the new run"
        elif metrics[id_] not in cell.signatures.keys() & before[id_].signatures.keys():
            reasons[id_] = f"{metrics[id_]} was not scored in both runs"
    for side in (old, new):
        lacking = side.logs.lacking.items() if side.logs else ()
        reasons |= {id_: why.rstrip(".") for id_, why in lacking if id_ not in side.records.cells}
    policy = replace(policy, metrics=metrics, waivers=())
    outcome = decide(new.records.without(reasons), old.records, policy, RunFacts())
    found = {cell.id: _change(cell, before[cell.id]) for cell in outcome.cells}
    reasons |= {id_: each for id_, each in found.items() if isinstance(each, str)}
    changes = [each for _, each in sorted(found.items()) if isinstance(each, CellChange)]
    models = [run.records.model for run in (old, new)]
    old_model, new_model = (model.name if model else "no model" for model in models)
    notes = [note for side in (old, new) if side.logs for note in side.logs.notes]
    return Comparison(
        old_model=old_model,
        new_model=new_model,
        notices=list(dict.fromkeys(filter(None, (old.notice, new.notice, *notes)))),
        changes=sorted(changes, key=lambda change: -change.gain),
        not_comparable=dict(sorted(reasons.items())),
    )


def _change(cell: CellOutcome, old: Header) -> CellChange | str:
    """The change on the items that both runs have, or the reason that there is none."""
    check = queries.main_check(cell)
    if check is None or check.old is None:
        return [*cell.mismatches, *cell.reasons, *cell.warnings, "it was not asked"][0]
    if cell.compared < cell.n and old.n == old.total_items:
        return "other data: the items differ"
    return CellChange(
        cell=cell.id,
        language=cell.language,
        metric=check.metric,
        n=cell.compared,
        old=check.old,
        new=check.new,
        interval=check.interval,
    )
