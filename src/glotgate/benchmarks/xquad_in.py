"""XQuAD-IN (Singh et al., 2024; arXiv 2404.16816): questions on a passage, in 12 Indic languages.

Source: `google/IndicGenBench_xquad_in`, `xquad_<language>_test.json`, with English; shots from
`train`. CC BY-SA 4.0.
Prompt: the paper's. In a chat, a request for a short answer replaces its closing "A:".
Metrics: token F1; exact match.
"""

from dataclasses import replace

from glotgate.benchmarks.indicgenbench import (
    FILE_CODES,
    IndicGenBenchmark,
    answer_texts,
    asking_briefly,
    dataset,
)
from glotgate.data.sources import DataFiles
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item

# fmt: off
LANGUAGES = (
    "asm_Beng", "ben_Beng", "eng_Latn", "guj_Gujr", "hin_Deva", "kan_Knda", "mal_Mlym", "mar_Deva",
    "ory_Orya", "pan_Guru", "tam_Taml", "tel_Telu", "urd_Arab",
)
# fmt: on


def prompt(context: str, question: str) -> str:
    return f"{context}\n\nQ: {question}\nA:"


class XquadIn(IndicGenBenchmark):
    id = "xquad_in"
    dataset = dataset("xquad", "CC BY-SA 4.0")
    metrics = ("token_f1", "exact_match")
    languages = LANGUAGES

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        path = files.path(self.dataset, f"xquad_{FILE_CODES[cell.variant.language]}_{split}.json")
        rows = read_rows(path, ("id", "context", "question", "answers"))
        items = files.odd_rows.skipping(rows, _item, key=lambda item: item.id)
        # Question ids are the same in every language, so a passage goes by the first of its own.
        first: dict[str, str] = {}
        for item in sorted(items, key=lambda item: item.id):
            first.setdefault(item.cluster, item.id)
        return [asking_briefly(cell, replace(item, cluster=first[item.cluster])) for item in items]


def _item(row: DataRow) -> Item:
    context, question = row.text("context"), row.text("question")
    answers = answer_texts(row, "answers")
    if not answers:
        raise row.error("answers", "is empty")
    return Item(
        row.text("id"), context, prompt(context, question), answers, f"{context}\n\n{question}"
    )


BENCHMARKS = (XquadIn(),)
