"""Outcomes as pytest reports, which xdist carries and JUnit records."""

import base64
import pickle
from collections.abc import Sequence
from typing import Literal, NamedTuple

import pytest

from glotgate.report import formats, phrasing
from glotgate.verdict.cell import Judgement
from glotgate.verdict.decision import CellError
from glotgate.verdict.outcomes import RunOutcome, Verdict

RELEASE_GATE = "glotgate::release_gate"


class Ending(NamedTuple):
    """How one test of a cell ended."""

    cell_id: str
    judgement: Judgement | None
    error: CellError | None


def attach(report: pytest.TestReport, ending: Ending) -> None:
    # xdist carries a report's attributes, if they are of built-in types.
    vars(report)["glotgate"] = base64.b64encode(pickle.dumps(ending)).decode()


def has_ending(report: pytest.TestReport) -> bool:
    return "glotgate" in vars(report)


def ending_of(report: pytest.TestReport) -> Ending:
    ending: Ending = pickle.loads(base64.b64decode(vars(report)["glotgate"]))
    return ending


def mark_failed(report: pytest.TestReport, verdict: Verdict, lines: Sequence[str] | None) -> None:
    """A worse model is a failure, and missing evidence an error. pytest tells them by phase."""
    report.outcome = "failed"
    if lines is not None:
        report.longrepr = "\n".join(lines)
        vars(report)["glotgate_explained"] = True
    if verdict == "incomplete" and report.when == "call":
        report.when = "setup"


def is_explained(report: pytest.TestReport) -> bool:
    """Whether the gate wrote its text, which the closing section then covers."""
    return "glotgate_explained" in vars(report)


def emit_release_gate(session: pytest.Session, outcome: RunOutcome, lines: Sequence[str]) -> None:
    """Report a last test that has the run's verdict, and so sets the exit status.

    `lines` are the closing ones. JUnit viewers show a first line, so the verdict moves there.
    """
    hook = session.config.hook
    location = ("glotgate", None, "release_gate")
    properties = [("verdict", outcome.verdict), ("partial", str(outcome.partial).lower())]
    properties += [("notice", outcome.notice)] if outcome.notice else []
    properties += [("waiver", formats.printable(line)) for line in phrasing.waivers(outcome)]
    phases: list[Literal["setup", "call", "teardown"]] = ["setup", "call", "teardown"]

    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=RELEASE_GATE, location=location)
    for when in phases:
        report = pytest.TestReport(
            RELEASE_GATE, location, {}, "passed", None, when, user_properties=properties
        )
        if when == "call" and outcome.verdict != "pass":
            mark_failed(report, outcome.verdict, [lines[-1], *lines[:-1]])
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=RELEASE_GATE, location=location)
