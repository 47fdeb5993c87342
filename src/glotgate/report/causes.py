"""Why a run did not pass, in sentences. Every report opens with them, so none quotes an item."""

from typing import NamedTuple

from glotgate.errors import some
from glotgate.grouping import grouped
from glotgate.metrics.symptom_names import RELATIVE, RULE
from glotgate.report import formats, phrasing, queries
from glotgate.verdict.description import NO_DATA
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome

# What the outputs do. Of two that rose as much, the earlier says more about the fault.
_SYMPTOMS = {
    "control_tokens": "leak a control token",
    "runs_on": "run on past the model's turn",
    "broken_characters": "have broken characters",
    "empty": "are empty",
    "looping": "repeat themselves",
    "copied": "copy their source",
    "wrong_language": "are in another language",
    "wrong_script": "are in another script",
    "stray_script": "have stray words in another script or language",
    "refused": "decline the request",
    "lost_refusal": "answer a request that the golden declined",
    "not_json": "are not JSON",
    "off_schema": "do not fit the schema",
    "code_fence": "put their JSON in a code fence",
    "missed_call": "call no tool where one is expected",
    "needless_call": "call a tool where none is expected",
    "invalid_call": "make a call that is not valid",
    "wrong_tool": "call another tool than expected",
    "wrong_arguments": "call the tool with other arguments than expected",
    "stock_reply": "are a stock reply that other prompts get too",
    "much_shorter": "are under half as long as the golden's",
    "judged_worse": "are judged worse than the golden's",
    "cut_off": "are cut off by the token limit",
}
# Metrics that say what broke, where a score says only that something did.
_TELLING = {
    "ends_turn": "the model ends its turn in {new:.3g}% of its replies, against {old:.3g}% in the "
    "golden",
    "code_recall": "the model has lost recall of long inputs: it scores {new:.3g} on facts from "
    "far back in a text, against {old:.3g} in the golden",
}
_MOST_TELLING_FIRST = ("ends_turn", "symptoms", "same_answer", "code_recall", "likelihood", "score")


class _Found(NamedTuple):
    check: Check
    # None for a pooled check.
    cell: CellOutcome | None


def of(outcome: RunOutcome) -> list[str]:
    """The most telling first: what is known to be wrong, what failed, and what is missing."""
    if outcome.verdict == "pass":
        return []
    failed, unsettled = (_of_checks(outcome, verdict) for verdict in ("fail", "incomplete"))
    # The run's own reason has said which data is missing.
    reasons = [
        (cell.id, reason)
        for cell in queries.troubled(outcome)
        for reason in cell.reasons
        if reason != NO_DATA or not outcome.troubles
    ]
    missing = [*outcome.reasons, *phrasing.said_once(reasons)]
    return list(dict.fromkeys([*outcome.causes, *failed, *missing, *unsettled]))


def _of_checks(outcome: RunOutcome, verdict: str) -> list[str]:
    """One sentence for each thing that went wrong, about the cell where it is worst."""
    found = [_Found(check, cell) for cell in outcome.cells for check in cell.checks]
    # A pool adds nothing to a cell of its own that has failed.
    failed = [cell for cell in outcome.cells if cell.verdict == "fail"]
    told = {name for cell in failed for name in (cell.benchmark, cell.language)}
    found += [_Found(check, None) for check in outcome.checks if check.subject not in told]
    found = [each for each in found if each.check.blocks and each.check.verdict == verdict]
    alike = grouped(
        sorted(found, key=_rank),
        lambda each: (each.check.metric, each.check.kind == "floor", each.cell is None),
    )
    return [_sentence(*each) for each in alike.values()]


def _rank(found: _Found) -> tuple[bool, int, float, int]:
    check = found.check
    kind = check.metric if check.metric in _MOST_TELLING_FIRST else queries.kind_of(check)
    size = check.drop / (queries.share_base(check) or 1.0)
    place = [*_SYMPTOMS].index(check.metric) if check.metric in _SYMPTOMS else 0
    return found.cell is None, _MOST_TELLING_FIRST.index(kind), -size, place


def _sentence(worst: _Found, *others: _Found) -> str:
    check, cell = worst
    said = _what_changed(check, cell) + phrasing.doubt(check)
    if cell is None:
        rest = some([each.check.subject for each in others])
        likewise = f" Likewise over {rest}." if rest else ""
        return f"When pooled over {check.kind} {check.subject}, {said}.{likewise}"
    languages = dict.fromkeys(each.cell.language for each in others if each.cell)
    rest = some([formats.language_name(code) for code in languages if code != cell.language], 6)
    where = f"{check.metric} in {cell.id}" if queries.is_symptom(check) else cell.id
    likewise = f" Likewise in {rest}." if rest else ""
    return f"In {formats.language_name(cell.language)}, {said} ({where}).{likewise}"


def _what_changed(check: Check, cell: CellOutcome | None) -> str:
    old, new = check.old or 0.0, check.new
    if queries.is_symptom(check):
        return of_symptom(check, cell)
    if check.kind == "floor":
        limit = "below its floor" if check.higher_is_better else "above its ceiling"
        return f"{check.metric} is {formats.score(new)}, {limit} of {check.bound:g}"
    if check.metric == "kl" and check.base:
        return (
            f"the model needs {formats.percent(100 * new / check.base)} more bits for the "
            f"approved model's text, at a KL divergence of {formats.small(new)} nats a token"
        )
    if check.status == "unproven" and not check.base:
        return f"{check.metric} went from {formats.score(old)} to {formats.score(new)}"
    if check.metric in _TELLING:
        return _TELLING[check.metric].format(old=old, new=new)
    if check.metric == "bits_per_byte" and old:
        return f"the model predicts text worse: it needs {check.drop / old:.1%} more bits"
    moved = "fell" if new < old else "rose"
    return f"{check.metric} {moved} from {formats.score(old)} to {formats.score(new)}"


def of_symptom(check: Check, cell: CellOutcome | None) -> str:
    share = f"{check.new:.3g}% of the outputs"
    said = f"the answers have collapsed: {share} are one and the same"
    if check.metric in _SYMPTOMS:
        said = f"{share} {_SYMPTOMS[check.metric]}"
    elif check.metric.startswith(RULE):
        said = f"{share} break the rule {check.metric.removeprefix(RULE)}"
    if cell and (into := queries.drifted_into(cell, check)):
        said += f", such as {formats.language_name(into)}"
    if check.kind == "floor":
        return f"{said}, and `max_symptoms` allows {check.bound:g}%"
    where = "the other way round" if check.metric in RELATIVE else "in the golden"
    return f"{said}, against {f'{check.old:.3g}%' if check.old else 'none'} {where}"
