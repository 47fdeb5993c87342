"""How names and numbers are written, wherever they are shown."""

import math
import re

from glotgate.data.languages import is_code, language

# Control characters, line separators, bidirectional overrides and lone surrogates. The joiners
# and direction marks that Persian, Arabic and Indic spelling need are not among them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# How messages mark a command or a key.
CODE = re.compile(r"`([^`\n]+)`")


def printable(text: str) -> str:
    """One line, in which a character that would act on the display is spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """Roughly, as suits an estimate."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:,.1f} h"


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def small(value: float) -> str:
    """To three figures, for a divergence, which may be a thousandth."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, 5) + 0.0:.{min(max(decimals, 0), 5)}f}"


def percent(value: float) -> str:
    return f"{value:z.{2 if abs(value) < 1 else 1}f}%"


def figure(metric: str | None, value: float | None) -> str:
    return small(value) if metric == "kl" and value is not None else score(value)


def signed(value: float | None, metric: str | None = None) -> str:
    if metric == "kl" and value:
        return f"{'+' * (value > 0)}{small(value)}"
    return "" if value is None else f"{value:+.2f}" if round(value, 2) else "0.00"


def language_name(code: str) -> str:
    return language(code).name if is_code(code) else code
