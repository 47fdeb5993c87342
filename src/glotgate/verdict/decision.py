"""The one way to a verdict: records and a policy go in. Nothing amends the result."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from glotgate.errors import GlotgateError
from glotgate.golden.record_set import RecordSet
from glotgate.tasks.base import CellRun
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict.cell import Judgement, Referee, accepted
from glotgate.verdict.limits import is_no_better_than_empty
from glotgate.verdict.outcomes import (
    CellOutcome,
    Check,
    ModelSummary,
    RunOutcome,
    Verdict,
    now,
    verdict_of,
    worst,
)
from glotgate.verdict.policy import Policy
from glotgate.verdict.pooled import pooled_checks
from glotgate.verdict.weak_golden import powerless_warnings

# A model with every answer wrong can score well on these.
_NOT_OF_ANSWERS = {
    "unparsed",
    "inconsistent",
    "unparsed_verdicts",
    "fertility",
    "tokens_vs_english",
}
_POWERLESS = (
    "No check could have failed. Run more items or, if likelihood is all that the cells measure, "
    "say what changed with `change`."
)


class CellName(NamedTuple):
    id: str
    benchmark: str
    language: str


class Mishap(NamedTuple):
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
    # By cell id: what a record was made from, and what `referee_of` has already made of it.
    runs: Mapping[str, CellRun] = field(default_factory=dict)
    judgements: Mapping[str, Judgement] = field(default_factory=dict)
    mishaps: Mapping[str, Mishap] = field(default_factory=dict)
    # Why the evidence is not whole.
    troubles: Sequence[str] = ()
    warnings: Sequence[str] = ()


def referee_of(old: RecordSet, policy: Policy, facts: RunFacts) -> Referee:
    """The referee that `decide` uses. Workers take it to judge each cell as it ends."""
    running = facts.suite_cells or ()
    retired = {
        id_ for id_, cell in old.cells.items() if id_ not in running and policy.retires(cell)
    }
    return Referee(old.without(retired), policy, facts.release, facts.recording)


def decide(new: RecordSet, old: RecordSet, policy: Policy, facts: RunFacts) -> RunOutcome:
    """Is the model of `new` worse than that of `old`?"""
    selected = facts.selected
    if selected is None:
        selected = [CellName(id_, cell.benchmark, cell.language) for id_, cell in new.cells.items()]
    suite_cells = set(new.cells if facts.suite_cells is None else facts.suite_cells)
    referee = referee_of(old, policy, replace(facts, suite_cells=suite_cells))
    judgements = [_judgement(name, new, referee, facts) for name in selected]
    cells = [judgement.outcome for judgement in judgements]
    members = filter(None, (judgement.member for judgement in judgements))
    pooled = pooled_checks(members, policy, referee.thresholds, release=facts.release)
    if facts.recording:
        pooled = accepted(pooled)
        cells = powerless_warnings(cells, new, referee.golden, policy)

    left_out = suite_cells - {name.id for name in selected}
    dropped = sorted(referee.golden.cells.keys() - suite_cells)
    reasons = list(facts.troubles) or ([] if cells else ["No cell ran."])
    warnings = [*facts.warnings, *_likelihood_hints(cells, policy, facts)]
    if dropped:
        (reasons if facts.release else warnings).append(_dropped_cells(dropped, facts.suite))
    if facts.release and not reasons:
        reasons += _against_release(cells, left_out, facts)
    elif policy.needs_evidence and not reasons and _is_powerless(cells, pooled):
        reasons.append(_POWERLESS)
    return RunOutcome(
        verdict=worst([verdict_of(pooled, reasons), *(cell.verdict for cell in cells)]),
        suite=facts.suite,
        notice=facts.notice,
        partial=bool(facts.partial or left_out or dropped)
        or any(cell.n < cell.total_items for cell in cells),
        release=facts.release,
        recording=facts.recording,
        change=policy.change,
        started=facts.started,
        model=facts.model or new.model,
        model_bytes=facts.model_bytes,
        golden_model=referee.golden.model,
        seconds=dict(facts.seconds),
        cells=cells,
        checks=pooled,
        reasons=reasons,
        troubles=list(facts.troubles),
        warnings=warnings,
    )


def with_mishap(name: CellName, outcome: CellOutcome | None, mishap: Mishap | None) -> CellOutcome:
    """A cell's outcome together with how its test ended."""
    if outcome is None:
        reason = mishap.reason if mishap else "It did not run to its end."
        return CellOutcome(**name._asdict(), verdict="incomplete", reasons=[reason])
    if mishap is None:
        return outcome
    verdict = worst([outcome.verdict, mishap.verdict])
    reasons = [*outcome.reasons, mishap.reason]
    return replace(outcome, verdict=verdict, mishap=mishap.verdict, reasons=reasons)


def _judgement(name: CellName, new: RecordSet, referee: Referee, facts: RunFacts) -> Judgement:
    judgement, mishap = facts.judgements.get(name.id), facts.mishaps.get(name.id)
    try:
        if judgement is None and (record := new.read(name.id)):
            judgement = referee.judge(record, facts.runs.get(name.id))
    except GlotgateError as error:
        mishap = Mishap(str(error))
    if judgement is None:
        return Judgement(with_mishap(name, None, mishap))
    return replace(judgement, outcome=with_mishap(name, judgement.outcome, mishap))


def _is_powerless(cells: Sequence[CellOutcome], pooled: Sequence[Check]) -> bool:
    made = [*pooled, *(check for cell in cells for check in cell.checks)]
    able = (c for c in made if (c.waived or not c.advisory) and not c.underpowered)
    return all(cell.verdict == "pass" for cell in cells) and not any(able)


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
    if facts.notice:
        yield "Sample data approves no release."
    if left_out:
        yield f"A release needs the whole suite, and {min(left_out)} did not run."
    elif facts.partial:
        yield "A release needs the whole suite, and this run covered only part of it."
    made = [(check, cell) for cell in cells for check in cell.checks if check.kind == "cell"]
    blocking = [
        (check.metric, cell.metrics) for check, cell in made if check.waived or not check.advisory
    ]
    if made and not blocking:
        waiting = any(check.metric in LIKELIHOOD_METRICS for check, _ in made)
        remedy = " Say what changed, with --change, to gate likelihood." if waiting else ""
        yield f"Every cell is advisory, so no model could fail this release.{remedy}"
    elif made and all(
        name in _NOT_OF_ANSWERS or is_no_better_than_empty(name, scores)
        for name, scores in blocking
    ):
        yield (
            f"Only {' and '.join(sorted(dict(blocking)))} can block this release, and a model with "
            "every answer wrong could score as well. Gate a cell in which it has something to lose."
        )


def _likelihood_hints(
    cells: Sequence[CellOutcome], policy: Policy, facts: RunFacts
) -> Iterator[str]:
    if facts.recording or not any(cell.n for cell in cells):
        return
    risen = [
        check.subject
        for cell in cells
        for check in cell.checks
        if check.metric in LIKELIHOOD_METRICS and check.advisory and check.verdict == "fail"
    ]
    if risen and policy.change is None:
        yield (
            f"Bits per byte rose beyond what a conversion should cost, as in {risen[0]}. If the "
            "model was quantised, exported or served, --change conversion would fail it. If it "
            "was trained, --change training allows more. `change` in the policy does the same."
        )
    with_text = any(BITS_PER_BYTE in cell.metrics or cell.health for cell in cells)
    if policy.change and not with_text:
        yield (
            "No cell of this run has a reference text, so `change` sharpens nothing. "
            "Add the `text` benchmark to the suite."
        )
