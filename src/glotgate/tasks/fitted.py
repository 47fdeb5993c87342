"""Cells that any model can be gated on, because they are fitted to the approved one.

What was measured of that model is kept among the cell's options. So the golden holds it, and a
candidate is asked exactly as the approved model was.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, Model, ModelInfo, Models
from glotgate.tasks.base import (
    Benchmark,
    Cell,
    Item,
    Options,
    Question,
    Response,
    Responses,
    Settings,
)

NOT_ASKED = "not_asked"
# The option that says where a fitted cell's text is from.
SOURCE = "source"


class UnaskableError(Exception):
    """Says what a model lacks, in words that follow its name."""


class FittedBenchmark(Benchmark):
    def needs(self, settings: Settings) -> set[Capability]:
        """A model that lacks something loses these cells, and not the whole run."""
        return set()

    def require(self, model: ModelInfo, *, approved: bool) -> None:
        """Raise `UnaskableError` if this model cannot be asked."""
        if Capability.LIKELIHOOD not in model.capabilities:
            raise UnaskableError("gives no log-probabilities for a text")

    @abstractmethod
    def prepared(self, files: DataFiles, cell: Cell) -> Cell:
        """With whatever is settled by the files, and not by the model."""

    def measure(self, files: DataFiles, cell: Cell, model: Model) -> Options:
        """The options that suit the approved model. May raise `UnaskableError`."""
        return {}


def fitted(cell: Cell, files: DataFiles, model: Model, golden: Mapping[str, Any] | None) -> Cell:
    """`golden` is the golden's settings, or None where `model` is the one being approved."""
    benchmark = cell.benchmark
    if not isinstance(benchmark, FittedBenchmark):
        return cell
    if golden and (why := golden["options"].get(NOT_ASKED)):
        return not_asked(cell, why)

    def fit(own: DataFiles) -> Cell:
        benchmark.require(model.info, approved=golden is None)
        ready = benchmark.prepared(own, cell)
        measured = golden["options"] if golden else benchmark.measure(own, ready, model)
        return with_options(ready, {**measured, **ready.settings.options})

    try:
        return files.for_cell(cell.id, benchmark.dataset, fit)
    except UnaskableError as lack:
        if golden is None:
            return not_asked(cell, str(lack))
        raise GlotgateError(
            f"{model.info.name} {lack}, unlike the approved model, so {cell.id} cannot be compared."
        ) from None


def with_options(cell: Cell, options: Options) -> Cell:
    merged = {**cell.settings.options, **options}
    return replace(cell, settings=replace(cell.settings, options=merged))


class _NotAsked(Benchmark):
    """Holds a cell's place in the golden, so that a record which is missing is still noticed."""

    advisory = True

    def __init__(self, original: Benchmark, why: str) -> None:
        self.id = original.id
        self.warning = f"{original.id} guards nothing here, since the approved model {why}."

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return [Item(NOT_ASKED, NOT_ASKED, "", (), "")]

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        return Responses([Response("", {NOT_ASKED: (1, 1)})], {NOT_ASKED: NOT_ASKED})


def not_asked(cell: Cell, why: str) -> Cell:
    settings = Settings(options={NOT_ASKED: why})
    return replace(cell, benchmark=_NotAsked(cell.benchmark, why), settings=settings)
