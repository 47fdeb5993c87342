"""The checks on how often a cell's outputs show each symptom."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import Header, ItemRecord
from glotgate.golden.symptoms import WRONG_LANGUAGE, rate_of
from glotgate.metrics import symptom_names as names
from glotgate.metrics.registry import METRICS
from glotgate.metrics.symptom_names import DEFECTS
from glotgate.stats.effects import Evidence, weigh
from glotgate.stats.figures import NEGLIGIBLE, Figures
from glotgate.stats.paired import drop_of, items_needed, paired_test
from glotgate.stats.signflip import Floats
from glotgate.tasks.replies import ENDS_TURN, REPLY_LENGTH, SOUND_REPLIES
from glotgate.verdict.findings import Finding, clusters_of, fixed_limit, hard_limit
from glotgate.verdict.policy import CellRules

SAME_ANSWER = "same_answer"
# The default hard limits on the rise of a rate, in points, where the cell is large enough for them.
_MOST_RISE, _MOST_RISE_OF_DEFECT = 25.0, 4.0
_DEVIATIONS = 3
# Fewer outputs than this newly show a symptom too often by chance.
FEWEST_UNDECIDED = 6
# Answers have collapsed when all but this share of those that were not the commonest have gone.
_VARIETY_LEFT = 0.2
# That must be this many points and this many answers, or a near tie could do it.
_LEAST_COLLAPSE, _FEWEST_COLLAPSED = 10.0, 3
_COLLAPSE_DEVIATIONS = 2.5
_CLEAR_GAIN = 15.0
# One reply to every prompt can be perfect on these.
_OF_ANY_REPLY = (ENDS_TURN, SOUND_REPLIES)
# Other wording moves these both ways in many replies, so only a collapse breaks their hard limit.
_MOST_RISE_OF_WORDING = dict.fromkeys(
    (names.MUCH_SHORTER, names.STOCK_REPLY, names.JUDGED_WORSE), 50.0
)
# Each of the golden's refusals matters, however few they are. Length and variety matter in many.
_MARGINS = {
    names.LOST_REFUSAL: 0.0,
    names.MUCH_SHORTER: 25.0,
    names.STOCK_REPLY: 10.0,
    **dict.fromkeys(DEFECTS, 0.0),
}
# Like a broken rule, each is a wrong reply, so a rise that is nearly all one way does not pass.
_WRONG_REPLIES = (
    *(names.REFUSED, names.LOST_REFUSAL, names.STOCK_REPLY, names.JUDGED_WORSE),
    *(*names.OF_JSON, *names.OF_CALLS, names.NEEDLESS_CALL),
)


def symptom_finding(
    symptom: str, pairing: Pairing, rules: CellRules, alpha: float, *, in_golden: bool = True
) -> Finding:
    """The paired test or, if that is what is broken, the default hard limit.

    A golden that did not look for the symptom is taken to be free of it.
    """
    metric = rate_of(symptom)
    pairing = _in_words(pairing) if symptom == names.MUCH_SHORTER else pairing.under_rule(symptom)
    old = counts_of_symptom(symptom if in_golden else "", pairing.old)
    new = counts_of_symptom(symptom, pairing.new)
    for worse in names.worse_than(symptom):
        old[:, 0] = np.maximum(old[:, 0], new[:, 0] * counts_of_symptom(worse, pairing.old)[:, 0])
    evidence, _ = weigh(metric, old, new, clusters_of(pairing))
    margin = min(_MARGINS.get(symptom, rules.health_margin), (100 - evidence.old) / 2)
    figures = paired_test(metric, evidence, alpha, margin)
    if figures.interval:
        # Unlike an error rate, a share of the outputs ends at 100.
        ends = figures.interval[0], min(figures.interval[1], 100 - evidence.old)
        figures = replace(figures, interval=ends)
    least = _MOST_RISE_OF_DEFECT if symptom in DEFECTS else max(_MOST_RISE, margin)
    least = _MOST_RISE_OF_WORDING.get(symptom, least)
    limit = hard_limit(symptom, figures, max(least, _noise(evidence.old, len(old))))
    if figures.is_proved_worse:
        return Finding("health", symptom, figures, "fail")
    if limit.found == "fail" and symptom not in rules.max_symptoms:
        return limit._replace(kind="health")
    is_wrong = symptom in _WRONG_REPLIES or symptom.startswith(names.RULE)
    if _is_large(evidence) or (is_wrong and figures.drop > margin and _is_one_way(evidence)):
        return Finding("health", symptom, figures, "undecided", items_needed(evidence, alpha))
    return Finding("health", symptom, figures, "pass")


def guards_replies(cell: Header, pairing: Pairing, rules: CellRules) -> bool:
    """Whether a model would fail that gave every sound reply of the golden in another language."""
    if SOUND_REPLIES not in cell.signatures or WRONG_LANGUAGE not in cell.health:
        return False
    lost: list[ItemRecord] = [
        {**item, "symptoms": [WRONG_LANGUAGE]}
        if item["counts"].get(SOUND_REPLIES, [0])[0]
        else item
        for item in pairing.old
    ]
    return symptom_finding(WRONG_LANGUAGE, replace(pairing, new=lost), rules, 1e-9).found == "fail"


def is_one_reply_to_all(cell: Header) -> bool:
    """Where replies are free, that keeps its score, and shows nothing of the language."""
    is_free = names.STOCK_REPLY in cell.health or cell.primary in _OF_ANY_REPLY
    return is_free and cell.same_answer == 100


def collapse_finding(old: float, new: float, items: int) -> Finding:
    """`old` and `new` are the percentages of the answers that are the commonest one."""
    spread = _COLLAPSE_DEVIATIONS * math.sqrt(old * (100 - old) / items)
    least = max(_LEAST_COLLAPSE, 100 * _FEWEST_COLLAPSED / items, spread)
    figures = Figures(old=old, new=new, change=new - old, higher_is_better=False)
    limit = max(least, (1 - _VARIETY_LEFT) * (100 - old))
    found = hard_limit(SAME_ANSWER, figures, limit)._replace(kind="health")
    if found.found == "pass" and new == 100 and figures.drop > _MOST_RISE:
        # A total collapse, among too few items for the limit to lie below it.
        enough = max(100 * _FEWEST_COLLAPSED, _COLLAPSE_DEVIATIONS**2 * old) / figures.drop
        return found._replace(found="undecided", items_needed=math.floor(enough) + 1)
    return found


def has_learnt(cell: Header, old_scores: Mapping[str, float]) -> bool:
    """Whether the commonest answer is the right one. One sentence for all can gain chrF too.

    It goes by the score that `chance` is of, since one label for all has perfect recall.
    """
    metric, new = METRICS[cell.primary], cell.scores[cell.primary]
    # A stock reply is held to no answer, so any that is well formed scores.
    is_free = metric.name in _OF_ANY_REPLY or cell.health.get(names.STOCK_REPLY, 0) > 50
    if not metric.percent or is_free:
        return False
    right = new if metric.higher_is_better else 100 - new
    gain = -drop_of(metric, old_scores.get(metric.name, new), new)
    if metric.name.startswith("acc") and cell.chance and (cell.same_answer or 0) <= cell.chance:
        # The right answers are as much alike as these.
        return gain > 0 and right > 50
    is_constant = cell.same_answer == 100 and right < 100
    beats_chance = right > max(50.0, cell.chance or 0.0) + NEGLIGIBLE
    return gain >= _CLEAR_GAIN and beats_chance and not is_constant


def ceiling_findings(cell: Header, rules: CellRules) -> list[Finding]:
    """The policy's `max_symptoms`."""
    rates = rates_of(cell)
    return [
        fixed_limit(symptom, rates[symptom], most, higher_is_better=False)
        for symptom, most in rules.max_symptoms.items()
        if symptom in rates
    ]


