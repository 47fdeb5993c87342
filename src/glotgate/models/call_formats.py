"""Reading tool calls from generated text, with transformers' response parser."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from glotgate.data.json_values import parsed
from glotgate.models.calls import Call

CALLS, TEXT = "tool_calls", "content"
_NAMED = {"function": {"name": "{name}", "arguments": "{content}"}}


class CallFormat(NamedTuple):
    name: str
    # A response template, as a tokenizer may ship one.
    template: Mapping[str, Any]

    def read(self, generated: str, tools: str, prompt: str = "") -> tuple[str, list[Call]]:
        """The text and the calls. Where one is broken there are none, and it stays in the text."""
        from transformers.utils.chat_parsing import ResponseParser

        # Only XML needs the tools' schemas to give its values types. In JSON, "2" is a mistake.
        is_untyped = self.template["fields"][CALLS].get("content") != "json"
        try:
            typing = parsed(tools) if is_untyped else None
            parser = ResponseParser(dict(self.template), prefix=prompt, tools=typing)
            events = parser.feed(generated)
            message, last = parser.finalize()
            calls = _calls(message.get(CALLS, []))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return generated, []
        # The chunks, because the message keeps only the last stretch of text.
        chunks = (each.get("text", "") for each in [*events, *last] if each["field"] == TEXT)
        return "".join(chunks), calls


def _calls(value: Any) -> list[Call]:
    if isinstance(value, list):
        return [call for each in value for call in _calls(each)]
    call = value.get("function", value)
    return [Call(str(call["name"]), call.get("arguments", call.get("parameters", {})))]


def _format(name: str, **call: Any) -> CallFormat:
    fields = {CALLS: {"content": "json", **call}, TEXT: {"content": "text"}}
    return CallFormat(name, {"start_anchor": "\0", "fields": fields})


# For models that ship no response template, as no GGUF file does.
KNOWN = (
    _format("Hermes", open="<tool_call>", close="</tool_call>", repeats=True),
    _format(
        "Qwen's XML",
        open_pattern=r"<tool_call>\s*<function=(?P<name>[^>\s]+)>",
        close_pattern=r"</function>\s*</tool_call>",
        repeats=True,
        content="xml-inline",
        content_args={"tag_pattern": r"<parameter=(?P<key>[^>]+)>\n?(?P<value>.*?)\n?</parameter>"},
        transform=_NAMED,
    ),
    _format("Mistral's list", open="[TOOL_CALLS]"),
    _format("Llama 3's JSON", open_pattern=r"\A\s*(?:<\|python_tag\|>)?(?=\{)"),
)
