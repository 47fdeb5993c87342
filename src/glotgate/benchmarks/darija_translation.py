"""DarijaBench translation (Shang et al., 2024; arXiv 2409.17912): four corpora, each direction.

Source: `MBZUAI-Paris/DarijaBench`, `data/<corpus>-00000-of-00001.parquet`. Zero-shot.
Prompt: the row's own, as in lm-evaluation-harness's `darija_translation`.
Metrics: chrF; BLEU; BERTScore on multilingual BERT.

Departures: each direction is a cell, where the paper seems to pool a corpus's directions into one
score. TER is not reported.
"""

from dataclasses import replace

from glotgate.benchmarks.darija import (
    DARIJA,
    DARIJA_BENCH,
    END_OF_TURN,
    MULTILINGUAL_BERT,
    Exchange,
    corpus_items,
)
from glotgate.data.sources import DataFiles
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.text import TextBenchmark

# As the `direction` field names them.
SHORT_NAMES = {DARIJA: "dr", "eng_Latn": "en", "fra_Latn": "fr", "arb_Arab": "msa"}
OTHER_LANGUAGES = {
    "doda": ("eng_Latn", "fra_Latn", "arb_Arab"),
    "flores_plus": ("eng_Latn", "fra_Latn", "arb_Arab"),
    "madar": ("arb_Arab",),
    "seed": ("eng_Latn",),
}


class DarijaTranslation(TextBenchmark):
    id = "darija_translation"
    dataset = DARIJA_BENCH
    metrics = ("chrf", "bleu")
    encoder = MULTILINGUAL_BERT
    defaults = Settings(stop=END_OF_TURN, max_new_tokens=256)

    def variants(self) -> list[Variant]:
        return [
            Variant(f"{corpus}-{source}-{target}", DARIJA, target, source)
            for corpus, others in OTHER_LANGUAGES.items()
            for other in others
            for source, target in ((other, DARIJA), (DARIJA, other))
        ]

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        corpus, source, target = cell.variant.name.split("-")

        def read(row: Exchange) -> Item:
            # The Darija sentence is what the directions have in common.
            text = row.source if source == DARIJA else row.reference
            shared = text.strip() if corpus == "flores_plus" else None
            return replace(row.item(text), shared_sentence=shared)

        return corpus_items(files, corpus, read, f"{SHORT_NAMES[source]}_{SHORT_NAMES[target]}")


BENCHMARKS = (DarijaTranslation(),)
