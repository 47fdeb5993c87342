"""Plain text: how well a model predicts sentences in a language, whatever it can do in it.

Source: FLORES-200 `devtest` (NLLB Team, 2022; arXiv 2207.04672), CC BY-SA 4.0. No prompt.
Metrics: bits per byte; log rank. Lower is better.

The benchmark is this project's, so there is no published figure to compare with.
"""

from glotgate.benchmarks.flores200 import FLORES, sentences
from glotgate.data.languages import published_in
from glotgate.data.sources import DataFiles
from glotgate.tasks.base import Cell, Item
from glotgate.tasks.likelihood import LikelihoodBenchmark


class PlainText(LikelihoodBenchmark):
    id = "text"
    dataset = FLORES
    corpus = "flores200"
    languages = published_in("flores200")

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return [
            Item(key, key, "", (text,), text, shared_sentence=text)
            for key, text in sentences(files, "devtest", cell.variant.language).items()
        ]


BENCHMARKS = (PlainText(),)
