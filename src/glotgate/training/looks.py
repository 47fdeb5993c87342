"""Looking at a model again and again while it is trained, within one budget of false alarms."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from glotgate.errors import GlotgateError, some
from glotgate.manifest import Manifest
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run, gated
from glotgate.report import causes, formats, queries
from glotgate.report.folder import clear_parts, parts_of
from glotgate.verdict.outcomes import RunOutcome

PREFIX = "eval_glotgate"
# Of a training whose checkpoint does not name its start, as earlier releases' do not.
UNNAMED_START = "start"
LOG = logging.getLogger("glotgate")


class TrainingGate:
    def __init__(self, options: RunOptions, folder: Path, start: str) -> None:
        """The starting model is kept in the subfolder `start`, whose name no other training has."""
        plan = Plan.of(options, Path.cwd())
        self._folder, self._start = folder, start
        self._plan = replace(
            plan,
            golden_folder=options.golden or folder / start,
            policy=plan.policy.with_change(options.change or "training", options.max_loss),
        )

    def begin(self, model: InMemory, share: float, step: int) -> None:
        """Refuse now what would make every look worthless. `step` is above 0 where it resumes."""
        plan = self._sharing(share)
        golden, records_start = plan.golden_folder, not plan.options.golden and not step
        lacking = [cell.id for cell in plan.cells if cell.id not in plan.golden.cells]
        if lacking and not records_start:
            raise GlotgateError(
                f"{golden} has no record of {some(lacking)} to compare the training with. "
                "Give `golden=` a folder in which the starting model is recorded on these cells."
            )
        self._clear_all_after(step)
        run = Run(plan).answer(model)
        decision, warnings = run.decision(), []
        if records_start:
            warnings = self._keep_start(run)
            decision = replace(decision, old=decision.new)
        if decision.verdict == "incomplete":
            raise GlotgateError(
                " ".join(["The training cannot be gated.", *causes.of(decision.outcome)[:1]])
            )
        for warning in dict.fromkeys([*warnings, *decision.warnings]):
            LOG.warning("%s", formats.printable(warning))

    def look(self, model: InMemory, step: int, share: float) -> Decision:
        """A look that cannot be made is `incomplete`, so that the training goes on."""
        plan, manifest = self._sharing(share), Manifest(self._folder)
        if self._start not in manifest.subfolders():
            return Decision.refused(plan, f"{self._folder} was cleared, as by another training.")
        decision = gated(plan, model)
        try:
            decision.write(manifest.subfolder(f"step-{step}"))
        except (GlotgateError, OSError) as error:
            decision = decision.troubled(str(error))
        return decision.settled(keep_items=False)

    def _clear_all_after(self, step: int) -> None:
        """What stays is this training's own past, and a golden that the user named."""
        names = [path.name for path in self._folder.iterdir()]
        steps = {name: int(name[5:]) for name in names if re.fullmatch("step-[0-9]+", name)}
        parts = parts_of(self._folder, steps)
        own = set()
        if step and self._start in (*parts, UNNAMED_START):
            own = {self._start, *(name for name in steps if steps[name] <= step)}
        golden = self._plan.golden_folder.resolve()
        own |= {name for name in parts if golden.is_relative_to(self._folder.resolve() / name)}
        clear_parts(self._folder, [name for name in parts if name not in own])
        Manifest(self._folder).subfolder(self._start)

    def _keep_start(self, run: Run) -> list[str]:
        with Manifest(run.plan.golden_folder).writing() as scratch:
            run.plan = replace(run.plan, golden_folder=scratch)
            return run.stand_in_for_golden()

    def _sharing(self, share: float) -> Plan:
        return replace(self._plan, policy=replace(self._plan.policy, share=share))


def figures_of(outcome: RunOutcome) -> Mapping[str, Any]:
    """Each language's mean change from the start, by the names under which they are logged."""
    found = defaultdict(list)
    for cell in outcome.cells:
        score, likelihood = queries.main_check(cell), queries.likelihood_check(cell)
        if score and queries.is_percent(score.metric):
            found[f"{cell.language}/score_change"].append(0.0 - score.drop)
        if likelihood and likelihood.old:
            rise = 100 * likelihood.drop / likelihood.old
            found[f"{cell.language}/bits_per_byte_rise"].append(rise)
    figures = {name: round(fmean(values), 3) for name, values in sorted(found.items())}
    figures |= {name: int(outcome.verdict == name) for name in ("fail", "incomplete")}
    return {f"{PREFIX}/{name}": value for name, value in figures.items()}
