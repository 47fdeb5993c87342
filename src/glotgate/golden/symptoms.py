"""Signs that generated text has collapsed. One with no signature must keep its meaning."""

import unicodedata
from collections.abc import Callable

import regex
from rapidfuzz import fuzz

from glotgate.data.scripts import letters_of
from glotgate.golden.record import ItemRecord
from glotgate.metrics.base import Metric
from glotgate.metrics.drift import LanguageGuard
from glotgate.tasks.base import CellRun, Item

_NOT_LETTERS = regex.compile(r"\P{L}+")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")

CUT_OFF, WRONG_LANGUAGE = "cut_off", "wrong_language"
Test = Callable[[str, Item], bool]


def rate_of(symptom: str) -> Metric:
    """A symptom as a metric of the counts (shows it, 1)."""
    return Metric(symptom, lambda totals: 100 * totals[0] / totals[1], higher_is_better=False)


class SymptomFinder:
    """Finds the symptoms that make sense for one cell."""

    def __init__(self, run: CellRun) -> None:
        cell = run.cell
        self._tests: dict[str, Test] = {"empty": _empty, "looping": _looping}
        if not cell.benchmark.output_resembles_source:
            self._tests["copied"] = _copied
        script = (cell.variant.output_language or "").partition("_")[2]
        if letters := letters_of(script):
            self._tests["wrong_script"] = lambda text, _: _mostly_outside(letters, text)
        self._guard = _guard_of(run)
        self.signatures = {WRONG_LANGUAGE: self._guard.signature} if self._guard else {}
        if self._guard and any(item.wrong_script for item in run.items):
            self.signatures[WRONG_LANGUAGE] += "|rows:own_script"

    @property
    def symptoms(self) -> list[str]:
        return [*self._tests, CUT_OFF, *self.signatures]

    def note(self, record: ItemRecord, item: Item, output: str, cut_off: bool) -> None:
        """Write an output's symptoms in its record.

        What a right answer shows too, such as a name left in Latin letters, is no symptom.
        """
        plain = _plain(output)
        found = [
            symptom
            for symptom, shows in self._tests.items()
            if shows(plain, item)
            and not any(shows(_plain(reference), item) for reference in item.references)
        ]
        found += [CUT_OFF] if cut_off else []
        record.pop("symptoms", None)
        record.pop("drifted_to", None)
        # Broken text is in no language, and has a symptom of its own.
        readable = not {"empty", "looping"} & set(found)
        if (
            self._guard
            and readable
            and not item.wrong_script
            and (other := self._guard.drifted_to(output, item.references, item.source))
        ):
            found.append(WRONG_LANGUAGE)
            record["drifted_to"] = other
        if found:
            record["symptoms"] = found


def _guard_of(run: CellRun) -> LanguageGuard | None:
    """It learns from all the cell's items, so that `--limit` changes no output's symptoms."""
    variant = run.cell.variant
    if variant.output_language is None:
        return None
    items = [item for item in run.items if not item.wrong_script]
    if not items:
        return None
    references = [item.references[0] if item.references else "" for item in items]
    sources = [item.source for item in items]
    return LanguageGuard(variant.output_language, references, variant.source_language, sources)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def _empty(text: str, item: Item) -> bool:
    return not _CONTENT.search(text)


def _looping(text: str, item: Item) -> bool:
    """Most of it repeats. Runs of characters are compared, since many scripts have no spaces."""
    if len(text) < 10:
        return False
    width = min(8, len(text) // 4)
    starts = range(len(text) - width + 1)
    return len({text[at : at + width] for at in starts}) < 0.4 * len(starts)


def _copied(text: str, item: Item) -> bool:
    """It opens as the source does. The token budget may have ended the copy early."""
    source = _plain(item.source)
    shared = min(len(text), len(source))
    if not shared or shared < min(20, 0.9 * len(source)):
        return False
    return fuzz.ratio(text[:shared], source[:shared], score_cutoff=90) > 0


def _mostly_outside(script: "regex.Pattern[str]", text: str) -> bool:
    letters = _NOT_LETTERS.sub("", text)
    return 2 * len(script.sub("", letters)) > len(letters)
