"""The phrases about checks, cells and runs that every form of a report shares."""

import re
from collections import defaultdict
from collections.abc import Iterable

from glotgate.errors import some
from glotgate.grouping import grouped
from glotgate.report import queries
from glotgate.report.formats import count, figure, language_name, percent, score, signed, small
from glotgate.tasks.fitted import NOT_ASKED
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome, worst

WIDE_INTERVAL = (
    "The verdict follows the exact p-value. The interval is an approximation that is widened for "
    "safety, so it can include zero when a few items changed by a great deal."
)


def percent_change(check: Check | None) -> str:
    base = check and (check.base or check.old)
    return (
        f"{100 * check.change / base:+.1f}%" if check and base and check.change is not None else ""
    )


def detectable(check: Check | None) -> str:
    return "" if check is None else figure(check.metric, check.detectable) or "none"


def status(subject: Check | CellOutcome) -> str:
    """The verdict, with what qualifies it."""
    checks = [subject] if isinstance(subject, Check) else subject.checks
    if queries.blocks(subject):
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


def describe(check: Check) -> str:
    """What a check found, in a phrase."""
    name = f"{check.metric} outputs (%)" if queries.is_symptom(check) else check.metric
    if check.kind == "floor":
        limit = "a floor" if check.higher_is_better else "a ceiling"
        limit = "a max_symptoms" if queries.is_symptom(check) else limit
        return f"{name} {figure(name, check.new)}, against {limit} of {figure(name, check.bound)}"
    said = f"{name} {score(check.old)} -> {score(check.new)} ({signed(check.change)})"
    if check.metric == "bits_per_byte":
        said = f"{name} {check.old:.3f} -> {check.new:.3f} ({percent_change(check)})"
    if check.metric == "kl":
        said = f"{name} {small(check.new)} nats a token ({percent_change(check)} in bits)"
    if not check.higher_is_better and not queries.is_symptom(check):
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


def finding(cell: CellOutcome, check: Check) -> str:
    """`describe`, with the language of a drift and with any doubt."""
    said = describe(check)
    if into := queries.drifted_into(cell, check):
        said += f", {cell.drifted_to[into]:,} of them in {language_name(into)} ({into})"
    return said + doubt(check)


def findings(outcome: RunOutcome) -> list[str]:
    """A line of figures for each cell with a check that blocks, and for each such pool."""
    lines = [
        f"{cell.id}: {'; '.join(finding(cell, check) for check in checks)}"
        for cell in queries.troubled(outcome)
        if (checks := [check for check in cell.checks if check.blocks])
    ]
    pooled = queries.blocking(outcome.checks)
    return lines + [f"{each.subject}, pooled: {describe(each)}{doubt(each)}" for each in pooled]


def evidence(check: Check) -> list[str]:
    """How sure a paired check is."""
    whole = queries.share_base(check)
    facts = []
    if check.interval:
        ends = [f"{100 * end / whole:+.1f}%" if whole else signed(end) for end in check.interval]
        if check.base:
            ends = [percent(100 * end / check.base) for end in check.interval]
        facts.append(f"95% interval {' to '.join(ends)}")
    if check.p is not None:
        threshold = "" if check.alpha is None else f" (threshold {check.alpha:.2g})"
        facts.append(f"p = {check.p:.2g}{threshold}")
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
    """The verdict, what it means, and what it does not cover."""
    said = ". ".join(filter(None, [meaning(outcome), not_tested(outcome)]))
    return f"{outcome.verdict.upper()}: {said}"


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
    checks = queries.all_checks(outcome)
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
    pooled = len(queries.blocking(outcome.checks))
    return f"{cells}; {count(pooled, 'pooled check')} did not pass" if pooled else cells


def waivers(outcome: RunOutcome) -> list[str]:
    """Each waiver in force, with the cells that it covers."""
    waived = {cell.id: cell.waiver for cell in outcome.cells if cell.waiver}
    covered = grouped(waived, waived.get)
    return [f"Waived in {some(cells)}: {reason}" for reason, cells in covered.items()]


def warnings(outcome: RunOutcome) -> list[str]:
    raised = [(cell.id, text) for cell in outcome.cells for text in cell.warnings]
    of_cells = {text for _, text in raised}
    own = [text for text in dict.fromkeys(outcome.warnings) if text not in of_cells]
    return own + said_once(raised)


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
