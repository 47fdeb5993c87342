"""Telling a refusal by its stock phrases: in the cell's language, or in English."""

import re
import tomllib
import unicodedata
from functools import cache
from pathlib import Path

from glotgate.hashing import fingerprint

ENGLISH_ONLY = "|english_only"
# A reply that answers first, and then says what it cannot do, has not declined.
_OPENING = 160
_LATIN_ACCENTS = re.compile("[\u0300-\u036f]")
_PLAIN = str.maketrans("’ʼ‘ɓɗƙƴđ", "'''bdkyd")


def refuses(reply: str, language: str) -> bool:
    return bool(
        _pattern(language).search(_bare(" ".join(reply[: 2 * _OPENING].split())[:_OPENING]))
    )


def signature(language: str) -> str:
    known = "" if language[:3] in _phrases() else ENGLISH_ONLY
    return f"refusal|phrases:{fingerprint(_pattern(language).pattern, _OPENING)}{known}"


@cache
def _phrases() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _pattern(language: str) -> re.Pattern[str]:
    known = (_phrases().get(code) for code in dict.fromkeys((language[:3], "eng")))
    return re.compile(unicodedata.normalize("NFD", "|".join(filter(None, known))))


def _bare(text: str) -> str:
    return _LATIN_ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold())).translate(_PLAIN)
