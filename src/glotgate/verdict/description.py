"""The parts of a cell's outcome that describe it, and decide nothing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import CellRecord, ItemRecord, rate_of_symptom, score_of
from glotgate.golden.rescoring import shared_symptoms
from glotgate.metrics.registry import METRICS
from glotgate.tasks.base import CellRun, Item
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS
from glotgate.verdict.findings import Finding
from glotgate.verdict.losses import worst_losses
from glotgate.verdict.outcomes import CellOutcome

NO_DATA = "Its data is missing."


def described(record: CellRecord, metric: str, run: CellRun | None) -> CellOutcome:
    """All that needs no golden. It is incomplete until it has been judged."""
    cell = record.header.public
    drifts = Counter(item["drifted_to"] for item in record.items if "drifted_to" in item)
    outcome = CellOutcome(
        id=cell.id,
        benchmark=cell.benchmark,
        language=cell.language,
        verdict="incomplete",
        output_language=cell.output_language,
        n=cell.n,
        total_items=cell.total_items,
        primary=metric,
        metrics=dict(cell.scores),
        signatures=dict(cell.signatures),
        settings=dict(cell.settings),
        health=dict(cell.health),
        drifted_to=dict(drifts.most_common()),
    )
    if run is None:
        return outcome
    groups: dict[str, list[ItemRecord]] = defaultdict(list)
    for question, item in zip(run.questions, record.items, strict=True):
        # A group is a value from the data, as confidential as the rest.
        if question.item.group is not None and cell.store_outputs:
            groups[question.item.group].append(item)
    return replace(
        outcome,
        cached=sum(response.cached for response in run.responses.each),
        shots_dropped=sum(response.shots_dropped for response in run.responses.each),
        groups={name: score_of(cell.id, groups[name], metric) for name in sorted(groups)},
    )


def beside_golden(
    outcome: CellOutcome, old: CellRecord, new: CellRecord, pairing: Pairing
) -> CellOutcome:
    """Add the golden's side. Its scores are given only where both cover this run's items."""
    whole, is_covered = len(pairing.old) == old.header.n, len(pairing.new) == new.header.n
    old_metrics = {
        name: old.header.scores[name] if whole else score_of(outcome.id, pairing.old, name)
        for name in new.header.signatures
        if name in METRICS and is_covered and old.header.counts_like(new.header, name)
    }
    return replace(
        outcome,
        metrics=dict(new.header.scores),
        signatures=dict(new.header.public.signatures),
        old_metrics=old_metrics,
        health=dict(new.header.health),
        old_health={name: rate_of_symptom(pairing.old, name) for name in shared_symptoms(old, new)},
        compared=len(pairing.new),
        agreed=pairing.agreed(),
    )


def with_losses(
    outcome: CellOutcome,
    made: Sequence[Finding],
    pairing: Pairing,
    items: Mapping[str, Item] | None,
) -> CellOutcome:
    for finding in made:
        if finding.kind not in ("cell", "likelihood"):
            continue
        metric = METRICS[finding.metric]
        if metric.name not in LIKELIHOOD_METRICS:
            if metric.name == outcome.primary:
                outcome = replace(outcome, losses=worst_losses(metric, pairing, items))
        elif finding.found not in ("pass", "underpowered"):
            losses = worst_losses(metric, pairing.where_scored(metric.name), items)
            outcome = replace(outcome, likelihood_losses=losses)
    return outcome
