"""The words and figures that every form of a report shares."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from glotgate.data.languages import is_code, language
from glotgate.errors import some as some
from glotgate.metrics import symptom_names
from glotgate.tasks.fitted import NOT_ASKED
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome, worst

# Control characters, line separators, bidirectional overrides and lone surrogates. The joiners
# and direction marks that Persian, Arabic and Indic spelling need are not among them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
WIDE_INTERVAL = (
    "The verdict follows the exact p-value. The interval is an approximation that is widened for "
    "safety, so it can include zero when a few items changed by a great deal."
)
# How messages mark a command or a key.
CODE = re.compile(r"`([^`\n]+)`")
LIKELIHOODS = ("kl", "bits_per_byte", "log_rank")


def printable(text: str) -> str:
    """One line, in which a character that would act on the display is spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def small(value: float) -> str:
    """To three figures, for a divergence, which may be a thousandth."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, 5) + 0.0:.{min(max(decimals, 0), 5)}f}"


def percent(value: float) -> str:
    return f"{value:z.{2 if abs(value) < 1 else 1}f}%"


def figure(metric: str | None, value: float | None) -> str:
    return small(value) if metric == "kl" and value is not None else score(value)


def signed(value: float | None, metric: str | None = None) -> str:
    if metric == "kl" and value:
        return f"{'+' * (value > 0)}{small(value)}"
    return "" if value is None else f"{value:+.2f}" if round(value, 2) else "0.00"


def interval(check: Check) -> str:
    return " to ".join(map(signed, check.interval or ()))


def p_value(check: Check) -> str:
    return "" if check.p is None else f"{check.p:.2g}"


def share_base(check: Check) -> float | None:
    """The golden's own bits, in percent of which a check of likelihood is given."""
    return check.base or (check.old if check.metric == "bits_per_byte" else None)


def percent_change(check: Check | None) -> str:
    base = check and (check.base or check.old)
    return (
        f"{100 * check.change / base:+.1f}%" if check and base and check.change is not None else ""
    )


def detectable(check: Check | None) -> str:
    return "" if check is None else figure(check.metric, check.detectable) or "none"


def language_name(code: str) -> str:
    return language(code).name if is_code(code) else code


def status(subject: Check | CellOutcome) -> str:
    """The verdict, with what qualifies it."""
    checks = [subject] if isinstance(subject, Check) else subject.checks
    if blocks(subject):
        return subject.verdict
    if (subject.metric if isinstance(subject, Check) else subject.primary) == NOT_ASKED:
        return "not asked"
    if any(check.accepted for check in checks):
        return "accepts a regression"
    if any(check.waived for check in checks):
        return "waived"
    if doubts := [check.verdict for check in checks if check.advisory]:
        return f"{worst(doubts)} (advisory)"
    if checks and checks[0].base and checks[0].bound is None:
        return "pass (only shown)"
    return "pass (underpowered)" if checks and checks[0].underpowered else "pass"


def has_wide_interval(check: Check) -> bool:
    """Whether a failed check's interval seems to say that it should have passed."""
    low, high = check.interval or (1, 1)
    return check.verdict == "fail" and check.p is not None and low <= 0 <= high


def all_checks(outcome: RunOutcome) -> list[Check]:
    return [*(check for cell in outcome.cells for check in cell.checks), *outcome.checks]


def blocks(subject: Check | CellOutcome) -> bool:
    return subject.blocks if isinstance(subject, Check) else subject.verdict != "pass"


def is_symptom(check: Check) -> bool:
    """The policy's `max_symptoms` makes a check of the kind `floor`."""
    return symptom_names.is_symptom(check.metric)


def main_check(cell: CellOutcome) -> Check | None:
    return next((c for c in cell.checks if c.kind == "cell" and c.metric != NOT_ASKED), None)


def likelihood_check(cell: CellOutcome) -> Check | None:
    paired = (check for check in cell.checks if check.kind in ("cell", "likelihood"))
    return next((check for check in paired if check.metric in ("kl", "bits_per_byte")), None)


def scored_metric(cell: CellOutcome) -> str:
    """Empty for a cell that has no score to show."""
    return "" if cell.primary in (None, NOT_ASKED) else str(cell.primary)


def new_score(cell: CellOutcome) -> float | None:
    return cell.metrics.get(scored_metric(cell))


def old_score(cell: CellOutcome) -> float | None:
    return cell.old_metrics.get(scored_metric(cell))


def change(cell: CellOutcome) -> float | None:
    old, new = old_score(cell), new_score(cell)
    return None if old is None or new is None else new - old


