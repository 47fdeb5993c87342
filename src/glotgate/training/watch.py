"""Looking at a model again and again while it is trained, within one budget of false alarms."""

import logging
import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.answering import InMemory, answer
from glotgate.pipeline.concluding import Case, write_results
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.report import phrasing
from glotgate.verdict.outcomes import RunOutcome

PREFIX = "eval_glotgate"
LOG = logging.getLogger("glotgate")
# Of `false_alarm`, for looks beyond those that the training's schedule foretold.
_UNPLANNED_SHARE = 0.1


class Watch:
    def __init__(self, options: RunOptions, folder: Path) -> None:
        """Without a golden in the options, the starting model's is kept in `folder`."""
        plan = Plan.of(options, Path.cwd())
        self._has_golden, self._folder = options.golden is not None, folder
        self._plan = replace(
            plan,
            golden_folder=options.golden or folder / "start",
            policy=plan.policy.with_change(options.change or "training"),
        )

    def begin(self, model: InMemory, share: float, *, resuming: bool) -> None:
        """Refuse now what would make every look worthless."""
        plan = self._sharing(share)
        golden, records_start = plan.golden_folder, not self._has_golden and not resuming
        if records_start:
            shutil.rmtree(golden, ignore_errors=True)
        elif lacking := [cell.id for cell in plan.cells if cell.id not in plan.golden.cells]:
            raise GlotgateError(
                f"{golden} has no record of {phrasing.some(lacking)} to compare the training with. "
                "Give `golden=` a folder in which the starting model is recorded on these cells."
            )
        answered = answer(plan, model)
        case = answered.case
        if records_start:
            update.commit(golden, answered.records, answered.records.cells)
            case = replace(case, old=answered.records)
        if case.outcome.verdict == "incomplete":
            raise GlotgateError(f"The training cannot be watched. {phrasing.why(case.outcome)}")
        for warning in dict.fromkeys([*answered.asking_warnings, *phrasing.warnings(case.outcome)]):
            LOG.warning("%s", phrasing.printable(warning))

    def _sharing(self, share: float) -> Plan:
        return replace(
            self._plan, policy=replace(self._plan.policy, share=share, needs_evidence=True)
        )

    def look(self, model: InMemory, step: int, share: float) -> Case:
        """A look that cannot be made is `incomplete`, so that the training goes on."""
        plan = self._sharing(share)
        try:
            case = answer(plan, model).case
        except GlotgateError as error:
            case = Case(RecordSet(), plan.golden, plan.policy, plan.facts).troubled(str(error))
        try:
            write_results(case, self._folder / f"step-{step}")
        except GlotgateError as error:
            return case.troubled(str(error))
        return case


def share_of(look: int, planned: int) -> float:
    """The part of `false_alarm` for the look with this number, from 1. All add up to 1 at most."""
    if look <= planned:
        return (1 - _UNPLANNED_SHARE) / planned
    extra = look - planned
    return _UNPLANNED_SHARE / (extra * (extra + 1))


def figures_of(outcome: RunOutcome) -> Mapping[str, Any]:
    """Each language's mean change from the start, by the names under which they are logged."""
    found = defaultdict(list)
    for cell in outcome.cells:
        score, likelihood = phrasing.main_check(cell), phrasing.likelihood_check(cell)
        if score and phrasing.is_percent(score.metric):
            found[f"{cell.language}/score_change"].append(0.0 - score.drop)
        if likelihood and likelihood.old:
            rise = 100 * likelihood.drop / likelihood.old
            found[f"{cell.language}/bits_per_byte_rise"].append(rise)
    figures = {name: round(fmean(values), 3) for name, values in sorted(found.items())}
    figures |= {name: int(outcome.verdict == name) for name in ("fail", "incomplete")}
    return {f"{PREFIX}/{name}": value for name, value in figures.items()}
