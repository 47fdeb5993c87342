"""Starting the engine early, so that it imports its libraries while the run makes its checks."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.models.engine import EngineAddress, EnginePlan, EngineProcess
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.plan import Plan
from glotgate.tasks.base import Cell


def head_start(
    plan: Plan, cells: Sequence[Cell], stack: ExitStack, address: EngineAddress | None = None
) -> EngineProcess | None:
    # The run meets the same error in its turn.
    with suppress(GlotgateError):
        wanted = engine_plan(plan.options, plan.suite, cells)
        if not wanted.candidate.endpoint:
            return waiting_engine(wanted, stack, address)
    return None


def waiting_engine(
    wanted: EnginePlan, stack: ExitStack, address: EngineAddress | None
) -> EngineProcess:
    """One that has yet to be told to load, and that ends with `stack`."""
    if address is None:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="glotgate-"))
        address = EngineAddress.within(Path(folder))
    process = EngineProcess(address, wanted, load=False)
    stack.callback(process.close)
    return process
