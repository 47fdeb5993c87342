"""AfriXNLI (Adelani et al., 2024; arXiv 2406.03368): entailment in 16 African languages.

Source: `masakhane/afrixnli`, `data/<language>/test.tsv`, 600 pairs on 200 premises, with English
and French; shots from `dev.tsv`. The makers' CSV files are read too. Apache-2.0.
Prompt: lm-evaluation-harness's `afrixnli` prompt 1, with the three label texts scored.
Metrics: accuracy; weighted F1.

Departures: lm-eval draws each item's shots at random. Here they are the same for every item, and
take one label after another.
"""

from glotgate.benchmarks.afrimgsm import FOLDERS, LANGUAGES
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.data.typed_rows import label_of
from glotgate.tasks.base import Cell, Item, SplitBenchmark
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.selection import across_labels

LABELS = ("entailment", "neutral", "contradiction")
# The Hub's files number the labels, and the makers' spell them out.
SPELLINGS = {key: label for at, label in enumerate(LABELS) for key in (str(at), label)}


def prompt(premise: str, hypothesis: str) -> str:
    return (
        "Please identify whether the premise entails or contradicts the hypothesis in the "
        "following premise and hypothesis. The answer should be exact entailment, contradiction, "
        f"or neutral.\n\nPremise: {premise}\nHypothesis: {hypothesis}\n\n"
        "Is it entailment, contradiction, or neutral?"
    )


class AfriXnli(SplitBenchmark, ChoiceBenchmark):
    id = "afrixnli"
    dataset = Dataset("afrixnli", "masakhane/afrixnli", "Apache-2.0", "Adelani et al., 2024")
    metrics = ("accuracy", "weighted_f1")
    languages = LANGUAGES

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return across_labels(self.read(files, cell, "dev"))

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        code = cell.variant.language
        stem = f"data/{FOLDERS.get(code, code[:3])}/{split}"
        path = files.path(self.dataset, f"{stem}.tsv", f"{stem}.csv")
        rows = read_rows(path, ("premise", "hypothesis", "label"))
        names = {row.line: f"{split}-{at}" for at, row in enumerate(rows, start=1)}
        # A premise is named after its first row, which is the same in every language.
        clusters: dict[str, str] = {}

        def item(row: DataRow) -> Item:
            premise, hypothesis = row.text("premise"), row.text("hypothesis")
            return Item(
                id=names[row.line],
                cluster=clusters.setdefault(premise, names[row.line]),
                prompt=prompt(premise, hypothesis),
                references=(label_of(row, "label", SPELLINGS),),
                source=f"{premise}\n{hypothesis}",
                choices=LABELS,
            )

        return files.odd_rows.skipping(rows, item)


BENCHMARKS = (AfriXnli(),)
