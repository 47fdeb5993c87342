"""The end of a run: its verdict, the golden that it records, and the files that report it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.plan import require_outside
from glotgate.pipeline.stored import StoredRun, compare, open_stored
from glotgate.report import results
from glotgate.report.advice import Commands
from glotgate.report.folder import claimed
from glotgate.report.history import trend
from glotgate.report.long_view import LongView
from glotgate.verdict.decision import RunFacts, decide, referee_of
from glotgate.verdict.outcomes import RunOutcome
from glotgate.verdict.policy import Policy


@dataclass(frozen=True)
class Case:
    """All that a verdict follows from. A later trouble makes another case, and is decided anew."""

    new: RecordSet
    old: RecordSet
    policy: Policy
    facts: RunFacts

    @cached_property
    def outcome(self) -> RunOutcome:
        return decide(self.new, self.old, self.policy, self.facts)

    def without_items(self) -> "Case":
        """The same verdict, without the prompts and answers that take most of the memory."""
        lighter = replace(self, facts=replace(self.facts, runs={}))
        vars(lighter)["outcome"] = self.outcome
        return lighter

    def troubled(self, reason: str) -> "Case":
        return replace(self, facts=replace(self.facts, troubles=[*self.facts.troubles, reason]))


def record_golden(case: Case, folder: Path, offered: Collection[str]) -> Sequence[str]:
    """Write the cells that pass, of those `offered`, and say what was done.

    A run that did not reach its end writes nothing, since part of a golden would look like a whole.
    """
    outcome, facts = case.outcome, case.facts
    unfinished = [cell.id for cell in outcome.cells if not cell.n]
    if facts.troubles or unfinished:
        raise GlotgateError(
            "The golden is unchanged, since not every cell ran to its end. What did run is in the "
            "cache, so the same command will go on from there."
        )
    passed = [cell.id for cell in outcome.cells if cell.verdict == "pass"]
    for cell_id in passed:
        if cell_id not in offered and case.old.cells.get(cell_id) != case.new.cells[cell_id]:
            raise GlotgateError(f"{cell_id} was not recorded: assert `result == golden` for it.")
    retired = case.old.cells.keys() - referee_of(case.old, case.policy, facts).golden.cells.keys()
    return update.commit(folder, case.new, set(passed) & set(offered), retired)


def check_long_view(pinned: Path | None, history: Path | None) -> None:
    """Refuse a wrong `--pinned` or `--history` before any inference."""
    if pinned is not None:
        open_stored(pinned)
    if history is not None and not history.is_dir():
        raise GlotgateError(f"{history} is not a folder. --history takes a folder of past results.")


def write_results(
    case: Case, folder: Path, pinned: Path | None = None, history: Path | None = None
) -> None:
    """All of a run that is in memory, in place of any earlier run's files."""
    for kept in filter(None, (case.old.folder, case.new.folder, pinned)):
        require_outside(kept, folder)
    with claimed(folder):
        results.begin(folder, case.outcome)
        for record in filter(None, map(case.new.read, case.new.cells)):
            results.write_cell(folder, record, case.facts.runs.get(record.header.id))
        publish(case, folder, None, pinned, history)


def publish(
    case: Case,
    folder: Path,
    commands: Commands | None,
    pinned: Path | None = None,
    history: Path | None = None,
) -> None:
    view = long_view(StoredRun(case.new, case.outcome), case.policy, folder, pinned, history)
    results.finish(folder, case.outcome, view, commands)


def long_view(
    run: StoredRun, policy: Policy, folder: Path, pinned: Path | None, history: Path | None
) -> LongView:
    """Neither part bears on the verdict, so trouble with either is only a warning."""
    distance, past, warnings = None, None, []
    try:
        if pinned is not None:
            distance = compare(open_stored(pinned), run, policy)
    except (GlotgateError, OSError) as error:
        warnings.append(f"The distance from the pinned golden is not shown. {error}")
    try:
        if history is not None and run.outcome:
            check_long_view(None, history)
            past, unread = trend(history, run.outcome, folder)
            warnings += unread
    except (GlotgateError, OSError) as error:
        warnings.append(f"The trend is not shown. {error}")
    return LongView(distance, past, warnings)
