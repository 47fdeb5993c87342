"""Results folders from the real benchmark spine and gate, with a scripted model."""

from glotgate.data.sources import DataFiles, Dataset
from glotgate.files import write_whole
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.pipeline.drift import drift_of
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.stored import StoredRun
from glotgate.report import results
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.running import evaluate
from glotgate.tasks.text import TextBenchmark
from glotgate.verdict.policy import Policy
from tests.report import outcomes
from tests.support.scripted import ScriptedModel, models_of

ITEMS = 20


class Echo(TextBenchmark):
    """The right answer is the prompt's last word, so a script can get any share of them right."""

    title = "Echo"
    dataset = Dataset("echo", None, "none", "none")

    def __init__(self, name="echo", metrics=("exact_match", "levenshtein"), word="secret"):
        self.id, self.metrics, self.word = name, metrics, word

    def variants(self):
        return []

    def items(self, files, cell):
        words = [f"{self.word}{at}" for at in range(ITEMS)]
        return [Item(str(at), str(at), f"Say {w}", (w,), w) for at, w in enumerate(words)]


class Pick(ChoiceBenchmark):
    id = title = "pick"
    dataset = Echo.dataset

    def variants(self):
        return []

    def items(self, files, cell):
        return [Item("1", "1", "Is it secret?", ("yes",), "secret", ("no", "yes"))]


def echoed(name, right, benchmark=None, language=None, model="new", limit=None, **settings):
    """A cell in which the first `right` of its 20 items are answered correctly."""

    def write(request):
        word = request.prompt.text.split()[-1]
        return word if int(word.lstrip("abcdefghijklmnopqrstuvwxyz")) < right else "wrong"

    variant = Variant(name, language or name[-8:])
    cell = Cell(benchmark or Echo(), variant, Settings(**settings))
    return evaluate(cell, DataFiles(), models_of(ScriptedModel(write, name=model)), limit)


def record(folder, *runs):
    for run in runs:
        write_whole(record_path(folder, run.cell.id), dumps(record_of(run, True)))
    return folder


def results_folder(folder, *runs, pinned=None, **fields):
    outcome = outcomes.run(
        *(outcomes.cell(run.cell.id, language="eng_Latn", primary="exact_match") for run in runs),
        **fields,
    )
    results.begin(folder, outcome)
    for run in runs:
        results.write_cell(folder, record_of(run, True), run)
    return finish(folder, outcome, pinned)


def finish(folder, outcome, pinned=None, history=None):
    view = drift_of(
        StoredRun(RecordSet.open(folder / "records"), outcome),
        Policy(),
        folder,
        RunOptions(pinned=pinned, history=history),
    )
    results.finish(folder, outcome, view, outcomes.RECORD)
    return folder
