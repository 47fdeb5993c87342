"""A user's own benchmark, whether a table in `glotgate.toml` or a Python function defines it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from glotgate.benchmarks.divergence import ReplyDivergence
from glotgate.benchmarks.flores200 import direction
from glotgate.data.languages import code_of
from glotgate.data.sources import DataFiles
from glotgate.models.interface import Model, TextAnswer
from glotgate.suites.assistant_items import AssistantItems
from glotgate.suites.own_items import TableItems
from glotgate.suites.own_python import FunctionTable
from glotgate.suites.own_table import OwnTable
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Settings, Variant
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.json_replies import JsonBenchmark
from glotgate.tasks.judged import JUDGE_OPTIONS
from glotgate.tasks.likelihood import LikelihoodBenchmark
from glotgate.tasks.replies import PromptsBenchmark
from glotgate.tasks.text import TextBenchmark
from glotgate.tasks.tool_calls import ToolCallBenchmark


def own_benchmark(name: str, table: OwnTable | FunctionTable, root: Path) -> Benchmark:
    return _KINDS.get(table.kind, OwnText if table.generates else OwnChoice)(name, table, root)


class Own(Benchmark):
    def __init__(self, name: str, table: OwnTable | FunctionTable, root: Path):
        self.id = name
        self.table, self.confidential = table, table.confidential
        self.metrics, self.defaults = table.chosen_metrics, table.defaults
        self.output_resembles_source = table.kind == "correction"
        self.skip_leading_space = isinstance(table, OwnTable)
        reader = AssistantItems if table.is_assistant else TableItems
        self._reader = reader(table, root) if isinstance(table, OwnTable) else table
        self._variants = [
            direction(code_of(table.source_language), code)
            if table.source_language
            else Variant(code, code, code if table.generates else None)
            for code in dict.fromkeys(map(code_of, table.language))
        ]

    @property
    def default_options(self) -> dict[str, str | int | float | bool]:
        """A function's version is no suite's to set."""
        of_judge = {key: each for key, each in JUDGE_OPTIONS.items() if key.startswith("judge_")}
        return of_judge if self.takes_judge else {}

    def variants(self) -> list[Variant]:
        return self._variants

    def takes(self, setting: str, settings: Settings) -> bool:
        if setting == "samples":
            return self.table.generates
        builds_whole_prompts = isinstance(self.table, FunctionTable) or self.is_assistant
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


class OwnPrompts(Own, PromptsBenchmark):
    def __init__(self, name: str, table: OwnTable | FunctionTable, root: Path):
        super().__init__(name, table, root)
        self.companions = (ReplyDivergence(self),)


class OwnJson(Own, JsonBenchmark):
    pass


class OwnToolCall(Own, ToolCallBenchmark):
    pass


_KINDS: dict[str, type[Own]] = {
    "text": OwnPlainText,
    "prompts": OwnPrompts,
    "json": OwnJson,
    "tool_call": OwnToolCall,
}
