"""AfriMMLU (Adelani et al., 2024; arXiv 2406.03368): five MMLU subjects in 16 African languages.

Source: `masakhane/afrimmlu`, `data/<language>/test.tsv`, 500 rows, with English and French; shots
are the subject's first rows of `val.tsv`. Apache-2.0.
Prompt: lm-evaluation-harness's `afrimmlu_direct` prompt 1, with the four options' texts scored.
Metric: accuracy over all questions, and reported by subject.

Departures: lm-eval draws shots at random from all subjects. An option that repeats the right one's
text is right too. A generated answer is read as a letter. There is no F1.
"""

from collections import Counter

from glotgate.benchmarks.afrimgsm import FOLDERS, LANGUAGES
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.data.typed_rows import label_of
from glotgate.tasks.base import Cell, Item, SplitBenchmark
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark

OPTIONS = LETTERS[:4]
FIELDS = ("subject", "question", "choices", "answer")


def prompt(subject: str, question: str, options: list[str]) -> str:
    """The indentation is lm-eval's, and so part of the published protocol."""
    margin = " " * 16
    lines = [f"{margin}        {name}: {text}" for name, text in zip(OPTIONS, options, strict=True)]
    return (
        "You are a highly knowledgeable and intelligent artificial intelligence\n"
        f"{margin}model answers multiple-choice questions about {subject}\n\n"
        f"{margin}Question: {question}\n\n"
        f"{margin}Choices:\n" + "\n".join(lines) + f"\n\n{margin}Answer:  "
    )


class AfriMmlu(SplitBenchmark, ChoiceBenchmark):
    id = "afrimmlu"
    dataset = Dataset("afrimmlu", "masakhane/afrimmlu", "Apache-2.0", "Adelani et al., 2024")
    languages = LANGUAGES
    shots_split = "val"

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        code = cell.variant.language
        path = files.path(self.dataset, f"data/{FOLDERS.get(code, code[:3])}/{split}.tsv")
        # The subjects' order differs between languages, so a row is numbered within its own.
        seen: Counter[str] = Counter()

        def item(row: DataRow) -> Item:
            subject = row.text("subject")
            seen[subject] += 1
            return _item(row, f"{subject}-{split}-{seen[subject]}", cell)

        return files.odd_rows.skipping(read_rows(path, FIELDS), item)


def _item(row: DataRow, name: str, cell: Cell) -> Item:
    options, question = row.texts("choices"), row.text("question")
    if len(options) != len(OPTIONS):
        raise row.error("choices", f"has {len(options)} options, not 4")
    right = OPTIONS.index(label_of(row, "answer", {letter: letter for letter in OPTIONS}))
    choices = OPTIONS if cell.settings.answers == "generated" else tuple(options)
    return Item(
        id=name,
        cluster=name,
        prompt=prompt(row.text("subject"), question, options),
        references=(choices[right],),
        source="\n".join([question, *options]),
        choices=choices,
        group=row.text("subject"),
    )


BENCHMARKS = (AfriMmlu(),)
