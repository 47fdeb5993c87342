"""Reading what a run's models declare, and refusing a candidate before any weights load."""

from collections.abc import Collection
from dataclasses import dataclass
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
from glotgate.tasks.base import Cell
from glotgate.verdict import declared
from glotgate.verdict.change import change_between, has_same_weights
from glotgate.verdict.outcomes import DeclaredDifference
from glotgate.verdict.policy import Policy

# Loading the model explains an error better, so it waits until that has been tried.
Reading = Declaration | GlotgateError


class InMemory(NamedTuple):
    model: object
    tokenizer: object
    # With "files", it was loaded from the plan's model, whose files declare more.
    origin: Literal["caller", "trainer", "files"] = "caller"


def read(
    candidate: ModelSpec,
    in_memory: InMemory | None,
    baseline: ModelSpec | None,
    languages: Collection[str],
    *,
    cache: bool,
) -> list[Reading]:
    """The candidate's, and then the baseline's if there is one."""
    others = [baseline] if baseline else []
    if in_memory is None or in_memory.origin == "files":
        return read_declarations([candidate, *others], languages, cache=cache)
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


def languages_in(cells: Collection[Cell]) -> set[str]:
    variants = (cell.variant for cell in cells)
    codes = ((each.language, each.source_language, each.output_language) for each in variants)
    return {code for own in codes for code in own if code}


@dataclass(frozen=True)
class EarlyCheck:
    """It refuses only what `decide` would refuse once the cells had run."""

    # None for a model in memory.
    candidate: ModelSpec | None
    # A baseline that is yet to run, or the golden.
    approved: ModelSpec | RecordSet
    policy: Policy

    def refusal(
        self, old: Declaration | None, new: Declaration, languages: Collection[str]
    ) -> list[DeclaredDifference]:
        found = differences(old, new, languages)
        judged = [declared.judged(each, new, self.policy, "fail") for each in found]
        failing = [each for each in judged if each.status == "fail"]
        if broken := [each for each in judged if each.status == "broken"]:
            return broken + failing
        return failing if failing and self._is_strict(old, new) else []

    def _is_strict(self, old: Declaration | None, new: Declaration) -> bool:
        """Whether it is a conversion or has the same weights, which are fetched only if need be."""
        if self.candidate is None:
            return False
        if self._is_conversion(self.candidate, weights=False):
            return True
        if old and isinstance(self.approved, ModelSpec):
            old = with_tensors(old, self.approved)
        is_same = declared.has_same_tensors(old, with_tensors(new, self.candidate))
        return is_same or self._is_conversion(self.candidate, weights=True)

    def _is_conversion(self, candidate: ModelSpec, *, weights: bool) -> bool:
        golden = self.approved if isinstance(self.approved, RecordSet) else None
        is_sample = golden is not None and declared.is_the_samples(golden)
        old, new = self._identities(candidate, weights)
        if has_same_weights(old, new):
            return True
        was, now = (ModelSummary(name="", identity=each) for each in (old, new))
        return not is_sample and change_between(was, now, self.policy).kind == "conversion"

    def _identities(self, candidate: ModelSpec, weights: bool) -> list[dict[str, str]]:
        """Weights are hashed only where the back ends do not settle it."""
        approved, backend = self.approved, backend_of(candidate)
        if isinstance(approved, ModelSpec):
            weights = weights and backend_of(approved) == backend
            return [read_identity(each, weights=weights) for each in (approved, candidate)]
        old = dict(approved.model.identity if approved.model else {})
        # How it will be loaded is not known yet.
        old.pop("dtype", None)
        if "quantization" in old:
            old["quantization"] = old["quantization"].partition(",")[0]
        new = read_identity(candidate, weights=weights and old.get("backend") == backend)
        if "config" not in new:
            old.pop("config", None)
        return [old, new]


def model_name(spec: ModelSpec) -> str:
    """Never a path."""
    path = Path(spec.name).expanduser()
    return path.resolve().name if spec.name.startswith(("/", "~")) or path.exists() else spec.name
