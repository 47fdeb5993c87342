"""Refusing a model on a few items of a cell, for `--fail-fast`.

A look tests whether the drop exceeds the margin, which is more than the whole cell must show, and
it has its own share of `false_alarm`. So looking early adds no false alarms, and can only fail.
"""

from dataclasses import replace

from glotgate.golden.pairing import model_differences, pair_up
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.rescoring import rescored
from glotgate.metrics.registry import METRICS
from glotgate.stats.paired import decide
from glotgate.stats.signflip import fewest_losses, lower_tail
from glotgate.tasks.base import CellRun
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict import checks
from glotgate.verdict.cell import Judgement, Referee
from glotgate.verdict.description import beside_golden, described, shown_items, with_losses
from glotgate.verdict.waivers import waivers_of

# Clusters beyond the fewest that could prove anything, so that a few may go the other way.
_SPARE = 8


def items_to_look_at(referee: Referee, golden: Header) -> int:
    clusters = fewest_losses(referee.thresholds.early) + _SPARE
    return -(-clusters * golden.n // golden.clusters)


def gates_likelihood(referee: Referee, golden: Header) -> bool:
    rules = referee.policy.for_cell(golden)
    gated = rules.gates_likelihood or rules.metric.name in LIKELIHOOD_METRICS
    return gated and not rules.advisory and BITS_PER_BYTE in golden.signatures


def early_failure(referee: Referee, new: CellRecord, run: CellRun | None) -> Judgement | None:
    """The judgement on a cell whose first items already prove it worse, or None."""
    old = referee.golden.read(new.header.id)
    assert old is not None
    rules = referee.policy.for_cell(old.header)
    only_likelihood = new.header.primary == BITS_PER_BYTE
    beside_score = only_likelihood and rules.metric.name not in LIKELIHOOD_METRICS
    metric = METRICS[BITS_PER_BYTE] if beside_score else rules.metric
    # A waiver's bound is on the whole cell.
    waived = waivers_of(referee.policy.waivers, new.header.id, new.header.model.identity)
    if waived or metric.name not in new.header.signatures:
        return None
    old = rescored(old, new, run)
    pairing = pair_up(old, new, [metric.name])
    if pairing.mismatches:
        return None
    alpha, subject = referee.thresholds.early, new.header.id
    if metric.name in LIKELIHOOD_METRICS:
        pairing = pairing.where_scored(metric.name)
        if not pairing.old:
            return None
    evidence, _ = pairing.weigh(metric)
    if metric.name in LIKELIHOOD_METRICS and (metric != rules.metric or rules.margin is None):
        check = checks.likelihood_check(pairing, rules, alpha, subject, metric.name)
    else:
        check = decide(metric, evidence, alpha, rules.margin, subject)
    p = lower_tail(evidence.effects + (check.bound or 0.0) / len(evidence.effects))
    if check.verdict != "fail" or p > alpha:
        return None
    made = [replace(check, p=p)]
    outcome = beside_golden(described(new, metric.name, run), old, new, pairing)
    outcome = with_losses(outcome, made, pairing, shown_items(new, run))
    differences = model_differences(old.header.model, new.header.model)
    return Judgement(replace(outcome, verdict="fail", checks=made, differences=differences))
