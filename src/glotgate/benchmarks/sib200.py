"""SIB-200 (Adelani et al., 2023; arXiv 2309.07445): the topic of a sentence, in 205 variants.

Source: `Davlan/sib200`, `data/<language>/test.tsv`, 204 rows; shots from `dev.tsv`. CC BY-SA 4.0.
Prompt: lm-evaluation-harness's AfroBench prompt 1, with the seven label texts scored.
Metrics: accuracy; weighted and macro F1.

Departures: lm-eval covers the African languages only, and draws each item's shots at random.
Here they are the same for every item, and take one label after another.
"""

from glotgate.data.languages import published_in
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item, SplitBenchmark
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.selection import across_labels

LABELS = (
    "science/technology",
    "travel",
    "politics",
    "sports",
    "health",
    "entertainment",
    "geography",
)


def prompt(text: str) -> str:
    return (
        "Given the categories science/technology, travel, politics, sports, health, "
        f"entertainment, or geography; what category does the text: '{text}' belong to: \n\n"
    )


class Sib200(SplitBenchmark, ChoiceBenchmark):
    id = "sib200"
    dataset = Dataset("sib200", "Davlan/sib200", "CC BY-SA 4.0", "Adelani et al., 2023")
    metrics = ("accuracy", "weighted_f1", "macro_f1")
    languages = published_in("sib200")

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return across_labels(self.read(files, cell, "dev"))

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        path = files.path(self.dataset, f"data/{cell.variant.language}/{split}.tsv")
        rows = read_rows(path, ("index_id", "category", "text"))
        return files.odd_rows.skipping(rows, _item, key=lambda item: item.id)


def _item(row: DataRow) -> Item:
    label = row.text("category").strip().casefold()
    if label not in LABELS:
        raise row.error("category", f"{label!r} is not one of {', '.join(LABELS)}")
    index, text = str(row.integer("index_id")), row.text("text")
    return Item(
        index, index, prompt(text), (label,), text, choices=LABELS, shared_sentence=text.strip()
    )


BENCHMARKS = (Sib200(),)
