"""Ids for data sets that have none. A hash names a text without giving it away."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from glotgate.hashing import fingerprint
from glotgate.tasks.base import Item


def text_id(*texts: str) -> str:
    """The same for texts that differ only in white space or Unicode composition."""
    return fingerprint(*(unicodedata.normalize("NFC", text).split() for text in texts), length=12)


def seed_of(*names: object) -> int:
    """An item's own, so that its sample does not depend on which others run."""
    return int(fingerprint(*names, length=7), 16)


def distinct(ids: Iterable[str]) -> Iterator[str]:
    """The ids, with -2, -3 and so on after those that repeat."""
    seen: Counter[str] = Counter()
    for name in ids:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"


def numbering_repeats(items: Sequence[Item]) -> list[Item]:
    """Published sets repeat the odd row. Each is scored, as it is in their papers."""
    ids = distinct(item.id for item in items)
    return [replace(item, id=name) for item, name in zip(items, ids, strict=True)]
