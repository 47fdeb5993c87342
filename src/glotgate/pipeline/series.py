"""Gating one model after another against the same baseline or golden."""

import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from glotgate.errors import GlotgateError
from glotgate.manifest import Manifest
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import STDERR, Run, gated
from glotgate.verdict.outcomes import RunOutcome

if TYPE_CHECKING:
    from glotgate.models.local.kept_base import KeptBase


class Series:
    def __init__(self, plan: Plan, keep_base: bool) -> None:
        self.plan = plan
        options = plan.options
        self._keeps_base = keep_base and not options.ray and options.backend != "vllm"
        self._base: KeptBase | None = None

    def gated(self, model: str, name: str, cells: Collection[str] | None = None) -> RunOutcome:
        """Its results go in the subfolder `name`. One that cannot be run is `incomplete`."""
        plan = replace(
            self.plan,
            options=self.plan.options.for_model(model),
            cells=[cell for cell in self.plan.cells if cells is None or cell.id in cells],
        )
        try:
            decision = gated(plan, self._on_kept_base(plan, Path(model)), STDERR)
        except GlotgateError as error:
            decision = Decision.refused(plan, str(error))
        decision.write(Manifest(plan.results).subfolder(name))
        return decision.outcome

    def _on_kept_base(self, plan: Plan, folder: Path) -> InMemory | None:
        if not self._keeps_base or not (folder / "adapter_config.json").is_file():
            self._base = None
            return None
        from glotgate.models.local.kept_base import KeptBase

        self._base = self._base or KeptBase()
        adapted = self._base.adapted(plan.candidate)
        return adapted and InMemory(*adapted, "files")


@contextmanager
def series(options: RunOptions, *, keep_base: bool = False) -> Iterator[Series]:
    """Runs the baseline, if there is one. With `keep_base`, adapters run in this process."""
    with tempfile.TemporaryDirectory(prefix="glotgate-") as scratch:
        plan = Plan.of(options, Path.cwd(), Path(scratch))
        plan.require_safe_results()
        run = Run(plan)
        run.prepare(gating=False)
        plan = replace(plan, warnings=run.warnings)
        if not plan.golden.cells:
            raise GlotgateError(
                f"There is no golden in {plan.golden_folder}. Give --baseline or --golden."
            )
        yield Series(plan, keep_base)


def folder_name(number: int, model: str) -> str:
    """For one model's results. Two models may end in the same name."""
    return f"{number}-{re.sub(r'[^A-Za-z0-9._-]', '_', Path(model).name)[:80]}"
