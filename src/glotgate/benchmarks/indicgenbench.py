"""What IndicGenBench's tasks share (Singh et al., 2024; arXiv 2404.16816)."""

from dataclasses import replace

from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow
from glotgate.tasks.base import Cell, Item, Settings, SplitBenchmark
from glotgate.tasks.item_ids import numbering_repeats
from glotgate.tasks.text import TextBenchmark

# With the codes in its file names. Manipuri's script is unverified: FLORES-200's is assumed.
# fmt: off
LANGUAGES = {
    "asm_Beng": "as", "awa_Deva": "awa", "ben_Beng": "bn", "bgc_Deva": "bgc", "bho_Deva": "bho",
    "bod_Tibt": "bo", "brx_Deva": "brx", "gbm_Deva": "gbm", "gom_Deva": "gom", "guj_Gujr": "gu",
    "hin_Deva": "hi", "hne_Deva": "hne", "hoj_Deva": "hoj", "kan_Knda": "kn", "mai_Deva": "mai",
    "mal_Mlym": "ml", "mar_Deva": "mr", "mni_Beng": "mni", "mup_Deva": "mup", "mwr_Deva": "mwr",
    "npi_Deva": "ne", "ory_Orya": "or", "pan_Guru": "pa", "pbt_Arab": "ps", "san_Deva": "sa",
    "sat_Olck": "sat", "tam_Taml": "ta", "tel_Telu": "te", "urd_Arab": "ur",
}
# fmt: on
FILE_CODES = {**LANGUAGES, "eng_Latn": "en"}


def dataset(task: str, licence: str) -> Dataset:
    return Dataset(
        "indicgenbench", f"google/IndicGenBench_{task}_in", licence, "Singh et al., 2024"
    )


def answer_texts(row: DataRow, field: str) -> tuple[str, ...]:
    texts = (
        answer.optional_text("text").strip()
        for answer in (row.rows(field) if row.get(field) else ())
    )
    return tuple(filter(None, texts))


def asking_briefly(cell: Cell, item: Item) -> Item:
    """A chat model answers in sentences unless told not to, and the references are a few words."""
    if not cell.settings.chat:
        return item
    asked = item.prompt.removesuffix("\nA:")
    return replace(
        item, prompt=f"{asked}\n\nReply with only the answer, in as few words as you can."
    )


class IndicGenBenchmark(SplitBenchmark, TextBenchmark):
    """One shot in the same language, greedy. Outside a chat, the first line of text is scored."""

    defaults = Settings(shots=1, stop=("\n",), max_new_tokens=256)
    skip_leading_space = True
    shots_split = "train"

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return numbering_repeats(self.read(files, cell, "test"))
