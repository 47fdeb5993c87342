"""The languages that another tool's task names, as in `mgsm_direct_sw` or `wmt16-en-de`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from glotgate.data.languages import ENGLISH, UNDETERMINED, all_languages, code_of, pair_of, resolve
from glotgate.errors import GlotgateError

# A code with its script, or else any one word that follows no number.
_PART = re.compile(r"(?<![a-z])(?<![^a-z]\d)(?:[a-z]{3}_[a-z]{4}(?![a-z])|[a-z]+)")
_SENTENCE = re.compile(r"(?<=_)[a-z]+(?:-[a-z]+){4,}")
_JOINS_A_PAIR = re.compile(r"[-_2]|[-_]to[-_]")
# Within a name, these are likelier a word or an abbreviation than a language's code.
_WORDS = {"ace", "ban", "be", "bug", "fin", "is", "kr", "lit", "min", "no", "npi", "run", "sat"}
_AFTER_A_CODE = re.compile(r"(-[a-z]{2,3})?(_prompt_\d+)?")


class TaskLanguages(NamedTuple):
    # One, or a translation's source and target.
    codes: tuple[str, ...]
    # The name without them, which a benchmark's tasks share.
    family: str
    is_inferred: bool = True

    @property
    def under_test(self) -> str:
        return next((code for code in reversed(self.codes) if code != ENGLISH), self.codes[-1])


def languages_of_task(name: str, chosen: Mapping[str, str]) -> TaskLanguages:
    """`chosen` has the user's languages by pattern. The last that fits outranks the name."""
    inferred = _inferred(name.lower())
    for pattern, typed in reversed(list(chosen.items())):
        if fnmatchcase(name, pattern):
            codes = codes_in(typed)
            # Naming a translation's language leaves its direction as it was.
            kept = inferred.codes if codes == (inferred.under_test,) else codes
            return TaskLanguages(kept, inferred.family, is_inferred=False)
    return inferred


def codes_in(typed: str) -> tuple[str, ...]:
    """A language as users name one, or a direction such as `en-yo`."""
    with suppress(GlotgateError):
        if len(pair := pair_of(typed, code_of)) == 2 and not re.search("-[A-Z]{2}$", typed):
            return tuple(pair)
    return (code_of(typed),)


def _inferred(name: str) -> TaskLanguages:
    found = list(_mentions(name))
    family = name
    for _, start, end in reversed(found):
        family = family[:start] + family[end:]
    if len(found) > 1:
        # Beside another language, `mt` is for machine translation.
        found = [each for each in found if name[each[1] : each[2]] != "mt"]
    if len(found) > 1:
        (source, _, end), (target, start, _) = found[-2:]
        if source != target and _JOINS_A_PAIR.fullmatch(name[end:start]):
            return TaskLanguages((source, target), family)
    # Beside another language, English is that of the prompt or the shots.
    codes = sorted((code for code, _, _ in found), key=lambda code: code != ENGLISH)
    return TaskLanguages((codes[-1] if codes else _opening(name),), family)


def _mentions(name: str) -> Iterator[tuple[str, int, int]]:
    """Each language that a word names, with where the word starts and ends."""
    name = _SENTENCE.sub(lambda sentence: " " * len(sentence[0]), name)
    at = 0
    while part := _PART.search(name, at):
        word = part[0] if _code(part[0]) else part[0].partition("_")[0]
        at = part.start() + len(word)
        # A name opens with its benchmark's, as `my_task` does.
        is_other = not part.start() and len(word) <= 3
        is_other |= word in _WORDS and not _AFTER_A_CODE.fullmatch(name, at)
        if (code := _code(word)) and not is_other:
            yield code, part.start(), at


def _opening(name: str) -> str:
    """As in `darijammlu`."""
    openings = (_code(name[:length]) for length in range(len(name), 4, -1))
    return next(filter(None, openings), UNDETERMINED)


@cache
def _code(word: str) -> str | None:
    """Only the table counts, since nearly any three letters are the code of some language."""
    language, _, script = word.partition("_")
    if script:
        is_script = any(script.title() == entry.script for entry in all_languages().values())
        return _names().get(word, f"{language}_{script.title()}") if is_script else None
    if word not in _names():
        return None
    with suppress(GlotgateError):
        return resolve(word)
    return _names()[word]


@cache
def _names() -> dict[str, str]:
    return {
        name.lower(): entry.code
        for entry in reversed(all_languages().values())
        for name in (*entry.names_without_script, *entry.aliases)
    }
