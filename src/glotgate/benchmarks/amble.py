"""The four archival tasks of AMBLE (Zhang et al., ArcGPT, 2023; arXiv 2307.14852), on your records.

Source: AMBLE was never released, so these read `amble/records.csv` (or .tsv, .xlsx, .jsonl, .json,
.parquet) under `--data`, or a file for each task, such as `retention.csv`. Licence: your own.
Retention period, open access and confidentiality show a record's title, author, year, id and OCR
text, and score the letters A and B. Metrics: macro F1; F1, precision and recall for the option
`positive`; accuracy. Post-OCR correction generates text. Metrics: mean Levenshtein distance,
character error rate, and both for the uncorrected input.

Departures: the paper's prompts, labels and positive class were not seen, so all are this
project's, and scores are not comparable with the paper's. Macro F1 is gated, since binary F1 can
rise when a model starts to give one answer to everything. Blank lines in a record are dropped.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from glotgate.data.languages import is_code
from glotgate.data.soundness import MOST_SCORED, MOST_SHOWN, require_sound
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_own_rows
from glotgate.data.typed_rows import label_of, one_line, unique_ids, within_stops
from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.tasks.base import Benchmark, Cell, Item, Settings
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.selection import across_labels
from glotgate.tasks.text import TextBenchmark

BLANK_LINE = ("\n\n",)
DESCRIPTION = ("title", "author", "year", "record_id")
# Chinese records get the Chinese wording, and all others the English.
RECORD = {
    "zho": "题名：{}\n责任者：{}\n年度：{}\n档号：{}\n正文：{}\n问题：{}\nA. {}\nB. {}\n答案：",
    "eng": "Title: {}\nAuthor: {}\nYear: {}\nRecord ID: {}\nText: {}\n"
    "Question: {}\nA. {}\nB. {}\nAnswer:",
}
CORRECTION = {
    "zho": "请改正下文中的OCR识别错误。\n原文：{}\n改正：",
    "eng": "Correct the OCR errors in the text.\nText: {}\nCorrected:",
}
CORRECTION_IN_CHAT = {
    "zho": "请改正下文中的OCR识别错误，只回复改正后的文本。\n\n{}",
    "eng": "Correct the OCR errors in this text. Reply with only the corrected text.\n\n{}",
}


class Wording(NamedTuple):
    question: str
    a: str
    b: str


class Archival(Benchmark):
    dataset = Dataset("amble", None, "your own", "Tasks from Zhang et al., 2023")
    corpus = "amble"
    confidential = True
    any_language = True
    languages = ("zho_Hans",)
    task: str

    def records(self, files: DataFiles, cell: Cell, *fields: str) -> dict[str, DataRow]:
        """By a hash of the record id, which may itself be confidential."""
        rows = read_own_rows(self._file(files, cell), ("record_id", *fields))
        language, most = cell.variant.language, MOST_SCORED if self.writes_text else MOST_SHOWN
        for field in filter(fields.__contains__, ("title", "ocr_text", "corrected_text")):
            require_sound(rows, field, language, most, may_be_broken=field == "ocr_text")
        ids = unique_ids(rows, "record_id")
        return {fingerprint(key, length=12): row for key, row in zip(ids, rows, strict=True)}

    def _file(self, files: DataFiles, cell: Cell) -> Path:
        language = cell.variant.language
        folders = [f"{language}/"] if cell.among_languages else [f"{language}/", ""]
        for stem in (folder + name for folder in folders for name in (self.task, "records")):
            if path := files.find_table(self.dataset, stem):
                return _in_language(path, language)
        usual = (f"{folders[-1]}records.{ending}" for ending in ("csv", "xlsx", "jsonl"))
        return files.path(self.dataset, *usual)


class Appraisal(Archival, ChoiceBenchmark):
    metrics = ("macro_f1", "f1", "precision", "recall", "accuracy")
    # `question`, `a` and `b` replace the wording where they are not empty.
    defaults = Settings(options={"positive": "A", "question": "", "a": "", "b": ""})

    def __init__(self, task: str, **wordings: Wording):
        self.id, self.task = f"amble_{task}", task
        self.wordings = wordings

    def positive(self, cell: Cell) -> str:
        typed = str(cell.settings.options["positive"])
        spellings = {text.casefold(): letter for text, letter in self._spellings(cell).items()}
        if typed.casefold() not in spellings:
            raise GlotgateError(
                f"{cell.id}: the option `positive` is {quoted(typed)}. Make it A or B."
            )
        return spellings[typed.casefold()]

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        records = self.records(files, cell, *DESCRIPTION, "ocr_text", self.task)
        return [self._item(cell, key, row) for key, row in records.items()]

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return across_labels(self.items(files, cell))

    def _item(self, cell: Cell, key: str, row: DataRow) -> Item:
        description = [one_line(row.optional_text(field)) for field in DESCRIPTION]
        text = within_stops(row.text("ocr_text"), BLANK_LINE)
        prompt = RECORD[_prompt_language(cell)].format(*description, text, *self._wording(cell))
        answer = label_of(row, self.task, self._spellings(cell))
        return Item(key, key, prompt, (answer,), text, choices=("A", "B"))

    def _wording(self, cell: Cell) -> Wording:
        usual, options = self.wordings[_prompt_language(cell)], cell.settings.options
        return usual._replace(**{key: str(options[key]) for key in usual._fields if options[key]})

    def _spellings(self, cell: Cell) -> Mapping[str, str]:
        """The usual labels count only while the options keep their usual meaning."""
        reworded = cell.settings.options["a"] or cell.settings.options["b"]
        wordings = [self._wording(cell)] if reworded else self.wordings.values()
        spellings = {"A": "A", "B": "B"}
        for wording in wordings:
            spellings |= {wording.a: "A", wording.b: "B"}
        return spellings


class Correction(Archival, TextBenchmark):
    id = "amble_ocr"
    task = "ocr"
    defaults = Settings(stop=BLANK_LINE, max_new_tokens=1024)
    metrics = ("levenshtein", "cer", "input_levenshtein", "input_cer")
    output_resembles_source = True
    skip_leading_space = True

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        templates = CORRECTION_IN_CHAT if cell.settings.chat else CORRECTION
        template, items = templates[_prompt_language(cell)], []
        for key, row in self.records(files, cell, "ocr_text", "corrected_text").items():
            text = within_stops(row.text("ocr_text"), cell.settings.stop)
            corrected = within_stops(row.text("corrected_text"), cell.settings.stop)
            items.append(Item(key, key, template.format(text), (corrected,), text))
        return items

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self.items(files, cell)


def _prompt_language(cell: Cell) -> str:
    return "zho" if cell.variant.language.startswith("zho") else "eng"


def _in_language(path: Path, language: str) -> Path:
    if is_code(path.parent.name) and path.parent.name != language:
        raise GlotgateError(
            f"There are no records in {language}, only {path}. "
            f'Set languages = ["{path.parent.name}"] in your suite.'
        )
    return path


BENCHMARKS = (
    Appraisal(
        "retention",
        zho=Wording("这份档案的保管期限是什么？", "永久", "定期"),
        eng=Wording("What is this record's retention period?", "permanent", "temporary"),
    ),
    Appraisal(
        "access",
        zho=Wording("这份档案应当开放还是控制使用？", "开放", "控制"),
        eng=Wording("Should access to this record be open or restricted?", "open", "restricted"),
    ),
    Appraisal(
        "confidentiality",
        zho=Wording("这份档案是否涉密？", "涉密", "不涉密"),
        eng=Wording("Is this record confidential?", "confidential", "not confidential"),
    ),
    Correction(),
)
