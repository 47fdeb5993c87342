"""The items that cost a cell most."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import ItemRecord
from glotgate.metrics.base import Metric
from glotgate.stats.figures import NEGLIGIBLE
from glotgate.stats.paired import drop_of
from glotgate.tasks.base import Item
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS, scored_text
from glotgate.verdict.findings import weighed
from glotgate.verdict.outcomes import Loss, PieceChange

_MOST_LOSSES = 10


def worst_losses(metric: Metric, pairing: Pairing, items: Mapping[str, Item] | None) -> list[Loss]:
    """In the order of their effect on the score.

    `items` is None where no text may be shown, and empty where only records are at hand.
    """
    _, effects = weighed(pairing, metric)
    losses = []
    for at in np.argsort(effects, kind="stable")[: int((effects < -NEGLIGIBLE).sum())].tolist():
        old, new = pairing.old[at], pairing.new[at]
        was, now = (float(metric.score(side["counts"][metric.name])) for side in (old, new))
        if drop_of(metric, was, now) < 0:
            continue
        loss = Loss(id=new["id"], old_score=was, new_score=now)
        if items is not None:
            tell = _with_pieces if metric.name in LIKELIHOOD_METRICS else _with_outputs
            loss = tell(loss, old, new, items.get(loss.id))
        losses.append(loss)
        if len(losses) == _MOST_LOSSES:
            break
    return losses


def _with_outputs(loss: Loss, old: ItemRecord, new: ItemRecord, item: Item | None) -> Loss:
    return replace(
        loss,
        source=item.source if item else None,
        reference=next(iter(item.references), None) if item else None,
        old_output=_output_text(old, item),
        new_output=_output_text(new, item),
    )


def _output_text(record: ItemRecord, item: Item | None) -> str | None:
    output = record.get("output")
    if isinstance(output, int):
        return item.choices[output] if item else f"choice {output + 1}"
    return output


def _with_pieces(loss: Loss, old: ItemRecord, new: ItemRecord, item: Item | None) -> Loss:
    if item is None:
        return loss
    text = scored_text(item)
    pieces = list(_aligned(text, old.get("pieces", ""), new.get("pieces", "")))
    source = None if item.source.strip() == text else item.source
    return replace(loss, source=source, reference=text, pieces=pieces)


def _aligned(text: str, old: str, new: str) -> Iterator[PieceChange]:
    """Two tokenizers cut a text in different places, so it is cut only where both do."""
    was, now = _bits_so_far(old), _bits_so_far(new)
    for start, end in pairwise(sorted(was.keys() & now.keys())):
        yield PieceChange(text[start:end], was[end] - was[start], now[end] - now[start])


def _bits_so_far(pieces: str) -> dict[int, float]:
    """By the character at which each piece ends."""
    pairs = [piece.split(":") for piece in pieces.split()]
    ends = accumulate((int(length) for length, _ in pairs), initial=0)
    bits = accumulate((float(bits) for _, bits in pairs), initial=0.0)
    return dict(zip(ends, bits, strict=True))
