"""Telling a golden that guards little, and what to change about it."""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import NormalDist

from glotgate.golden.record import CellRecord, Header
from glotgate.stats.figures import Figures
from glotgate.stats.paired import default_margin
from glotgate.tasks.base import CellRun
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS
from glotgate.verdict.policy import CellRules
from glotgate.verdict.scale import Scale, is_no_better_than_empty

# The percentage of outputs from which a fault is taken to be in how the model is asked.
_MOST = 50
_FEWEST_OUTPUTS = 6
_HOW_TO_ASK = "Check the prompt with `glotgate show`, and try other `shots` or `chat` settings."
GUARD_WITH_TEXT = (
    'add a [[suites.NAME.run]] table with benchmark = "preflight_text" and the `languages` to '
    "guard. That works at any level, and needs no account."
)
_SYMPTOMS = {
    "cut_off": "are cut off by the token budget. Raise `max_new_tokens`, or set `stop`.",
    "looping": f"repeat themselves in a loop. {_HOW_TO_ASK}",
    "empty": "are empty. Check that `stop` does not end them at once, and the `chat` setting.",
    "copied": f"copy the source. {_HOW_TO_ASK}",
    "wrong_script": f"are in another script. {_HOW_TO_ASK}",
    "wrong_language": f"are in another language. {_HOW_TO_ASK}",
    "not_json": "are not JSON. A schema is not sent to the model, so the prompt must ask for it.",
    "missed_call": "call no tool where they should. Check the template with `glotgate show`.",
}
# A model with every answer wrong can score well on these.
_NOT_OF_ANSWERS = (
    "unparsed",
    "inconsistent",
    "unparsed_verdicts",
    "judge_agreement",
    "reply_length",
    "fertility",
    "tokens_vs_english",
)


def is_uninformed(golden: Header, new: Header, rules: CellRules, score: Figures) -> bool:
    """Whether a model that does not know the language could pass this score's checks."""
    name = rules.metric.name
    if name in _NOT_OF_ANSWERS or is_no_better_than_empty(name, golden.scores):
        return True
    if not new.chance or name in LIKELIHOOD_METRICS:
        return False
    old, chance, items = score.old or 0.0, new.chance, min(golden.n, new.n)
    # Chance is known only on the primary metric's scale, which all accuracies share.
    if name != new.primary and not name.startswith("acc"):
        return golden.scores.get(new.primary, 100.0) <= _lucky(chance, items)
    drop, margin = old - _lucky(chance, items), score.bound or 0.0
    # A guess is right or wrong whatever the golden answered, so many items change either way.
    noise = math.sqrt((old * (100 - chance) + chance * (100 - old)) / items)
    proved = max(margin, -NormalDist().inv_cdf(score.alpha or 0.5) * noise)
    limit = math.inf if rules.max_drop is None else rules.max_drop
    return drop <= min(proved, limit) and not Scale.of(rules.metric, old).is_large(drop, margin)


def _lucky(chance: float, items: int) -> float:
    """What guessing beats one time in twenty."""
    return chance + 1.645 * math.sqrt(chance * (100 - chance) / items)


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
            f"nothing, so {GUARD_WITH_TEXT}"
        ]
    if rules.max_drop is not None and score <= rules.max_drop:
        return [
            f"{stated}, so not even a total loss would break the hard limit of "
            f"{rules.max_drop:g}. Lower `max_drop` for this cell."
        ]
    if metric.name == golden.primary and golden.chance and score <= _lucky(golden.chance, golden.n):
        return [
            f"{stated}, which cannot be told from chance level ({golden.chance:.1f}), so this "
            "score does not count as guarding its language."
        ]
    return []


def output_warnings(record: CellRecord, run: CellRun | None) -> Iterator[str]:
    """Signs that a golden which is being recorded would protect a meaningless score."""
    header = record.header
    thinking = sum(each.cut_off_thinking for each in run.responses.each) if run else 0
    if lost_in_thought := 100 * thinking >= _MOST * header.n:
        yield (
            f"{thinking} of {header.n} outputs are cut off while the model is still thinking. "
            "Raise `max_new_tokens`, or turn thinking off in `template_kwargs`."
        )
    for symptom, advice in _SYMPTOMS.items():
        if header.health.get(symptom, 0) >= _MOST and not lost_in_thought:
            yield f"{header.health[symptom]:.0f}% of the outputs {advice}"
    if header.scores.get("unparsed", 0) >= _MOST and not lost_in_thought:
        yield f"{header.scores['unparsed']:.0f}% of the outputs name no choice. {_HOW_TO_ASK}"
    if run and header.health and header.n >= _FEWEST_OUTPUTS:
        yield from _sameness(run)


def _sameness(run: CellRun) -> Iterator[str]:
    outputs = [(each.output or "").strip() for each in run.responses.each]
    output, times = Counter(outputs).most_common(1)[0]
    right = sum(output in question.item.references for question in run.questions)
    if output and 100 * (times - right) >= _MOST * len(outputs):
        shots = {shot.answer for question in run.questions for shot in question.prompt.shots}
        copied = any(shot.startswith(output) or output.startswith(shot) for shot in shots)
        kind = "the same copy of a shot's answer" if copied else "the same text"
        yield f"{times} of {len(outputs)} outputs are {kind}, whatever was asked. {_HOW_TO_ASK}"
