"""Reading what a run's models declare, and refusing a candidate before any weights load."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

from glotgate.errors import GlotgateError
from glotgate.golden.model import ModelSummary
from glotgate.golden.record_set import RecordSet
from glotgate.models.declared.comparing import differences
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.reading import (
    backend_of,
    read_declarations,
    read_identity,
    with_tensors,
)
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.plan import Plan
from glotgate.tasks.base import Cell
from glotgate.verdict import declared
from glotgate.verdict.change import change_between, has_same_weights
from glotgate.verdict.outcomes import DeclaredDifference

# Loading the model explains an error better, so it waits until that has been tried.
Reading = Declaration | GlotgateError


class InMemory(NamedTuple):
    model: object
    tokenizer: object
    # With "files", it was loaded from the plan's model, whose files declare more.
    origin: Literal["caller", "trainer", "files"] = "caller"


def has_files(in_memory: InMemory | None) -> bool:
    return in_memory is None or in_memory.origin == "files"


def read(
    plan: Plan, in_memory: InMemory | None, baseline: ModelSpec | None = None
) -> list[Reading]:
    """The candidate's, and then the baseline's if there is one."""
    # With the golden's, so that recording some cells again loses no language's probes.
    recorded = RecordSet.open(plan.golden_folder).cells.values()
    languages = declared.languages_of([*recorded, *(cell.variant for cell in plan.suite.cells)])
    others, cache = [baseline] if baseline else [], not plan.options.no_cache
    if in_memory is None or has_files(in_memory):
        return read_declarations([plan.candidate, *others], languages, cache=cache)
    from glotgate.models.declared.checkpoint import read_in_memory

    own: Reading
    try:
        own = read_in_memory(in_memory.model, in_memory.tokenizer, languages)
        if in_memory.origin == "trainer":
            # Every adapter does nothing until its first step.
            own = own.model_copy(update={"idle_adapter": False})
    except GlotgateError as error:
        own = error
    return [own, *read_declarations(others, languages, cache=cache)]


def check_declared(
    plan: Plan, cells: Collection[Cell], in_memory: InMemory | None, baseline: ModelSpec | None
) -> tuple[Reading, Reading | None, list[DeclaredDifference]]:
    """The candidate's reading, that of a `baseline` that is yet to run, and what ends the run.

    It refuses only what `decide` would refuse once the cells had run.
    """
    new, *baselines = read(plan, in_memory, baseline)
    old = baselines[0] if baseline else plan.gate.golden.declaration
    refused = []
    if isinstance(new, Declaration) and not isinstance(old, GlotgateError):
        found = differences(old, new, declared.languages_of(cell.variant for cell in cells))
        judged = [declared.judged(each, new, plan.policy, "fail") for each in found]
        refused = [each for each in judged if each.status == "broken"]
        failing = [each for each in judged if each.status == "fail"]
        if failing and (refused or (has_files(in_memory) and _is_strict(plan, baseline, old, new))):
            refused += failing
    return new, old if baseline else None, refused


def _is_strict(
    plan: Plan, baseline: ModelSpec | None, old: Declaration | None, new: Declaration
) -> bool:
    """Whether it is a conversion or has the same weights, which are fetched only if need be."""
    if _is_conversion(plan, baseline, weights=False):
        return True
    if old and baseline:
        old = with_tensors(old, baseline)
    is_same = declared.has_same_tensors(old, with_tensors(new, plan.candidate))
    return is_same or _is_conversion(plan, baseline, weights=True)


def _is_conversion(plan: Plan, baseline: ModelSpec | None, *, weights: bool) -> bool:
    old, new = _identities(baseline or plan.gate.golden, plan.candidate, weights)
    if has_same_weights(old, new):
        return True
    is_sample = not baseline and declared.is_the_samples(plan.gate.golden)
    was, now = (ModelSummary(name="", identity=each) for each in (old, new))
    return not is_sample and change_between(was, now, plan.policy).kind == "conversion"


def _identities(
    approved: ModelSpec | RecordSet, candidate: ModelSpec, weights: bool
) -> list[dict[str, str]]:
    """Weights are hashed only where the back ends do not settle it."""
    backend = backend_of(candidate)
    if isinstance(approved, ModelSpec):
        weights = weights and backend_of(approved) == backend
        return [read_identity(each, weights=weights) for each in (approved, candidate)]
    old = dict(approved.model.identity if approved.model else {})
    if "quantization" in old:
        old["quantization"] = old["quantization"].partition(",")[0]
    new = read_identity(candidate, weights=weights and old.get("backend") == backend)
    # What is not known yet may prove to be as it was, once the model is loaded or a server asked.
    for key in {"dtype", "quantization", "config"} - new.keys():
        old.pop(key, None)
    return [old, new]


def model_name(spec: ModelSpec) -> str:
    """Never a path."""
    path = Path(spec.name).expanduser()
    return path.resolve().name if spec.name.startswith(("/", "~")) or path.exists() else spec.name
