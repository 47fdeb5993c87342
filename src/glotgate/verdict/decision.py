"""The one way to a verdict: records and a policy go in. Nothing amends the result."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from glotgate.errors import GlotgateError, some
from glotgate.golden.model import ModelSummary
from glotgate.golden.record_set import RecordSet
from glotgate.tasks.base import CellRun
from glotgate.verdict import coverage, declared
from glotgate.verdict.cell import Gate, Judgement
from glotgate.verdict.change import change_between
from glotgate.verdict.idle_rules import idle_rules
from glotgate.verdict.outcomes import (
    CellOutcome,
    DeclaredDifference,
    RunOutcome,
    Verdict,
    now,
    verdict_of,
    worst,
)
from glotgate.verdict.policy import Policy
from glotgate.verdict.pooled import pooled_checks


class CellName(NamedTuple):
    id: str
    benchmark: str
    language: str


class CellError(NamedTuple):
    """What went wrong around a cell: an error, or an assertion of the user's own."""

    reason: str
    verdict: Verdict = "incomplete"


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """What is known of a run beyond its records."""

    suite: str = ""
    started: str = field(default_factory=now)
    notice: str | None = None
    release: bool = False
    recording: bool = False
    # The ids of all the suite's cells, and those that were to run. Both default to the records'.
    suite_cells: Collection[str] | None = None
    selected: Sequence[CellName] | None = None
    # Of a stored run, which no longer knows the cells that it left out.
    partial: bool = False
    model: ModelSummary | None = None
    model_bytes: int | None = None
    seconds: Mapping[str, float] = field(default_factory=lambda: {"load": 0.0, "inference": 0.0})
    # By cell id: what a record was made from, and what `gate_of` has already made of it.
    runs: Mapping[str, CellRun] = field(default_factory=dict)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    errors: Mapping[str, CellError] = field(default_factory=dict)
    # What ended the run before any weights were loaded.
    refused: Sequence[DeclaredDifference] = ()
    # Why the evidence is not whole.
    troubles: Sequence[str] = ()
    warnings: Sequence[str] = ()


def gate_of(old: RecordSet, policy: Policy, facts: RunFacts) -> Gate:
    """The gate that `decide` uses. Workers take it to judge each cell as it ends."""
    running = facts.suite_cells or ()
    retired = {
        id_ for id_, cell in old.cells.items() if id_ not in running and policy.retires(cell)
    }
    return Gate(old.without(retired), policy, facts.recording)


def decide(new: RecordSet, old: RecordSet, policy: Policy, facts: RunFacts) -> RunOutcome:
    """Is the model of `new` worse than that of `old`?"""
    if facts.refused:
        return _refused(facts)
    selected = facts.selected
    if selected is None:
        selected = [CellName(id_, cell.benchmark, cell.language) for id_, cell in new.cells.items()]
    suite_cells = set(new.cells if facts.suite_cells is None else facts.suite_cells)
    gate = gate_of(old, policy, replace(facts, suite_cells=suite_cells))
    judgements = [_judgement(name, new, gate, facts) for name in selected]
    cells = [judgement.outcome for judgement in judgements]
    pooled = pooled_checks(filter(None, (each.member for each in judgements)), gate)

    model, golden_model = facts.model or new.model, gate.golden.model
    change = None
    if model and golden_model and not facts.recording:
        change = change_between(golden_model, model, policy)
    left_out = suite_cells - {name.id for name in selected}
    dropped = sorted(gate.golden.cells.keys() - suite_cells)
    reasons = list(facts.troubles) or ([] if cells else ["No cell ran."])
    warnings = list(facts.warnings)
    known = {**gate.golden.cells, **new.cells}
    # A stored run does not know its suite's other cells, and the golden does.
    if (whole := set(known) if facts.suite_cells is None else suite_cells) <= known.keys():
        reasons += idle_rules(policy, [known[id_] for id_ in sorted(whole)])
    if dropped:
        (reasons if facts.release else warnings).append(_dropped_cells(dropped, facts.suite))
    if facts.release and not reasons:
        reasons += _against_release(cells, left_out, facts)
    # The sample approves nothing, so it need not be able to refuse every model.
    if facts.recording and not facts.notice:
        warnings += coverage.gaps_once_recorded(new, policy)
    elif change and not facts.notice:
        reasons += filter(None, [change.dispute])
        reasons += coverage.gaps(judgements, pooled, gate, change) if not facts.troubles else ()
    measured = worst([verdict_of(pooled, reasons), *(cell.verdict for cell in cells)])
    declares = declared.compared(new, gate, change, cells)
    reasons += declares.reasons
    not_run = {*left_out, *dropped} - {cell.id for cell in cells}
    untested = [*coverage.untested(cells, not_run, gate, change), *declares.untested]
    return RunOutcome(
        verdict=worst([measured, declares.verdict]),
        suite=facts.suite,
        notice=facts.notice,
        partial=bool(facts.partial or left_out or dropped)
        or any(cell.n < cell.total_items for cell in cells),
        release=facts.release,
        recording=facts.recording,
        change=change.kind if change else None,
        change_source=change.source if change else "inferred",
        change_reason=change.reason if change else None,
        max_loss=policy.max_loss if change else None,
        started=facts.started,
        model=model,
        model_bytes=facts.model_bytes,
        golden_model=golden_model,
        seconds=dict(facts.seconds),
        cells=cells,
        checks=pooled,
        reasons=reasons,
        troubles=list(facts.troubles),
        differences=list(declares.differences),
        causes=declares.causes(measured == "fail"),
        untested=[*model.untested, *untested] if model else [],
        warnings=[*declares.warnings(measured == "fail"), *warnings],
    )


