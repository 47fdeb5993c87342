"""A text's pieces as a record spells them: each one's characters, and the bits that it cost.

The full spelling is `3:9.5` and a space. Where the bits are a whole number of halves below 26, a
letter stands for them, from `a` for 0 to `Z` for 25.5, and a length of 1 is left out: `3t`.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from string import ascii_letters

_LETTERS = {halves / 2: letter for halves, letter in enumerate(ascii_letters)}
_BITS = {letter: bits for bits, letter in _LETTERS.items()}
_PIECE = re.compile(r"(\d*)(?:([a-zA-Z])|:(\S+))")

Piece = tuple[int, float]


def spell_pieces(pieces: Iterable[Piece]) -> str:
    def spelt(length: int, bits: float) -> str:
        if bits in _LETTERS:
            return f"{'' if length == 1 else length}{_LETTERS[bits]}"
        return f"{length}:{bits:g} "

    return "".join(spelt(*piece) for piece in pieces).rstrip()


def read_pieces(text: str) -> list[Piece]:
    return [
        (int(length or 1), _BITS[letter] if letter else float(bits))
        for length, letter, bits in _PIECE.findall(text)
    ]


def aligned(cuts: Iterable[Iterable[Piece]]) -> Iterator[tuple[slice, list[float]]]:
    """Tokenizers cut a text in different places, so it is cut only where all of them do.

    Gives each such stretch of the text, and its bits under each tokenizer.
    """
    so_far = [dict(accumulate(pieces, _joined, initial=(0, 0.0))) for pieces in cuts]
    for start, end in pairwise(sorted(set.intersection(*map(set, so_far)))):
        yield slice(start, end), [bits[end] - bits[start] for bits in so_far]


def _joined(first: Piece, second: Piece) -> Piece:
    return first[0] + second[0], first[1] + second[1]
