"""Refusing, before any model is loaded, a run that could never pass."""

from collections.abc import Sequence
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.pipeline.drift import check_drift_options
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.report.formats import count
from glotgate.tasks.base import Cell

ADD_TESTS = "If a benchmark has no test there, `glotgate init .` adds one."


def check_selection(plan: Plan, cells: Sequence[Cell]) -> None:
    options = plan.options
    check_drift_options(options)
    if not cells:
        judge = " Its cells need a --judge." if awaiting_judge(plan, cells) else ""
        raise GlotgateError(f"No cell of the {plan.suite.name} suite was selected.{judge}")
    if options.release and (reason := _why_no_release(plan, cells)):
        raise GlotgateError(f"--release refuses this run: {reason}")
    if options.fail_fast and options.recording:
        raise GlotgateError("A recording needs every cell. Drop --fail-fast.")
    if (data := plan.suite.data) and not data.is_dir():
        raise GlotgateError(f"The data folder {data} does not exist.")
    if _is_its_own_baseline(options):
        raise GlotgateError(
            f"Nothing was tested: the model and the baseline are both {options.baseline}. "
            "Give --model the new one."
        )
    if plan.is_gated and not options.recording and not options.baseline:
        plan.gate.golden.require_one_model()


def awaiting_judge(plan: Plan, cells: Sequence[Cell]) -> int:
    """How many of the suite's cells are left out, if that is only for want of a judge."""
    left_out = _left_out(plan, cells)
    judged = all(cell.benchmark.needs_judge for cell in left_out)
    return len(left_out) if judged and not plan.options.judge else 0


def _left_out(plan: Plan, cells: Sequence[Cell]) -> list[Cell]:
    chosen = {cell.id for cell in cells}
    return [cell for cell in plan.suite.cells if cell.id not in chosen]


def _why_no_release(plan: Plan, cells: Sequence[Cell]) -> str | None:
    if plan.suite.notice:
        return "sample data approves nothing. Choose a real --suite, on real data."
    if plan.options.recording:
        return "recording compares nothing. Drop --snapshot-update or --release."
    if not (left_out := _left_out(plan, cells)):
        return None
    remedy = f"Run all of evals/, without --lang, -k or --lf. {ADD_TESTS}"
    return (
        f"it leaves out {count(len(left_out), 'cell')}, such as {left_out[0].id}. "
        f"{'Give a --judge.' if awaiting_judge(plan, cells) else remedy}"
    )


def _is_its_own_baseline(options: RunOptions) -> bool:
    model, baseline = options.model, options.baseline
    if not model or not baseline or options.adapter or options.revision or options.endpoint:
        return False
    return Path(model).expanduser().resolve() == Path(baseline).expanduser().resolve()