def _refused(facts: RunFacts) -> RunOutcome:
    return RunOutcome(
        verdict="fail",
        suite=facts.suite,
        notice=facts.notice,
        partial=True,
        release=facts.release,
        started=facts.started,
        model=facts.model,
        reasons=[*declared.remedies(facts.refused), *facts.troubles],
        troubles=list(facts.troubles),
        differences=list(facts.refused),
        causes=declared.Declared(facts.refused).causes(cells_failed=False),
        warnings=list(facts.warnings),
    )


def with_error(name: CellName, outcome: CellOutcome | None, error: CellError | None) -> CellOutcome:
    """A cell's outcome together with how its test ended."""
    if outcome is None:
        reason = error.reason if error else "It did not run to its end."
        return CellOutcome(**name._asdict(), verdict="incomplete", reasons=[reason])
    if error is None:
        return outcome
    verdict = worst([outcome.verdict, error.verdict])
    reasons = [*outcome.reasons, error.reason]
    return replace(outcome, verdict=verdict, mishap=error.verdict, reasons=reasons)


def _judgement(name: CellName, new: RecordSet, gate: Gate, facts: RunFacts) -> Judgement:
    judgement, error = facts.judgements.get(name.id), facts.errors.get(name.id)
    try:
        if judgement is None and (record := new.read(name.id)):
            judgement = gate.judge(record, facts.runs.get(name.id))
    except GlotgateError as raised:
        error = CellError(str(raised))
    if judgement is None:
        return Judgement(with_error(name, None, error))
    return replace(judgement, outcome=with_error(name, judgement.outcome, error))


def _dropped_cells(dropped: Sequence[str], suite: str) -> str:
    cells = f"the cell {dropped[0]}" if len(dropped) == 1 else f"{len(dropped):,} cells"
    example = f", such as {dropped[0]}" if len(dropped) > 1 else ""
    return (
        f"The golden has {cells} that the {suite or 'new'} suite does not run{example}. If that is "
        f'meant, remove the golden\'s files or add retired = ["{dropped[0]}"] under [policy].'
    )


def _against_release(
    cells: Sequence[CellOutcome], left_out: Collection[str], facts: RunFacts
) -> Iterator[str]:
    """All that a release adds: the whole of a real suite ran."""
    if facts.notice:
        yield "Sample data approves no release."
    if left_out:
        yield f"A release needs the whole suite, and {min(left_out)} did not run."
    elif limited := [cell.id for cell in cells if cell.n < cell.total_items]:
        yield f"A release needs every item, and only some ran in {some(limited)}."
    elif facts.partial:
        yield "A release needs the whole suite, and this run covered only part of it."
