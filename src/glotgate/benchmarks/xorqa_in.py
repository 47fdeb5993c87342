"""XorQA-IN (Singh et al., 2024; arXiv 2404.16816): questions in 28 languages on English passages.

Source: `google/IndicGenBench_xorqa_in`, `xorqa_<language>_test.json`; shots from `train`. MIT.
Prompt: the paper's. `hin_Deva` asks for the answer in Hindi (the paper's XorQA-IN-XX), and
`hin_Deva-eng_Latn` for the answer in English (XorQA-IN-EN). A chat is asked for a short answer.
Metrics: token F1; exact match.

Departures: the few rows that lack a passage, a question or an answer are left out.
"""

from functools import partial

from glotgate.benchmarks.indicgenbench import (
    LANGUAGES,
    IndicGenBenchmark,
    answer_texts,
    asking_briefly,
    dataset,
)
from glotgate.data.languages import ENGLISH, language
from glotgate.data.sources import DataFiles
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item, Variant
from glotgate.tasks.item_ids import text_id

FIELDS = ("context", "question", "answers", "translated_answers")


def prompt(name: str, context: str, question: str) -> str:
    return (
        f"Generate an answer in {name} for the question based on the given passage:\n\n"
        f"{context}\n\nQ: {question}\nA:"
    )


class XorqaIn(IndicGenBenchmark):
    id = "xorqa_in"
    dataset = dataset("xorqa", "MIT")
    metrics = ("token_f1", "exact_match")

    def variants(self) -> list[Variant]:
        return [
            Variant(name, code, output_language=output)
            for code in LANGUAGES
            if code != "npi_Deva"
            for name, output in ((code, code), (f"{code}-{ENGLISH}", ENGLISH))
        ]

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        path = files.path(self.dataset, f"xorqa_{LANGUAGES[cell.variant.language]}_{split}.json")
        output = cell.variant.output_language or cell.variant.language
        rows = read_rows(path, FIELDS)
        items = files.odd_rows.skipping(rows, partial(_item, files, output))
        return [asking_briefly(cell, item) for item in items if item]


def _item(files: DataFiles, output: str, row: DataRow) -> Item | None:
    context, question = row.optional_text("context"), row.optional_text("question")
    answers = answer_texts(row, "answers" if output == ENGLISH else "translated_answers")
    if not (context.strip() and question.strip() and answers):
        files.odd_rows.note(row.error(None, "lacks a passage, a question or an answer"))
        return None
    return Item(
        # The English passage and answer are what the languages have in common.
        id=text_id(context, *answer_texts(row, "answers")),
        cluster=text_id(context),
        prompt=prompt(language(output).prompt_name, context, question),
        references=answers,
        source=f"{context}\n\n{question}",
    )


BENCHMARKS = (XorqaIn(),)
