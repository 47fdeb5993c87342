"""What the translations of GSM8K share (Cobbe et al., 2021; arXiv 2110.14168)."""

import re
from typing import NamedTuple

from glotgate.data.sources import DataFiles
from glotgate.data.tables import DataRow
from glotgate.errors import quoted
from glotgate.tasks.base import Cell, Item, Settings
from glotgate.tasks.text import TextBenchmark


class Labels(NamedTuple):
    question: str
    solution: str


ENGLISH_LABELS = Labels("Question:", "Step-by-Step Answer:")
END_OF_TURN = ("</s>", "<|im_end|>", "<|eot_id|>")
# A dot is refused between groups: 18.000 could be 18 as well.
_WHOLE_NUMBER = re.compile(
    r"([+-]?(?:\d{1,18}|\d{1,3}(?:[,'’\s]\d{2,3}){0,4}[,'’\s]\d{3}))(?:[.,]00?)?"
)
_OPENING_LABEL = re.compile(r"\A[^\d\n:：፦]{1,40}[:：፦]")


class MathsBenchmark(TextBenchmark):
    """A worked solution is generated, and its final number is compared with the answer."""

    metrics = ("number_match",)
    defaults = Settings(stop=(ENGLISH_LABELS.question, *END_OF_TURN), max_new_tokens=256)

    def defaults_for(self, *, chat: bool) -> Settings:
        """A chat model reasons at length, and may open by repeating the question."""
        return Settings(chat=True, max_new_tokens=1024) if chat else self.defaults

    def extract(self, cell: Cell, item: Item, output: str) -> str:
        """An opening line such as "The answer is:" shows which number is meant."""
        return output.strip()


def problem(
    name: str, labels: Labels, question: str, answer: str, solution: str | None = None
) -> Item:
    prompt = f"{labels.question} {question}\n{labels.solution}"
    return Item(name, name, prompt, (answer,), question, worked_answer=solution)


def published_problems(files: DataFiles, rows: list[DataRow], labels: Labels) -> list[Item]:
    """MGSM and AfriMGSM hold the same 250 problems in one order, so a position names one."""
    names = {row.line: str(position) for position, row in enumerate(rows, start=1)}

    def read(row: DataRow) -> Item:
        return problem(names[row.line], labels, row.text("question"), _published_answer(row))

    return files.odd_rows.skipping(rows, read)


def exemplar(position: int, labels: Labels, question: str, solution: str, answer: str) -> Item:
    """Published exemplars open with their own "Question:" and "Step-by-Step Answer:"."""
    question, solution = (_OPENING_LABEL.sub("", text).strip() for text in (question, solution))
    return problem(f"exemplar-{position}", labels, question, answer, solution)


def published_exemplars(files: DataFiles, rows: list[DataRow], labels: Labels) -> list[Item]:
    """One with no worked solution is answered by its number alone, as in lm-eval."""

    def read(row: DataRow) -> Item:
        question, solution = row.text("question"), row.optional_text("answer")
        return exemplar(row.line, labels, question, solution, _published_answer(row))

    return files.odd_rows.skipping(rows, read)


def whole_number(row: DataRow, field: str) -> str:
    """An answer as plain digits. It may have thousands marks, or close a solution after ####."""
    text = row.stored_text(field).rpartition("####")[2].strip()
    if match := _WHOLE_NUMBER.fullmatch(text):
        return str(int(re.sub(r"[,'’\s]", "", match[1])))
    raise row.error(field, f"{quoted(text)} is not a whole number. Write it in digits alone")


def _published_answer(row: DataRow) -> str:
    """On the Hub, `answer` is a worked solution. In the makers' own files it is the number."""
    has_number = row.optional_text("answer_number").strip()
    return whole_number(row, "answer_number" if has_number else "answer")
