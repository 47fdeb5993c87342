"""Runs made from given counts, so that the gate can be driven with no model and no data."""

import numpy as np

from glotgate.files import write_whole
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.models.interface import ModelInfo, Prompt
from glotgate.stats.effects import number_clusters, weigh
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
from glotgate.tasks.replies import REPLY_LENGTH, SOUND_REPLIES, PromptsBenchmark
from glotgate.verdict.findings import paired_finding
from glotgate.verdict.scale import Scale


class Synthetic(Benchmark):
    def __init__(self, id, corpus=None):
        self.id, self.corpus = id, corpus

    def variants(self):
        return []

    def items(self, files, cell):
        raise NotImplementedError("its runs are built directly")

    def respond(self, cell, questions, models):
        raise NotImplementedError("its runs are built directly")


class Prompts(Synthetic, PromptsBenchmark):
    pass


def cell_of(benchmark, language, corpus=None, kind=Synthetic):
    return Cell(kind(benchmark, corpus), Variant(language, language, language), Settings())


def run_of(cell, items, responses, model="approved"):
    return CellRun(
        cell=cell,
        model=ModelInfo(model, {"weights": model}),
        questions=[Question(item, Prompt(item.prompt)) for item in items],
        responses=Responses(responses, {name: name for name in responses[0].counts}),
        total_items=len(items),
    )


def choice_run(cell, right, model="approved"):
    """A run of two-way questions, whose answers alternate. `right` says which it got right."""
    choices = ("yes", "no")
    items = [
        Item(f"q{at}", f"q{at}", f"Question {at}?", (choices[at % 2],), f"Passage {at}.", choices)
        for at in range(len(right))
    ]
    responses = [
        Response("", {"accuracy": (int(hit), 1)}, choice=(at + (not hit)) % 2)
        for at, hit in enumerate(right)
    ]
    return run_of(cell, items, responses, model)


def replies_run(replies, language="eng_Latn"):
    """An assistant's. Its sound replies are counted when it is recorded."""
    responses = [
        Response("", {SOUND_REPLIES: (), REPLY_LENGTH: (len(reply), 1)}, reply) for reply in replies
    ]
    items = [Item(f"p{at}", f"p{at}", f"{at}?", (), f"{at}?") for at in range(len(responses))]
    return run_of(cell_of("replies", language, kind=Prompts), items, responses)


def paired_check(metric, old, new, clusters, alpha, margin=None):
    """The gate's check of one score, from two runs' counts of the same items."""
    counts = (np.asarray(side, dtype=float) for side in (old, new))
    evidence, _ = weigh(metric, *counts, number_clusters(clusters, {}))
    scale = Scale.of(metric, evidence.old)
    return paired_finding("cell", metric, evidence, scale, alpha, margin).as_check("simulated")


def store(folder, runs, store_outputs=True):
    """Write runs as records, and open the folder."""
    for run in runs:
        write_whole(record_path(folder, run.cell.id), dumps(record_of(run, store_outputs)))
    return RecordSet.open(folder)
