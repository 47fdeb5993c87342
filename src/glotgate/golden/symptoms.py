"""Signs that generated text is broken. One with no signature must keep its meaning."""

import unicodedata
from collections.abc import Callable, Collection

import regex
from rapidfuzz import fuzz

from glotgate.data.scripts import letters_of
from glotgate.golden.record import ItemRecord
from glotgate.metrics.base import Metric
from glotgate.metrics.defects import ControlTokens, broken_characters, later_turns, without_code
from glotgate.metrics.drift import LanguageGuard
from glotgate.metrics.stray_text import (
    foreign_sentences,
    in_other_scripts,
    latin_words,
    prose_of,
    unquoted_prose_of,
)
from glotgate.metrics.symptom_names import DEFECTS
from glotgate.tasks.base import CellRun, Item
from glotgate.tasks.preamble import without_preamble

_NOT_LETTERS = regex.compile(r"\P{L}+")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_HANGUL = regex.compile(r"\p{Hangul}+")
_LATIN = regex.compile(r"\b(?=\p{Latin})\p{Ll}{3}")

CUT_OFF, WRONG_LANGUAGE, STRAY_SCRIPT = "cut_off", "wrong_language", "stray_script"
# A change that can judge an output differently makes a new version.
_VERSIONS = {"broken_characters": 1, "control_tokens": 1, STRAY_SCRIPT: 1, "runs_on": 1}
Test = Callable[[str, Item], bool]


def rate_of(symptom: str) -> Metric:
    """A symptom as a metric of the counts (shows it, 1)."""
    return Metric(symptom, lambda totals: 100 * totals[0] / totals[1], higher_is_better=False)


class SymptomFinder:
    """Finds the symptoms that make sense for one cell."""

    def __init__(self, run: CellRun) -> None:
        cell = run.cell
        self._settings, language = cell.settings, cell.variant.output_language
        # With no reference to excuse them, code and a restated question would count.
        self._free_replies = not any(any(item.references) for item in run.items)
        self._tests: dict[str, Test] = {"empty": _empty, "looping": _looping}
        if not cell.benchmark.output_resembles_source:
            self._tests["copied"] = _only_copied if self._free_replies else _copied
        script = (language or cell.variant.language).partition("_")[2]
        letters = letters_of(script)
        if language and letters:
            self._tests["wrong_script"] = lambda text, _: _mostly_outside(
                letters, self._prose(text)
            )
        # Korean has Chinese characters only as glosses.
        self._letters = _HANGUL if script in ("Hang", "Kore") else letters
        self._avoids_latin = bool(language and letters and not letters.match("a"))
        self._control_tokens = ControlTokens(run.model.control_tokens, calls_tools=not language)
        self._guard = _guard_of(run)
        self.signatures = {WRONG_LANGUAGE: self._guard.signature} if self._guard else {}
        if self._guard and any(item.wrong_script for item in run.items):
            self.signatures[WRONG_LANGUAGE] += "|rows:own_script"
        if self._free_replies:
            for name in ("copied", "wrong_script", WRONG_LANGUAGE):
                if name in self.symptoms:
                    self.signatures[name] = self.signatures.get(name, name) + "|replies:free"
        self.signatures |= {name: f"{name}|v:{_VERSIONS[name]}" for name in DEFECTS}
        if not letters:
            del self.signatures[STRAY_SCRIPT]

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys([*self._tests, CUT_OFF, *self.signatures]))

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
            and (other := self._guard.drifted_to(self._prose(output), item.references, item.source))
        ):
            found.append(WRONG_LANGUAGE)
            record["drifted_to"] = other
        found += self.defects(item, output, found)
        if found:
            record["symptoms"] = found

    def defects(self, item: Item, output: str, symptoms: Collection[str]) -> dict[str, list[str]]:
        """The parts of an output that show each defect, given its other symptoms."""
        texts = _texts_of(item)
        given = "\n".join([*texts, item.prompt, self._settings.system or ""])
        broken = broken_characters(output, CUT_OFF in symptoms)
        tokens = self._control_tokens.find(without_code(output))
        prompt = item.prompt if self._settings.chat else ""
        found = {
            "broken_characters": broken and broken - broken_characters(given),
            "control_tokens": {token for token in tokens if token not in given},
            "runs_on": later_turns(output, prompt, not self._free_replies, "\n".join(texts)),
        }
        # Garbled text holds a little of every script, by chance.
        garbled = any(found.values()) or "looping" in symptoms
        if "wrong_script" in symptoms and self._letters:
            garbled |= 3 * len("".join(self._letters.findall(output))) < len(output)
        if self._letters and not garbled:
            found[STRAY_SCRIPT] = self._stray(item, output, given, self._letters)
        return {name: sorted(parts) for name, parts in found.items() if parts}

    def _prose(self, text: str) -> str:
        """The part of a text that should be in the cell's language."""
        return prose_of(text) if self._free_replies else text

    def _stray(self, item: Item, output: str, given: str, own: "regex.Pattern[str]") -> set[str]:
        texts = _texts_of(item)
        prose = unquoted_prose_of(without_preamble(output, item.references))
        # A free reply may gloss a word in any script. A reference shows which are called for.
        may_gloss = self._free_replies or own is _HANGUL
        searched = prose if may_gloss else prose_of(output)
        found = set(in_other_scripts(searched, own, given))
        if self._avoids_latin and not _LATIN.search(prose_of("\n".join(texts))):
            found.update(latin_words(prose, given))
        if self._guard:
            found.update(foreign_sentences(prose, self._guard, texts))
        return found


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


def _texts_of(item: Item) -> list[str]:
    """Without the instruction, which is often in English whatever the language."""
    return [item.source, *item.references, *(turn.content for turn in item.history)]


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


def _only_copied(text: str, item: Item) -> bool:
    """A reply may restate its question, or return a greeting, and then go on."""
    return len(text) <= 1.2 * len(item.source) and _copied(text, item)


def _mostly_outside(script: "regex.Pattern[str]", text: str) -> bool:
    letters = _NOT_LETTERS.sub("", text)
    return 2 * len(script.sub("", letters)) > len(letters)