def rates_of(cell: Header) -> dict[str, float]:
    return cell.health | ({} if cell.same_answer is None else {SAME_ANSWER: cell.same_answer})


def _in_words(pairing: Pairing) -> Pairing:
    """Without the calls, which have no length and would hide a collapse of the other replies."""
    worded = pairing.where(lambda item: item["counts"].get(REPLY_LENGTH, [0])[0])
    return worded if len(worded.new) >= FEWEST_UNDECIDED else pairing


def _is_large(evidence: Evidence) -> bool:
    """Whether a rise takes over half of the outputs, or all that were clean and over a quarter."""
    rise, is_total = evidence.new - evidence.old, evidence.new == 100
    if evidence.lost - evidence.gained < FEWEST_UNDECIDED:
        return is_total and rise >= 50
    return rise > (_MOST_RISE if is_total else 50) + NEGLIGIBLE


def _is_one_way(evidence: Evidence) -> bool:
    """In clusters. Chance does this at most one time in fifty."""
    lost, gained = (int((sign * evidence.effects > NEGLIGIBLE).sum()) for sign in (-1, 1))
    return lost >= FEWEST_UNDECIDED + 2 * gained


def _noise(rate: float, items: int) -> float:
    """How far a rate could rise if every output were drawn afresh from a model as good."""
    # By Laplace's rule, since none among a few outputs does not show that there are none.
    likely = (rate / 100 * items + 1) / (items + 2)
    return 100 * _DEVIATIONS * math.sqrt(2 * likely * (1 - likely) / items)


def counts_of_symptom(symptom: str, items: Sequence[ItemRecord]) -> Floats:
    shown = np.fromiter((symptom in item.get("symptoms", ()) for item in items), dtype=float)
    return np.column_stack([shown, np.ones(len(items))])
