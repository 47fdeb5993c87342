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
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run, gated
from glotgate.report import phrasing
from glotgate.verdict.outcomes import RunOutcome

PREFIX = "eval_glotgate"
LOG = logging.getLogger("glotgate")


class TrainingGate:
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
        run = Run(plan).answer(model)
        decision, warnings = run.decision(), []
        if records_start:
            warnings = run.stand_in_for_golden()
            decision = replace(decision, old=decision.new)
        if decision.verdict == "incomplete":
            raise GlotgateError(f"The training cannot be gated. {phrasing.why(decision.outcome)}")
        for warning in dict.fromkeys([*warnings, *decision.warnings]):
            LOG.warning("%s", phrasing.printable(warning))

    def look(self, model: InMemory, step: int, share: float) -> Decision:
        """A look that cannot be made is `incomplete`, so that the training goes on."""
        decision = gated(self._sharing(share), model)
        try:
            decision.write(self._folder / f"step-{step}")
        except GlotgateError as error:
            decision = decision.troubled(str(error))
        return decision.settled(keep_items=False)

    def _sharing(self, share: float) -> Plan:
        return replace(self._plan, policy=replace(self._plan.policy, share=share))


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
