"""The record of outputs that another system wrote, one to a line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from glotgate.data.languages import UNDETERMINED
from glotgate.data.sources import DataFiles
from glotgate.golden.record import CellRecord
from glotgate.golden.recorder import record_of
from glotgate.metrics.base import Counts
from glotgate.models.interface import ModelInfo, Models, Prompt
from glotgate.tasks.base import (
    Benchmark,
    Cell,
    CellRun,
    Item,
    Question,
    Response,
    Responses,
    Settings,
    Variant,
)


@dataclass
class LineFiles(Benchmark):
    id = "score"
    # By line number.
    references: Mapping[int, Sequence[str]]
    # Where it is not given, the references show what it looks like.
    language: str | None

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return [Item(str(at), str(at), "", tuple(own), "") for at, own in self.references.items()]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        raise NotImplementedError("its outputs are read from a file")

    def record(self, outputs: Sequence[str], metric: str, counts: Sequence[Counts]) -> CellRecord:
        code = self.language or UNDETERMINED
        cell = Cell(self, Variant("lines", code, code), Settings())
        questions = [Question(item, Prompt("")) for item in self.items(DataFiles(), cell)]
        each = [
            Response("", {metric: own}, text) for text, own in zip(outputs, counts, strict=True)
        ]
        responses = Responses(each, {metric: metric})
        return record_of(CellRun(cell, ModelInfo("", {}), questions, responses, len(each)), True)
