import socket
import subprocess
import sys

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint import rate_limit
from glotgate.models.interface import SimilarityRequest
from tests.models.endpoint.asking import ask, choose, write
from tests.support.fake_server import FakeServer, Reply, refusal


def test_outputs_are_cached_only_under_a_named_identity(connect):
    unnamed = connect().info
    assert unnamed.identity == {"backend": "endpoint", "served_name": "fake"}
    assert unnamed.cache_key is None

    named = connect(identity="run-7").info
    assert named.identity == {**unnamed.identity, "weights": "run-7"}
    assert named.cache_key not in (None, connect(identity="run-8").info.cache_key)
    with FakeServer() as moved:
        assert connect(endpoint=moved.url, identity="run-7").info == named
        moved.window = 99
        assert connect(endpoint=moved.url, identity="run-7").info.cache_key != named.cache_key


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("org/Kiboko-7B-Instruct-GPTQ-Int4", "GPTQ+INT4"),
        ("kiboko.Q4_K_M.gguf", "Q4_K_M"),
        ("kiboko:7b-iq3_xxs", "IQ3_XXS"),
        ("Kiboko-FP8-dynamic", "FP8"),
        ("/runs/awq/kiboko-8b-q1_2026-point8", None),
    ],
)
def test_a_name_may_state_a_quantisation(server, connect, name, stated):
    server.name = name
    assert connect().info.identity.get("quantization") == stated


def test_a_model_served_under_its_path_goes_by_its_folders_name(server, connect):
    server.name = "/home/me/checkpoints/step-900/"
    info = connect().info
    assert (info.name, info.identity["served_name"]) == ("step-900", "step-900")


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions ", "/v1?api-version=1"])
def test_a_url_as_users_type_it(server, connect, path):
    assert write(connect(endpoint=server.url.removesuffix("/v1") + path)).output == " ok"


def test_a_wrong_path_is_named_as_a_cause(server, connect):
    with pytest.raises(GlotgateError, match=r"404.*ends in /v1"):
        connect(endpoint=server.url.replace("/v1", "/api"))


def test_a_server_that_is_not_running(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(GlotgateError, match=r"cannot be reached.*is running\.$"):
            connect(endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}/v1")


def test_a_server_that_is_still_loading_is_waited_for(server, connect):
    replies = [refusal(503, "Loading model")] * 3
    server.intercept = lambda call: replies.pop() if replies else None
    assert connect().info.runtime["scores_choices"] == "yes"


def test_a_mistyped_name_gets_the_served_one(connect):
    with pytest.raises(GlotgateError, match=r"Unknown model 'faek'\. Did you mean fake"):
        connect(name="faek")


def test_a_server_that_answers_to_every_name_must_list_this_one(server, connect):
    server.intercept = lambda call: call.body.update(model="fake")
    with pytest.raises(GlotgateError, match="Unknown model 'other'"):
        connect(name="other")


@pytest.mark.parametrize(
    "listing",
    [
        Reply(body={"data": [{"id": "models/fake-2026"}]}),
        Reply(body=[{"id": "fake"}]),
        Reply(body={"data": None}),
        refusal(403, "This key may not list models"),
    ],
)
def test_a_name_that_is_served_need_not_be_listed(server, connect, listing):
    server.intercept = lambda call: listing if call.path == "/v1/models" else None
    assert write(connect()).output == " ok"


def test_a_chat_only_api(server, connect):
    missing = refusal(404, "This is a chat model")
    server.intercept = lambda call: missing if call.path == "/v1/completions" else None
    backend = connect()
    assert (backend.info.capabilities, backend.info.tuned_for_chat) == (set(), True)
    assert write(backend, chat=True).output == " ok"
    with pytest.raises(GlotgateError, match=r"This is a chat model.*try --chat"):
        write(backend)
    with pytest.raises(GlotgateError, match=r"no completions route.*--answers generated"):
        choose(backend)


@pytest.mark.parametrize(
    ("reply", "tuned"),
    [
        ("OK.", True),
        ("<think>" + "so " * 400 + "</think>Sawa", True),
        ("so " * 400 + "</think>Sawa", True),
        ("<think>" + "so " * 2000, True),
        ("", False),
        ("The next day " * 100, False),
        ("on " * 2000, False),
    ],
    ids=["brief", "thought", "opened thought", "long thought", "silent", "document", "endless"],
)
def test_a_model_is_tuned_for_chat_if_it_ends_a_trivial_turn(server, connect, reply, tuned):
    server.chats, server.write = True, lambda prompt: reply
    assert connect().info.tuned_for_chat is tuned


@pytest.mark.parametrize(("status", "warnings"), [(400, 0), (404, 0), (501, 0), (500, 1)])
def test_a_server_whose_chats_fail_counts_as_a_base_model(server, connect, status, warnings):
    server.chats = True
    server.intercept = lambda call: refusal(status) if "messages" in call.body else None
    info = connect().info
    assert (info.tuned_for_chat, len(info.warnings)) == (False, warnings)


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("probe", ["messages", "echo"])
def test_a_busy_server_is_not_taken_for_one_that_can_do_less(
    server, connect, monkeypatch, probe, status
):
    monkeypatch.setattr(rate_limit, "BUDGET_SECONDS", 0.002)
    server.chats = True
    server.intercept = lambda call: refusal(status) if probe in call.body else None
    with pytest.raises(GlotgateError, match=f"answered {status}.*Gave up"):
        connect()


def test_a_model_with_no_chat_template(server, connect):
    missing = refusal(400, "No chat template")
    server.intercept = lambda call: missing if "messages" in call.body else None
    with pytest.raises(GlotgateError, match=r"No chat template.*try --no-chat"):
        write(connect(), chat=True)


def test_a_server_is_no_encoder(connect):
    with pytest.raises(GlotgateError, match="BERTScore"):
        ask(connect(), [SimilarityRequest("a", "b", 1)])


def test_importing_is_light():
    check = "import sys, glotgate.models.endpoint.backend; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert "glotgate.models.endpoint.client" in modules
    assert not {"torch", "transformers", "httpx"} & set(modules)


def test_an_unlisted_name_does_not_hide_why_the_server_refused(server, connect):
    server.intercept = lambda call: refusal(400, "The runner has died") if call.body else None
    with pytest.raises(GlotgateError, match=r"(?s)Unknown model 'alias'.*The runner has died"):
        connect(name="alias")
