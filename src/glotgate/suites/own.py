"""A user's own benchmark, whether a table in `glotgate.toml` or a Python function defines it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from glotgate.benchmarks.flores200 import direction
from glotgate.data.languages import code_of
from glotgate.data.sources import DataFiles
from glotgate.models.interface import Model, TextAnswer
from glotgate.suites.own_items import TableItems
from glotgate.suites.own_python import FunctionTable
from glotgate.suites.own_table import OwnTable
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Settings, Variant
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.likelihood import LikelihoodBenchmark
from glotgate.tasks.text import TextBenchmark


def own_benchmark(name: str, table: OwnTable | FunctionTable, root: Path) -> Benchmark:
    kind = OwnText if table.generates else OwnPlainText if table.kind == "text" else OwnChoice
    return kind(name, table, root)


class Own(Benchmark):
    def __init__(self, name: str, table: OwnTable | FunctionTable, root: Path):
        self.id = name
        self.table, self.confidential = table, table.confidential
        self.metrics, self.defaults = table.chosen_metrics, table.defaults
        self.output_resembles_source = table.kind == "correction"
        self.skip_leading_space = isinstance(table, OwnTable)
        self._reader = TableItems(table, root) if isinstance(table, OwnTable) else table
        self._variants = [
            direction(code_of(table.source_language), code)
            if table.source_language
            else Variant(code, code, code if table.generates else None)
            for code in dict.fromkeys(map(code_of, table.language))
        ]

    @property
    def default_options(self) -> dict[str, str]:
        """A function's version is no suite's to set."""
        return {}

    def variants(self) -> list[Variant]:
        return self._variants

    def takes(self, setting: str, settings: Settings) -> bool:
        builds_whole_prompts = isinstance(self.table, FunctionTable)
        return super().takes(setting, settings) and not (
            setting == "shots" and builds_whole_prompts
        )

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self._reader.items(cell)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self._reader.examples(cell) if isinstance(self._reader, TableItems) else []


class OwnPlainText(LikelihoodBenchmark, Own):
    pass


class OwnChoice(Own, ChoiceBenchmark):
    def positive(self, cell: Cell) -> str | None:
        return next(iter(self.table.positive), None)


class OwnText(Own, TextBenchmark):
    def generate(self, cell: Cell, questions: Sequence[Question], model: Model) -> list[TextAnswer]:
        settings = replace(cell.settings, stop=self.table.stop_in(cell.settings))
        return super().generate(replace(cell, settings=settings), questions, model)
