import json

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.interface import Capability, Decoding, Prompt, Shot, TextRequest, Turn
from tests.models.endpoint.asking import ask, editing, write
from tests.support.fake_server import Reply, refusal

in_both_modes = pytest.mark.parametrize("chat", [False, True])
OPENAI_FIELDS = {"model", "messages", "prompt", "max_tokens", "temperature", "top_p", "seed"}
OPENAI_FIELDS |= {"frequency_penalty", "presence_penalty"}


def accepting(fields):
    def intercept(call):
        unknown = sorted(set(call.body) - fields)
        return refusal(400, f"Unsupported parameter: {unknown}") if unknown else None

    return intercept


def test_the_prompt_is_laid_out_and_reported_as_sent(server, connect):
    backend, shots = connect(), (Shot("One?", "واحد"),)
    assert write(backend, "Two?", shots=shots).prompt == "One? واحد\n\nTwo?"
    assert server.calls[-1].body["prompt"] == "One? واحد\n\nTwo?"
    answer = write(backend, "Two?", shots=shots, chat=True)
    messages = server.calls[-1].body["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert json.loads(answer.prompt) == messages


@in_both_modes
@pytest.mark.parametrize(
    ("generated", "decoding", "output", "cut_off"),
    [
        (" one\ntwo", {"stop": ("\n",)}, " one", False),
        (" one\ntwo three", {"stop": ("\n",), "max_new_tokens": 2}, " one", False),
        (" one two three", {"stop": ("\n",), "max_new_tokens": 2}, " one two", True),
        (" one; two", {"stop": ("1", "2", "3", "4", ";")}, " one", False),
        ("\n\none\ntwo", {"stop": ("\n",)}, "", False),
        ("\n\none\ntwo", {"stop": ("\n",), "skip_leading_space": True}, "\n\none", False),
        ("<think>a\n\nb</think>\n\n42\n\nmore", {"stop": ("\n\n",)}, "42", False),
        ("<think>so\n\n42 it is", {"stop": ("\n\n",), "max_new_tokens": 3}, "", True),
    ],
)
def test_stops_apply_to_the_answer_alone(
    server, connect, chat, generated, decoding, output, cut_off
):
    server.write = lambda prompt: generated
    answer = write(connect(), chat=chat, **decoding)
    assert (answer.output, answer.cut_off) == (output, cut_off)
    assert all(len(call.body.get("stop", ())) <= 4 for call in server.calls)


def test_the_server_is_told_where_to_stop(server, connect):
    write(connect(), stop=("\n",))
    assert [call.body["stop"] for call in server.calls] == [["\n"]]


@pytest.mark.parametrize(("trivially", "expected"), [("hm</think>OK", ""), ("OK", "so 42")])
def test_a_cut_off_reply_is_no_answer_if_the_template_opens_a_thought(
    server, connect, trivially, expected
):
    server.chats = True
    server.write = lambda prompt: trivially if "OK" in prompt else "so 42 or maybe not"
    answer = write(connect(), chat=True, max_new_tokens=2)
    assert (answer.output, answer.cut_off) == (expected, True)


def test_a_thinking_block_that_the_template_opened(server, connect):
    server.write = lambda prompt: "so\n\nthen</think>\n\n42\n\nmore"
    assert write(connect(), chat=True, stop=("\n\n",)).output == "42"


@pytest.mark.parametrize(
    ("message", "usage"),
    [
        ({"reasoning": "so 42"}, {}),
        ({"reasoning_content": "so 42"}, {}),
        ({}, {"completion_tokens_details": {"reasoning_tokens": 8}}),
        ({}, {"completion_tokens": 0}),
    ],
)
@pytest.mark.parametrize(
    ("content", "reason", "expected"),
    [
        (None, "length", ("", True)),
        (None, "stop", ("", False)),
        ("\n\n42\nmore", "stop", ("42", False)),
    ],
)
def test_thinking_that_the_server_sets_apart(
    server, connect, message, usage, content, reason, expected
):
    def think(body, call):
        body["choices"] = [{"message": message | {"content": content}, "finish_reason": reason}]
        budget = call.body["max_tokens"]
        counts = {"prompt_tokens": 2, "completion_tokens": budget, "total_tokens": 2 + budget}
        body["usage"] = counts | usage

    backend = connect()
    server.intercept = editing(server, think)
    answer = write(backend, chat=True, stop=("\n",), max_new_tokens=8)
    assert (answer.output, answer.cut_off) == expected
    assert answer.cut_off_thinking == answer.cut_off


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_thinking_that_the_server_leaves_in_the_text(server, connect, opening, closing):
    server.write = lambda prompt: f"{opening}so it is 41{closing}42 then more"
    backend = connect()
    answers = [write(backend, chat=True, max_new_tokens=budget) for budget in (2, 6, 20)]
    assert [(each.output[:2], each.cut_off, each.cut_off_thinking) for each in answers] == [
        ("", True, True),
        ("42", "\n" in opening, False),
        ("42", False, False),
    ]


def test_vllms_null_for_an_empty_answer_is_an_empty_output(server, connect):
    backend = connect()
    write(backend, chat=True)
    choice = {"message": {"content": None}, "finish_reason": "stop", "stop_reason": None}
    server.faults.append(Reply(body={"choices": [choice]}))
    answer = write(backend, chat=True)
    assert (answer.output, answer.cut_off) == ("", False)


@pytest.mark.parametrize(
    ("owner", "fields"),
    [
        ("vllm", {"top_k": -1, "min_p": 0, "repetition_penalty": 1}),
        ("sglang", {"top_k": -1, "min_p": 0, "repetition_penalty": 1}),
        ("someone", {"top_k": 0, "repetition_penalty": 1, "repeat_penalty": 1}),
    ],
)
def test_the_servers_defaults_are_overridden(server, connect, owner, fields):
    server.listing = {"owned_by": owner}
    write(connect(), temperature=0.7, seed=5, max_new_tokens=9)
    standard = {"top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
    asked = {"temperature": 0.7, "seed": 5, "max_tokens": 9}
    assert server.calls[-1].body.items() >= (fields | standard | asked).items()


@pytest.mark.parametrize(
    "fields",
    [
        OPENAI_FIELDS - {"prompt"},
        OPENAI_FIELDS - {"prompt", "max_tokens"} | {"max_completion_tokens"},
        {"model", "messages", "max_tokens", "temperature"},
        {"model", "messages", "max_completion_tokens", "temperature"},
    ],
)
def test_a_strict_api_gets_all_that_it_takes_and_no_more(server, connect, fields):
    server.intercept = accepting(fields)
    assert write(connect(), chat=True, stop=("\n",)).output == " ok"
    assert [set(call.body) for call in server.calls] == [fields]


@pytest.mark.parametrize(("budget", "switch"), [(256, False), (4096, None)])
def test_thinking_is_turned_off_unless_the_budget_has_room_for_it(server, connect, budget, switch):
    write(connect(), chat=True, max_new_tokens=budget)
    assert server.calls[-1].body.get("chat_template_kwargs", {}).get("enable_thinking") is switch


def with_values(backend):
    history = (Turn("user", "Hi"), Turn("assistant", "Hello"))
    values = (("enable_thinking", False),)
    prompt = Prompt("Well?", chat=True, system="Be brief.", history=history, template_kwargs=values)
    return ask(backend, [TextRequest(prompt, Decoding())])


@pytest.mark.parametrize("owner", ["vllm", "sglang", "llamacpp", "someone"])
def test_the_system_prompt_the_history_and_the_templates_values_are_sent(server, connect, owner):
    def count_values(body, call):
        body["usage"]["prompt_tokens"] += owner == "someone" and "chat_template_kwargs" in call.body
        del body["usage"]["total_tokens"]

    server.listing, server.intercept = {"owned_by": owner}, editing(server, count_values)
    with_values(connect())
    assert server.calls[-1].prompt == "Be brief.\n\nHi\n\nHello\n\nWell?"
    assert server.calls[-1].body["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_server_that_drops_the_templates_values_is_refused(connect):
    with pytest.raises(GlotgateError, match=r"template_kwargs.*seems to ignore them"):
        with_values(connect())


def test_ollama_behind_a_proxy_for_v1_alone_answers_only_chats(server, connect):
    server.intercept = editing(server, lambda body, _: body.update(system_fingerprint="fp_ollama"))
    backend = connect()
    assert Capability.PLAIN_PROMPTS not in backend.info.capabilities
    assert write(backend, chat=True).output == " ok"
    with pytest.raises(GlotgateError, match=r"applies the chat template.*try --chat"):
        write(backend)
