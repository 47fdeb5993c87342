"""Suites: from the tables that describe them to their cells. No data is read."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Literal

from glotgate.data.languages import resolve
from glotgate.errors import GlotgateError, unknown
from glotgate.files import bundled
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.overrides import by_language, chat_keys_held, overridden, require_effect
from glotgate.suites.suite_table import RunTable, SettingsTable, SuiteTable
from glotgate.tasks.base import Benchmark, Cell, Variant

SAMPLE_NOTICE = (
    "This is a smoke check on model-written sample data, and it approves nothing. "
    "For real data, run: pytest evals --suite african --model PATH"
)


@dataclass(frozen=True)
class Suite:
    name: str
    # Those that need a judge included.
    cells: tuple[Cell, ...]
    data: Path | None = None
    # Whether the data sets that have no folder in `data` come from the Hub.
    download_rest: bool = False
    # Set on a suite that approves nothing.
    notice: str | None = None
    # None leaves it to each benchmark.
    keeps_outputs: bool | None = None
    # Whether `--lang` adds languages to it, where it narrows any other suite.
    adds_languages: bool = False
    # What the command line's options have put out of effect.
    warnings: tuple[str, ...] = ()

    def store_outputs(self, cell: Cell) -> bool:
        if self.keeps_outputs is not None:
            return self.keeps_outputs
        # A user's own benchmark reads its own file, whatever the suite's data is.
        is_sample = _is_sample_data(self.data) and cell.benchmark in BENCHMARKS.values()
        return is_sample or not cell.benchmark.confidential

    def reading(self, data: Path) -> "Suite":
        """With this folder as its data. Sample data approves nothing, whichever suite reads it."""
        is_sample = _is_sample_data(data) or self.name == "sample"
        return replace(
            self, data=data, download_rest=False, notice=SAMPLE_NOTICE if is_sample else None
        )

    def with_data(self, data: Path | None, download_rest: bool) -> "Suite":
        """As `--data` and `--download-rest` say. `--data` alone never downloads."""
        suite = self.reading(data) if data else self
        return replace(suite, download_rest=True) if download_rest else suite

    def narrowed(self, languages: Sequence[str]) -> "Suite":
        """The cells in these languages, as users type them. All of them, if none is given."""
        typed = [each.strip() for text in languages for each in text.split(",") if each.strip()]
        if self.adds_languages:
            own = dict.fromkeys(cell.variant.language for cell in self.cells)
            return replace(self, cells=tuple(_retargeted(self.cells, [*own, *typed])))
        return replace(self, cells=tuple(_in_languages(self.cells, typed)))

    def overridden(
        self,
        shots: int | None = None,
        chat: bool | None = None,
        answers: Literal["logprobs", "generated"] | None = None,
    ) -> "Suite":
        """With these settings wherever a benchmark can take them. Cell ids stay."""
        table = SettingsTable(shots=shots, chat=chat, answers=answers)
        dropped = chat_keys_held(self.cells) if chat is False else []
        return replace(
            self,
            cells=tuple(overridden(cell, table) for cell in self.cells),
            warnings=tuple(f"With --no-chat, the suite's `{key}` is not used." for key in dropped),
        )


def cells_of(benchmarks: Iterable[Benchmark]) -> tuple[Cell, ...]:
    """Every published variant, with its benchmark's defaults."""
    return tuple(
        Cell(one, each, one.defaults, one.label) for one in benchmarks for each in one.variants()
    )


@cache
def _built_in_tables() -> Mapping[str, SuiteTable]:
    tables = tomllib.loads(Path(__file__).with_name("built_in.toml").read_text(encoding="utf-8"))
    tables["full"] = {"benchmarks": [key for key, each in BENCHMARKS.items() if each.dataset.repo]}
    return {name: SuiteTable.model_validate(table) for name, table in tables.items()}


