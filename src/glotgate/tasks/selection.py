"""Which items a limited run takes, and which shots each item gets."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import NamedTuple

from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.models.interface import Shot
from glotgate.tasks.base import Item


def limited(items: Sequence[Item], limit: int | None, recorded: Collection[str] = ()) -> list[Item]:
    """A sample in the file's order, spread over the clusters, with each group's share of it.

    Clusters go by their hashes, so a sorted file is sampled fairly, every language gets the same
    items, and a smaller limit takes a subset of a larger one. A golden's `recorded` ids come first.
    """
    if limit is None or limit >= len(items):
        return list(items)
    hashed = sorted(items, key=lambda item: (fingerprint(item.cluster), item.id))
    spread = in_turn(hashed, lambda item: item.cluster)
    sizes, seen = Counter(item.group for item in items), Counter[str | None]()
    ranks, first = {}, set(recorded)
    for item in spread:
        ranks[item.id] = item.id not in first, seen[item.group] / sizes[item.group]
        seen[item.group] += 1
    taken = set(sorted(ranks, key=ranks.__getitem__)[:limit])
    return [item for item in items if item.id in taken]


def in_turn(items: Sequence[Item], kind_of: Callable[[Item], str]) -> list[Item]:
    """The first item of each kind, then the second of each, and so on."""
    places: dict[str, tuple[int, int]] = {}
    placed = []
    for item in items:
        turn, order = places.get(kind := kind_of(item), (0, len(places)))
        places[kind] = turn + 1, order
        placed.append((places[kind], item))
    return [item for _, item in sorted(placed, key=itemgetter(0))]


def across_labels(items: Sequence[Item]) -> list[Item]:
    """So that the first few cover the labels."""
    return in_turn(items, lambda item: item.references[0])


class ShotPool:
    """Gives each item the same first examples, passing over any that would leak into it.

    An example leaks if it has the item's id, cluster or source text. So examples from another
    split must not reuse the ids of the split that is scored. Those of the item's group come first.
    """

    def __init__(self, examples: Sequence[Item], count: int):
        self._count = count
        pool = [_Example(each.group, _identities(each), _as_shot(each)) for each in examples]
        by_group = defaultdict(list)
        for example in pool:
            by_group[example.group].append(example)
        self._all = _ExampleQueue(pool)
        self._of_group = {group: _ExampleQueue(own) for group, own in by_group.items()}

    def shots_for(self, item: Item) -> tuple[Shot, ...]:
        if not self._count:
            return ()
        own = _identities(item)
        first = self._of_group[item.group].usable(own) if item.group in self._of_group else ()
        others = (each for each in self._all.usable(own) if each.group != item.group)
        shots = tuple(each.shot for each in islice(chain(first, others), self._count))
        if len(shots) < self._count:
            raise GlotgateError(
                f"{self._count} shots were asked for, but item {quoted(item.id, 80)} has only "
                f"{len(shots)} examples that would not give its answer away. Ask for fewer shots."
            )
        return shots


class _Example(NamedTuple):
    group: str | None
    identities: tuple[str, ...]
    shot: Shot


class _ExampleQueue:
    """Examples in order. A run of them that leak alike, such as a document, is one step to pass."""

    def __init__(self, examples: Sequence[_Example]):
        self._examples = examples
        # For each identity and example, the position of the next example that differs in it.
        self._run_ends: list[list[int]] = []
        for values in zip(*(each.identities for each in examples), strict=True):
            ends: list[int] = []
            for _, run in groupby(values):
                length = len(list(run))
                ends += [len(ends) + length] * length
            self._run_ends.append(ends)

    def usable(self, own: Sequence[str]) -> Iterator[_Example]:
        at = 0
        while at < len(self._examples):
            example = self._examples[at]
            compared = zip(own, example.identities, self._run_ends, strict=True)
            leaks_until = [ends[at] for mine, its, ends in compared if mine == its]
            if not leaks_until:
                yield example
            at = max(leaks_until, default=at + 1)


def _identities(item: Item) -> tuple[str, ...]:
    text = " ".join(unicodedata.normalize("NFC", item.source or item.prompt).casefold().split())
    return item.id, item.cluster, text


def _as_shot(example: Item) -> Shot:
    return Shot(example.prompt, example.worked_answer or example.references[0])
