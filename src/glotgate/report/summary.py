"""summary.md: the short form, for a pull request or a job summary."""

import os

from glotgate.report import advice, phrasing, tables
from glotgate.report.advice import Commands
from glotgate.report.alerts import ci_link
from glotgate.report.folder import MARK
from glotgate.report.history import Drift
from glotgate.report.tables import markdown
from glotgate.verdict.outcomes import Check, RunOutcome

# A GitHub comment holds 65,536 characters.
MOST_CHARACTERS = 60_000
MOST_ROWS = 15
MOST_BENCHMARKS = 40


def render(outcome: RunOutcome, drift: Drift, commands: Commands | None) -> str:
    cells = phrasing.troubled(outcome)
    pooled = phrasing.blocking(outcome.checks)
    causes = [f"{cell.id}: {phrasing.cause(cell)}" for cell in cells]
    sections = {
        "Why": _bullets(outcome.reasons),
        "Waivers": _bullets(phrasing.waivers(outcome)),
        "Cells that did not pass": _bullets(causes),
        "Pooled checks that did not pass": _pooled(pooled),
        "What to do next": _steps(advice.next_steps(outcome, commands)),
        "Scores": _scores(outcome),
        "Differs from the golden's run": _bullets(phrasing.differences(outcome)),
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
    return f"{text}\n`report.html` has every cell and the items that lost most{where}.\n"


def _opening(outcome: RunOutcome) -> list[str]:
    lines = [MARK, f"## glotgate {outcome.verdict.upper()}: {phrasing.headline(outcome)}", ""]
    if outcome.notice:
        lines += [f"> {markdown(outcome.notice)}", ""]
    model = f"Model {outcome.model.name}, suite" if outcome.model else "Suite"
    against = outcome.golden_model and not outcome.recording and outcome.golden_model.name
    golden = f", against the golden of {against}" if against else ""
    return [*lines, f"{markdown(f'{model} {outcome.suite}{golden}')}. {phrasing.tally(outcome)}."]


def _pooled(checks: list[Check]) -> list[str]:
    note = ["", phrasing.WIDE_INTERVAL] if any(map(phrasing.has_wide_interval, checks)) else []
    return _table(tables.of_checks(checks), MOST_ROWS) + note


def _steps(steps: list[advice.Step]) -> list[str]:
    lines = []
    for number, step in enumerate(steps, start=1):
        lines.append(f"{number}. {markdown(step.text)}")
        # One indented line is code whatever it holds, where a fence could be closed from within.
        lines += ["", f"       {phrasing.printable(step.command)}", ""] if step.command else []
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
    shown = tables.Table(table.header, table.rows[:most])
    return shown.as_markdown() + _rest(len(table.rows) - most)


def _rest(hidden: int) -> list[str]:
    return ["", f"And {hidden:,} more."] if hidden > 0 else []
