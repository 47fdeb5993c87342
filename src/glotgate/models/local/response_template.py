"""Reading a reply by the tokenizer's own `response_template`, where it ships one."""

from contextlib import suppress
from typing import Any, NamedTuple

from glotgate.errors import GlotgateError
from glotgate.models.local.failures import first_line

ANSWER = "content"
NOT_THINKING = (ANSWER, "tool_calls")


class ParsedReply(NamedTuple):
    content: str
    # Whether it has a thinking block, and whether it ends inside one.
    thought: bool
    thinking: bool


def parse_reply(tokenizer: Any, prompt: str, generated: str) -> ParsedReply | None:
    """None with no template, or for a reply that it cannot read, such as a broken tool call."""
    if (parser := _parser(tokenizer, prompt)) is None:
        return None
    try:
        events = parser.feed(generated)
    except ValueError:
        return None
    thinking = _open_thought([*parser.initial_events, *events]) is not None
    # The parser holds back what may be the start of a marker. Ending also closes every block.
    with suppress(ValueError):
        events += parser.finalize()[1]
    thought = any(each["field"] not in NOT_THINKING for each in [*parser.initial_events, *events])
    # The chunks, because the parsed message has lost the line breaks that stop an answer.
    content = "".join(each.get("text", "") for each in events if each["field"] == ANSWER)
    return ParsedReply(content.lstrip() if thought else content, thought, thinking)


def closing_of_thought(tokenizer: Any, prompt: str) -> str:
    """What ends a thought that the prompt leaves open, in markers that only the tokenizer knows."""
    parser = _parser(tokenizer, prompt)
    field = None if parser is None else _open_thought(parser.initial_events)
    if field is None:
        return ""
    if closing := tokenizer.response_template["fields"][field].get("close"):
        return str(closing if isinstance(closing, str) else closing[0])
    raise GlotgateError(
        "The chat template opens a thinking block, and its response template gives no text to "
        "close it with, so no answer can be scored. Turn thinking off in template_kwargs."
    )


def _parser(tokenizer: Any, prompt: str) -> Any:
    if ANSWER not in (getattr(tokenizer, "response_template", None) or {}).get("fields", {}):
        return None
    try:
        return tokenizer.get_response_parser(prefix=prompt)
    except (TypeError, ValueError) as error:
        raise GlotgateError(
            f"The tokenizer's response_template failed: {first_line(error)}"
        ) from error


def _open_thought(events: list[dict[str, Any]]) -> str | None:
    """The field of the thinking block that these events end in."""
    if events and events[-1]["type"] != "region_close" and events[-1]["field"] not in NOT_THINKING:
        return str(events[-1]["field"])
    return None
