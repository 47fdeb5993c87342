"""INCLUDE (Romanou et al., 2024; arXiv 2411.19799): questions from local exams in 44 languages.

Source: `CohereLabs/include-base-44`, `<Language>/test-00000-of-00001.parquet`, up to 550 rows;
shots are the domain's first rows of `validation`. Apache-2.0.
Prompt: lm-evaluation-harness's `include_base_44`, with the letters A to D scored.
Metric: accuracy over all questions, and reported by domain.

Departures: with shots, the opening sentence comes before each of them. lm-eval has other
sentences for that case, gives one once, and takes its shots from the test rows.
"""

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.tasks.base import Cell, Item, SplitBenchmark
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark, position_in
from glotgate.tasks.item_ids import numbering_repeats, text_id

# fmt: off
FOLDERS = {
    "als_Latn": "Albanian", "arb_Arab": "Arabic", "azj_Latn": "Azerbaijani",
    "bel_Cyrl": "Belarusian", "ben_Beng": "Bengali", "bul_Cyrl": "Bulgarian", "deu_Latn": "German",
    "ell_Grek": "Greek", "est_Latn": "Estonian", "eus_Latn": "Basque", "fin_Latn": "Finnish",
    "fra_Latn": "French", "heb_Hebr": "Hebrew", "hin_Deva": "Hindi", "hrv_Latn": "Croatian",
    "hun_Latn": "Hungarian", "hye_Armn": "Armenian", "ind_Latn": "Indonesian",
    "ita_Latn": "Italian", "jpn_Jpan": "Japanese", "kat_Geor": "Georgian", "kaz_Cyrl": "Kazakh",
    "kor_Hang": "Korean", "lit_Latn": "Lithuanian", "mal_Mlym": "Malayalam",
    "mkd_Cyrl": "North Macedonian", "nld_Latn": "Dutch", "npi_Deva": "Nepali",
    "pes_Arab": "Persian", "pol_Latn": "Polish", "por_Latn": "Portuguese", "rus_Cyrl": "Russian",
    "spa_Latn": "Spanish", "srp_Cyrl": "Serbian", "tam_Taml": "Tamil", "tel_Telu": "Telugu",
    "tgl_Latn": "Tagalog", "tur_Latn": "Turkish", "ukr_Cyrl": "Ukrainian", "urd_Arab": "Urdu",
    "uzn_Latn": "Uzbek", "vie_Latn": "Vietnamese", "zho_Hans": "Chinese", "zsm_Latn": "Malay",
}
# fmt: on
OPTIONS = ("option_a", "option_b", "option_c", "option_d")
# The space that is missing after the first sentence, and the one before D, are lm-eval's.
PROMPT = (
    "The following is multiple-choice question about {}.{}\nA. {}\nB. {}\nC. {}\n D. {}\nAnswer:"
)


class Include(SplitBenchmark, ChoiceBenchmark):
    id = "include"
    dataset = Dataset("include", "CohereLabs/include-base-44", "Apache-2.0", "Romanou et al., 2024")
    languages = FOLDERS
    shots_split = "validation"

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return numbering_repeats(self.read(files, cell, "test"))

    def read(self, files: DataFiles, cell: Cell, split: str) -> list[Item]:
        folder = FOLDERS[cell.variant.language]
        path = files.path(self.dataset, f"{folder}/{split}-00000-of-00001.parquet")
        rows = read_rows(path, ("domain", "question", *OPTIONS, "answer"))
        return files.odd_rows.skipping(rows, _item)


def _item(row: DataRow) -> Item:
    answer, question = position_in(row, "answer", len(OPTIONS)), row.text("question").strip()
    options = [row.optional_text(field) for field in OPTIONS]
    # Named by their text: no two languages share an item, but a language's two splits may.
    name = text_id(question, *options)
    return Item(
        id=name,
        cluster=name,
        prompt=PROMPT.format(row.text("domain"), question, *options),
        references=(LETTERS[answer],),
        source="\n".join([question, *options]),
        choices=LETTERS[: len(OPTIONS)],
        group=row.text("domain"),
    )


BENCHMARKS = (Include(),)
