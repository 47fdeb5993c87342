"""What hosted APIs do and open servers do not: hidden thoughts, and limits for each minute."""

import asyncio

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint import rate_limit
from glotgate.models.endpoint.failures import RateLimitedError
from glotgate.models.interface import Decoding, Prompt, TextRequest
from tests.models.endpoint.asking import ask, write
from tests.support.fake_server import Reply, refusal

THOUGHT_TOKENS = 700


def reasoning_api(server, budget_field, *, takes_temperature=False):
    """Chats alone, after a thought that is counted and never shown."""
    known = {"model", "messages", "seed", budget_field}
    known |= {"temperature"} if takes_temperature else set()

    def intercept(call):
        if not call.body:
            return None
        if "messages" not in call.body:
            return refusal(404, "This is a chat model")
        if unknown := sorted(set(call.body) - known):
            return refusal(400, f"Unsupported parameter: {unknown}")
        budget = call.body[budget_field]
        if budget < 32 and not takes_temperature:
            return refusal(400, "The output limit was reached before the message was finished")
        thought = min(budget, THOUGHT_TOKENS)
        text, reason = (server.write(call.prompt), "stop") if thought < budget else ("", "length")
        usage = {"prompt_tokens": 9, "completion_tokens": thought + len(text.split())}
        usage["completion_tokens_details"] = {"reasoning_tokens": thought}
        choice = {"message": {"content": text}, "finish_reason": reason}
        return Reply(body={"choices": [choice], "usage": usage})

    return intercept


@pytest.mark.parametrize("budget_field", ["max_tokens", "max_completion_tokens"])
def test_a_model_that_takes_no_temperature_answers_and_the_user_is_told(
    server, connect, budget_field
):
    server.intercept = reasoning_api(server, budget_field)
    backend = connect()
    answer = write(backend, chat=True, max_new_tokens=64, stop=("\n",))
    assert (answer.output, answer.cut_off) == ("ok", False)
    assert backend.info.runtime["dialect"] == "own-sampling"
    assert "takes no temperature" in backend.info.warnings[0]


def test_a_hidden_thought_gets_room_unless_the_budget_has_it(server, connect):
    server.intercept = reasoning_api(server, "max_tokens", takes_temperature=True)
    backend = connect()
    assert (write(backend, chat=True).output, backend.info.warnings) == ("ok", ())
    write(backend, chat=True, max_new_tokens=4096)
    assert server.calls[-1].body.items() >= {"max_tokens": 4096, "temperature": 0}.items()


@pytest.fixture
def slept(monkeypatch):
    """The seconds of each pause, which passes at once."""
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)
        await asyncio.sleep(0)

    monkeypatch.setattr(rate_limit, "sleep", sleep)
    monkeypatch.setattr(rate_limit, "FIRST_PAUSE_SECONDS", 1.0)
    return pauses


@pytest.mark.parametrize("retry_after", [None, "0", "20"])
def test_a_limit_for_each_minute_is_waited_out_however_long_the_run(
    server, connect, slept, retry_after
):
    backend, answered_in = connect(concurrency=1), set()

    def one_a_minute(call):
        if (minute := sum(slept) // 60) in answered_in:
            return refusal(429, "Slow down", retry_after)
        return answered_in.add(minute)

    server.intercept = one_a_minute
    answers = ask(backend, [TextRequest(Prompt(str(n)), Decoding()) for n in range(14)])
    assert [each.output for each in answers] == [" ok"] * 14
    assert sum(slept) > rate_limit.BUDGET_SECONDS
    assert slept[0] >= float(retry_after or 0)


def test_a_limit_that_never_lifts_ends_the_run_after_ten_minutes(server, connect, slept):
    backend = connect()
    server.intercept = lambda call: refusal(429, "Slow down")
    with pytest.raises(GlotgateError, match=r"Slow down.*10 minutes.*--concurrency"):
        write(backend)
    assert 600 <= sum(slept) < 720
    assert len(server.calls) < 25
    assert len(set(slept)) == len(slept)


def test_no_request_is_sent_while_another_waits(monkeypatch):
    async def scenario():
        limit, lifted, sent = rate_limit.RateLimit(), asyncio.Event(), []
        monkeypatch.setattr(rate_limit, "sleep", lambda seconds: lifted.wait())

        async def send():
            sent.append(lifted.is_set())
            if not lifted.is_set():
                raise RateLimitedError("Slow down")

        requests = asyncio.gather(*(limit.wait_out(send) for _ in range(4)))
        await asyncio.sleep(0)
        lifted.set()
        await requests
        return sent

    assert asyncio.run(scenario()) == [False, True, True, True, True]


def test_an_account_with_no_credit_is_not_waited_for(server, connect):
    backend = connect()
    error = {"message": "Check your billing", "code": "insufficient_quota"}
    server.faults.append(Reply(429, {"error": error}))
    with pytest.raises(GlotgateError, match="Check your billing"):
        write(backend)
    assert len(server.calls) == 1
