"""summary.md: the short form, for a pull request or a job summary."""

import os

from glotgate.report import advice, causes, formats, loss, page, phrasing, queries, tables
from glotgate.report.advice import Commands
from glotgate.report.alerts import ci_link
from glotgate.report.folder import MARK
from glotgate.report.history import Drift
from glotgate.report.tables import markdown
from glotgate.verdict.outcomes import RunOutcome

# A GitHub comment holds 65,536 characters.
MOST_CHARACTERS = 60_000
MOST_ROWS = 15
MOST_BENCHMARKS = 40


def render(outcome: RunOutcome, drift: Drift, commands: Commands | None) -> str:
    sections = {
        "Loss by language": _losses(outcome),
        "Waivers": _bullets(phrasing.waivers(outcome)),
        "Checks that did not pass": _bullets(phrasing.findings(outcome)),
        "What to do next": _steps(advice.next_steps(outcome, commands)),
        "Scores": _scores(outcome),
        "Differs from the golden's run": _bullets(queries.differences(outcome)),
        "Distance from the pinned golden": _pinned(drift),
        "Warnings": _bullets([*phrasing.warnings(outcome), *drift.warnings]),
    }
    text = "\n".join(_opening(outcome)) + "\n"
    for title, lines in sections.items():
        section = "\n".join(["", f"### {title}", "", *lines, ""])
        if lines and len(text) + len(section) <= MOST_CHARACTERS:
            text += section
    link = ci_link(os.environ)
    where = f", among the artifacts of <{link}>" if link else ""
    items = " and the items behind each failure" if page.shows_items(outcome) else ""
    return f"{text}\n`report.html` has every cell{items}{where}.\n" if outcome.cells else text


def _opening(outcome: RunOutcome) -> list[str]:
    lines = [MARK, f"## glotgate {markdown(phrasing.headline(outcome))}"]
    said = [line.removeprefix("- ") for text in causes.of(outcome) for line in text.splitlines()]
    model = f"Model {outcome.model.name}, suite" if outcome.model else "Suite"
    against = outcome.golden_model and not outcome.recording and outcome.golden_model.name
    golden = f", against the golden of {against}" if against else ""
    facts = [f"{model} {outcome.suite}{golden}.", f"{phrasing.tally(outcome)}."]
    paragraphs = [
        [f"**Cause:** {markdown(text)}" for text in said[:1]],
        _bullets(said[1:]),
        [f"> {markdown(outcome.notice)}"] if outcome.notice else [],
        [" ".join(map(markdown, [*facts, *phrasing.how_gated(outcome)]))],
    ]
    return lines + [line for each in paragraphs if each for line in ["", *each]]


def _losses(outcome: RunOutcome) -> list[str]:
    table = _table(loss.table(outcome), MOST_ROWS)
    notes = [line for text in loss.notes(outcome) for line in ("", markdown(text))]
    return table + notes if table else []


def _steps(steps: list[advice.Step]) -> list[str]:
    lines = []
    for number, step in enumerate(steps, start=1):
        lines.append(f"{number}. {markdown(step.text)}")
        # One indented line is code whatever it holds, where a fence could be closed from within.
        lines += ["", f"       {formats.printable(step.command)}", ""] if step.command else []
    return lines


def _scores(outcome: RunOutcome) -> list[str]:
    if len(outcome.cells) <= MOST_ROWS:
        return tables.of_cells(outcome.cells).as_markdown()
    return _table(tables.of_benchmarks(outcome.cells), MOST_BENCHMARKS)


def _pinned(drift: Drift) -> list[str]:
    return _table(drift.pinned.averages_table("benchmark"), MOST_ROWS) if drift.pinned else []


def _bullets(texts: list[str]) -> list[str]:
    lines = [f"- {markdown(text)}" for text in texts[:MOST_ROWS]]
    return lines + _rest(len(texts) - MOST_ROWS)


def _table(table: tables.Table, most: int) -> list[str]:
    return table.first(most).as_markdown() + _rest(len(table.rows) - most)


def _rest(hidden: int) -> list[str]:
    return ["", f"And {hidden:,} more."] if hidden > 0 else []
