"""Splitting text into words, or into characters where words are not spaced."""

from typing import Literal

import regex

from glotgate.metrics.appearance import without_invisibles

# ISO 15924 codes. The first are Unicode script names too; the rest are mixtures or forms of them.
_UNICODE_SCRIPTS = (
    *("Hani", "Hira", "Kana", "Bopo", "Yiii"),
    *("Thai", "Laoo", "Khmr", "Mymr", "Tibt"),
    *("Lana", "Tale", "Talu", "Tavt", "Java", "Bali"),
)
_UNSPACED_SCRIPTS = {*_UNICODE_SCRIPTS, "Hans", "Hant", "Jpan"}
# The Japanese long-vowel mark is shared by two scripts, so Unicode gives it to neither.
UNSPACED = "[ー" + "".join(rf"\p{{Script={script}}}" for script in _UNICODE_SCRIPTS) + "]"

_UNSPACED_CHARACTER = regex.compile(UNSPACED)
_UNSPACED_LETTER = regex.compile(rf"(?={UNSPACED})\p{{L}}\p{{M}}*")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_INVISIBLE = regex.compile(r"\p{Cf}")
# The zero-width space, and Ethiopic punctuation, which is often written with no space beside it.
_SEPARATOR = regex.compile(r"[\u200b፡-፨]")
_PUNCTUATION = regex.compile(
    r"""
    (?! (?<=\d) (?: [.٫]\d | ,\d\d?(?![\d,]) ) )  # a decimal mark stays: 1.8 is not 18
    (?! (?<!\S) -\d )                             # and so does a minus sign
    [\p{P}$+<=>^`|~]
    """,
    regex.VERBOSE,
)
_ENGLISH_ARTICLES = {"a", "an", "the"}
# Their capital of "i" is "İ", and their "I" is the capital of "ı".
_DOTLESS_I_LANGUAGES = {"tur_Latn", "azj_Latn", "crh_Latn"}
_DOTLESS_I = str.maketrans("Iİ", "ıi")

Spacing = Literal["spaced", "unspaced", "unknown"]


def spacing(language: str | None) -> Spacing:
    """Whether a language, such as `tha_Thai`, is written with spaces between its words."""
    if language is None or "_" not in language:
        return "unknown"
    return "unspaced" if _UNSPACED_SCRIPTS.intersection(language.split("_")) else "spaced"


def mostly_unspaced(text: str) -> bool:
    return 2 * len(_UNSPACED_CHARACTER.findall(text)) > len(text)


def space_out_unspaced(text: str) -> str:
    """Put spaces around each character of an unspaced script, and leave the rest alone."""
    return str(_UNSPACED_CHARACTER.sub(r" \g<0> ", text))


def words(text: str, language: str | None) -> list[str]:
    """Case-folded runs of letters, marks and digits.

    In an unspaced script each letter, with its marks, is a word. Numbers and names in other
    scripts stay whole among them.
    """
    return list(_WORD.findall(_space_out_letters(_INVISIBLE.sub("", _fold(text, language)))))


def answer_words(text: str, language: str | None) -> list[str]:
    """Words as MLQA (Lewis et al. 2020) compares answers: punctuation is deleted, not split on."""
    spaced = _space_out_letters(without_invisibles(_fold(text, language)))
    found = _PUNCTUATION.sub("", spaced).split()
    dropped = _ENGLISH_ARTICLES if language == "eng_Latn" else ()
    return [word for word in found if word not in dropped]


def _fold(text: str, language: str | None) -> str:
    if language in _DOTLESS_I_LANGUAGES:
        text = text.translate(_DOTLESS_I)
    return str(_SEPARATOR.sub(" ", text)).casefold()


def _space_out_letters(text: str) -> str:
    return str(_UNSPACED_LETTER.sub(r" \g<0> ", text))
