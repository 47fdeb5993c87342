"""How well a model predicts a few sentences in a language, with no account or data set needed.

Source: the user's file, or else SIB-200's sentences, or else the package's model-written ones.
Metrics: bits per byte; log rank. Lower is better.

Each sentence is scored after a dash, so that a server need not score a text with no prompt.
The benchmark is this project's, so there is no published figure to compare with.
"""

import copy
from dataclasses import replace

from glotgate.benchmarks.preflight_sources import (
    AUTO,
    BUILT_IN,
    OWN,
    USUAL_SENTENCES,
    PreflightBenchmark,
    built_in_languages,
    has_own_text,
)
from glotgate.data.sources import DataFiles
from glotgate.models.interface import LikelihoodRequest, Prompt
from glotgate.tasks.base import Cell, Item, Question, Settings
from glotgate.tasks.fitted import SOURCE
from glotgate.tasks.likelihood import LikelihoodBenchmark, scored_text

OPENING = "-"


class PreflightText(PreflightBenchmark, LikelihoodBenchmark):
    id = "preflight_text"
    defaults = Settings(limit=USUAL_SENTENCES, options={SOURCE: AUTO})

    def prepared(self, files: DataFiles, cell: Cell) -> Cell:
        cell = super().prepared(files, cell)
        source, code = cell.settings.options[SOURCE], cell.variant.language
        if source != OWN and has_own_text(files, code):
            return _with_warning(
                cell,
                f"Your text/{code}.txt is not read, since this cell keeps to the source {source}. "
                "Record a new golden to gate on it.",
            )
        if source != BUILT_IN:
            return cell
        return _with_warning(
            cell,
            "These sentences are glotgate's own, and model-written. It has them in "
            f"{built_in_languages()}. A new golden takes people's text where it can: SIB-200 "
            "from the Hub or --data DIR, or your own in DIR/text/CODE.txt.",
        )

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        _, sentences = self.read(files, cell)
        return [Item(key, key, OPENING, (text,), text) for key, text in sentences.items()]

    def likelihood_request(self, cell: Cell, question: Question) -> LikelihoodRequest:
        return LikelihoodRequest(scored_text(question.item), Prompt(OPENING))


def _with_warning(cell: Cell, warning: str) -> Cell:
    benchmark = copy.copy(cell.benchmark)
    benchmark.warning = warning
    return replace(cell, benchmark=benchmark)


BENCHMARKS = (PreflightText(),)
