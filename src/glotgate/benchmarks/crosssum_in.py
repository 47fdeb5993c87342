"""CrossSum-IN (Singh et al., 2024; arXiv 2404.16816): English news, summarized in 29 languages.

Source: `google/IndicGenBench_crosssum_in`, `crosssum_english-<language>_test.json`; shots from
`train`. CC BY-NC-SA 4.0.
Prompt: the paper's.
Metric: chrF.

Departures: a few articles fit in no small model's window, so those are cut to the option
`article_characters` (0: never). Every model gets the same text.
"""

from dataclasses import replace

from glotgate.benchmarks.indicgenbench import LANGUAGES, IndicGenBenchmark, dataset
from glotgate.data.languages import language
from glotgate.data.sources import DataFiles
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item
from glotgate.tasks.item_ids import text_id


def prompt(name: str, article: str) -> str:
    return (
        "I will first show a news article in English and then provide a summary of it in the "
        f"{name} language.\n\nSummarize the following article: {article}\nSummary:"
    )


class CrossSumIn(IndicGenBenchmark):
    id = "crosssum_in"
    dataset = dataset("crosssum", "CC BY-NC-SA 4.0")
    metrics = ("chrf",)
    defaults = replace(IndicGenBenchmark.defaults, options={"article_characters": 12_000})
    warning = "A CrossSum-IN article that is longer than the option article_characters is cut."
    languages = LANGUAGES

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        name = f"crosssum_english-{LANGUAGES[cell.variant.language]}_{split}.json"
        rows = read_rows(files.path(self.dataset, name), ("text", "summary"))
        return files.odd_rows.skipping(rows, lambda row: _item(row, cell))


def _item(row: DataRow, cell: Cell) -> Item:
    article, limit = row.text("text"), int(cell.settings.options["article_characters"])
    name = language(cell.variant.language).prompt_name
    asked = prompt(name, article[:limit] if limit > 0 else article)
    return Item(text_id(article), text_id(article), asked, (row.text("summary"),), article)


BENCHMARKS = (CrossSumIn(),)
