"""The paired checks on one cell: its score, its likelihood and its symptoms."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import ItemRecord, score_of
from glotgate.golden.symptoms import rate_of
from glotgate.metrics.registry import METRICS
from glotgate.stats.effects import weigh
from glotgate.stats.paired import decide
from glotgate.stats.signflip import NEGLIGIBLE, Floats
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS, LOG_RANK
from glotgate.verdict.limits import Scale, can_run_away, hard_limit_checks, with_doubts
from glotgate.verdict.outcomes import Check
from glotgate.verdict.policy import CellRules

# As a share of the golden's bits. Beyond it, a change of confidence alone ruins sampling.
_MOST_FROM_SHARPENING = 0.5


def score_checks(
    pairing: Pairing, rules: CellRules, alpha: float, subject: str
) -> tuple[list[Check], Scale]:
    """The paired check on the gated metric, and then its hard limit if it has one."""
    metric = rules.metric
    evidence, _ = pairing.weigh(metric)
    scale = Scale.of(metric, evidence.old, pairing)
    if metric.name in LIKELIHOOD_METRICS and rules.margin is None:
        check = replace(likelihood_check(pairing, rules, alpha, subject, metric.name), kind="cell")
        # Its own margin is the user's word on how far it may rise.
        return [check, *hard_limit_checks(check, rules, scale)[: rules.max_drop is not None]], scale
    least_room = min(scale.room, Scale.of(metric, evidence.new, pairing).room)
    if can_run_away(metric) and math.isinf(least_room) and evidence.lost:
        # Both are worse than empty outputs, so short nonsense would look like a gain.
        scale = replace(scale, room=0.0)
    check = decide(metric, evidence, alpha, rules.margin, subject)
    check = with_doubts(check, evidence, scale, len(pairing.old))
    limits = hard_limit_checks(check, rules, scale)
    if can_run_away(metric) and check.verdict == "pass" and not check.underpowered:
        # Any smaller rise passes if it comes from few enough items.
        check = replace(check, detectable=limits[0].bound)
    return [check, *limits], scale


def likelihood_check(
    pairing: Pairing, rules: CellRules, alpha: float, subject: str, name: str = BITS_PER_BYTE
) -> Check:
    """`pairing` holds only references that both runs scored."""
    metric = METRICS[name]
    evidence, _ = pairing.weigh(metric)
    check = decide(metric, evidence, alpha, evidence.old * rules.likelihood_margin / 100, subject)
    if check.drop <= evidence.old * _MOST_FROM_SHARPENING and is_only_sharper(
        pairing, rules, subject
    ):
        return replace(check, kind="likelihood", verdict="pass")
    check = with_doubts(check, evidence, Scale.of(metric, evidence.old), len(pairing.old))
    return replace(check, kind="likelihood")


def is_only_sharper(pairing: Pairing, rules: CellRules, subject: str) -> bool:
    """Training can make a model surer of itself, which costs bits and reorders no tokens."""
    sides = (pairing.old, pairing.new)
    if rules.change != "training" or any(LOG_RANK not in side[0]["counts"] for side in sides):
        return False
    old, new = (score_of(subject, side, LOG_RANK) for side in sides)
    return new <= old * (1 + rules.likelihood_margin / 200)


def is_excused(check: Check) -> bool:
    """Whether a check of likelihood passes only because of `is_only_sharper`."""
    proved = check.p is not None and check.p <= (check.alpha or 0.0)
    return check.verdict == "pass" and proved and check.drop > (check.bound or 0.0) + NEGLIGIBLE


def health_checks(
    symptoms: Sequence[str], pairing: Pairing, alpha: float, margin: float, subject: str
) -> list[Check]:
    """The symptoms share `alpha`."""
    made = []
    for metric in map(rate_of, symptoms):
        old, new = (_shown(metric.name, side) for side in (pairing.old, pairing.new))
        evidence, _ = weigh(metric, old, new, pairing.clusters)
        check = decide(metric, evidence, alpha / len(symptoms), margin, subject)
        check = with_doubts(check, evidence, Scale.of(metric, evidence.old), len(old))
        # Unlike an error rate, a share of the outputs ends at 100.
        interval = check.interval and (
            check.interval[0],
            min(check.interval[1], 100 - evidence.old),
        )
        made.append(replace(check, kind="health", interval=interval))
    return made


def _shown(symptom: str, items: Sequence[ItemRecord]) -> Floats:
    shown = np.fromiter((symptom in item.get("symptoms", ()) for item in items), dtype=float)
    return np.column_stack([shown, np.ones(len(items))])