@dataclass(frozen=True)
class SuiteBuilder:
    """In a project's tables, a name means the project's own definition if there is one.

    A built-in suite is always made of built-in parts, so that no project can change it.
    """

    benchmarks: Mapping[str, Benchmark]
    # The user's suites, and the folder that their paths start from.
    tables: Mapping[str, SuiteTable]
    root: Path

    @property
    def names(self) -> list[str]:
        return list({**_built_in_tables(), **self.tables})

    def build(self, name: str, extended_by: tuple[str, ...] = ()) -> Suite:
        """A suite that extends its own name extends the built-in suite of that name."""
        if name not in self.names:
            raise unknown("suite", name, self.names)
        if name in extended_by or name not in self.tables:
            if name not in _built_in_tables():
                raise GlotgateError(f"The suite {name} extends itself.")
            suite = SuiteBuilder(BENCHMARKS, _built_in_tables(), self.root).build(name)
            return replace(suite, adds_languages=name == "preflight" and not extended_by)
        table = self.tables[name]
        base = self.build(table.extends, (*extended_by, name)) if table.extends else Suite("", ())
        base = replace(base, name=name)
        if name == "sample":
            base = base.reading(bundled("fixtures"))
        if table.data:
            base = base.reading(self.root / Path(table.data).expanduser())
        if table.download_rest is not None:
            base = replace(base, download_rest=table.download_rest)
        if table.store_outputs is not None:
            base = replace(base, keeps_outputs=table.store_outputs)
        return replace(base, cells=_without(self._cells(table, base.cells), table))

    def _cells(self, table: SuiteTable, inherited: Sequence[Cell]) -> tuple[Cell, ...]:
        """A run's settings outrank its suite's, and its cells replace inherited ones."""
        picked = self._picked(table, inherited)
        runs = [(run, self._cells_of(run, table.languages)) for run in _split(table.run)]
        # The suite's languages narrow all but the runs that name their own.
        following = [cells for run, cells in runs if not (run.languages or _names_variants(run))]
        if table.languages:
            codes = _codes(table.languages, [*picked, *(c for cells in following for c in cells)])
            for cells in (picked, *following):
                cells[:] = [cell for cell in cells if cell.variant.language in codes]
        _require_cells(table.benchmarks, picked)

        table = by_language(table, [*picked, *(cell for _, cells in runs for cell in cells)])
        by_id = {cell.id: overridden(cell, table) for cell in picked}
        added: set[str] = set()
        for run, cells in runs:
            _require_cells(run.benchmark, cells)
            run = by_language(run, [c for each, own in runs if _is_part(each, run) for c in own])
            # Which of the suite's settings apply depends on whether this run generates answers.
            beneath = table.model_copy(update={"answers": run.answers or table.answers})
            cells = [overridden(overridden(cell, beneath), run) for cell in cells]
            require_effect(cells, run)
            if twice := added.intersection(cell.id for cell in cells):
                raise GlotgateError(f'{min(twice)} is run twice. Give one run a label = "NAME".')
            added.update(cell.id for cell in cells)
            by_id.update((cell.id, cell) for cell in cells)
        require_effect(list(by_id.values()), table)
        return tuple(by_id.values())

    def _picked(self, table: SuiteTable, inherited: Sequence[Cell]) -> list[Cell]:
        """What the suite inherits and keeps, and what its `benchmarks` add to that."""
        named = self._matching(table.benchmarks)
        kept = [cell for cell in inherited if not named or cell.benchmark in named]
        present = {cell.benchmark for cell in kept}
        added = cells_of(each for each in named if each not in present)
        return _retargeted([*kept, *added], table.languages)

    def _cells_of(self, run: RunTable, suite_languages: Sequence[str]) -> list[Cell]:
        cells = []
        for benchmark in self._matching(run.benchmark):
            labels = filter(None, (benchmark.label, run.label and run.label.removeprefix("@")))
            label, variants = "-".join(labels) or None, _variants(benchmark, run.variants)
            cells += [Cell(benchmark, each, benchmark.defaults, label) for each in variants]
        if not _names_variants(run):
            cells = _retargeted(cells, run.languages or suite_languages)
        return _in_languages(cells, run.languages)

    def _matching(self, patterns: Iterable[str]) -> list[Benchmark]:
        names = [name for each in patterns for name in _glob("benchmark", each, self.benchmarks)]
        named = (self.benchmarks[name] for name in dict.fromkeys(names))
        return [each for benchmark in named for each in (benchmark, *benchmark.companions)]


def _without(cells: Sequence[Cell], table: SuiteTable) -> tuple[Cell, ...]:
    names = {name for cell in cells for name in (cell.benchmark.id, cell.id)}
    left_out = {name for each in table.exclude for name in _glob("benchmark or cell", each, names)}
    kept = tuple(c for c in cells if left_out.isdisjoint((c.benchmark.id, c.benchmark.label, c.id)))
    if not kept:
        raise GlotgateError("`exclude` leaves no cells.")
    return kept


def _glob(kind: str, pattern: str, names: Iterable[str]) -> list[str]:
    if found := [name for name in names if fnmatchcase(name, pattern)]:
        return found
    raise unknown(kind, pattern, names)


def _variants(benchmark: Benchmark, names: Sequence[str]) -> list[Variant]:
    listed = {variant.name: variant for variant in benchmark.variants()}
    found = [] if names else list(listed.values())
    for name in names:
        if "*" in name:
            found += map(listed.__getitem__, _glob(f"{benchmark.id} variant", name, listed))
        else:
            found.append(benchmark.variant(name))
    return list(dict.fromkeys(found))


def _split(runs: Sequence[RunTable]) -> Iterator[RunTable]:
    """Names apart from patterns, since only patterns follow the suite's languages."""
    for run in runs:
        patterns = tuple(name for name in run.variants if "*" in name)
        names = tuple(name for name in run.variants if "*" not in name)
        for variants in (names, patterns) if names and patterns else (run.variants,):
            yield run.model_copy(update={"variants": variants})


def _is_part(one: RunTable, other: RunTable) -> bool:
    """Whether `_split` made both of one run."""
    return one.model_copy(update={"variants": other.variants}) == other


def _names_variants(run: RunTable) -> bool:
    return any("*" not in name for name in run.variants)


def _retargeted(cells: Sequence[Cell], languages: Sequence[str]) -> list[Cell]:
    """A benchmark that runs in any language runs in those that are named."""
    found, several = [], len(languages) > 1
    for cell in cells:
        if cell.benchmark.any_language and languages:
            variants = map(cell.benchmark.variant, languages)
            found += [replace(cell, variant=each, among_languages=several) for each in variants]
        else:
            found.append(cell)
    return list({cell.id: cell for cell in found}.values())


def _codes(languages: Sequence[str], cells: Sequence[Cell]) -> set[str]:
    present = dict.fromkeys(cell.variant.language for cell in cells)
    return {resolve(typed, present) for typed in languages}


def _in_languages(cells: Sequence[Cell], languages: Sequence[str]) -> list[Cell]:
    codes = _codes(languages, cells)
    return [cell for cell in cells if not codes or cell.variant.language in codes]


def _require_cells(benchmarks: Sequence[str], cells: Sequence[Cell]) -> None:
    for pattern in benchmarks:
        if not any(fnmatchcase(cell.benchmark.id, pattern) for cell in cells):
            raise GlotgateError(f"{pattern} has none of the languages asked for. Leave it out.")


def _is_sample_data(folder: Path | None) -> bool:
    return folder is not None and folder.resolve() == bundled("fixtures").resolve()
