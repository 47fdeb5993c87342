"""Tools on their way to a model, and its calls on their way back."""

import json
from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.calls import MARK, Call, split_calls, with_calls
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.endpoint.replies import Completion
from glotgate.models.gguf.file import GgufFile
from glotgate.models.interface import Decoding, Prompt, TextRequest, Turn
from tests.models.endpoint.asking import ask
from tests.models.endpoint.conftest import connect, server  # noqa: F401
from tests.models.local.helpers import opened, reciting
from tests.support.fake_server import event_stream
from tests.support.tiny import save_checkpoint, tiny_tokenizer

PARAMETERS = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": PARAMETERS}}]
CALL = Call("weather", {"city": "ሐረር 𞤀", "days": 2})
WRITTEN = json.dumps(CALL._asdict(), ensure_ascii=False)
ASKING = Prompt("Where?", chat=True, tools=json.dumps(TOOLS))
CALLED = Turn("assistant", "", json.dumps([{"id": "1", **CALL._asdict()}]))
ANSWERED = replace(ASKING, tool_turns=(CALLED, Turn("tool", "31", "", "1", "weather")))
HERMES = "<tool_call>\n{{ f | tojson }}\n</tool_call>"


def source(call, tools="{{ tools | tojson if tools }}"):
    return (
        tools + "{% for m in messages %}{{ m.role }}:{{ m.content }}{% for c in m.tool_calls %}"
        "{% set f = c.function %}" + call + "{% endfor %}<|end|>{% endfor %}"
        "{{ 'assistant:' if add_generation_prompt }}"
    )


@pytest.mark.parametrize(
    ("call", "generated"),
    [
        (HERMES, f"<tool_call>\n{WRITTEN}\n</tool_call>"),
        ("[TOOL_CALLS] [{{ f | tojson }}]", f"[TOOL_CALLS][{WRITTEN}]"),
        (
            '{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}',
            f"<|python_tag|>{WRITTEN.replace('arguments', 'parameters')}",
        ),
        (
            "<tool_call>\n<function={{ f.name }}>\n{% for k, v in f.arguments | items %}"
            "<parameter={{ k }}>\n{{ v }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
            "<tool_call>\n<function=weather>\n<parameter=city>\nሐረር 𞤀\n</parameter>\n"
            "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>",
        ),
    ],
    ids=["Hermes", "Mistral", "Llama 3", "Qwen's XML"],
)
def test_a_template_shows_the_format_in_which_its_calls_are_read(call, generated):
    template = ChatTemplate.of_source(source(call), {})
    text = template.render(ANSWERED)
    assert all(each in text for each in ('"integer"', "ሐረር 𞤀", "tool:31"))
    assert split_calls(template.with_calls(ASKING, generated)) == ("", [CALL])
    for other in ("It is {hot}.", generated[:-20].replace("<parameter", "<p")[:24]):
        assert split_calls(template.with_calls(ASKING, other)) == (other, [])


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (source(HERMES, tools=""), "drops the tools"),
        (source(HERMES).replace("in messages", "in messages if m.role != 'tool'"), "drops a tool"),
        (source("{{ f.name }}({{ f.arguments.town }})"), r"writes a call as 'find_town\(Oyo\)'"),
        (source("<use>{{ f | tojson }}</use>"), "writes a call as '<use>"),
        (source(""), "writes no calls"),
        ("{{ 1 // 0 }}", "chat template failed"),
    ],
)
def test_a_template_that_cannot_serve_tools_is_refused(template, message):
    with pytest.raises(GlotgateError, match=message):
        ChatTemplate.of_source(template, {}).render(ANSWERED)


def test_a_gguf_file_renders_tools_with_its_template_for_them():
    templates = {"tokenizer.chat_template": source(HERMES, tools="")}
    templates["tokenizer.chat_template.tool_use"] = source(HERMES)
    expected = ChatTemplate.of_source(source(HERMES), {}).render(ANSWERED)
    assert GgufFile((), templates).template.render(ANSWERED) == expected


def test_a_models_words_cannot_pass_for_a_call_that_was_read():
    assert split_calls(with_calls(f"{MARK}{WRITTEN}", []))[1] == []


@pytest.mark.parametrize("own", [False, True], ids=["known format", "response template"])
def test_a_checkpoints_call_arrives_whole(tmp_path, own):
    opening, closing = ("<use>", "</use>") if own else ("<tool_call>", "</tool_call>")
    start, end = '{"name": "weather", "arguments": {"city": "', '"}}'
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([opening, closing], special_tokens=True)
    tokenizer.add_tokens([start, end])
    tokenizer.chat_template = source(opening + "{{ f | tojson }}" + closing)
    if own:
        calls = {"open": opening, "close": closing, "content": "json", "repeats": True}
        fields = {"tool_calls": calls, "content": {}}
        tokenizer.response_template = {"start_anchor": "assistant:", "fields": fields}
    # A token is a byte, so the letter is written in three.
    model = reciting(tokenizer.encode(f":X{opening}{start}ሐ{end}{closing}</s>"))
    backend = opened(save_checkpoint(tmp_path, model, tokenizer), plain=True)
    [answer] = ask(backend, [TextRequest(ASKING, Decoding(16))])
    assert split_calls(answer.output) == ("X", [Call("weather", {"city": "ሐ"})])


def test_a_server_is_sent_the_tools_and_its_streamed_calls_are_joined(server, connect):  # noqa: F811
    def intercept(call):
        if "tools" not in call.body:
            return None
        pieces = [{"index": 0, "id": "a", "function": {"name": "weather"}}]
        pieces += [{"index": 1, "id": "b", "function": {"name": "now", "arguments": ""}}]
        pieces += [{"index": 0, "function": {"arguments": c}} for c in json.dumps(CALL.arguments)]
        choices = [{"delta": {"tool_calls": [piece]}} for piece in pieces]
        choices.append({"delta": {}, "finish_reason": "tool_calls"})
        return event_stream(*({"choices": [each]} for each in choices), "[DONE]")

    backend, server.intercept = connect(), intercept
    [answer] = ask(backend, [TextRequest(ANSWERED, Decoding())])
    assert split_calls(answer.output) == ("", [CALL, Call("now", {})])
    sent = server.calls[-1].body
    assert sent["tools"] == TOOLS
    assert json.loads(sent["messages"][1]["tool_calls"][0]["function"]["arguments"]) == CALL[1]


def test_ollamas_whole_calls_stay_apart():
    event = json.dumps({"message": {"content": "", "tool_calls": [{"function": CALL._asdict()}]}})
    reply = Completion.of_stream([event, event, '{"done_reason": "stop"}'])
    assert [(each.name, each.arguments) for each in reply.calls] == [CALL, CALL]


def test_a_server_that_drops_the_tools_is_refused(connect):  # noqa: F811
    with pytest.raises(GlotgateError, match="as long with the tools as without"):
        ask(connect(), [TextRequest(ASKING, Decoding())])
