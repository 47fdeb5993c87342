"""DarijaBench transliteration (Shang et al., 2024; arXiv 2409.17912): Arabic script and Arabizi.

Source: `MBZUAI-Paris/DarijaBench`, `data/transliteration-00000-of-00001.parquet`. Zero-shot.
Prompt: the row's own, as in lm-evaluation-harness's `darija_transliteration`.
Metrics: chrF; BLEU; BERTScore on multilingual BERT.

Departures: each direction is a cell. TER is not reported.
"""

from glotgate.benchmarks.darija import (
    DARIJA,
    DARIJA_BENCH,
    END_OF_TURN,
    MULTILINGUAL_BERT,
    corpus_items,
)
from glotgate.data.sources import DataFiles
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.text import TextBenchmark

ARABIZI = "ary_Latn"


class DarijaTransliteration(TextBenchmark):
    id = "darija_transliteration"
    dataset = DARIJA_BENCH
    metrics = ("chrf", "bleu")
    encoder = MULTILINGUAL_BERT
    defaults = Settings(stop=END_OF_TURN, max_new_tokens=256)

    def variants(self) -> list[Variant]:
        return [
            Variant(f"{source}-{target}", DARIJA, target, source)
            for source, target in ((DARIJA, ARABIZI), (ARABIZI, DARIJA))
        ]

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        # In the `direction` field, "ar" is Arabizi and not Arabic.
        if cell.variant.output_language == ARABIZI:
            return corpus_items(files, "transliteration", lambda row: row.item(row.source), "dr_ar")
        return corpus_items(files, "transliteration", lambda row: row.item(row.reference), "ar_dr")


BENCHMARKS = (DarijaTransliteration(),)
