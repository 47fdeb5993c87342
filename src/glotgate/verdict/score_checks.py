"""The checks on a cell's score and on the likelihood of its references."""

import math
from dataclasses import replace

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import Header, score_of
from glotgate.metrics.registry import METRICS
from glotgate.stats.figures import NEGLIGIBLE
from glotgate.stats.paired import items_needed
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS, LOG_RANK
from glotgate.verdict.findings import Finding, fixed_limit, hard_limit, paired_finding, weighed
from glotgate.verdict.outcomes import ChangeKind
from glotgate.verdict.policy import CellRules
from glotgate.verdict.scale import Scale, can_run_away

# The rise in bits per byte that each may cause, in percent. docs/measurements.md has the trials.
LIKELIHOOD_MARGINS: dict[ChangeKind, float] = {"conversion": 1.0, "training": 10.0}


def score_findings(
    pairing: Pairing, rules: CellRules, change: ChangeKind, alpha: float
) -> list[Finding]:
    """The paired test of the gated metric, and then its hard limit if it has one."""
    metric, limit = rules.metric, rules.max_drop
    evidence, _ = weighed(pairing, metric)
    scale = Scale.of(metric, evidence.old, pairing)
    if metric.name in LIKELIHOOD_METRICS and rules.margin is None:
        paired = likelihood_finding(pairing, rules, change, alpha, metric.name)
        paired = paired._replace(kind="cell")
    else:
        strict = rules.strict and not rules.pooled
        paired = paired_finding("cell", metric, evidence, scale, alpha, rules.margin, strict=strict)
        if limit is None and (can_run_away(metric) or not metric.percent):
            limit = scale.runaway_limit(paired.figures.bound or 0.0)
    if can_run_away(metric) and paired.found in ("pass", "undecided"):
        # Any rise within the limit passes, if it comes from few enough items.
        paired = paired._replace(figures=replace(paired.figures, detectable=limit))
        # Beside a golden whose few runaway outputs outweigh the rest, nonsense looks like a gain.
        if math.isinf(scale.room) and 2 * (evidence.lost - evidence.gained) > evidence.items:
            paired = paired._replace(found="undecided", items_needed=items_needed(evidence, alpha))
    if limit is None:
        return [paired]
    limited = hard_limit(metric.name, paired.figures, limit)
    if limited.found == "pass" and limit + NEGLIGIBLE >= scale.room:
        limited = limited._replace(found="underpowered")
    return [paired, limited]


def allowed_share(rules: CellRules, change: ChangeKind) -> float:
    """Of the approved model's bits."""
    given = rules.likelihood_margin
    return (LIKELIHOOD_MARGINS[change] if given is None else given) / 100


def likelihood_finding(
    pairing: Pairing, rules: CellRules, change: ChangeKind, alpha: float, name: str = BITS_PER_BYTE
) -> Finding:
    """`pairing` holds only references that both runs scored."""
    metric = METRICS[name]
    evidence, _ = weighed(pairing, metric)
    scale = Scale.of(metric, evidence.old)
    share = allowed_share(rules, change)
    strict = rules.strict and not rules.pooled
    found = paired_finding(
        "likelihood", metric, evidence, scale, alpha, evidence.old * share, strict=strict
    )
    # Beyond half, a change of confidence alone ruins sampling.
    may_be_sharper = change == "training" and found.figures.drop <= scale.ruin
    if found.found in ("fail", "undecided") and may_be_sharper and _keeps_ranks(pairing, share):
        return found._replace(found="pass", items_needed=None)
    return found


def _keeps_ranks(pairing: Pairing, margin: float) -> bool:
    """Training can make a model surer of itself, which costs bits and reorders no tokens."""
    sides = (pairing.old, pairing.new)
    if any(LOG_RANK not in side[0]["counts"] for side in sides):
        return False
    old, new = (score_of("A cell", side, LOG_RANK) for side in sides)
    return new <= old * (1 + margin / 2)


def floor_findings(cell: Header, rules: CellRules) -> list[Finding]:
    """The floor, or the ceiling of a metric that is better when lower."""
    name, rising = rules.metric.name, rules.metric.higher_is_better
    bound = rules.floor if rising else rules.ceiling
    if bound is None:
        return []
    return [fixed_limit(name, cell.scores[name], bound, higher_is_better=rising)]
