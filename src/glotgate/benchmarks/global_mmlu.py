"""Global-MMLU (Singh et al., 2024; arXiv 2412.03304): MMLU in 42 languages, and its Lite set.

Source: `CohereLabs/Global-MMLU` and `CohereLabs/Global-MMLU-Lite`, as
`<language>/test-00000-of-00001.parquet`; shots from `dev`. Lite has 400 questions, half of them
culturally sensitive, in 23 languages; its Welsh has no `dev`, so other test rows are its shots.
Apache-2.0.
Prompt: lm-evaluation-harness's `global_mmlu`, with the letters A to D scored.
Metric: accuracy over all questions, and reported for the culturally sensitive and agnostic parts.

Departures: lm-eval takes shots from the item's subject or category. Here they are the same for
every item, and take one subject after another.
"""

from dataclasses import replace

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.data.typed_rows import label_of
from glotgate.tasks.base import Cell, Item, SplitBenchmark
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark
from glotgate.tasks.selection import in_turn

# fmt: off
FOLDERS = {
    "amh_Ethi": "am", "arb_Arab": "ar", "ben_Beng": "bn", "ces_Latn": "cs", "deu_Latn": "de",
    "ell_Grek": "el", "eng_Latn": "en", "fra_Latn": "fr", "hau_Latn": "ha", "heb_Hebr": "he",
    "hin_Deva": "hi", "ibo_Latn": "ig", "ind_Latn": "id", "ita_Latn": "it", "jpn_Jpan": "ja",
    "kir_Cyrl": "ky", "kor_Hang": "ko", "lit_Latn": "lt", "nld_Latn": "nl", "npi_Deva": "ne",
    "nya_Latn": "ny", "pes_Arab": "fa", "plt_Latn": "mg", "pol_Latn": "pl", "por_Latn": "pt",
    "ron_Latn": "ro", "rus_Cyrl": "ru", "sin_Sinh": "si", "sna_Latn": "sn", "som_Latn": "so",
    "spa_Latn": "es", "srp_Cyrl": "sr", "swe_Latn": "sv", "swh_Latn": "sw", "tel_Telu": "te",
    "tgl_Latn": "fil", "tur_Latn": "tr", "ukr_Cyrl": "uk", "vie_Latn": "vi", "yor_Latn": "yo",
    "zho_Hans": "zh", "zsm_Latn": "ms",
}
LITE_FOLDERS = {
    "als_Latn": "sq", "arb_Arab": "ar", "ben_Beng": "bn", "ces_Latn": "cs", "cym_Latn": "cy",
    "deu_Latn": "de", "eng_Latn": "en", "fra_Latn": "fr", "hin_Deva": "hi", "hun_Latn": "hu",
    "ind_Latn": "id", "ita_Latn": "it", "jpn_Jpan": "ja", "kor_Hang": "ko", "mya_Mymr": "my",
    "ory_Orya": "or", "por_Latn": "pt", "slk_Latn": "sk", "spa_Latn": "es", "swh_Latn": "sw",
    "tgk_Cyrl": "tg", "yor_Latn": "yo", "zho_Hans": "zh",
}
# fmt: on
WITHOUT_DEV = "cym_Latn"
CREDIT = "Singh et al., 2024"
OPTIONS = {"A": "option_a", "B": "option_b", "C": "option_c", "D": "option_d"}
FIELDS = ("sample_id", "question", *OPTIONS.values(), "answer", "cultural_sensitivity_label")
# Most questions of the whole set have neither label.
GROUPS = {"CS": "culturally sensitive", "CA": "culturally agnostic"}


class GlobalMmlu(SplitBenchmark, ChoiceBenchmark):
    id = "global_mmlu"
    dataset = Dataset("global_mmlu", "CohereLabs/Global-MMLU", "Apache-2.0", CREDIT)
    corpus = "global_mmlu"
    languages = folders = FOLDERS

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        split = "test" if cell.variant.language == WITHOUT_DEV else "dev"
        # Without a group, so that both parts get the same shots and can be compared.
        examples = [replace(each, group=None) for each in self.read(files, cell, split)]
        return in_turn(examples, lambda each: each.id.partition("/")[0])

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        folder = self.folders[cell.variant.language]
        path = files.path(self.dataset, f"{folder}/{split}-00000-of-00001.parquet")
        return files.odd_rows.skipping(read_rows(path, FIELDS), _item, key=lambda item: item.id)


class GlobalMmluLite(GlobalMmlu):
    id = "global_mmlu_lite"
    dataset = Dataset("global_mmlu_lite", "CohereLabs/Global-MMLU-Lite", "Apache-2.0", CREDIT)
    languages = folders = LITE_FOLDERS


def _item(row: DataRow) -> Item:
    options = [f"{letter}. {row.optional_text(field)}" for letter, field in OPTIONS.items()]
    question = "\n".join([row.text("question").strip(), *options])
    # Such as `anatomy/test/3`, in every language.
    name = row.text("sample_id")
    return Item(
        id=name,
        cluster=name,
        prompt=f"{question}\nAnswer:",
        references=(label_of(row, "answer", {letter: letter for letter in OPTIONS}),),
        source=question,
        choices=LETTERS[:4],
        group=GROUPS.get(row.optional_text("cultural_sensitivity_label")),
    )


BENCHMARKS = (GlobalMmlu(), GlobalMmluLite())
