"""DarijaHellaSwag (Shang et al., 2024; arXiv 2409.17912): the likeliest end of an everyday scene.

Source: `MBZUAI-Paris/DarijaHellaSwag`, `data/validation-00000-of-00001.parquet`; shots from
`train`. MIT.
Prompt: lm-evaluation-harness's `darijahellaswag`, with the four endings scored as text.
Metrics: accuracy; accuracy with each log-probability divided by its ending's length.

Departures: lm-eval draws each item's shots at random. Here they are the first rows of `train`.
That has only ten, so where one would give an item away, a row of `validation` takes its place.
"""

from glotgate.benchmarks.darija import CREDIT, DARIJA, read_split
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow
from glotgate.tasks.base import Cell, Item
from glotgate.tasks.choice import ChoiceBenchmark, position_in
from glotgate.tasks.item_ids import text_id

FIELDS = ("activity_label", "ctx", "endings", "label")


class DarijaHellaSwag(ChoiceBenchmark):
    id = "darija_hellaswag"
    dataset = Dataset("darija_hellaswag", "MBZUAI-Paris/DarijaHellaSwag", "MIT", CREDIT)
    metrics = ("accuracy", "accuracy_norm")
    can_generate = False
    continues_text = True
    languages = (DARIJA,)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self._read(files, "validation")

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return [*self._read(files, "train"), *self._read(files, "validation")]

    def _read(self, files: DataFiles, split: str) -> list[Item]:
        rows = read_split(files, self.dataset, f"data/{split}", *FIELDS)
        return files.odd_rows.skipping(rows, lambda row: _item(row, f"{split}-{row.line}"))


def _item(row: DataRow, name: str) -> Item:
    endings = row.texts("endings")
    # Several scenes may come from one video or article.
    origin = row.optional_text("source_id")
    scene = row.optional_text("ctx")
    return Item(
        id=name,
        cluster=text_id(origin) if origin else name,
        prompt=f"{row.optional_text('activity_label')}: {scene}",
        references=(endings[position_in(row, "label", len(endings))],),
        source=scene,
        choices=tuple(endings),
    )


BENCHMARKS = (DarijaHellaSwag(),)
