"""GSM8K-NTL (after Bansal et al., 2024; arXiv 2401.02412): GSM8K in long-tail languages.

Source: the user's own files, since no release was found. `gsm8k_ntl/<language>.csv`, or any other
table format, with the fields `question` and `answer`, and `id` if rows differ in order between
languages. Shots come from `<language>.shots.csv`, which may have a worked `solution` too.
Prompt: MGSM's English one. The papers' own was not seen.
Metric: whether the last number of the output is the answer.

The listed languages are the 25 into which that paper translated GSM8K. That these make up
GSM8K-NTL is an inference, and a suite may name any other.
"""

from glotgate.data.soundness import MOST_SHOWN, require_sound
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_own_rows
from glotgate.data.typed_rows import tidy, unique_ids
from glotgate.tasks import maths
from glotgate.tasks.base import Cell, Item, Variant
from glotgate.tasks.maths import ENGLISH_LABELS, MathsBenchmark

# fmt: off
LANGUAGES = (
    "ady_Cyrl", "asm_Beng", "bew_Latn", "bho_Deva", "chv_Cyrl", "ckb_Arab", "div_Thaa", "doi_Deva",
    "dzo_Tibt", "efi_Latn", "gom_Deva", "ilo_Latn", "kri_Latn", "mai_Deva", "meo_Latn", "mfa_Arab",
    "min_Latn", "mni_Beng", "mzn_Arab", "nso_Latn", "ory_Orya", "pcm_Latn", "tso_Latn", "tuk_Latn",
    "uig_Arab",
)
# fmt: on


class Gsm8kNtl(MathsBenchmark):
    id = "gsm8k_ntl"
    dataset = Dataset(
        "gsm8k_ntl",
        None,
        "your own",
        "Bansal et al., 2024",
        advice="Its public counterparts are the benchmarks mgsm and afrimgsm.",
    )
    languages = LANGUAGES
    any_language = True

    def variant_in(self, code: str) -> Variant:
        return Variant(code, code)

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        rows = self._rows(files, cell.variant.language)
        if not any(row.optional_text("id").strip() for row in rows):
            return [_problem(row, str(position)) for position, row in enumerate(rows, start=1)]
        return list(map(_problem, rows, unique_ids(rows, "id")))

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        rows = self._rows(files, cell.variant.language, ".shots")
        return [
            _problem(row, f"exemplar-{position}", tidy(row.optional_text("solution")))
            for position, row in enumerate(rows, start=1)
        ]

    def _rows(self, files: DataFiles, code: str, part: str = "") -> list[DataRow]:
        stem = code + part
        path = files.find_table(self.dataset, stem) or files.path(self.dataset, f"{stem}.csv")
        rows = read_own_rows(path, ("question", "answer"))
        require_sound(rows, "question", code, MOST_SHOWN)
        return rows


def _problem(row: DataRow, name: str, solution: str | None = None) -> Item:
    question, answer = tidy(row.text("question")), maths.whole_number(row, "answer")
    return maths.problem(name, ENGLISH_LABELS, question, answer, solution)


BENCHMARKS = (Gsm8kNtl(),)
