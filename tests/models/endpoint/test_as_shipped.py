"""What a server's users get: its own decoding, and its stream."""

import pytest

from glotgate.errors import GlotgateError
from tests.models.endpoint.asking import write
from tests.support.fake_server import event_stream, refusal

HINDI = "नमस्ते\u2028दुनिया"


def in_fours(text, errors):
    """Decodes each few bytes by themselves, as a careless server does with each token."""
    data = text.encode()
    return [data[at : at + 4].decode(errors=errors) for at in range(0, len(data), 4)]


@pytest.mark.parametrize("owner", ["vllm", "llamacpp", "someone"])
def test_no_sampling_setting_is_sent_but_the_seed(server, connect, owner):
    server.listing = {"owned_by": owner}
    write(connect(), chat=True, as_shipped=True, seed=7, temperature=0.5)
    sent = server.calls[-1].body
    others = {"model", "messages", "max_tokens", "stream", "stream_options", "skip_special_tokens"}
    others.add("chat_template_kwargs")
    assert {name: sent[name] for name in sent.keys() - others} == {"seed": 7}


@pytest.mark.parametrize("as_shipped", [False, True])
def test_characters_that_only_the_stream_breaks_are_in_the_output(server, connect, as_shipped):
    server.write = lambda prompt: HINDI
    backend = connect()
    assert write(backend, chat=True, as_shipped=as_shipped).output == HINDI
    for errors in ("replace", "surrogateescape"):
        server.stream = lambda text, errors=errors: in_fours(text, errors)
        assert "\ufffd" in write(backend, chat=True, as_shipped=as_shipped).output
    assert write(backend).output == HINDI


@pytest.mark.parametrize(
    ("refused", "streamed"), [("stream_options", [False, True]), ("stream", [False, False])]
)
def test_a_stream_without_counts_is_read_only_as_shipped(server, connect, refused, streamed):
    server.intercept = lambda call: refusal(400) if refused in call.body else None
    server.stream = lambda text: ["streamed"]
    backend = connect()
    outputs = [write(backend, chat=True, as_shipped=each).output for each in (False, True)]
    assert [output == "streamed" for output in outputs] == streamed


@pytest.mark.parametrize(
    ("last", "message"),
    [("[DONE]", "broken off"), ({"error": {"message": "Out of memory"}}, "Out of memory")],
)
def test_half_a_stream_is_no_answer(server, connect, last, message):
    half = event_stream({"choices": [{"delta": {"content": "Half"}}]}, last)
    server.intercept = lambda call: half if call.body.get("stream") else None
    backend = connect()
    assert write(backend, chat=True).output == " ok"
    with pytest.raises(GlotgateError, match=f"{message}.*Gave up"):
        write(backend, chat=True, as_shipped=True)
