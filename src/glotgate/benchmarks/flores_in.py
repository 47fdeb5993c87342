"""Flores-IN (Singh et al., 2024; arXiv 2404.16816): English to and from 29 Indic languages.

Source: `google/IndicGenBench_flores_in`, `flores_<source>_<target>_test.json`; shots from `dev`.
CC BY-SA 4.0.
Prompt: the paper's.
Metrics: chrF; chrF++.
"""

from glotgate.benchmarks.flores200 import to_and_from_english
from glotgate.benchmarks.indicgenbench import FILE_CODES, LANGUAGES, IndicGenBenchmark, dataset
from glotgate.data.languages import ENGLISH, language
from glotgate.data.sources import DataFiles
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item, Variant
from glotgate.tasks.item_ids import text_id


def prompt(name: str, text: str) -> str:
    return f"Translate the following:\n\nTo {name}: {text}\nOutput:"


class FloresIn(IndicGenBenchmark):
    id = "flores_in"
    dataset = dataset("flores", "CC BY-SA 4.0")
    metrics = ("chrf", "chrf++")
    shots_split = "dev"

    def variants(self) -> list[Variant]:
        return to_and_from_english(LANGUAGES)

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        source, target = cell.variant.name.split("-")
        name = f"flores_{FILE_CODES[source]}_{FILE_CODES[target]}_{split}.json"
        rows = read_rows(files.path(self.dataset, name), ("source", "target"))
        return files.odd_rows.skipping(rows, lambda row: _item(row, target))


def _item(row: DataRow, target: str) -> Item:
    text, translation = row.text("source"), row.text("target")
    # Each file has its own order and no ids, so the English sentence names the item.
    name = text_id(translation if target == ENGLISH else text)
    shared = (text if target == ENGLISH else translation).strip()
    asked = prompt(language(target).prompt_name, text)
    return Item(name, name, asked, (translation,), text, shared_sentence=shared)


BENCHMARKS = (FloresIn(),)
