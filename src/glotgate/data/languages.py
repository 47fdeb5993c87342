"""Languages, by the codes that FLORES-200 uses: ISO 639-3, an underscore, then ISO 15924.

To add one, add a row to `languages.tsv`. Its last two columns may be left off: `aliases` holds
other codes and names, and `datasets` the parallel data sets that publish it, both with commas.
Prompts use `name`, so changing it voids goldens. Where it is the code, people see the first alias.
"""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from glotgate.errors import GlotgateError, some, unknown

ENGLISH = "eng_Latn"
# ISO's codes for an undetermined language, and for no script.
UNDETERMINED = "und_Zxxx"
_CODE = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}")


@dataclass(frozen=True)
class Language:
    code: str
    prompt_name: str
    region: str = "Other"
    aliases: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return next((n for n in (self.prompt_name, *self.aliases) if n != self.code), self.code)

    @property
    def script(self) -> str:
        return "unknown" if self.code == UNDETERMINED else self.code[4:]

    @property
    def names_without_script(self) -> tuple[str, str]:
        return self.code[:3], self.prompt_name.partition(" (")[0]


@cache
def all_languages() -> dict[str, Language]:
    """Every language in the table, by code."""
    lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    return {
        row["code"]: Language(
            code=row["code"],
            prompt_name=row["name"],
            region=row["region"],
            aliases=tuple(filter(None, row["aliases"].split(","))),
            datasets=tuple(filter(None, row["datasets"].split(","))),
        )
        for row in csv.DictReader(lines, delimiter="\t", restval="")
    }


def language(code: str) -> Language:
    """The language of a code. One that the table lacks, as a user's may, is named by its code."""
    if code in all_languages():
        return all_languages()[code]
    if is_code(code):
        return Language(code, "an unnamed language" if code == UNDETERMINED else code)
    raise unknown("language", code, all_languages())


def is_code(text: str) -> bool:
    return _CODE.fullmatch(text) is not None


def published_in(dataset: str) -> list[str]:
    """The codes of `belebele`, `flores200` or `sib200`."""
    return [code for code, entry in all_languages().items() if dataset in entry.datasets]


def resolve(text: str, among: Iterable[str] | None = None) -> str:
    """The code that a user means by `yor_Latn`, `yor`, `yo`, `yo-NG` or `Yoruba`, in any case."""
    present = dict.fromkeys(all_languages() if among is None else among)
    if text in present:
        return text
    options = list(map(language, present))
    found = _matches(text, options)
    if len(found) == 1:
        return found[0].code
    if found:
        # Such as `ary`, which is mostly written in one of its scripts.
        usual = _codes_of_tag(text)[:1] if _folded(text) == found[0].code[:3] else []
        if usual and usual[0] in (option.code for option in found):
            return usual[0]
        raise GlotgateError(f"The language {text!r} is ambiguous. Choose from: {_listed(found)}.")
    elsewhere = _matches(text, all_languages().values())
    if not elsewhere and (tagged := _codes_of_tag(text)):
        if meant := [code for code in tagged if among is None or code in present]:
            return meant[0]
        elsewhere = [language(tagged[0])]
    if elsewhere:
        named, listed = _listed(elsewhere), some(sorted(present), 30)
        raise GlotgateError(f"There is nothing in {named} here. Choose from: {listed}.")
    names = [name for each in options for name in (each.code, each.name, *each.aliases)]
    raise unknown("language", text, names)


def code_of(text: str) -> str:
    """Like `resolve`, but a well-formed code is taken as it is, in the table or not."""
    return text if is_code(text) else resolve(text)


def is_tag(text: str) -> bool:
    """Whether only the rules of BCP 47 make sense of it, which drop a region such as BR."""
    return not is_code(text) and not _matches(text, all_languages().values())


def pair_of(name: str, code: Callable[[str], str]) -> list[str]:
    """The codes in a name such as `en-yo` or `pt-BR-en`, each found by `code`."""
    # A hyphen within a tag comes before a script or a region: `Hant`, `BR` or `419`.
    within = r"(?:[A-Z][a-z]{3}|[A-Z]{2}|\d{3})(?:-|$)"
    sides = name.split("-")
    return list(map(code, sides if len(sides) == 2 else re.split(rf"-(?!{within})", name)))


@lru_cache(maxsize=1024)
def _codes_of_tag(text: str) -> list[str]:
    # Imported late: most runs name their languages as the table does.
    from glotgate.data.language_tags import codes_of_tag

    listed = defaultdict(list)
    for entry in all_languages().values():
        for alias in entry.aliases:
            listed[alias.lower()].append(entry.code)
    for code in all_languages():
        listed[code[:3]].append(code)
    return codes_of_tag(text, listed)


def _matches(text: str, options: Iterable[Language]) -> list[Language]:
    """A full code, name or alias outranks one that leaves the script out."""
    key = _folded(text)
    exact = [e for e in options if key in map(_folded, (e.code, e.name, *e.aliases))]
    return exact or [e for e in options if key in map(_folded, e.names_without_script)]


@lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    """Without letter case, accents or punctuation, so that `Yorùbá` and `yor-latn` are found."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _listed(options: Iterable[Language]) -> str:
    return ", ".join(f"{option.code} ({option.name})" for option in options)
