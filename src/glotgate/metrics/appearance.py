"""Removing differences between texts that a reader does not see."""

import re
import unicodedata

import regex

from glotgate.metrics.base import Normalization

_VIRAMA = r"\p{Indic_Syllabic_Category=Virama}"
_JOINS_ON = r"\p{Joining_Type=D}\p{M}{0,3}"
# A joiner stays where it changes the shapes beside it, much as in RFC 5892's appendix A.
_INVISIBLE = regex.compile(
    rf"""
    (?! \u200c (?: (?<={_VIRAMA}.) \p{{L}} | (?<={_JOINS_ON}.) [\p{{jt=D}}\p{{jt=R}}] )
      | \u200d (?: (?<={_VIRAMA}.) | {_VIRAMA} | (?<={_JOINS_ON}.) (?!\p{{L}}) | \p{{So}} )
      | \p{{Script=Mongolian}}
    ) \p{{Default_Ignorable_Code_Point}}
    """,
    regex.VERBOSE,
)
# Compatibility forms of these mean something else: 10² is not 102.
_SAME_MEANING = regex.compile(r"[^\p{dt=super}\p{dt=sub}\p{dt=fraction}]+")
_DIGIT = re.compile(r"(?![0-9])\d")
# Thai and Lao sara am, once it is in two parts, with its tone mark in any place.
_SARA_AM = re.compile("([\u0e4d\u0ecd])([่-๋່-໋]?)([าາ])([่-๋່-໋]?)")
# Each can be typed as one character, or drawn with others.
_DRAWN = {
    "\u0640": "",
    "٫": ".",
    "เเ": "แ",
    "ເເ": "ແ",
    "ত্\u200d": "ৎ",
    **{f"{letter}്\u200d": chillu for letter, chillu in zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True)},
}


def without_invisibles(text: str) -> str:
    """Such as the zero-width space, the soft hyphen and marks of direction."""
    return str(_INVISIBLE.sub("", text))


def as_seen(text: str) -> str:
    return unicodedata.normalize("NFC", without_invisibles(text))


def normalized(text: str, normalize: Normalization) -> str:
    return text if normalize == "none" else as_seen(text)


def as_read(text: str) -> str:
    """One spelling for stretched, full-width and presentation forms, and for each digit."""
    text = _SAME_MEANING.sub(lambda run: unicodedata.normalize("NFKC", run[0]), text)
    for drawn, typed in _DRAWN.items():
        text = text.replace(drawn, typed)
    text = _DIGIT.sub(lambda digit: str(int(digit[0])), text)
    text = _SARA_AM.sub(r"\2\4\1\3", text)
    # Whole again, it is one letter, and so one word.
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u0ecd\u0eb2", "\u0eb3")
