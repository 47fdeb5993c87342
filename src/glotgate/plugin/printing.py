"""The end of pytest's output, which tells each failure once."""

from collections.abc import Generator, Sequence

import pytest

from glotgate.plugin import reports
from glotgate.verdict.outcomes import Verdict


class ClosingSection:
    """It stands in for pytest's own account of the tests that the gate has explained."""

    def __init__(self, verdict: Verdict, lines: Sequence[str]) -> None:
        self._passed, self._lines = verdict == "pass", lines

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        """After pytest's own summary, so that the verdict comes last."""
        stats = terminalreporter.stats
        counted = {name: listed for name, listed in stats.items() if name in ("failed", "error")}
        for name, listed in counted.items():
            stats[name] = [report for report in listed if not reports.is_explained(report)]
        try:
            yield
        finally:
            stats.update(counted)
        terminalreporter.section("glotgate")
        *body, verdict = self._lines
        for line in body:
            terminalreporter.line(line)
        terminalreporter.line(verdict, bold=True, green=self._passed, red=not self._passed)
