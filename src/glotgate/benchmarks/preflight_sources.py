"""The sentences that preflight's benchmarks are made of. No source needs an account."""

import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import regex

from glotgate.benchmarks import flores200
from glotgate.benchmarks.sib200 import Sib200
from glotgate.data.languages import language, published_in
from glotgate.data.missing import Missing, MissingFilesError
from glotgate.data.sources import DataFiles, Dataset
from glotgate.data.tables import read_line_rows
from glotgate.data.typed_rows import tidy
from glotgate.errors import GlotgateError, unknown
from glotgate.tasks.base import Cell, Settings
from glotgate.tasks.fitted import SOURCE, FittedBenchmark, with_options
from glotgate.tasks.item_ids import text_id

AUTO, OWN, BUILT_IN = "auto", "own", "built-in"
# With fewer, no loss of likelihood could be proved.
FEWEST_SENTENCES = 12
USUAL_SENTENCES = 24
_OWN_TEXT = Dataset("text", None, "your own", "you")
_FOLDER = Path(__file__).with_name("preflight_texts")
_OPENING = regex.compile(r"\X{12,24}?(?=\s|$)|\X{1,16}")


@dataclass(frozen=True)
class Texts:
    """The package's own model-written text in one language."""

    # Asks for a short answer in the language.
    instruction: str
    # Questions with their answers, to open a conversation with.
    exchanges: list[list[str]]
    questions: list[str]
    # One to a line.
    sentences: str


@cache
def built_in_texts() -> Mapping[str, Texts]:
    """By language."""
    paths = sorted(_FOLDER.glob("*.toml"))
    return {path.stem: Texts(**tomllib.loads(path.read_text(encoding="utf-8"))) for path in paths}


def built_in_languages() -> str:
    return ", ".join(sorted(language(code).name for code in built_in_texts()))


def has_text(code: str) -> bool:
    """Whether a language needs no file of the user's."""
    return code in built_in_texts() or code in published_in("sib200")


def opening_of(sentence: str) -> str:
    """Up to the end of a word, if one comes soon enough."""
    return str(_OPENING.findall(sentence)[0])


class PreflightBenchmark(FittedBenchmark):
    dataset = Sib200.dataset
    any_language = True
    # Whether the package's own text serves it as well as people's does.
    prefers_built_in = False
    languages = tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))

    def takes(self, setting: str, settings: Settings) -> bool:
        return setting == "limit"

    def prepared(self, files: DataFiles, cell: Cell) -> Cell:
        return with_options(cell, {SOURCE: self.read(files, cell)[0]})

    def read(self, files: DataFiles, cell: Cell) -> tuple[str, dict[str, str]]:
        """The source, and its sentences by id. A golden keeps the source that it was made from."""
        source = str(cell.settings.options[SOURCE])
        if source == AUTO and cell.id in files.recorded:
            source = files.recorded[cell.id].settings["options"].get(SOURCE, AUTO)
        if source != AUTO:
            return source, _sentences(source, files, cell)
        for source in self.sources(files, cell.variant.language):
            with suppress(MissingFilesError):
                return source, _sentences(source, files, cell)
        raise _no_text(cell.variant.language)

    def sources(self, files: DataFiles, code: str) -> list[str]:
        """Those worth trying, the best first."""
        if self.prefers_built_in and code in built_in_texts():
            return [BUILT_IN]
        possible = {
            OWN: bool(files.local),
            "sib200": code in published_in("sib200"),
            # On the Hub it has a gate.
            "flores200": bool(files.local),
            BUILT_IN: code in built_in_texts(),
        }
        return [source for source, is_possible in possible.items() if is_possible]


def has_own_text(files: DataFiles, code: str) -> bool:
    return files.find(_OWN_TEXT, f"{code}.txt") is not None


def _own(files: DataFiles, cell: Cell) -> dict[str, str]:
    path = files.path(_OWN_TEXT, f"{cell.variant.language}.txt")
    texts = (tidy(row.text("text")) for row in read_line_rows(path, "text"))
    return {text_id(text): text for text in texts}


def _sib200(files: DataFiles, cell: Cell) -> dict[str, str]:
    return _shorter_half({item.id: item.source.strip() for item in Sib200().items(files, cell)})


def _flores200(files: DataFiles, cell: Cell) -> dict[str, str]:
    return _shorter_half(flores200.sentences(files, "devtest", cell.variant.language))


def _shorter_half(sentences: Mapping[str, str]) -> dict[str, str]:
    """A check gains more from the number of sentences than from their length, which costs time."""
    shortest = sorted(sentences, key=lambda key: len(sentences[key]))
    kept = set(shortest[: max(USUAL_SENTENCES, len(sentences) // 2)])
    return {key: text for key, text in sentences.items() if key in kept}


def _built_in(files: DataFiles, cell: Cell) -> dict[str, str]:
    if (texts := built_in_texts().get(cell.variant.language)) is None:
        raise _no_text(cell.variant.language)
    return {str(at): text for at, text in enumerate(texts.sentences.splitlines(), start=1)}


_READERS: Mapping[str, Callable[[DataFiles, Cell], dict[str, str]]] = {
    OWN: _own,
    "sib200": _sib200,
    "flores200": _flores200,
    BUILT_IN: _built_in,
}


def _sentences(source: str, files: DataFiles, cell: Cell) -> dict[str, str]:
    if source not in _READERS:
        raise unknown("source", source, [AUTO, *_READERS])
    sentences = _READERS[source](files, cell)
    if len(sentences) < FEWEST_SENTENCES:
        raise GlotgateError(
            f"The {source} text in {cell.variant.language} has {len(sentences)} different "
            f"sentences. Give at least {FEWEST_SENTENCES}, one to a line, or no check could fail."
        )
    return sentences


def _no_text(code: str) -> MissingFilesError:
    hub = "SIB-200 has it, but could not be read: --data DIR may also hold sib200/."
    advice = (
        f"Put {USUAL_SENTENCES} or more sentences, one to a line, in DIR/text/{code}.txt and pass "
        "--data DIR.",
        hub * (code in published_in("sib200")),
        f"glotgate's own text covers only {built_in_languages()}.",
    )
    return MissingFilesError(Missing("A language has no text", language(code).name, advice=advice))
