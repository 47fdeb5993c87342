"""`glotgate list`: what can be run, and what is on this machine. It uses no network."""

import argparse
from collections import defaultdict
from collections.abc import Sequence

from glotgate.cli.selection import files_of, project_of
from glotgate.data.languages import language, resolve
from glotgate.data.sources import DataFiles, Dataset
from glotgate.golden.record_set import RecordSet
from glotgate.grouping import grouped
from glotgate.report import formats
from glotgate.report.tables import Table
from glotgate.settings import Project
from glotgate.suites.sizes import published_items
from glotgate.suites.suite import Suite, cells_of
from glotgate.tasks.base import Cell


def run(arguments: argparse.Namespace) -> int:
    project = project_of(arguments)
    named = arguments.suite or arguments.subject == "cells"
    if named:
        suite = project.suite(arguments.suite)
    else:
        suite = Suite("", cells_of(project.benchmarks.values()))
    cells = suite.narrowed(arguments.lang).cells
    match arguments.subject:
        case "benchmarks":
            table = _benchmarks(cells, files_of(arguments, project, suite))
        case "languages":
            table = _languages(cells)
        case "cells":
            table = _cells(cells, is_sample=bool(suite.notice))
        case _:
            names = [suite.name] if named else project.suite_names
            among = [cell.variant.language for cell in cells]
            table = _suites(project, names, {resolve(text, among) for text in arguments.lang})
    print(*table.as_text(), sep="\n")
    return 0


def _benchmarks(cells: Sequence[Cell], files: DataFiles) -> Table:
    rows = [
        [
            benchmark.id + (" (needs --judge)" if benchmark.needs_judge else ""),
            f"{len({cell.variant.language for cell in own}):,}",
            f"{len(own):,}",
            _downloaded(benchmark.dataset, files),
            benchmark.dataset.repo or "your own files",
            benchmark.dataset.licence,
        ]
        for benchmark, own in grouped(cells, lambda cell: cell.benchmark).items()
    ]
    where = "in the data folder" if files.local and not files.download_rest else "downloaded"
    return Table(["benchmark", "languages", "cells", where, "source", "licence"], rows)


def _downloaded(dataset: Dataset, files: DataFiles) -> str:
    if found := len(files.downloaded(dataset)):
        return formats.count(found, "file")
    return "no" if dataset.repo else ""


def _languages(cells: Sequence[Cell]) -> Table:
    benchmarks = defaultdict(set)
    for cell in cells:
        benchmarks[cell.variant.language].add(cell.benchmark.id)
    rows = [
        [each.code, each.name, each.region, " ".join(sorted(benchmarks[each.code]))]
        for each in map(language, sorted(benchmarks))
    ]
    return Table(["code", "language", "region", "benchmarks"], rows)


def _cells(cells: Sequence[Cell], *, is_sample: bool) -> Table:
    rows = [
        [
            cell.id,
            language(cell.variant.language).name,
            str(cell.settings.shots),
            _chat_mode(cell),
            "a few" if is_sample else f"{items:,}" if (items := published_items(cell)) else "?",
        ]
        for cell in cells
    ]
    return Table(["cell", "language", "shots", "chat", "items (about)"], rows)


def _chat_mode(cell: Cell) -> str:
    if cell.settings.chat:
        return "yes"
    is_open = "chat" not in cell.chosen and cell.benchmark.takes("chat", cell.settings)
    return "auto" if is_open else "no"


def _suites(project: Project, names: list[str], codes: set[str]) -> Table:
    rows = []
    for suite in map(project.suite, names):
        cells = [cell for cell in suite.cells if not codes or cell.variant.language in codes]
        recorded = RecordSet.open(project.root / "golden" / suite.name).cells
        counts = [
            len({cell.benchmark.id for cell in cells}),
            len({cell.variant.language for cell in cells}),
            len(cells),
            sum(cell.id in recorded for cell in cells),
        ]
        notes = ["default"] * (suite.name == project.default_suite)
        notes += ["a smoke check that approves nothing"] * bool(suite.notice)
        if cells:
            rows.append([suite.name, *(f"{count:,}" for count in counts), "; ".join(notes)])
    return Table(["suite", "benchmarks", "languages", "cells", "in its golden", "note"], rows)
