"""The items to show for a cell: those that cost it most, and those that have a symptom."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.pieces import aligned, read_pieces
from glotgate.golden.record import CellRecord, ItemRecord, name_of
from glotgate.golden.symptoms import SymptomFinder
from glotgate.metrics.base import Metric
from glotgate.metrics.symptom_names import DEFECTS, is_symptom
from glotgate.stats.figures import NEGLIGIBLE
from glotgate.stats.paired import drop_of
from glotgate.tasks.base import CellRun, Item
from glotgate.tasks.choice import BINARY_METRICS
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS, scored_text
from glotgate.verdict.findings import weighed
from glotgate.verdict.outcomes import Check, Loss, PieceChange, ShownItem, SymptomExample
from glotgate.verdict.symptom_checks import SAME_ANSWER

_MOST_LOSSES, _MOST_EXAMPLES = 10, 5
Shown = TypeVar("Shown", bound=ShownItem)


def shown_items(record: CellRecord, run: CellRun | None) -> Mapping[str, Item] | None:
    """The items whose texts a report may show. None where outputs are not stored."""
    if not record.header.store_outputs:
        return None
    return {question.item.id: question.item for question in run.questions} if run else {}


def worst_losses(metric: Metric, pairing: Pairing, items: Mapping[str, Item] | None) -> list[Loss]:
    """In the order of their effect on the score.

    `items` is None where no text may be shown, and empty where only records are at hand.
    """
    # One item's score would tell its label.
    if items is None and metric.name in BINARY_METRICS:
        return []
    _, effects = weighed(pairing, metric)
    losses = []
    for at in np.argsort(effects, kind="stable")[: int((effects < -NEGLIGIBLE).sum())].tolist():
        old, new = pairing.old[at], pairing.new[at]
        was, now = (float(metric.score(side["counts"][metric.name])) for side in (old, new))
        if drop_of(metric, was, now) < 0:
            continue
        loss = Loss(id=name_of(new), old_score=was, new_score=now)
        if items is not None:
            item = items.get(loss.id)
            if metric.name in LIKELIHOOD_METRICS:
                loss = _with_pieces(loss, old, new, item)
            else:
                loss = with_outputs(loss, old, new, item)
        losses.append(loss)
        if len(losses) == _MOST_LOSSES:
            break
    return losses


def symptom_examples(
    checks: Sequence[Check], old: CellRecord | None, new: CellRecord, run: CellRun | None
) -> list[SymptomExample]:
    """For each symptom that did not pass. `old` is the golden, if it could be compared."""
    failed = (c.metric for c in checks if is_symptom(c.metric) and c.verdict != "pass")
    symptoms = dict.fromkeys(failed)
    if not symptoms or (items := shown_items(new, run)) is None:
        return []
    earlier = {record["id"]: record for record in old.items} if old else {}
    finder = SymptomFinder(run) if run and symptoms.keys() & DEFECTS else None
    examples = []
    for symptom in symptoms:
        for record in _showing(symptom, new.items, earlier)[:_MOST_EXAMPLES]:
            id_, item, parts = record["id"], items.get(record["id"]), []
            if finder and item:
                found = finder.defects(item, str(record["output"]), record.get("symptoms", ()))
                parts = found.get(symptom, [])
            example = SymptomExample(id=id_, symptom=symptom, parts=parts)
            examples.append(with_outputs(example, earlier.get(id_), record, item))
    return examples


def _showing(
    symptom: str, records: Sequence[ItemRecord], earlier: Mapping[str, ItemRecord]
) -> list[ItemRecord]:
    """Those in which the golden does not show it come first."""
    [(commonest, _)] = Counter(record.get("output") for record in records).most_common(1)

    def shows(record: ItemRecord | None) -> bool:
        if record and symptom == SAME_ANSWER:
            return record.get("output") == commonest
        return bool(record and symptom in record.get("symptoms", ()))

    return sorted(filter(shows, records), key=lambda record: shows(earlier.get(record["id"])))


def with_outputs(shown: Shown, old: ItemRecord | None, new: ItemRecord, item: Item | None) -> Shown:
    return replace(
        shown,
        source=item.source if item else None,
        reference=next(iter(item.references), None) if item else None,
        old_output=_output_text(old, item) if old else None,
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
    cuts = (read_pieces(side.get("pieces", "")) for side in (old, new))
    pieces = [PieceChange(text[stretch], *bits) for stretch, bits in aligned(cuts)]
    source = None if item.source.strip() == text else item.source
    return replace(loss, source=source, reference=text, pieces=pieces)
