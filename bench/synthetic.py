"""Runs made from given counts, so that the gate can be driven with no model and no data."""

from glotgate.files import write_whole
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.models.interface import ModelInfo, Prompt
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


class Synthetic(Benchmark):
    def __init__(self, id, corpus=None):
        self.id, self.corpus = id, corpus

    def variants(self):
        return []

    def items(self, files, cell):
        raise NotImplementedError("its runs are built directly")

    def respond(self, cell, questions, models):
        raise NotImplementedError("its runs are built directly")


def cell_of(benchmark, language, corpus=None):
    return Cell(Synthetic(benchmark, corpus), Variant(language, language, language), Settings())


def run_of(cell, items, responses, model="approved"):
    return CellRun(
        cell=cell,
        model=ModelInfo(model, {"weights": model}),
        questions=[Question(item, Prompt(item.prompt)) for item in items],
        responses=Responses(responses, {name: name for name in responses[0].counts}),
        total_items=len(items),
    )


def choice_run(cell, right, model="approved"):
    """A run of two-way questions. `right` says which it got right."""
    items = [
        Item(f"q{at}", f"q{at}", f"Question {at}?", ("yes",), f"Passage {at}.", ("no", "yes"))
        for at in range(len(right))
    ]
    responses = [Response("", {"accuracy": (int(hit), 1)}, choice=int(hit)) for hit in right]
    return run_of(cell, items, responses, model)


def store(folder, runs, store_outputs=True):
    """Write runs as records, and open the folder."""
    for run in runs:
        write_whole(record_path(folder, run.cell.id), dumps(record_of(run, store_outputs)))
    return RecordSet.open(folder)
