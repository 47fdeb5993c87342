"""Reading a row's conversation: OpenAI's `messages`, or ShareGPT's `conversations`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glotgate.data.json_values import value_of, written
from glotgate.data.rows import DataRow
from glotgate.data.typed_rows import tidy
from glotgate.errors import quoted
from glotgate.models.interface import Turn
from glotgate.suites.request_fields import calls_in

SYSTEM_FIELDS = ("system", "system_prompt", "instructions")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


class Conversation(NamedTuple):
    earlier: tuple[Turn, ...]
    # The last message of the user.
    question: str
    # The calls and results that have followed it.
    tool_turns: tuple[Turn, ...] = ()
    # The assistant's message after those.
    reply: Turn | None = None
    warnings: tuple[str, ...] = ()

    @property
    def texts(self) -> list[str]:
        """Of all that is asked, in order."""
        asked = (*self.earlier, Turn("user", self.question), *self.tool_turns)
        return [turn.content + turn.calls for turn in asked]

    @property
    def uses_tools(self) -> bool:
        """Every result answers a call."""
        return any(turn and turn.calls for turn in (*self.earlier, *self.tool_turns, self.reply))


def conversation_of(row: DataRow, field: str) -> Conversation:
    messages = row.rows(field)
    with row.blaming(field):
        turns = _with_system(row, _turns(messages))
    reply = turns.pop() if turns and turns[-1].role == "assistant" else None
    asked = max((at for at, each in enumerate(turns) if each.role == "user"), default=None)
    if asked is None or turns[-1].role not in ("user", "tool"):
        problem = "should end with a user's message or a tool's result, or with one reply to that"
        raise row.error(field, problem)
    if any(each.role == "system" for each in turns[1:]):
        raise row.error(field, "may have one system message, which must come first")
    for each in turns:
        if not (each.content or each.calls or each.role in ("system", "tool")):
            raise row.error(field, f"a message of the {each.role} is empty")
    is_named = any(each.holds("name") and _ROLES[_role(each)] != "tool" for each in messages)
    warnings = ("The `name` of a message's speaker is not sent to the model.",) if is_named else ()
    earlier, tool_turns = tuple(turns[:asked]), tuple(turns[asked + 1 :])
    return Conversation(earlier, turns[asked].content, tool_turns, reply, warnings)


def one_question(row: DataRow, field: str) -> Conversation:
    return Conversation(tuple(_with_system(row, [])), tidy(row.text(field)))


def _with_system(row: DataRow, turns: list[Turn]) -> list[Turn]:
    for name in filter(row.holds, SYSTEM_FIELDS):
        with row.blaming(name):
            system = _content(row, name)
        if turns and turns[0].role == "system" and turns.pop(0).content not in ("", system):
            raise row.error(name, "differs from the system message that the row has. Keep one")
        turns.insert(0, Turn("system", system))
    return turns


def _turns(messages: Sequence[DataRow]) -> list[Turn]:
    """Servers tie each result to its call by an id, which ShareGPT and older logs lack."""
    turns, count = [], 0
    waiting: dict[str, str] = {}
    for message in messages:
        role, content, calls = _said(message)
        for call in calls:
            count += 1
            # Mistral's templates take only nine letters or digits.
            call["id"] = str(call["id"] or f"call{count:05}")
            waiting[call["id"]] = call["name"]
        if role != "tool":
            turns.append(Turn(role, content, written(calls) if calls else ""))
        elif (id_ := message.optional_text("tool_call_id") or next(iter(waiting), "")) in waiting:
            turns.append(Turn(role, content, call_id=id_, name=waiting.pop(id_)))
        else:
            raise ValueError("holds a tool's result that answers no call")
    return turns


def _role(message: DataRow) -> str:
    return message.optional_text("role" if message.holds("role") else "from").strip().casefold()


def _said(message: DataRow) -> tuple[str, str, list[dict[str, Any]]]:
    """Its role, its text and its calls."""
    role, said = _role(message), "content" if message.holds("role") else "value"
    if role not in _ROLES:
        raise ValueError(f"the role {quoted(role)} is not system, user, assistant or tool")
    if attached := next(filter(message.holds, ("images", "audio", "attachments")), None):
        raise ValueError(f"holds a message with `{attached}`, and only text is sent")
    if role == "function_call":
        return "assistant", "", calls_in(value_of(message, said))
    calls = [c for key in ("tool_calls", "function_call") for c in calls_in(value_of(message, key))]
    value = message.get(said)
    is_parts = isinstance(value, list) and all(isinstance(p, dict) and "text" in p for p in value)
    is_data = _ROLES[role] == "tool" and isinstance(value, dict | list) and not (value and is_parts)
    content = written(value_of(message, said)) if is_data else _content(message, said)
    return _ROLES[role], content, calls


def _content(holder: DataRow, field: str) -> str:
    if isinstance(parts := holder.get(field), list):
        return tidy("\n".join(map(_text_of, parts)))
    return tidy(holder.optional_text(field))


def _text_of(part: object) -> str:
    match part:
        case str():
            return part
        case {"text": str(text), **others} if others.get("type", "text") in _TEXT_PARTS:
            return text
    raise ValueError("holds a part that is not text, such as an image")
