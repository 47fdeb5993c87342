"""Signs that generated text is broken. One with no signature must keep its meaning."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import regex
from rapidfuzz import fuzz

from glotgate.data.json_values import unescaped
from glotgate.data.scripts import letters_of
from glotgate.golden.record import ItemRecord
from glotgate.hashing import fingerprint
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
from glotgate.metrics.symptom_names import DEFECTS, FAULTS, NOT_JSON, STOCK_REPLY
from glotgate.models.calls import split_calls
from glotgate.tasks.base import CellRun, Item, Variant
from glotgate.tasks.preamble import without_preamble
from glotgate.tasks.replies import SOUND_REPLIES
from glotgate.tasks.tool_calls import key_of_calls

_NOT_LETTERS = regex.compile(r"\P{L}+")
_CONTENT = regex.compile(r"[\p{L}\p{N}]")
_HANGUL = regex.compile(r"\p{Hangul}+")
_LATIN = regex.compile(r"\b(?=\p{Latin})\p{Ll}{3}")
_LATIN_NAME = regex.compile(r"(?<!\p{Latin})(?=\p{Lu})\p{Latin}+")

CUT_OFF, WRONG_LANGUAGE, STRAY_SCRIPT = "cut_off", "wrong_language", "stray_script"
# A change that can judge an output differently makes a new version.
_VERSIONS = {"broken_characters": 1, "control_tokens": 1, STRAY_SCRIPT: 1, "runs_on": 1}
# A reply that so many prompts get is a stock one.
_STOCK = 3
Test = Callable[[str, Item], bool]


class Reply(NamedTuple):
    item: Item
    output: str
    cut_off: bool


def rate_of(symptom: str) -> Metric:
    """A symptom as a metric of the counts (shows it, 1)."""
    return Metric(symptom, lambda totals: 100 * totals[0] / totals[1], higher_is_better=False)


class SymptomFinder:
    """Finds the symptoms that make sense for one cell."""

    def __init__(self, run: CellRun) -> None:
        cell, self._run = run.cell, run
        self._own_symptoms = cell.benchmark.symptoms(cell)
        self._finder_for = cache(self._in_language)
        self._settings, language = cell.settings, cell.variant.output_language
        # With no reference to excuse them, code and a restated question would count.
        self._free_replies = not any(any(self._as_prose(item).references) for item in run.items)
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
        calls_tools = not language or any(item.tools for item in run.items)
        self._control_tokens = ControlTokens(run.model.control_tokens, calls_tools)
        self._guard = _guard_of(cell.variant, list(map(self._as_prose, run.items)))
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
        self.signatures |= {name: each.signature for name, each in self._own_symptoms.items()}
        self.signatures |= _rule_signatures(run.items)

    @property
    def symptoms(self) -> list[str]:
        return list(dict.fromkeys([*self._tests, CUT_OFF, *self.signatures]))

    def note_all(self, records: Sequence[ItemRecord], replies: Sequence[Reply]) -> dict[str, str]:
        """Gives the signature of any metric that is counted from the symptoms."""
        prompts = defaultdict(set)
        for item, output, _ in replies:
            prompts[_plain(output)].add(_plain(item.source))
        is_counted = SOUND_REPLIES in self._run.responses.signatures
        for record, (item, output, cut_off) in zip(records, replies, strict=True):
            self.note(record, item, output, cut_off)
            # An answer lists calls, and leaves the words of a reply that makes none free.
            is_worded = item.tools and not split_calls(output)[1]
            is_free = STOCK_REPLY in self.signatures and (is_worded or not item.references)
            if is_free and output.strip() and len(prompts[_plain(output)]) >= _STOCK:
                record.setdefault("symptoms", []).append(STOCK_REPLY)
            if is_counted:
                is_sound = set(FAULTS).isdisjoint(record.get("symptoms", ()))
                record["counts"][SOUND_REPLIES] = [int(is_sound), 1]
        faults = fingerprint([self.signatures.get(name) for name in FAULTS])
        return {SOUND_REPLIES: f"{SOUND_REPLIES}|faults:{faults}"} if is_counted else {}

    def note(self, record: ItemRecord, item: Item, output: str, cut_off: bool) -> None:
        """Write an output's symptoms in its record."""
        record.pop("symptoms", None)
        record.pop("drifted_to", None)
        record.pop("rules", None)
        finder = self._finder_for(item.language) if item.language else self
        found = finder._of_any_text(record, item, output, cut_off)
        found += [name for name, each in self._own_symptoms.items() if each.shows(item, output)]
        text, calls = split_calls(output) if item.tools else (output, [])
        if item.rules and (text or not calls):
            text = unescaped(text) if NOT_JSON in self._own_symptoms else text
            found += dict.fromkeys(rule.name for rule in item.rules if rule.is_broken_by(text))
        if found:
            record["symptoms"] = found
        if rules := [rule.name for rule in item.rules if rule.is_for_some]:
            record["rules"] = rules
        if item.tools and not item.references:
            record["calls"] = key_of_calls(calls)

    def _of_any_text(self, record: ItemRecord, item: Item, whole: str, cut_off: bool) -> list[str]:
        """What a right answer shows too, such as a name left in Latin letters, is no symptom."""
        output, values = self._run.cell.benchmark.parts_of(item, whole)
        tidy, asked, item = _tidy(output), item, self._as_prose(item)
        found = [
            symptom
            for symptom, shows in self._tests.items()
            if shows(tidy, item)
            and (symptom != "empty" or values is None)
            and not any(shows(_tidy(reference), item) for reference in item.references)
        ]
        found += [CUT_OFF] if cut_off else []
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
        return [*found, *self.defects(asked, whole, found)]

    def defects(self, item: Item, whole: str, symptoms: Collection[str]) -> dict[str, list[str]]:
        """The parts of an output that show each defect, given its other symptoms."""
        output, values = self._run.cell.benchmark.parts_of(item, whole)
        item, with_values = self._as_prose(item), f"{output}\n{values}" if values else output
        texts = _texts_of(item)
        given = "\n".join([*texts, item.prompt, self._settings.system or ""])
        broken = broken_characters(with_values, CUT_OFF in symptoms)
        tokens = self._control_tokens.find(without_code(with_values))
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

    def _as_prose(self, item: Item) -> Item:
        """JSON and calls show nothing of how a reply is worded."""
        return replace(item, references=()) if self._run.cell.benchmark.is_assistant else item

    def _in_language(self, code: str) -> "SymptomFinder":
        """For the items that are to be answered in another language than the cell's."""
        cell = replace(self._run.cell, variant=Variant(code, code, code))
        own = [replace(item, language=None) for item in self._run.items if item.language == code]
        return SymptomFinder(replace(self._run, cell=cell, all_items=own))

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


