import json
import logging
import socket
import subprocess
import sys
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import pytest
from aiosmtpd.controller import Controller

from glotgate.errors import GlotgateError
from glotgate.report import alerts
from tests.report.outcomes import DARIJA, cell, check, failing, run, thousand_cells

SECRET = "hunter2token"


@pytest.fixture
def webhook():
    """A server's URL and the messages that it got. It refuses a path that says so."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403 if "refuse" in self.path else 200)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/{SECRET}", received
        server.shutdown()


def test_a_failure_sends_one_alert_with_scores_and_the_link(webhook, monkeypatch):
    url, received = webhook
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.com")
    monkeypatch.setenv("GITHUB_REPOSITORY", "lab/model")
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    pooled = [check("flores200", 40, 38, "fail", kind="benchmark")]

    assert alerts.notify(run(failing(), cell("sib200/yor_Latn"), checks=pooled), [url, url]) == []

    [alert] = received
    assert (alert["title"], alert["type"]) == ("glotgate FAIL: new on suite darija", "failure")
    assert "flores200/eng_Latn-ary_Arab: chrf 40.00 -> 31.50" in alert["message"]
    assert "flores200, pooled: chrf 40.00 -> 38.00" in alert["message"]
    assert "https://github.com/lab/model/actions/runs/7" in alert["message"]
    assert DARIJA.new_output not in alert["message"]


def test_incomplete_is_told_apart_and_a_pass_sends_nothing(webhook):
    url, received = webhook
    alerts.notify(run(cell()), [url])
    alerts.notify(run(verdict="incomplete", reasons=["The engine died."]), [url])

    [alert] = received
    assert alert["title"].startswith("glotgate INCOMPLETE")
    assert "The engine died." in alert["message"]


def test_an_alert_names_the_worst_few_of_many_cells():
    outcome = run(*thousand_cells(), failing("last/yor_Latn", 2.0))
    lines = alerts.body(outcome, {"CI_JOB_URL": "https://gitlab.com/lab/-/jobs/9"}).splitlines()

    assert "(last/yor_Latn)" in lines[0]
    assert "- and 996 more" in lines
    assert lines[-1] == "CI run: https://gitlab.com/lab/-/jobs/9"


def test_mail_arrives():
    mails = []

    class Inbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(Inbox(), hostname="127.0.0.1", port=port, ready_timeout=30)
    server.start()
    try:
        url = f"mailto://127.0.0.1:{port}?from=ci@example.com&to=team@example.com"
        assert alerts.notify(run(failing()), [url]) == []
    finally:
        server.stop()

    [mail] = mails
    assert mail["Subject"] == "glotgate FAIL: new on suite darija"
    assert "40.00 -> 31.50" in mail.get_body(("plain",)).get_content()


def test_a_refused_delivery_is_reported_without_its_url(webhook, caplog):
    url, received = webhook
    caplog.set_level(logging.INFO)

    [problem] = alerts.notify(run(failing()), [f"{url}/refuse {url}"])

    assert len(received) == 2
    assert "was not delivered" in problem
    assert SECRET not in problem + caplog.text


def test_a_server_that_never_answers_does_not_hold_the_process():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"json://127.0.0.1:{silent.getsockname()[1]}/{SECRET}?rto=600"
        script = (
            "from glotgate.report import alerts; from tests.report.outcomes import *;"
            f"print(*alerts.notify(run(failing()), [{url!r}], 0.3))"
        )
        root = Path(__file__).parents[2]
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=60
        )

    assert "got no answer in 0.3 seconds" in done.stdout
    assert SECRET not in done.stdout + done.stderr


@pytest.mark.parametrize("url", [f"nosuch://{SECRET}", SECRET, f"https://127.0.0.1/{SECRET}"])
def test_an_unusable_target_is_refused_without_repeating_it(url, webhook):
    with pytest.raises(GlotgateError, match="Alert target 2") as raised:
        alerts.check_targets([webhook[0], url])

    assert SECRET not in str(raised.value)
    assert not webhook[1]


def test_a_target_that_cannot_be_used_keeps_no_alert_from_the_others(webhook):
    url, received = webhook
    [problem] = alerts.notify(run(failing()), [f"nonsense-{SECRET}", url])
    assert (SECRET in problem, len(received)) == (False, 1)
