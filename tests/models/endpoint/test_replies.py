"""A failed request is retried a bounded number of times, and never becomes an answer."""

import gzip
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint import client
from glotgate.models.endpoint.failures import seconds_to_wait
from tests.models.endpoint.asking import write
from tests.support.fake_server import DROP, NULL_CONTENT, Reply, refusal


def finished(reason):
    return Reply(body={"choices": [{"text": "", "finish_reason": reason}]})


PASSING_FAULTS = {
    "null content": (NULL_CONTENT, "content is null"),
    "null at the budget": (
        Reply(body={"choices": [{"text": None, "finish_reason": "length"}]}),
        "content is null",
    ),
    "408": (refusal(408, "Too slow", retry_after=None), "408 .*“Too slow"),
    "500": (refusal(500, "CUDA error", retry_after="soon"), "500 .*“CUDA error"),
    "502 from a proxy": (Reply(502, b"<h1>Bad\n\x1b[1mGateway</h1>"), r"Bad \[1mGateway"),
    "dropped": (DROP, "dropped the connection"),
    "half a reply": (
        Reply(body=b'{"choi', headers={"Content-Length": 99, "Connection": "close"}),
        "dropped the connection",
    ),
    "not JSON": (Reply(body=b"<html>"), "Invalid JSON"),
    "deeply nested": (Reply(body=b"[" * 100_000), "Invalid JSON"),
    "no choices": (Reply(body={"choices": []}), "content is null"),
    "an error under 200": (refusal(200, "Provider is down"), "Provider is down"),
    "aborted": (finished("abort"), "broken off"),
    "filtered": (finished("content_filter"), "content_filter"),
}
each_fault = pytest.mark.parametrize(
    ("fault", "message"), PASSING_FAULTS.values(), ids=PASSING_FAULTS
)


@each_fault
def test_a_fault_is_retried_until_it_passes_or_the_attempts_run_out(
    server, connect, fault, message
):
    backend = connect()
    server.faults += [fault] * (client.ATTEMPTS - 1)
    assert write(backend).output == " ok"

    server.calls.clear()
    server.intercept = lambda call: fault
    with pytest.raises(GlotgateError, match=f"{message}.*Gave up after 6 attempts"):
        write(backend)
    assert len(server.calls) == client.ATTEMPTS


@pytest.mark.parametrize(
    "reply",
    [
        refusal(400, "No such thing"),
        Reply(404, {"object": "error", "message": "No such thing"}),
        Reply(422, {"detail": "No such thing"}),
        Reply(402, {"error": "No such thing"}),
        Reply(307, b"No such thing", {"Location": "/v1/completions"}),
        Reply(500, {"error": {"message": "1 validation error: No such thing"}}),
    ],
)
def test_a_refusal_fails_at_once_with_the_servers_message(server, connect, reply):
    backend = connect()
    server.faults.append(reply)
    with pytest.raises(GlotgateError, match=rf"answered {reply.status} at .*No such thing”\."):
        write(backend)
    assert len(server.calls) == 1


def test_an_empty_output_is_an_answer(server, connect):
    server.write = lambda prompt: ""
    assert write(connect(), stop=("\n",)).output == ""


def test_the_retry_comes_no_sooner_than_the_server_asks(server, connect):
    backend = connect()
    server.faults.append(refusal(503, retry_after="0.3"))
    start = time.monotonic()
    write(backend)
    assert time.monotonic() - start >= 0.3


def test_retry_after_is_seconds_or_a_date():
    in_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    assert seconds_to_wait("7") == 7
    assert 30 < seconds_to_wait(in_a_minute) <= 60
    assert seconds_to_wait("Sun Nov  6 08:49:37 1994") == 0
    assert [seconds_to_wait(text) for text in ("-1", "nan", "", None)] == [None] * 4


@pytest.mark.parametrize("retry_after", ["86400", "Fri, 31 Dec 2999 23:59:59 GMT"])
@pytest.mark.parametrize("status", [429, 503])
def test_a_wait_past_the_limit_is_an_error_at_once(server, connect, status, retry_after):
    backend = connect()
    server.faults.append(refusal(status, retry_after=retry_after))
    with pytest.raises(GlotgateError, match=r"asks for a wait of \d+ seconds"):
        write(backend)
    assert len(server.calls) == 1


def test_a_silent_server_times_out(server, connect):
    backend, released = connect(timeout_seconds=0.75), threading.Event()
    server.intercept = lambda call: released.wait(60) and DROP
    with pytest.raises(GlotgateError, match=r"within 0.75 seconds.*--request-timeout.* 2 attempts"):
        write(backend)
    released.set()


@pytest.mark.parametrize("compressed", [False, True])
def test_a_reply_past_the_size_limit_is_refused(server, connect, compressed):
    backend, body = connect(), b" " * (client.LARGEST_REPLY_BYTES + 1)
    packed = Reply(body=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"})
    server.faults.append(packed if compressed else Reply(body=body))
    with pytest.raises(GlotgateError, match="more than 32 MiB"):
        write(backend)


def test_a_long_message_is_shortened(server, connect):
    backend = connect()
    server.faults.append(refusal(400, "word " * 10_000))
    with pytest.raises(GlotgateError, match="word word") as caught:
        write(backend)
    assert len(str(caught.value)) < 700


def test_an_unusable_reply_is_not_quoted(server, connect):
    backend = connect()
    message = {"content": None, "reasoning": "The record names Amina"}
    server.intercept = lambda call: Reply(body={"choices": [{"message": message}]})
    with pytest.raises(GlotgateError, match="content is null") as caught:
        write(backend)
    assert "Amina" not in str(caught.value)