def _rule_signatures(items: Sequence[Item]) -> dict[str, str]:
    given = defaultdict(set)
    for item in items:
        for rule in item.rules:
            given[rule.name].add(repr(rule) + item.id * rule.is_for_some)
    return {name: f"{name}|{fingerprint(sorted(each))}|v:2" for name, each in given.items()}


def _guard_of(variant: Variant, all_items: Sequence[Item]) -> LanguageGuard | None:
    """It learns from all the cell's items, so that `--limit` changes no output's symptoms."""
    if variant.output_language is None:
        return None
    items = [item for item in all_items if not (item.wrong_script or item.language)]
    if not items:
        return None
    references = [item.references[0] if item.references else "" for item in items]
    sources = [item.source for item in items]
    return LanguageGuard(variant.output_language, references, variant.source_language, sources)


def _texts_of(item: Item) -> list[str]:
    """Without the instruction, which is often in English whatever the language."""
    return [
        item.source,
        *item.references,
        *(turn.content for turn in (*item.history, *item.tool_turns)),
    ]


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _plain(text: str) -> str:
    return _tidy(text).casefold()


def _empty(text: str, item: Item) -> bool:
    return not _CONTENT.search(text)


def _looping(text: str, item: Item) -> bool:
    """Most of it repeats. Runs of characters are compared, since many scripts have no spaces."""
    if len(text := text.casefold()) < 10:
        return False
    width = min(8, len(text) // 4)
    starts = range(len(text) - width + 1)
    return len({text[at : at + width] for at in starts}) < 0.4 * len(starts)


def _copied(text: str, item: Item) -> bool:
    """It opens as the source does. The token budget may have ended the copy early."""
    text, source = text.casefold(), _plain(item.source)
    shared = min(len(text), len(source))
    if not shared or shared < min(20, 0.9 * len(source)):
        return False
    return fuzz.ratio(text[:shared], source[:shared], score_cutoff=90) > 0


def _only_copied(text: str, item: Item) -> bool:
    """A reply may restate its question, or return a greeting, and then go on."""
    return len(text) <= 1.2 * len(item.source) and _copied(text, item)


def _mostly_outside(script: "regex.Pattern[str]", text: str) -> bool:
    """A name in Latin letters can outweigh a short sentence in a denser script."""
    if not script.match("a") and script.search(text):
        text = _LATIN_NAME.sub("", text)
    letters = _NOT_LETTERS.sub("", text)
    return 2 * len(script.sub("", letters)) > len(letters)
