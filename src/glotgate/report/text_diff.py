"""Marking where two outputs differ, in units that no script is broken by."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import regex
from rapidfuzz.distance import Indel

from glotgate.report.formats import printable_lines
from glotgate.verdict.outcomes import Loss, PieceChange

MOST_CHARACTERS = 4000
MOST_PIECES = 5

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
# A whole word, so that Arabic stays joined and Indic conjuncts stay whole. Where words are not
# spaced, a grapheme cluster with the consonants that Khmer and Burmese stack under it.
_UNIT = regex.compile(
    rf"(?:(?!{_UNSPACED})(?=[\p{{L}}\p{{N}}\p{{M}}])\X)+|\X(?:(?<=[\u17d2\u1039])\X)*"
)
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]+")
_LEFT_TO_RIGHT = regex.compile(r"\p{Bidi_Class=L}+")


class Stretch(NamedTuple):
    text: str
    marked: bool = False


class Passage(NamedTuple):
    spans: list[Stretch]
    direction: str


def plain(text: str) -> Passage:
    text = _shown(text)
    return Passage([Stretch(text)] if text else [], direction(text))


def excerpt(text: str, parts: Sequence[str], width: int) -> str:
    """From its start or, if that would leave out the first of the parts, from just before it."""
    found = (regex.search(regex.escape(part), text, regex.IGNORECASE) for part in parts)
    at = min((match.start() for match in found if match), default=0)
    return text if len(text) <= width or at < 3 * width // 4 else f"…{text[at - width // 2 :]}"


def worst_pieces(loss: Loss) -> list[PieceChange]:
    """The tokens of a reference that lost most. Bits are stored to a half, so less is noise."""
    worse = [piece for piece in loss.pieces if piece.new_bits - piece.old_bits >= 1]
    return sorted(worse, key=lambda piece: piece.old_bits - piece.new_bits)[:MOST_PIECES]


def with_worst_pieces(loss: Loss) -> Passage:
    """The reference, with each word marked that holds one of its worst tokens."""
    worst = set(map(id, worst_pieces(loss)))
    inside = [id(piece) in worst for piece in loss.pieces for _ in piece.text]
    text = "".join(piece.text for piece in loss.pieces)[:MOST_CHARACTERS]
    units = (
        (unit[0], any(inside[unit.start() : unit.end()]) and not unit[0].isspace())
        for unit in _UNIT.finditer(text)
    )
    spans = [
        Stretch(_shown("".join(unit for unit, _ in run)), marked)
        for marked, run in groupby(units, key=lambda unit: unit[1])
    ]
    return Passage(spans, direction(text))


def compared(old: str, new: str) -> tuple[Passage, Passage]:
    """Both texts, each with what the other lacks marked."""
    old, new = _shown(old), _shown(new)
    old_units, new_units = _UNIT.findall(old), _UNIT.findall(new)
    blocks = Indel.editops(old_units, new_units).as_matching_blocks()
    old_kept = {at for block in blocks for at in range(block.a, block.a + block.size)}
    new_kept = {at for block in blocks for at in range(block.b, block.b + block.size)}
    return (
        Passage(_spans(old_units, old_kept), direction(old)),
        Passage(_spans(new_units, new_kept), direction(new)),
    )


def direction(text: str) -> str:
    """By most of the words. A browser goes by the first, and Darija often opens in French."""
    backwards, forwards = (len(run.findall(text)) for run in (_RIGHT_TO_LEFT, _LEFT_TO_RIGHT))
    return "rtl" if backwards and backwards >= forwards else "ltr"


def _spans(units: list[str], kept: set[int]) -> list[Stretch]:
    changed = {at for at, unit in enumerate(units) if at not in kept and not unit.isspace()}

    def is_marked(at: int) -> bool:
        # Which spaces match is an accident, so one beside a changed word follows its neighbours.
        if units[at].isspace() and (beside := changed & {at - 1, at + 1}):
            return len(beside) == 2
        return at not in kept

    runs = groupby(range(len(units)), is_marked)
    return [Stretch("".join(units[at] for at in run), marked) for marked, run in runs]


def _shown(text: str) -> str:
    text = text.strip()
    if len(text) > MOST_CHARACTERS:
        # The last cluster may have been cut in two.
        text = "".join(regex.findall(r"\X", text[:MOST_CHARACTERS])[:-1]) + " […]"
    return printable_lines(text)