def gain(subject: Check | CellOutcome) -> float:
    """The change, signed so that more is better; 0 where there is none to show."""
    check = subject if isinstance(subject, Check) else main_check(subject)
    return -check.drop if check else 0.0


def worst_first(subject: Check | CellOutcome) -> tuple[bool, bool, float]:
    return not blocks(subject), subject.verdict != "fail", gain(subject)


def blocking(checks: list[Check]) -> list[Check]:
    """Those that keep the run from passing, worst first."""
    return sorted((check for check in checks if check.blocks), key=worst_first)


def troubled(outcome: RunOutcome) -> list[CellOutcome]:
    return sorted((cell for cell in outcome.cells if cell.verdict != "pass"), key=worst_first)


def describe(check: Check) -> str:
    """What a check found, in a phrase."""
    name = f"{check.metric} outputs (%)" if is_symptom(check) else check.metric
    if check.kind == "floor":
        limit = "a floor" if check.higher_is_better else "a ceiling"
        limit = "a max_symptoms" if is_symptom(check) else limit
        return f"{name} {figure(name, check.new)}, against {limit} of {figure(name, check.bound)}"
    said = f"{name} {score(check.old)} -> {score(check.new)} ({signed(check.change)})"
    if check.metric == "bits_per_byte":
        said = f"{name} {check.old:.3f} -> {check.new:.3f} ({percent_change(check)})"
    if check.metric == "kl":
        said = f"{name} {small(check.new)} nats a token ({percent_change(check)} in bits)"
    if not check.higher_is_better and not is_symptom(check):
        said += ", lower is better"
    if check.p is None and check.bound is not None:
        said += f", against a hard limit of {figure(name, check.bound)} on the {_worsening(check)}"
    return said


def doubt(check: Check) -> str:
    """Why a check is neither passed nor failed, as the end of a sentence."""
    if check.items_needed is not None:
        items = count(check.items_needed, "item")
        return f", a large {_worsening(check)} that is not proved: about {items} would settle it"
    if check.base and check.status == "unproven":
        return ", too near the margin to decide, and the run has no more text"
    strict = ", but the strict policy needs a drop beyond the margin ruled out: add items"
    return strict if check.status == "unproven" else ""


def _worsening(check: Check) -> str:
    return "drop" if check.higher_is_better else "rise"


def drifted_into(cell: CellOutcome, check: Check) -> str | None:
    """For a check of `wrong_language`, the commonest language that has a name."""
    named = (code for code in cell.drifted_to if code != "other")
    return next(named, None) if check.metric == "wrong_language" else None


def finding(cell: CellOutcome, check: Check) -> str:
    """`describe`, with the language of a drift and with any doubt."""
    said = describe(check)
    if into := drifted_into(cell, check):
        said += f", {cell.drifted_to[into]:,} of them in {language_name(into)} ({into})"
    return said + doubt(check)


def findings(outcome: RunOutcome) -> list[str]:
    """A line of figures for each cell with a check that blocks, and for each such pool."""
    lines = [
        f"{cell.id}: {'; '.join(finding(cell, check) for check in checks)}"
        for cell in troubled(outcome)
        if (checks := [check for check in cell.checks if check.blocks])
    ]
    pooled = blocking(outcome.checks)
    return lines + [f"{each.subject}, pooled: {describe(each)}{doubt(each)}" for each in pooled]


def evidence(check: Check) -> list[str]:
    """How sure a paired check is."""
    whole = share_base(check)
    facts = []
    if check.interval:
        ends = [f"{100 * end / whole:+.1f}%" if whole else signed(end) for end in check.interval]
        if check.base:
            ends = [percent(100 * end / check.base) for end in check.interval]
        facts.append(f"95% interval {' to '.join(ends)}")
    if check.p is not None:
        threshold = "" if check.alpha is None else f" (threshold {check.alpha:.2g})"
        facts.append(f"p = {p_value(check)}{threshold}")
        if check.bound is not None:
            margin = f"{100 * check.bound / whole:.3g}%" if whole else score(check.bound)
            facts.append(f"margin {margin}")
        if check.kind != "health" and not check.base:
            share = f"{check.detectable / whole:.1%}" if whole and check.detectable else None
            facts.append(f"smallest detectable drop {share or detectable(check)}")
    if check.lost is not None:
        facts.append(f"{count(check.lost, 'item')} lost, {check.gained or 0:,} gained")
    return facts


def cause(cell: CellOutcome) -> str:
    """Why a cell did not pass, in one line."""
    found = [finding(cell, check) for check in cell.checks if check.blocks]
    return " ".join("; ".join([*found, *cell.reasons]).split()) or cell.verdict


