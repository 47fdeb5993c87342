"""The small suite that a new project checks pull requests with."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from glotgate.benchmarks.preflight_sources import PreflightBenchmark
from glotgate.cli.release_suite import LONG, NewSuite
from glotgate.data.languages import ENGLISH
from glotgate.grouping import grouped
from glotgate.suites.overrides import overridden
from glotgate.suites.suite import Suite
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Benchmark, Cell
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.maths import MathsBenchmark

QUICK = "quick"
# A cell can fail only if its golden has about a dozen items to lose. Even a model that guesses
# among SIB-200's seven topics gets 14 of 100 right.
LIMIT = 100
# Short items, in many languages.
_PREFERRED = ("text", "sib200", "flores200", "flores_plus", "smolsent")


def quick_suite(release: Suite) -> NewSuite:
    """A part of the release suite, so that the two share stored answers."""
    usual = [cell for cell in release.cells if cell.label != LONG and not cell.benchmark.label]
    preflight = [c.benchmark for c in usual if isinstance(c.benchmark, PreflightBenchmark)]
    kinds = _one_of_each_kind([cell for cell in usual if cell.benchmark not in preflight])
    chosen = list(dict.fromkeys(each.id for each in (*preflight, *kinds)))
    limited = SettingsTable(limit=LIMIT)
    cells = [overridden(cell, limited) for cell in usual if cell.benchmark.id in chosen]
    lines = [
        f"[suites.{QUICK}]",
        f"extends = {json.dumps(release.name)}",
        f"benchmarks = {json.dumps(chosen)}",
        "# With fewer items, a cell may be unable to fail, or to tell a large drop from chance.",
        f"limit = {LIMIT}",
    ]
    if any(cell.label == LONG and cell.benchmark.id in chosen for cell in release.cells):
        lines.append(f'exclude = ["*@{LONG}"]')
    return NewSuite(replace(release, name=QUICK, cells=tuple(cells)), "\n".join(lines))


def _one_of_each_kind(cells: Sequence[Cell]) -> Iterator[Benchmark]:
    """For each language: a benchmark of plain text, one of choices, and one that is written."""
    gating = (cell for cell in cells if not cell.benchmark.advisory)
    by_language = grouped(gating, lambda cell: cell.variant.language)
    # English has its cells of whatever the other languages run.
    others = [own for code, own in by_language.items() if code != ENGLISH]
    for own in others or by_language.values():
        benchmarks = [cell.benchmark for cell in own]
        # A small model solves too few of 100 problems to have any to lose.
        usable = [each for each in benchmarks if not isinstance(each, MathsBenchmark)] or benchmarks
        usable.sort(key=lambda each: (each.needs_judge, each.id not in _PREFERRED))
        kinds = grouped(usable, lambda each: (each.writes_text, isinstance(each, ChoiceBenchmark)))
        yield from (alike[0] for alike in kinds.values())
