"""AfriMGSM (Adelani et al., 2024; arXiv 2406.03368): MGSM's problems in 16 African languages.

Source: `masakhane/afrimgsm`, `data/<language>/test.tsv`, with English and French; shots are the 8
exemplars in `dev.tsv`, with the number alone where they have no worked solution. Apache-2.0.
Prompt: lm-evaluation-harness's `afrimgsm_cot` prompt 1, which labels both parts in English.
Metric: whether the last number of the output is the answer.

Departures: numbers are compared as numbers. Shots are in their published order, under the same
labels as the question. lm-eval also lists Vai, which the makers' files lack; a suite may name it.
"""

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks import maths
from glotgate.tasks.base import Cell, Item, Variant
from glotgate.tasks.maths import ENGLISH_LABELS, MathsBenchmark

# fmt: off
LANGUAGES = (
    "amh_Ethi", "eng_Latn", "ewe_Latn", "fra_Latn", "gaz_Latn", "hau_Latn", "ibo_Latn", "kin_Latn",
    "lin_Latn", "lug_Latn", "sna_Latn", "sot_Latn", "swh_Latn", "twi_Latn", "wol_Latn", "xho_Latn",
    "yor_Latn", "zul_Latn",
)
# fmt: on
VAI = "vai_Vaii"
# The folders that are not named by a code's first three letters.
FOLDERS = {"gaz_Latn": "orm", "swh_Latn": "swa"}


class AfriMgsm(MathsBenchmark):
    id = "afrimgsm"
    dataset = Dataset("afrimgsm", "masakhane/afrimgsm", "Apache-2.0", "Adelani et al., 2024")
    corpus = "mgsm"
    languages = LANGUAGES

    def variant_in(self, code: str) -> Variant:
        # The labels are English, so a solution in English is as good as one in the language.
        return Variant(code, code)

    def variant(self, name: str) -> Variant:
        return Variant(VAI, VAI) if name == VAI else super().variant(name)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return maths.published_problems(files, self._rows(files, cell, "test"), ENGLISH_LABELS)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return maths.published_exemplars(files, self._rows(files, cell, "dev"), ENGLISH_LABELS)

    def _rows(self, files: DataFiles, cell: Cell, split: str) -> list[DataRow]:
        code = cell.variant.language
        path = files.path(self.dataset, f"data/{FOLDERS.get(code, code[:3])}/{split}.tsv")
        return read_rows(path, ("question",))


BENCHMARKS = (AfriMgsm(),)
