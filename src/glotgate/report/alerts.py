"""One alert for a run that did not pass, through Apprise. A target's URL is a secret."""

import logging
import os
import re
import time
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

from glotgate.errors import GlotgateError
from glotgate.report import advice, causes, formats, phrasing
from glotgate.verdict.outcomes import RunOutcome

if TYPE_CHECKING:
    from apprise import Apprise

DEADLINE_SECONDS = 30.0
WORST_ROWS = 5
LINE_WIDTH = 400


def all_targets(given: Iterable[str] | None) -> list[str]:
    """Those of `--notify`, and those of the environment."""
    return [url for url in (*(given or ()), *os.environ.get("GLOTGATE_NOTIFY", "").split()) if url]


def check_targets(urls: Iterable[str]) -> None:
    """Refuse a URL that Apprise cannot use, before the run and without repeating it."""
    for position, url in enumerate(urls, 1):
        if _targets(url) is None:
            raise GlotgateError(_unusable(position))


def notify(
    outcome: RunOutcome, urls: Iterable[str], deadline_seconds: float = DEADLINE_SECONDS
) -> list[str]:
    """Send the alert to every target at once, and say which did not get it."""
    if outcome.verdict == "pass":
        return []
    problems: list[str] = []
    deliveries: list[_Delivery] = []
    for position, url in enumerate(dict.fromkeys(urls), 1):
        if (targets := _targets(url)) is None:
            problems.append(_unusable(position))
        else:
            deliveries += [_Delivery(target, outcome) for target in targets]
    deadline = time.monotonic() + deadline_seconds
    for delivery in deliveries:
        delivery.start()
    for position, delivery in enumerate(deliveries, 1):
        delivery.join(max(0.0, deadline - time.monotonic()))
        target = f"The alert to target {position} ({delivery.service})"
        if delivery.is_alive():
            problems.append(f"{target} got no answer in {deadline_seconds:g} seconds.")
        elif not delivery.delivered:
            problems.append(f"{target} was not delivered. Try its URL with `apprise -vv -b test`.")
    return problems


def body(outcome: RunOutcome, environment: Mapping[str, str] = os.environ) -> str:
    """Causes and scores. It holds no item's text, since a channel has many readers."""
    said = causes.of(outcome)
    lines = [
        *_rows(said[:1], ""),
        *_rows(said[1:]),
        f"{phrasing.headline(outcome)}.",
        f"{phrasing.tally(outcome)}.",
        *_rows(phrasing.findings(outcome)),
        *_rows(phrasing.waivers(outcome)),
        *_rows([step.text for step in advice.remedies(outcome)], "Next: "),
        *(outcome.notice or "").splitlines(),
    ]
    if link := ci_link(environment):
        lines.append(f"CI run: {link}")
    # It is sent as plain text.
    return re.sub(formats.CODE, r"“\1”", "\n".join(map(formats.printable, lines)))


def _rows(texts: list[str], mark: str = "- ") -> list[str]:
    shown = [formats.shorten(" ".join(text.split()), LINE_WIDTH) for text in texts[:WORST_ROWS]]
    shown += [f"and {len(texts) - WORST_ROWS:,} more"] if texts[WORST_ROWS:] else []
    return [mark + text for text in shown]


def ci_link(environment: Mapping[str, str]) -> str | None:
    github = [environment.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    if all(github):
        return "{}/{}/actions/runs/{}".format(*github)
    return environment.get("CI_JOB_URL") or environment.get("CI_PIPELINE_URL")


class _Delivery(Thread):
    """A daemon, so that a server that never answers cannot keep the process alive."""

    def __init__(self, target: "Apprise", outcome: RunOutcome) -> None:
        super().__init__(daemon=True)
        self.target, self.outcome = target, outcome
        self.service = str(target[0].service_name)
        self.delivered = False

    def run(self) -> None:
        outcome = self.outcome
        kind = "failure" if outcome.verdict == "fail" else "warning"
        model = f"{outcome.model.name} on " if outcome.model else ""
        title = formats.printable(
            f"glotgate {outcome.verdict.upper()}: {model}suite {outcome.suite}"
        )
        with suppress(Exception):  # Its message may hold the URL.
            self.delivered = bool(self.target.notify(body(outcome), title, kind, "text"))


def _targets(urls: str) -> "list[Apprise] | None":
    """A sender for each URL in a string that may hold several; None if any is unusable."""
    from apprise import Apprise, AppriseAsset

    # Apprise's log repeats URLs and servers' replies.
    logging.getLogger("apprise").disabled = True
    # With a timeout of its own, Apprise sends from a thread that Python waits for at exit.
    asset = AppriseAsset(app_id="glotgate", async_mode=False, service_timeout=0)
    every = Apprise(asset=asset)
    # Its plugins import deprecated modules, which pytest would warn of.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return [Apprise(service, asset=asset) for service in every] if every.add(urls) else None


def _unusable(position: int) -> str:
    return (
        f"Alert target {position} (from --notify or GLOTGATE_NOTIFY) is not a URL that Apprise "
        "can use. Examples: slack://TokenA/TokenB/TokenC, mailtos://user:password@example.com, "
        "and jsons://example.com/hook for an HTTPS webhook."
    )
