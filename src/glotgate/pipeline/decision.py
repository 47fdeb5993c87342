"""A verdict with all that it follows from, and the files that it leaves."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.drift import drift_of
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan, require_outside
from glotgate.pipeline.stored import StoredRun
from glotgate.report import page, phrasing, queries, results, terminal
from glotgate.report.advice import Commands
from glotgate.report.folder import claimed
from glotgate.verdict.decision import RunFacts, decide, gate_of
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome, Verdict
from glotgate.verdict.policy import Policy

Folder = str | os.PathLike[str]


@dataclass(frozen=True, eq=False, repr=False)
class Decision:
    """Whether a model is worse than another. It is true only if the verdict is "pass".

    Nothing amends one. A later trouble makes another, which is decided anew.
    """

    new: RecordSet
    old: RecordSet
    policy: Policy
    facts: RunFacts
    # Says what the pages show beyond this run.
    options: RunOptions = RunOptions()  # noqa: RUF009

    @classmethod
    def refused(cls, plan: Plan, reason: str) -> Self:
        """Of a model that could not be run."""
        facts = replace(plan.facts, troubles=[reason])
        return cls(RecordSet(), plan.golden, plan.policy, facts, plan.options)

    @cached_property
    def outcome(self) -> RunOutcome:
        return decide(self.new, self.old, self.policy, self.facts)

    @property
    def verdict(self) -> Verdict:
        return self.outcome.verdict

    @cached_property
    def cells(self) -> dict[str, CellOutcome]:
        return {cell.id: cell for cell in self.outcome.cells}

    @property
    def checks(self) -> list[Check]:
        return self.outcome.checks

    @property
    def reasons(self) -> list[str]:
        return self.outcome.reasons

    @property
    def warnings(self) -> list[str]:
        return phrasing.warnings(self.outcome)

    def troubled(self, reason: str) -> Self:
        return replace(self, facts=replace(self.facts, troubles=[*self.facts.troubles, reason]))

    def settled(self, *, keep_items: bool = True) -> Self:
        """Decided now, before a golden can change. Prompts and answers take most of its memory."""
        lighter = self if keep_items else replace(self, facts=replace(self.facts, runs={}))
        vars(lighter)["outcome"] = self.outcome
        return lighter

    def write(self, folder: Folder) -> None:
        """Write the files of `--results`, in place of any earlier run's."""
        path = folder_of(folder, "results")
        for kept in filter(None, (self.old.folder, self.new.folder, self.options.pinned)):
            require_outside(kept, path)
        with claimed(path):
            results.begin(path, self.outcome, self.new.cells)
            for record in filter(None, map(self.new.read, self.new.cells)):
                results.write_cell(path, record, self.facts.runs.get(record.header.id))
            self.publish(path, None)

    def publish(self, folder: Path, commands: Commands | None) -> None:
        """The pages and the verdict, in a folder that has the records already."""
        drift = drift_of(StoredRun(self.new, self.outcome), self.policy, folder, self.options)
        results.write_declaration(folder, self.new)
        results.finish(folder, self.outcome, drift, commands)

    def record_whole(self, folder: Path) -> Sequence[str]:
        """Write every cell, or none."""
        for cell in queries.troubled(self.outcome):
            raise GlotgateError(f"The golden is unchanged. {cell.id}: {phrasing.cause(cell)}")
        return self.record_golden(folder, self.new.cells)

    def record_golden(self, folder: Path, offered: Collection[str]) -> Sequence[str]:
        """Write the cells that pass, and say what was done. Each changed one must be `offered`.

        A run that did not reach its end writes nothing: part of a golden would look like a whole.
        """
        if self.facts.troubles or not all(cell.n for cell in self.outcome.cells):
            raise GlotgateError(
                "The golden is unchanged, since not every cell ran to its end. What did run is in "
                "the cache, so the same command will go on from there."
            )
        passed = {cell.id for cell in self.outcome.cells if cell.verdict == "pass"}
        for id_ in sorted(passed - set(offered)):
            if self.old.cells.get(id_) != self.new.cells[id_]:
                raise GlotgateError(f"{id_} was not recorded: assert `result == golden` for it.")
        current = gate_of(self.old, self.policy, self.facts).golden.cells
        retired = self.old.cells.keys() - current.keys()
        # Unchanged cells too, which shows that this one model answered them all.
        return update.commit(folder, self.new, passed, retired)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return "\n".join(terminal.closing_lines(self.outcome, None))

    def __repr__(self) -> str:
        return f"<Decision: {self.verdict}, {phrasing.tally(self.outcome)}>"

    def _repr_html_(self) -> str:
        return page.render_for_notebook(self.outcome)


def folder_of(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise GlotgateError(
            f"{name} takes a folder's path, not {type(value).__name__} {value!r:.40}."
        )
    return Path(value).expanduser().absolute()
