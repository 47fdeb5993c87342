"""Refusing a model on a few items of a cell, for `--fail-fast`.

A look tests whether the drop exceeds the margin, which is more than the whole cell must show, and
it has its own share of `false_alarm`. So looking early adds no false alarms, and can only fail.
"""

from dataclasses import replace

from glotgate.golden.pairing import model_differences, pair_up
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.rescoring import rescored
from glotgate.metrics.registry import METRICS
from glotgate.stats.signflip import fewest_losses, lower_tail
from glotgate.tasks.base import CellRun
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict.cell import Gate, Judgement
from glotgate.verdict.change import change_between
from glotgate.verdict.description import beside_golden, described, with_losses
from glotgate.verdict.findings import weighed
from glotgate.verdict.losses import shown_items
from glotgate.verdict.score_checks import likelihood_finding, score_findings
from glotgate.verdict.waivers import waivers_of

# Clusters beyond the fewest that could prove anything, so that a few may go the other way.
_SPARE = 8


def items_to_look_at(gate: Gate, golden: Header) -> int:
    clusters = fewest_losses(gate.thresholds.early) + _SPARE
    return -(-clusters * golden.n // golden.clusters)


def early_failure(gate: Gate, new: CellRecord, run: CellRun | None) -> Judgement | None:
    """The judgement on a cell whose first items already prove it worse, or None."""
    cell, old = new.header, gate.golden.read(new.header.id)
    assert old is not None
    rules = gate.policy.for_cell(old.header)
    beside_score = cell.primary == BITS_PER_BYTE and rules.metric.name != BITS_PER_BYTE
    metric = METRICS[BITS_PER_BYTE] if beside_score else rules.metric
    # A waiver's bound is on the whole cell.
    waived = waivers_of(gate.policy.waivers, cell.id, cell.model.identity)
    if waived or metric.name not in cell.signatures:
        return None
    old = rescored(old, new, run)
    pairing = pair_up(old, new, [metric.name])
    if not pairing.mismatches and metric.name in LIKELIHOOD_METRICS:
        pairing = pairing.where_scored(metric.name)
    if pairing.mismatches or not pairing.old:
        return None
    change = change_between(old.header.model, cell.model, gate.policy).kind
    alpha = gate.thresholds.early
    if beside_score:
        found = likelihood_finding(pairing, rules, change, alpha)
    else:
        found = score_findings(pairing, rules, change, alpha)[0]
    # Training may only have made it surer, and a few items cannot show whether its ranks hold.
    excusable = found.figures.drop <= (found.figures.old or 0.0) / 2
    if change == "training" and metric.name in LIKELIHOOD_METRICS and excusable:
        return None
    effects = weighed(pairing, metric)[0].effects
    p = lower_tail(effects + (found.figures.bound or 0.0) / len(effects))
    if found.found != "fail" or p > alpha:
        return None
    found = found._replace(figures=replace(found.figures, p=p))
    outcome = beside_golden(described(new, metric.name, run), old, new, pairing)
    outcome = with_losses(outcome, [found], pairing, shown_items(new, run))
    differences = model_differences(old.header.model, cell.model)
    checks = [found.as_check(cell.id)]
    return Judgement(replace(outcome, verdict="fail", checks=checks, differences=differences))