def headline(outcome: RunOutcome) -> str:
    """What the verdict means, and what it does not cover."""
    return ". ".join(filter(None, [meaning(outcome), not_tested(outcome)]))


def not_tested(outcome: RunOutcome) -> str:
    return f"Not tested: {'; '.join(outcome.untested)}" if outcome.untested else ""


def meaning(outcome: RunOutcome) -> str:
    partial = ", and the run is partial" if outcome.partial and outcome.cells else ""
    if outcome.verdict == "incomplete":
        return f"the evidence is missing or undecided, so nothing is approved{partial}"
    if outcome.verdict == "fail":
        declared = {each.status for each in outcome.differences}
        if "broken" in declared:
            return "the model's files are broken"
        if "fail" in declared:
            return "the model is not set up as the approved one was"
        return f"the model is worse than the golden or the policy allows{partial}"
    checks = all_checks(outcome)
    if outcome.recording:
        worse = [check.subject for check in checks if check.accepted and check.verdict == "fail"]
        accepting = f", and it accepts a regression in {some([*dict.fromkeys(worse)], 2)}"
        return f"the golden was recorded{accepting if worse else ''}"
    if outcome.notice:
        return "the smoke check ran, and it approves nothing"
    advisory = sum(check.status == "advisory" for check in checks)
    waived = sum(bool(cell.waiver) for cell in outcome.cells)
    doubts = [f"a drop is waived in {count(waived, 'cell')}"] if waived else []
    doubts += [f"{count(advisory, 'advisory check')} did not pass"] if advisory else []
    found = "no blocking check failed" if doubts else "no regression was found"
    found += f" beyond the accepted loss of {outcome.max_loss:g}%" if outcome.max_loss else ""
    found += " in this partial run, which does not cover the suite" if outcome.partial else ""
    return found + (f", but {' and '.join(doubts)}" if doubts else "")


def how_gated(outcome: RunOutcome) -> list[str]:
    """What the run chose where no flag did."""
    lines = []
    if chats := [cell for cell in outcome.cells if cell.settings.get("chat")]:
        lines.append(f"Asked as a chat, with the model's template, in {count(len(chats), 'cell')}.")
    if outcome.change and outcome.change_reason:
        kind = "a conversion" if outcome.change == "conversion" else "training"
        other = " --change overrides that." if outcome.change_source != "flag" else ""
        lines.append(f"Gated as {kind}, because {outcome.change_reason}.{other}")
    return lines


def tally(outcome: RunOutcome) -> str:
    verdicts = [cell.verdict for cell in outcome.cells]
    parts = [
        f"{verdicts.count(verdict):,} {word}"
        for verdict, word in (("fail", "failed"), ("incomplete", "incomplete"), ("pass", "passed"))
        if verdict in verdicts
    ]
    cells = count(len(verdicts), "cell") + (f": {', '.join(parts)}" if parts else "")
    pooled = len(blocking(outcome.checks))
    return f"{cells}; {count(pooled, 'pooled check')} did not pass" if pooled else cells


def waivers(outcome: RunOutcome) -> list[str]:
    """Each waiver in force, with the cells that it covers."""
    covered = defaultdict(list)
    for cell in outcome.cells:
        if cell.waiver:
            covered[cell.waiver].append(cell.id)
    return [f"Waived in {some(cells)}: {reason}" for reason, cells in covered.items()]


def differences(outcome: RunOutcome) -> list[str]:
    return list(dict.fromkeys(line for cell in outcome.cells for line in cell.differences))


def warnings(outcome: RunOutcome) -> list[str]:
    raised = [(cell.id, text) for cell in outcome.cells for text in cell.warnings]
    of_cells = {text for _, text in raised}
    own = [text for text in dict.fromkeys(outcome.warnings) if text not in of_cells]
    # A declared change that the cells were left to judge is a cause once they fail.
    return [text for text in own if not text.endswith((*outcome.causes,))] + said_once(raised)


def said_once(texts_by_cell: Iterable[tuple[str, str]]) -> list[str]:
    """Each with its cells. Texts that differ only in their figures or cell count as one."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for id_, text in texts_by_cell:
        alike[re.sub(r"\d+", "", text.replace(id_, ""))].setdefault(id_, text)
    said = []
    for texts in alike.values():
        first, *others = sorted(texts)
        said.append(f"{texts[first]} ({first}{'; likewise ' if others else ''}{some(others, 2)})")
    return said


def higher_is_better(metric: str) -> bool:
    from glotgate.metrics.registry import METRICS

    return metric not in METRICS or METRICS[metric].higher_is_better


def is_percent(metric: str) -> bool:
    from glotgate.metrics.registry import METRICS

    return metric in METRICS and METRICS[metric].percent
