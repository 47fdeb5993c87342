"""DarijaBench summarization (Shang et al., 2024; arXiv 2409.17912), on MArSum's news headlines.

Source: `MBZUAI-Paris/DarijaBench`, `data/marsum-00000-of-00001.parquet`. Zero-shot.
Prompt: the row's own, asking for 30 words as lm-evaluation-harness's `darija_summarization` does.
Metrics: chrF; ROUGE-1; ROUGE-L; BERTScore on DarijaBERT.

Departures: ROUGE counts words in any script. lm-eval's keeps only a-z and 0-9, so the published
ROUGE figures are not comparable with these.
"""

from glotgate.benchmarks.darija import DARIJA, DARIJA_BENCH, END_OF_TURN, corpus_items, rewritten
from glotgate.data.sources import DataFiles
from glotgate.tasks.base import Benchmark, Cell, Item, Settings
from glotgate.tasks.text import TextBenchmark

SUMMARIZE = "لخص هاد المقطع"
IN_30_WORDS = "في ٣٠ كلمة"


class Marsum(Benchmark):
    dataset = DARIJA_BENCH
    corpus = "marsum"
    languages = (DARIJA,)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        shorter = f"{SUMMARIZE} {IN_30_WORDS}"
        return corpus_items(
            files, "marsum", lambda row: rewritten(row, SUMMARIZE, shorter).item(row.source)
        )


class DarijaSummarization(Marsum, TextBenchmark):
    id = "darija_summarization"
    metrics = ("chrf", "rouge1", "rougeL")
    encoder = "SI2M-Lab/DarijaBERT"
    defaults = Settings(stop=END_OF_TURN, max_new_tokens=128)


BENCHMARKS = (DarijaSummarization(),)
