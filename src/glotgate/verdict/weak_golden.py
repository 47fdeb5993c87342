"""Warnings about a golden that would guard little, each with what to change."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from glotgate.golden.pairing import Pairing
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.record_set import RecordSet
from glotgate.stats.paired import default_margin
from glotgate.tasks.base import CellRun
from glotgate.verdict.checks import score_checks
from glotgate.verdict.limits import is_covered, is_no_better_than_empty
from glotgate.verdict.outcomes import CellOutcome
from glotgate.verdict.policy import CellRules, Policy
from glotgate.verdict.thresholds import Thresholds

# The percentage of outputs from which a fault is taken to be in how the model is asked.
_MOST = 50
_FEWEST_OUTPUTS = 6
_HOW_TO_ASK = "Check the prompt with `glotgate show`, and try other `shots` or `chat` settings."
_SYMPTOMS = {
    "cut_off": "are cut off by the token budget. Raise `max_new_tokens`, or set `stop`.",
    "looping": f"repeat themselves in a loop. {_HOW_TO_ASK}",
    "empty": "are empty. Check that `stop` does not end them at once, and the `chat` setting.",
    "copied": f"copy the source. {_HOW_TO_ASK}",
    "wrong_script": f"are in another script. {_HOW_TO_ASK}",
    "wrong_language": f"are in another language. {_HOW_TO_ASK}",
}


def score_warnings(golden: Header, rules: CellRules) -> list[str]:
    """Nothing can regress from a golden that is guessing, or that scores next to nothing."""
    metric = rules.metric
    score = golden.scores.get(metric.name)
    if score is None or rules.advisory:
        return []
    stated = f"The golden's {metric.name} is {score:.1f}"
    if not metric.higher_is_better:
        if is_no_better_than_empty(metric.name, golden.scores):
            return [f"{stated}, which empty outputs would match or beat. {_HOW_TO_ASK}"]
        return []
    margin = default_margin(metric, score) if rules.margin is None else rules.margin
    if score <= margin:
        return [
            f"{stated}, so it cannot drop by more than the margin of {margin:g}. This cell guards "
            "nothing: guard its language with the `text` benchmark instead."
        ]
    if rules.max_drop is not None and score <= rules.max_drop:
        return [
            f"{stated}, so not even a total loss would break the hard limit of "
            f"{rules.max_drop:g}. Lower `max_drop` for this cell."
        ]
    chance = golden.chance
    if chance is None or metric.name != golden.primary:
        return []
    if score <= chance + 1.645 * math.sqrt(chance * (100 - chance) / golden.n):
        return [
            f"The golden's {metric.name} of {score:.1f} cannot be told from chance level "
            f"({chance:.1f}), so a pass says little: a model that guesses would do as well. "
            "The `text` benchmark guards a language at any level."
        ]
    return []


def output_warnings(record: CellRecord, run: CellRun | None) -> Iterator[str]:
    """Signs that a golden which is being recorded would protect a meaningless score."""
    header = record.header
    thinking = sum(each.cut_off_thinking for each in run.responses.each) if run else 0
    if lost_in_thought := 100 * thinking >= _MOST * header.n:
        yield (
            f"{thinking} of {header.n} outputs are cut off while the model is still thinking. "
            "Raise `max_new_tokens`, or set `template_kwargs = { enable_thinking = false }`."
        )
    for symptom, advice in _SYMPTOMS.items():
        if header.health.get(symptom, 0) >= _MOST and not lost_in_thought:
            yield f"{header.health[symptom]:.0f}% of the outputs {advice}"
    if header.scores.get("unparsed", 0) >= _MOST and not lost_in_thought:
        yield f"{header.scores['unparsed']:.0f}% of the outputs name no choice. {_HOW_TO_ASK}"
    if run and header.health and header.n >= _FEWEST_OUTPUTS:
        yield from _sameness(run)


def powerless_warnings(
    cells: Sequence[CellOutcome], new: RecordSet, old: RecordSet, policy: Policy
) -> list[CellOutcome]:
    """The cells of a recording, with a warning on each that the new golden could never fail."""
    alpha = Thresholds({**old.cells, **new.cells}.values(), policy).cell

    def warned(cell: CellOutcome) -> CellOutcome:
        record = new.read(cell.id) if cell.verdict == "pass" else None
        if record is None or (rules := policy.for_cell(record.header)).advisory:
            return cell
        itself = Pairing(record.items, record.items, [])
        (check, *_), scale = score_checks(itself, rules, alpha, cell.id)
        if not check.underpowered or is_covered(rules, scale):
            return cell
        warning = (
            "This cell could never fail: it has too few items, or too few of them right. A release "
            "would be incomplete. Add items, set a `max_drop` below its score, or make it advisory."
        )
        return replace(cell, warnings=[*cell.warnings, warning])

    return list(map(warned, cells))


def _sameness(run: CellRun) -> Iterator[str]:
    outputs = [(each.output or "").strip() for each in run.responses.each]
    output, times = Counter(outputs).most_common(1)[0]
    right = sum(output in question.item.references for question in run.questions)
    if output and 100 * (times - right) >= _MOST * len(outputs):
        shots = {shot.answer for question in run.questions for shot in question.prompt.shots}
        copied = any(shot.startswith(output) or output.startswith(shot) for shot in shots)
        kind = "the same copy of a shot's answer" if copied else "the same text"
        yield f"{times} of {len(outputs)} outputs are {kind}, whatever was asked. {_HOW_TO_ASK}"
