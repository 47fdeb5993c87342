"""About how many items a cell has, from what its makers publish. No data is read."""

from glotgate.suites.catalog import BENCHMARKS
from glotgate.tasks.base import Cell

# By benchmark, or by benchmark and corpus. Where languages differ, about the most that one has.
_ITEMS = {
    "afrimgsm": 250,
    "afrimmlu": 500,
    "afrixnli": 600,
    "belebele": 900,
    "crosssum_in": 500,
    "darija_alpaca_eval": 805,
    "darija_hellaswag": 10_042,
    "darija_mmlu": 22_027,
    "darija_sentiment/electro_maroc": 1_024,
    "darija_sentiment/mac": 1_743,
    "darija_sentiment/msac": 200,
    "darija_sentiment/msda": 5_220,
    "darija_sentiment/myc": 1_998,
    "darija_summarization": 1_981,
    "darija_summary_judged": 1_981,
    # A corpus's rows, divided among its directions.
    "darija_translation/doda": 6_000 // 6,
    "darija_translation/flores_plus": 6_072 // 6,
    "darija_translation/madar": 4_000 // 2,
    "darija_translation/seed": 1_238 // 2,
    "darija_transliteration": 2_000 // 2,
    "divergence": 96,
    "fertility": 1_012,
    "flores200": 1_012,
    "flores_in": 1_012,
    "flores_plus": 1_012,
    "global_mmlu": 14_000,
    "global_mmlu_lite": 400,
    "global_piqa": 100,
    "include": 550,
    "long_recall": 16,
    "mgsm": 250,
    "preflight_chat": 16,
    "preflight_text": 102,
    "sib200": 204,
    "smolsent": 863 // 5,
    "text": 1_012,
    "wmt24pp": 960,
    "xorqa_in": 540,
    "xquad_in": 1_190,
}


def published_items(cell: Cell) -> int | None:
    """Within the cell's limit. None where only its files can say."""
    name = cell.benchmark.id
    if cell.benchmark is not BENCHMARKS.get(name):
        return None
    items = _ITEMS.get(name) or _ITEMS.get(f"{name}/{cell.variant.name.partition('-')[0]}")
    return items and min(items, cell.settings.limit or items)
