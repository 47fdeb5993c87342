"""Belebele (Bandarkar et al., 2024; arXiv 2308.16884): reading comprehension in 122 variants.

Source: `facebook/belebele`, `data/<language>.jsonl`; 900 questions on 488 passages. CC BY-SA 4.0.
Prompt: lm-evaluation-harness's, with the letters A to D scored. Metric: accuracy.

Departures: Belebele has no training split, so shots are the first test rows, as in lm-eval. Unlike
there, an item never gets a shot on its own passage. The option `shots_language` takes them from
another variant, such as `eng_Latn`; the authors' English training set is not used.
"""

from glotgate.data.languages import published_in, resolve
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.hashing import fingerprint
from glotgate.tasks.base import Cell, Item, Settings
from glotgate.tasks.choice import LETTERS, ChoiceBenchmark, position_in

OPTIONS = ("mc_answer1", "mc_answer2", "mc_answer3", "mc_answer4")
FIELDS = ("link", "question_number", "flores_passage", "question", *OPTIONS, "correct_answer_num")


class Belebele(ChoiceBenchmark):
    id = "belebele"
    dataset = Dataset("belebele", "facebook/belebele", "CC BY-SA 4.0", "Bandarkar et al., 2024")
    defaults = Settings(options={"shots_language": "same"})
    languages = published_in("belebele")

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self._read(files, cell.variant.language)

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        typed = str(cell.settings.options["shots_language"])
        code = cell.variant.language if typed == "same" else resolve(typed, self.languages)
        return self._read(files, code)

    def _read(self, files: DataFiles, code: str) -> list[Item]:
        path = files.path(self.dataset, f"data/{code}.jsonl")
        return files.odd_rows.skipping(read_rows(path, FIELDS), _item, key=lambda item: item.id)


def _item(row: DataRow) -> Item:
    right = position_in(row, "correct_answer_num", len(OPTIONS), first=1)
    passage = row.text("flores_passage")
    options = "".join(f"{LETTERS[at]}: {row.text(field)}\n" for at, field in enumerate(OPTIONS))
    # Row order differs between languages, and a link may hold words of the passage.
    cluster = fingerprint(row.text("link"), length=10)
    return Item(
        id=f"{cluster}-{row.integer('question_number')}",
        cluster=cluster,
        prompt=f"P: {passage}\nQ: {row.text('question').strip()}\n{options}Answer:",
        references=(LETTERS[right],),
        source=passage,
        choices=LETTERS[: len(OPTIONS)],
    )


BENCHMARKS = (Belebele(),)
