"""A user's own rule for a reply's text."""

from dataclasses import dataclass

from glotgate.metrics.appearance import as_seen
from glotgate.metrics.patterns import is_found


@dataclass(frozen=True)
class Rule:
    # Its symptom's.
    name: str
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    matches: tuple[str, ...] = ()
    not_matches: tuple[str, ...] = ()
    # In characters.
    min_length: int = 0
    max_length: int | None = None
    # Whether it holds for some rows alone, over which its rate is then tested.
    is_for_some: bool = False

    def is_broken_by(self, reply: str) -> bool:
        text = as_seen(reply).strip()
        folded = _folded(text)
        return (
            not self.min_length <= len(text) <= (self.max_length or len(text))
            or any(_folded(each) not in folded for each in self.contains)
            or any(_folded(each) in folded for each in self.not_contains)
            or not all(is_found(as_seen(each), text, self.name) for each in self.matches)
            or any(is_found(as_seen(each), text, self.name) for each in self.not_matches)
        )


def _folded(text: str) -> str:
    return " ".join(as_seen(text).casefold().replace("’", "'").split())
