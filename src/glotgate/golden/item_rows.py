"""A record's items as rows under one heading, which halves a golden and leaves a line an item."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypedDict, cast

from glotgate.golden.record import ItemRecord

# What a reader of a diff looks for comes first. Any other field ends its row, by name.
_FIELDS = ("id", "output", "cluster", "data", "prompt", "sentence", "pieces")
CHRF, CHRF_PLUS = "chrf", "chrf++"
# Three for each of six orders of characters. chrF++ has the same, and then those of words.
_CHRF_COUNTS = 18

Row = list[Any]


class Columns(TypedDict):
    fields: list[str]
    counts: list[str]


def columns_of(items: Sequence[ItemRecord]) -> Columns:
    fields = [name for name in _FIELDS if all(name in item for item in items)]
    if all(item["cluster"] == item["id"] for item in items):
        fields.remove("cluster")
    counts = dict.fromkeys(name for item in items for name in item["counts"])
    return {"fields": fields, "counts": list(counts)}


def row_of(item: ItemRecord, columns: Columns) -> Row:
    rest: dict[str, Any] = dict(sorted(item.items()))
    counts = dict(rest.pop("counts"))
    if CHRF_PLUS in counts and counts.get(CHRF) == counts[CHRF_PLUS][:_CHRF_COUNTS]:
        counts[CHRF] = 0
    for name in (CHRF, CHRF_PLUS):
        if counts.get(name) and len(counts[name]) % 3 == 0:
            counts[name] = _runs(counts[name])
    row = [*map(rest.pop, columns["fields"]), *map(counts.get, columns["counts"])]
    rest.pop("cluster", None)
    return [*row, rest] if rest else row


def items_of(rows: Iterable[Row], columns: Columns) -> Iterator[ItemRecord]:
    fields, metrics = columns["fields"], columns["counts"]
    folded = {CHRF, CHRF_PLUS}.intersection(metrics)
    for row in rows:
        item = dict(zip(fields, row, strict=False))
        item.setdefault("cluster", item["id"])
        named = zip(metrics, row[len(fields) :], strict=False)
        counts = item["counts"] = {name: each for name, each in named if each is not None}
        for name in folded:
            if (runs := counts.get(name)) and isinstance(runs[0], list):
                counts[name] = _triples(runs)
        if counts.get(CHRF) == 0:
            counts[CHRF] = counts[CHRF_PLUS][:_CHRF_COUNTS]
        item.update(*row[len(fields) + len(metrics) :])
        yield cast(ItemRecord, item)


def _runs(counts: Sequence[float]) -> list[list[float]]:
    """A text has one n-gram fewer of each order, so a run gives its two totals only once."""
    runs: list[list[float]] = []
    for written, wanted, shared in zip(counts[::3], counts[1::3], counts[2::3], strict=True):
        order = len(runs[-1]) - 2 if runs else 0
        if not runs or (runs[-1][0] - order, runs[-1][1] - order) != (written, wanted):
            runs.append([written, wanted])
        runs[-1].append(shared)
    return runs


def _triples(runs: Iterable[list[float]]) -> list[float]:
    counts: list[float] = []
    for written, wanted, *shared in runs:
        for order, matches in enumerate(shared):
            counts += (written - order, wanted - order, matches)
    return counts
