"""A number, date or time as a spreadsheet's number format shows it (ECMA-376, 18.8.31).

None stands for a format that is not understood, or that looks different from one computer to the
next. No guess is made at those.
"""

import re
from collections.abc import Sequence
from datetime import MAXYEAR, date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

# The file names these, and the computer's region decides how they look.
_REGIONAL = ("mm-dd-yy", "m/d/yy h:mm")
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|([ymdhs])\1*|.', re.I | re.S)
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)\]", re.I)
# A currency and a language. A longer code, or one from F000, changes the calendar or the digits.
_LOCALE = re.compile(r"\[\$([^-\]]*)(?:-(?:[0-9A-E]?[0-9A-F]{1,3}|[a-z]{2}-[a-z]{2}))?\]", re.I)
_ENGLISH = re.compile(r"\[\$-(?:[0-9A-E]{1,2}09|en-[a-z]{2})\]", re.I)
_DIGITS = re.compile(r"([0#?]+(?:,[0#?]+)*)?(?:\.([0#?]*))?")
# The codes of dates and times, as `strftime` spells them.
_CLOCK = {"h": "%-H", "hh": "%H", "s": "%-S", "ss": "%S", "/": "/", ".": ".", ",": ","}
_TWELVE_HOURS = {"h": "%-I", "hh": "%I", "am/pm": "%p"}
_MINUTES = {"m": "%-M", "mm": "%M"}
_CALENDAR = {"yyyy": "%Y", "yy": "%y", "m": "%-m", "mm": "%m", "d": "%-d", "dd": "%d"}
_NAMES = {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}
# Wide enough for any float.
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)


class _Part(NamedTuple):
    """A code in lower case, such as `0` or `mm`, or else text that is shown as it is."""

    code: str = ""
    text: str = ""


def shown(value: float | date | time | timedelta, number_format: str) -> str | None:
    sections = _sections(number_format)
    if isinstance(value, int | float):
        return _signed(value, sections)
    if number_format in _REGIONAL:
        return None
    return _moment(value, sections[0], english=bool(_ENGLISH.match(number_format)))


@lru_cache(maxsize=256)
def _sections(number_format: str) -> list[list[_Part]]:
    """For positive numbers, negative ones and zero, as far as the format tells them apart."""
    sections: list[list[_Part]] = [[]]
    for token in (match[0] for match in _TOKEN.finditer(number_format)):
        if token == ";":
            sections.append([])
        elif not (token[0] in "_*" or _COLOUR.fullmatch(token)):
            sections[-1].append(_part(token))
    # A last section with @ is for text.
    return [sections[0], *(each for each in sections[1:3] if _Part("@") not in each)]


def _part(token: str) -> _Part:
    if token[0] in '"\\':
        return _Part(text=token[1:].removesuffix('"') if token[0] == '"' else token[1:])
    if locale := _LOCALE.fullmatch(token):
        return _Part(text=locale[1])
    is_code = token.isascii() and (token[0].isalpha() or token[0] in "0#?.,%/@[")
    return _Part(code=token.lower()) if is_code else _Part(text=token)


def _signed(value: float, sections: Sequence[Sequence[_Part]]) -> str | None:
    if any(part.code.startswith("[") for section in sections for part in section):
        return None
    at = 1 if value < 0 else 2 if value == 0 else 0
    own_section = at < len(sections)
    text = _number(Decimal(f"{abs(value):.15g}"), sections[at if own_section else 0])
    if text is None:
        return None
    return ("-" if value < 0 and not own_section and re.search("[1-9]", text) else "") + text


def _number(value: Decimal, parts: Sequence[_Part]) -> str | None:
    codes = "".join(part.code for part in parts)
    if codes in ("general", "@"):
        return "".join(f"{value:f}" if part.code else part.text for part in parts).strip()
    if not (layout := _DIGITS.fullmatch(codes.replace("%", ""))):
        return None
    before, after = layout[1] or "", layout[2] or ""
    scaled = value * 100 ** codes.count("%")
    rounded = scaled.quantize(Decimal(1).scaleb(-len(after)), context=_ROUNDING)
    whole, _, fraction = f"{rounded:f}".partition(".")
    slots = before.replace(",", "")
    whole = whole.lstrip("0").zfill(len(slots.lstrip("#?")))
    fraction = fraction.rstrip("0").ljust(len(after.rstrip("#?")), "0")
    if "," in before:
        whole = ",".join(re.findall(".{1,3}", whole[::-1]))[::-1]
    # Text may stand between the digits, as in 000-0000. The first place takes what is over.
    spare = max(len(whole) - len(slots), 0) + 1
    padded = [""] * (len(slots) - len(whole)) + [whole[:spare], *whole[spare:]]
    digits = iter([*padded[: len(slots)], *fraction])
    marks = {"%": "%", ",": "", ".": "." if slots else f"{whole}."}
    return "".join(
        marks[code] if code in marks else next(digits, "") if code else text for code, text in parts
    ).strip()


def _moment(value: date | time | timedelta, parts: Sequence[_Part], *, english: bool) -> str | None:
    codes = _CLOCK | (_TWELVE_HOURS if _Part("am/pm") in parts else {})
    if isinstance(value, timedelta):
        if (seconds := round(value.total_seconds())) < 0:
            return None
        value = datetime.min + timedelta(seconds=seconds % 86_400)
        for unit, count in (("h", seconds // 3600), ("m", seconds // 60), ("s", seconds)):
            codes |= {f"[{unit}]": str(count), f"[{unit * 2}]": f"{count:02}"}
    elif isinstance(value, time):
        value = datetime.combine(date.min, value)
    else:
        # Names are in the computer's language, unless the format gives one.
        codes |= _CALENDAR | (_NAMES if english else {})
    # Seconds are rounded, and `strftime` would cut them.
    if isinstance(value, datetime) and value.year < MAXYEAR:
        value += timedelta(milliseconds=500)
    units = [part.code.strip("[]")[0] for part in parts if part.code.strip("[]").isalpha()]
    pattern, at = "", 0
    for code, text in parts:
        # m is the minute after an hour or before a second, and otherwise the month.
        in_clock = units[at - 1 : at] == ["h"] or units[at + 1 :][:1] == ["s"]
        at += code.strip("[]").isalpha()
        known = codes | _MINUTES if in_clock else codes
        if code and code not in known:
            return None
        pattern += known[code] if code else text.replace("%", "%%")
    return value.strftime(pattern).strip()
