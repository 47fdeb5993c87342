import math
from contextlib import closing
from itertools import accumulate

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt, Shot
from glotgate.models.spec import ModelSpec
from tests.models.endpoint.asking import ask, choose, editing
from tests.support.fake_server import arbitrary_logprob, refusal

OFFSETS = {
    "characters": lambda tokens: [0, *accumulate(map(len, tokens[:-1]))],
    "bytes": lambda tokens: [0, *accumulate(len(token.encode()) for token in tokens[:-1])],
    "unsupported": lambda tokens: [-1] * len(tokens),
}
REQUESTS = [
    ChoiceRequest(Prompt("Answer:"), ("A", "B")),
    ChoiceRequest(Prompt("Answer: \n"), ("yes", "no")),
    ChoiceRequest(Prompt("ጥያቄ፦ ሰላም", (Shot("واش؟", "آه"),)), ("አዎ", "አይ አይደለም", "🙂")),
    ChoiceRequest(Prompt("Pick"), ("a", "b")),
]


def editing_logprobs(server, edit):
    def edit_body(body, call):
        if "logprobs" in body["choices"][0]:
            edit(body["choices"][0]["logprobs"])

    return editing(server, edit_body)


def keeping(part):
    return lambda logprobs: logprobs.update({name: logprobs[name][part] for name in logprobs})


@pytest.fixture(scope="module")
def merging_model(tmp_path_factory):
    """A real model's echo, and its local answers. ": " and "k a" span the boundary."""
    import torch

    from glotgate.models.local.backend import open_local
    from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

    model, tokenizer = tiny_model(), tiny_tokenizer([(":", "Ġ"), ("Ġ", "a"), ("k", "Ġa")])
    folder = save_checkpoint(tmp_path_factory.mktemp("merging"), model, tokenizer)
    with closing(open_local(ModelSpec(str(folder), devices=("cpu",)))) as local:
        expected = ask(local, REQUESTS)

    def echo(body, call):
        ids = [*tokenizer.encode(call.prompt), 5]
        with torch.no_grad():
            table = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        logprobs = [None, *(table[at, token].item() for at, token in enumerate(ids[1:]))]
        tokens = [tokenizer.decode([token]) for token in ids]
        body["choices"][0]["logprobs"] = {"tokens": tokens, "token_logprobs": logprobs}
        body["usage"] = {"prompt_tokens": len(ids) - 1, "completion_tokens": 1}

    return echo, expected


@pytest.mark.parametrize("offsets", OFFSETS.values(), ids=OFFSETS)
@pytest.mark.parametrize("part_of_a_character", ["\ufffd", ""])
def test_sums_equal_a_local_runs(server, connect, merging_model, offsets, part_of_a_character):
    echo, expected = merging_model

    def echo_with_offsets(body, call):
        echo(body, call)
        logprobs = body["choices"][0]["logprobs"]
        tokens = [token.replace("\ufffd", part_of_a_character) for token in logprobs["tokens"]]
        logprobs.update(tokens=tokens, text_offset=offsets(tokens))

    server.intercept = editing(server, echo_with_offsets)
    for served, local in zip(ask(connect(), REQUESTS), expected, strict=True):
        assert (served.prompt, served.choices) == (local.prompt, local.choices)
        assert served.logprobs == pytest.approx(local.logprobs, abs=0.001)


@pytest.mark.parametrize("part", [slice(None), slice(1, None)], ids=["with BOS", "without"])
def test_only_the_continuation_is_summed(server, connect, part):
    server.intercept = editing_logprobs(server, keeping(part))
    backend = connect()
    assert backend.info.runtime["scores_choices"] == "yes"
    expected = arbitrary_logprob("Answer:", "\n no") + arbitrary_logprob("Answer:\n no", " way")
    assert choose(backend, "Answer:\n", ("yes", "no way")).logprobs[1] == pytest.approx(expected)


def read_one_position_late(logprobs):
    logprobs["top_logprobs"] = [{f"after{token}": -len(token)} for token in logprobs["tokens"]]


def blank_the_prompt(logprobs):
    logprobs["token_logprobs"][:-1] = [None] * (len(logprobs["tokens"]) - 1)


def zero_all(logprobs):
    logprobs["token_logprobs"][1:] = [0.0] * (len(logprobs["tokens"]) - 1)


FLAWS = {
    "no logprobs": (dict.clear, "ignores `echo`"),
    "the new token alone": (keeping(slice(-1, None)), "ignores `echo`"),
    "the last few": (keeping(slice(-3, None)), "too few"),
    "fewer than tokens": (lambda logprobs: logprobs["token_logprobs"].pop(), "too few"),
    "nulls": (blank_the_prompt, "too few"),
    "without the new token": (keeping(slice(-1)), "do not spell the prompt"),
    "shifted": (read_one_position_late, "belong to other tokens"),
    "zeros": (zero_all, "are all 0"),
}


@pytest.mark.parametrize(("flaw", "why"), FLAWS.values(), ids=FLAWS)
def test_the_probe_finds_a_flawed_echo_before_the_run(server, connect, flaw, why):
    server.intercept = editing_logprobs(server, flaw)
    backend = connect()
    assert backend.info.runtime["scores_choices"] == "no"
    with pytest.raises(GlotgateError, match=f"{why}.*--answers generated") as caught:
        choose(backend)
    assert backend.info.runtime["why_no_choices"] == str(caught.value)
    assert server.calls == []


@pytest.mark.parametrize("status", [400, 500])
def test_a_server_that_fails_on_echo_still_opens(server, connect, status):
    server.intercept = lambda call: refusal(status, "No echo") if "echo" in call.body else None
    with pytest.raises(GlotgateError, match=r"No echo.*--answers generated"):
        choose(connect())


@pytest.mark.parametrize("flaw", [keeping(slice(1, None)), keeping(slice(-1)), blank_the_prompt])
def test_too_few_after_a_good_probe_is_an_error(server, connect, flaw):
    backend = connect()
    server.intercept = editing_logprobs(server, flaw)
    with pytest.raises(GlotgateError, match=r"too few.*--answers generated"):
        choose(backend)


@pytest.mark.parametrize("logprob", [math.nan, -math.inf, -9999.0])
def test_log_probabilities_that_are_no_numbers_are_an_error(server, connect, logprob):
    backend = connect()
    server.logprob = lambda before, token: logprob
    with pytest.raises(GlotgateError, match="NaN or infinite"):
        choose(backend)


def test_logits_are_an_error_and_rounding_above_zero_is_not(server, connect):
    backend = connect()
    server.logprob = lambda before, token: 1e-6
    assert choose(backend).logprobs[0] == pytest.approx(0, abs=1e-4)
    server.logprob = lambda before, token: 12.5
    with pytest.raises(GlotgateError, match="above 0"):
        choose(backend)


def test_chat_choices_name_the_way_forward(connect):
    with pytest.raises(GlotgateError, match=r"chat mode.*--answers generated"):
        choose(connect(), chat=True)
