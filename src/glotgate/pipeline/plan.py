"""What is to be run, from the options and `glotgate.toml` together. It reads no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Self

from glotgate.errors import GlotgateError, unknown
from glotgate.files import bundled, find_settings
from glotgate.golden.record_set import RecordSet
from glotgate.models.interface import ModelInfo
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.options import RunOptions
from glotgate.report.folder import DEFAULT_FOLDER, RECORDS
from glotgate.settings import Project, load_project
from glotgate.suites.chat_mode import settled
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell
from glotgate.verdict.cell import Gate
from glotgate.verdict.decision import CellName, RunFacts, gate_of
from glotgate.verdict.policy import Policy
from glotgate.verdict.waivers import read_waivers


@dataclass(frozen=True)
class Plan:
    """pytest's controller and each of its workers work this out alike."""

    options: RunOptions
    project: Project
    suite: Suite
    # The suite's cells that the options leave, run as the options say.
    cells: Sequence[Cell]
    policy: Policy
    warnings: Sequence[str]
    # What the run is compared with, which may be a baseline's or the package's sample.
    golden_folder: Path
    # Where the project keeps this suite's golden and waivers.
    own_golden: Path
    results: Path
    # Unset where the caller chooses a golden afterwards, or records one.
    is_gated: bool = True

    @classmethod
    def of(cls, options: RunOptions, start: Path, scratch: Path | None = None) -> Self:
        """The settings are looked for from `start` upwards. A baseline is kept in `scratch`."""
        if options.baseline and (options.golden or options.recording):
            other = "--golden" if options.golden else "--snapshot-update"
            raise GlotgateError(f"--baseline takes the place of a golden. Drop it, or {other}.")
        project = load_project(options.settings or find_settings(start))
        suite = _suite_of(project, options)
        suite = suite.narrowed(options.lang) if suite.adds_languages else suite
        suite = suite.with_data(options.data, options.download_rest)
        chosen = suite.overridden(shots=options.shots, chat=options.chat, answers=options.answers)
        warnings = [*chosen.warnings, *project.policy.check_cells(suite.name, suite.cells)]
        chosen = chosen.narrowed(options.lang) if options.lang else chosen
        cells = _matching(chosen.cells, options.cells)
        own = options.golden or project.root / "golden" / suite.name
        golden = own if options.golden or options.recording else with_records(own, suite.name)
        policy = project.policy.for_suite(suite.name).with_change(options.change, options.max_loss)
        return cls(
            options=options,
            project=project,
            suite=suite,
            cells=[cell for cell in cells if options.judge or not cell.benchmark.needs_judge],
            policy=replace(policy, waivers=read_waivers(own)),
            warnings=warnings,
            golden_folder=scratch / "baseline" if scratch and options.baseline else golden,
            own_golden=own,
            results=options.results or project.root / DEFAULT_FOLDER,
        )

    def require_safe_results(self) -> None:
        for kept in filter(None, (self.golden_folder, self.options.pinned)):
            require_outside(kept, self.results)

    def as_asked(self, cell: Cell, model: ModelInfo) -> Cell:
        """In the golden's chat mode or, where that has no say, the one that suits the model."""
        recorded = self.golden.cells.get(cell.id)
        return settled(cell, recorded.settings["chat"] if recorded else None, model)

    @property
    def candidate(self) -> ModelSpec:
        return engine_plan(self.options, self.suite, ()).candidate

    @property
    def baseline(self) -> Self | None:
        """The plan by which the baseline runs, if there is one."""
        if not (name := self.options.baseline):
            return None
        # A server may answer to any name, so a served baseline could be the candidate itself.
        options = replace(self.options, revision=None, adapter=None, endpoint=None)
        options = replace(options, model_identity=None, baseline=None, fail_fast=False)
        return replace(self, options=replace(options.for_model(name), release=False))

    @property
    def records(self) -> Path:
        return self.results / RECORDS

    @cached_property
    def facts(self) -> RunFacts:
        """All that is known before any cell has run."""
        return RunFacts(
            suite=self.suite.name,
            notice=self.suite.notice,
            release=self.options.release,
            recording=self.options.recording,
            suite_cells={cell.id for cell in self.suite.cells},
            selected=[],
            warnings=self.warnings,
        )

    @cached_property
    def golden(self) -> RecordSet:
        return RecordSet.open(self.golden_folder)

    @cached_property
    def gate(self) -> Gate:
        return gate_of(self.golden, self.policy, self.facts)


def with_records(golden: Path, suite: str) -> Path:
    """The package's golden stands in for the sample's, until a project records its own."""
    is_lacking = suite == "sample" and not any(golden.glob("*/*.jsonl"))
    return bundled("golden") / "sample" if is_lacking else golden


def require_outside(kept: Path, results: Path) -> None:
    if kept.resolve().is_relative_to(results.resolve()):
        raise GlotgateError(f"{kept} is in the results folder, which each run clears.")


def name_of(cell: Cell) -> CellName:
    return CellName(cell.id, cell.benchmark.id, cell.variant.language)


def _suite_of(project: Project, options: RunOptions) -> Suite:
    """In place of the sample, a baseline gets `preflight`, and named cells their own suite."""
    suite = project.suite(options.suite)
    if options.baseline and not options.suite and not options.cells and suite.name == "sample":
        return project.suite("preflight")
    if options.suite or suite.name != "sample" or not options.cells:
        return suite
    in_sample = all(any(_fits(cell, each) for cell in suite.cells) for each in options.cells)
    if in_sample and not options.data:
        return suite
    known = {
        cell.id: cell
        for benchmark in project.benchmarks.values()
        for cell in (Cell(benchmark, each, benchmark.defaults) for each in benchmark.variants())
    }
    for name, _, variant in (each.partition("/") for each in options.cells):
        if name in project.benchmarks and variant and not set(variant) & set("*?["):
            benchmark = project.benchmarks[name]
            known[f"{name}/{variant}"] = Cell(
                benchmark, benchmark.variant(variant), benchmark.defaults
            )
    return Suite("cells", tuple(_matching(list(known.values()), options.cells)))


def _matching(cells: Sequence[Cell], patterns: Sequence[str]) -> Sequence[Cell]:
    for pattern in patterns:
        if not any(_fits(cell, pattern) for cell in cells):
            raise unknown("cell", pattern, [cell.id for cell in cells])
    return [cell for cell in cells if not patterns or any(_fits(cell, each) for each in patterns)]


def _fits(cell: Cell, pattern: str) -> bool:
    return fnmatchcase(cell.id, pattern) or fnmatchcase(cell.benchmark.id, pattern)
