"""The lines with which a chat model announces its answer, as in "Here is the translation:"."""

import re
from collections.abc import Sequence

from rapidfuzz import fuzz

# In the signature of a chat's scores. A change that can read a reply differently makes a new one.
SIGNATURE = "preamble:1"
_LONGEST_LINE = 200
_MOST_LINES = 2
# A closing colon announces in any language. Courtesies mostly come in English.
_ANNOUNCES = re.compile(
    r"[:：፦៖][*_\s]*$|^[#*_\s]*(?:sure|certainly|of course|okay|absolutely)\W*$"
    r"|\bhere(?: is|['’]s)\b.*\b(?:translat|answer|summary|correct)[^:]*$",
    re.IGNORECASE,
)


def without_preamble(reply: str, references: Sequence[str]) -> str:
    """A line stays if nothing follows it, or if a reference opens in much the same way."""
    text = reply.strip()
    for _ in range(_MOST_LINES):
        line, rest = text.partition("\n")[::2]
        if not rest or len(line) > _LONGEST_LINE or not _ANNOUNCES.search(line):
            break
        if any(fuzz.ratio(line, each[: len(line)]) >= 60 for each in references):
            break
        text = rest.lstrip()
    return text
