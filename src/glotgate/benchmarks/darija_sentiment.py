"""DarijaBench sentiment (Shang et al., 2024; arXiv 2409.17912): five corpora of posts and comments.

Source: `MBZUAI-Paris/DarijaBench`, `data/<corpus>-00000-of-00001.parquet`. Zero-shot.
Prompt: the row's own, with its labels lettered as in lm-evaluation-harness's `darija_sentiment`.
The letters are scored.
Metrics: accuracy; macro F1.

Departures: each corpus is a cell. The paper's one figure is their mean, weighted by size.
"""

from dataclasses import replace

from glotgate.benchmarks.darija import DARIJA, DARIJA_BENCH, Exchange, corpus_items, rewritten
from glotgate.data.sources import DataFiles
from glotgate.errors import quoted
from glotgate.tasks.base import Cell, Item, Variant
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark

NEGATIVE = "سلبي"
POSITIVE = "ايجابي"
NEUTRAL = "ماكينش إحساس"
LABELS = {
    "mac": (NEGATIVE, POSITIVE, NEUTRAL),
    "msda": (NEGATIVE, POSITIVE, NEUTRAL),
    "myc": (NEGATIVE, POSITIVE),
    "msac": (NEGATIVE, POSITIVE),
    "electro_maroc": (NEGATIVE, POSITIVE),
}
LETTERED = {
    NEGATIVE: f"A. {NEGATIVE}",
    POSITIVE: f"B. {POSITIVE}",
    NEUTRAL: f"C. {NEUTRAL}\nThe answer should be strictly one letter of the following: A, B, C.",
}


class DarijaSentiment(ChoiceBenchmark):
    id = "darija_sentiment"
    dataset = DARIJA_BENCH
    metrics = ("accuracy", "macro_f1")

    def variants(self) -> list[Variant]:
        return [Variant(f"{corpus}-{DARIJA}", DARIJA) for corpus in LABELS]

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        corpus = cell.variant.name.partition("-")[0]
        return corpus_items(files, corpus, lambda exchange: _item(exchange, LABELS[corpus]))


def _item(exchange: Exchange, labels: tuple[str, ...]) -> Item:
    gold = exchange.reference.strip()
    if gold not in labels:
        raise exchange.row.error("messages", f"{quoted(gold)} is not one of {', '.join(labels)}")
    for label, lettered in LETTERED.items():
        # lm-eval letters the neutral option wherever it is listed, scored or not.
        if label in labels or f"-{label}" in exchange.prompt:
            exchange = rewritten(exchange, f"-{label}", lettered)
    letters = LETTERS[: len(labels)]
    item = exchange.item(exchange.source)
    return replace(item, references=(letters[labels.index(gold)],), choices=letters)


BENCHMARKS = (DarijaSentiment(),)
