"""The text that a loss is explained on, and text that no cell of the suite is gated on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from glotgate.benchmarks import flores200
from glotgate.benchmarks.preflight_sources import (
    BUILT_IN,
    FEWEST_SENTENCES,
    PreflightBenchmark,
    built_in_texts,
)
from glotgate.benchmarks.preflight_text import PreflightText
from glotgate.benchmarks.sib200 import Sib200
from glotgate.data.languages import published_in
from glotgate.data.missing import MissingFilesError
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import read_line_rows, read_rows
from glotgate.data.typed_rows import tidy
from glotgate.hashing import fingerprint
from glotgate.tasks.base import Cell
from glotgate.tasks.running import items_of

OWN_CALIBRATION = Dataset("calibration", None, "your own", "you")
# The approved model is to write this text, from the first words of the sentences given.
WRITTEN = "approved model"
TOKENS_IN_A_LANGUAGE = 16384


@dataclass(frozen=True)
class Text:
    source: str
    # In an order that samples them fairly.
    sentences: list[str]


def gated_text(files: DataFiles, cells: Sequence[Cell], code: str) -> Text:
    """What preflight reads in this language, as the suite sets it."""
    benchmark = PreflightText()
    usual = Cell(benchmark, benchmark.variant(code), benchmark.defaults)
    cell = next((each for each in cells if each.id == usual.id), usual)
    source, sentences = files.for_cell(
        cell.id, benchmark.dataset, lambda own: benchmark.read(own, cell)
    )
    return Text(source, [sentences[key] for key in sorted(sentences, key=fingerprint)])


def spare_text(files: DataFiles, cells: Sequence[Cell], code: str) -> Text:
    """From the first source that has enough which is in none of the cells, nor in preflight.

    SIB-200, Belebele and FLORES-200 share sentences, so another split alone is not enough.
    """
    usual = gated_text(files, cells, code)
    gated = _folded("\n".join([*usual.sentences, *_in_cells(files, cells, code)]))
    for source, read in _SPARE.items():
        with suppress(MissingFilesError):
            spare = {each for each in read(files, code) if _folded(each) not in gated}
            if len(spare) >= FEWEST_SENTENCES:
                return Text(source, sorted(spare, key=fingerprint))
    return replace(usual, source=WRITTEN)


def calibration_text(sentences: Mapping[str, Sequence[str]], tokenizer: Any) -> str:
    """The languages take turns, so that a tool which reads only the start still sees them all."""
    turns = zip_longest(*(_enough(own, tokenizer) for own in sentences.values()))
    return "".join(f"{' '.join(line.split())}\n" for turn in turns for line in turn if line)


def _enough(sentences: Sequence[str], tokenizer: Any) -> Iterator[str]:
    tokens = 0
    for sentence in sentences:
        if tokens >= TOKENS_IN_A_LANGUAGE:
            return
        tokens += len(tokenizer.tokenize(sentence))
        yield sentence


def _in_cells(files: DataFiles, cells: Sequence[Cell], code: str) -> Iterator[str]:
    for cell in cells:
        variant, benchmark = cell.variant, cell.benchmark
        if code not in (variant.language, variant.source_language, variant.output_language):
            continue
        if isinstance(benchmark, PreflightBenchmark):
            yield from benchmark.read(files, cell)[1].values()
            continue
        # A later run may take more items than the suite's limit.
        for item in items_of(replace(cell, settings=replace(cell.settings, limit=None)), files):
            yield from (item.source, item.prompt, *item.references, *item.choices)
            yield from (turn.content for turn in item.history)


def _own(files: DataFiles, code: str) -> list[str]:
    path = files.path(OWN_CALIBRATION, f"{code}.txt")
    return [tidy(row.text("text")) for row in read_line_rows(path, "text")]


def _sib200(files: DataFiles, code: str) -> list[str]:
    if code not in published_in("sib200"):
        return []
    rows = read_rows(files.path(Sib200.dataset, f"data/{code}/train.tsv"), ("text",))
    return [text for row in rows if (text := row.optional_text("text").strip())]


def _flores200(files: DataFiles, code: str) -> list[str]:
    # On the Hub it has a gate.
    return list(flores200.sentences(files, "dev", code).values()) if files.local else []


def _built_in(files: DataFiles, code: str) -> list[str]:
    texts = built_in_texts().get(code)
    return texts.sentences.splitlines() if texts else []


_SPARE: dict[str, Callable[[DataFiles, str], list[str]]] = {
    "own calibration": _own,
    "sib200 train": _sib200,
    "flores200 dev": _flores200,
    BUILT_IN: _built_in,
}


def _folded(text: str) -> str:
    """Data sets quote and space the same sentence differently."""
    return "".join(filter(str.isalnum, text.casefold()))
