"""SmolSent and SmolDoc (Caswell et al., 2025; arXiv 2502.12301), published as training data.

Source: `google/smol`, `<set>/<source>_<target>.jsonl`. CC BY 4.0.
The option `held_out` is the percentage of rows that is scored; shots are the first of the others.
Prompt: that of `flores200`, one sentence at a time. A document's sentences are one cluster.
Metric: chrF.

Departures: the paper trains on SMOL and tests elsewhere, so the split and the prompt are this
project's. A sentence with an empty side is left out.

`smol_languages.tsv` follows the data set's card as of its April 2026 update. It gives SMOL's code
for each language and, for each of the two sets, the languages that it was translated from.
"""

import csv
import hashlib
from abc import abstractmethod
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from glotgate.benchmarks.flores200 import direction, two_languages
from glotgate.data.languages import ENGLISH, code_of, language
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import DataRow, read_rows
from glotgate.errors import GlotgateError
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.item_ids import numbering_repeats
from glotgate.tasks.text import TextBenchmark, translation_prompt

# The card gives FLORES-200's Tamazight the file that the table lists as `ber_Tfng`.
_FILED_UNDER = {"tzm_Tfng": "ber"}


class Sentence(NamedTuple):
    id: str
    # The `id` of its row, which in SmolDoc is a whole document.
    row_id: str
    source: str
    target: str


def is_held_out(row_id: str | int, percent: float) -> bool:
    """The split depends on the id alone, so it is the same in every language and release."""
    return int(hashlib.sha256(str(row_id).encode()).hexdigest(), 16) % 100 < percent


class SmolBenchmark(TextBenchmark):
    dataset = Dataset("smol", "google/smol", "CC BY 4.0", "Caswell et al., 2025")
    metrics = ("chrf",)
    defaults = Settings(stop=("\n",), max_new_tokens=256, options={"held_out": 20})
    warning = (
        "SMOL is training data. This score means nothing for a model that was trained on the "
        "held-out rows, in any language."
    )

    @abstractmethod
    def sentences(self, row: DataRow) -> Iterator[Sentence]: ...

    def variants(self) -> list[Variant]:
        return [
            variant
            for source, target in _published(self.id)
            for variant in (direction(source, target, target), direction(target, source, target))
        ]

    def variant(self, name: str) -> Variant:
        source, target = two_languages(name, code_of)
        return direction(
            source, target, source if (target, source) in _published(self.id) else None
        )

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        percent = cell.option_within("held_out", 1, 100)
        items = [item for item in self._read(files, cell) if is_held_out(item.cluster, percent)]
        if not items:
            raise GlotgateError(f"{cell.id} has no held-out rows. Raise the option held_out.")
        return items

    def examples(self, files: DataFiles, cell: Cell) -> list[Item]:
        percent, items = cell.option_within("held_out", 1, 100), self._read(files, cell)
        return [item for item in items if percent == 100 or not is_held_out(item.cluster, percent)]

    def _read(self, files: DataFiles, cell: Cell) -> list[Item]:
        source, target = cell.variant.name.split("-")
        names = language(source).prompt_name, language(target).prompt_name
        items = [
            Item(name, row_id, translation_prompt(cell, text, *names), (reference,), text)
            for name, row_id, text, reference in self._pair(files, source, target)
            if text and reference
        ]
        return numbering_repeats(items)

    def _pair(self, files: DataFiles, source: str, target: str) -> list[Sentence]:
        """From the pair's file, in either direction, or else from two files that share English."""
        pairs = [(source, target), (target, source)]
        pairs.sort(key=lambda pair: pair not in _published(self.id))
        names = [f"{self.id}/{_smol_code(one)}_{_smol_code(other)}.jsonl" for one, other in pairs]
        direct = ENGLISH in (source, target) or pairs[0] in _published(self.id)
        path = (files.path if direct else files.find)(self.dataset, *names)
        if path is None:
            return _joined(self._pair(files, ENGLISH, source), self._pair(files, ENGLISH, target))
        by_row = files.odd_rows.skipping(read_rows(path, ("id",)), partial(self._of_row, files))
        sentences = [each for own in by_row for each in own]
        if path.stem == f"{_smol_code(source)}_{_smol_code(target)}":
            return sentences
        return [each._replace(source=each.target, target=each.source) for each in sentences]

    def _of_row(self, files: DataFiles, row: DataRow) -> list[Sentence]:
        sentences = list(self.sentences(row))
        if not all(each.source and each.target for each in sentences):
            files.odd_rows.note(row.error(None, "a sentence has an empty side"))
        return sentences


class SmolSent(SmolBenchmark):
    id = "smolsent"

    def sentences(self, row: DataRow) -> Iterator[Sentence]:
        name = row.text("id")
        yield Sentence(
            name, name, row.optional_text("src").strip(), row.optional_text("trg").strip()
        )


class SmolDoc(SmolBenchmark):
    id = "smoldoc"

    def sentences(self, row: DataRow) -> Iterator[Sentence]:
        document, sources, targets = row.text("id"), row.texts("srcs"), row.texts("trgs")
        if len(sources) != len(targets):
            raise row.error("trgs", f"has {len(targets)} sentences, and srcs has {len(sources)}")
        for at, (source, target) in enumerate(zip(sources, targets, strict=True), start=1):
            yield Sentence(f"{document}-{at}", document, source.strip(), target.strip())


def _joined(sources: list[Sentence], targets: list[Sentence]) -> list[Sentence]:
    translations = {(each.id, each.source): each.target for each in sources}
    return [
        each._replace(source=translations[each.id, each.source])
        for each in targets
        if (each.id, each.source) in translations
    ]


def _smol_code(code: str) -> str:
    """SMOL grows. It names a new language by two letters where it can, or else by three."""
    if code in _table():
        return _table()[code]["smol"]
    if code in _FILED_UNDER:
        return _FILED_UNDER[code]
    return next((alias for alias in language(code).aliases if len(alias) == 2), code[:3])


@cache
def _published(name: str) -> list[tuple[str, str]]:
    """Each pair in the direction in which it was translated."""
    by_smol_code = {row["smol"]: code for code, row in _table().items()}
    return [
        (by_smol_code[source], code)
        for code, row in _table().items()
        for source in filter(None, row[name].split(","))
    ]


@cache
def _table() -> dict[str, dict[str, str]]:
    lines = Path(__file__).with_name("smol_languages.tsv").read_text(encoding="utf-8").splitlines()
    return {row["code"]: row for row in csv.DictReader(lines, delimiter="\t", restval="")}


BENCHMARKS = (SmolSent(), SmolDoc())
