"""Reading a row's conversation: OpenAI's `messages`, or ShareGPT's `conversations`."""

from typing import Any, NamedTuple

from glotgate.data.json_values import value_of, written
from glotgate.data.rows import DataRow
from glotgate.data.tool_specs import calls_in
from glotgate.data.typed_rows import tidy
from glotgate.errors import quoted

SYSTEM_FIELDS = ("system", "system_prompt", "instructions")
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


class Message(NamedTuple):
    """Has the fields of a `Turn`."""

    role: str
    content: str
    calls: str = ""
    call_id: str = ""
    name: str = ""


class Conversation(NamedTuple):
    earlier: tuple[Message, ...]
    # The last message of the user.
    question: str
    # The calls and results that have followed it.
    tool_turns: tuple[Message, ...] = ()
    # The assistant's message after those.
    reply: Message | None = None
    names_speakers: bool = False

    @property
    def texts(self) -> list[str]:
        """Of all that is asked, in order."""
        before, after = (
            [m.content + m.calls for m in ms] for ms in (self.earlier, self.tool_turns)
        )
        return [*before, self.question, *after]

    @property
    def uses_tools(self) -> bool:
        messages = (*self.earlier, *self.tool_turns, *filter(None, [self.reply]))
        return any(each.calls or each.role == "tool" for each in messages)


def conversation_of(row: DataRow, field: str) -> Conversation:
    read = [_message(row, field, message) for message in row.rows(field)]
    turns = _with_system(row, _with_call_ids(row, field, read))
    is_named = any(each.name and each.role != "tool" for each, _ in read)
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
    return Conversation(
        tuple(turns[:asked]), turns[asked].content, tuple(turns[asked + 1 :]), reply, is_named
    )


def one_question(row: DataRow, field: str) -> Conversation:
    return Conversation(tuple(_with_system(row, [])), tidy(row.text(field)))


def _with_system(row: DataRow, turns: list[Message]) -> list[Message]:
    for name in filter(row.holds, SYSTEM_FIELDS):
        system = _content(row, name, row, name)
        if turns and turns[0].role == "system" and turns.pop(0).content not in ("", system):
            raise row.error(name, "differs from the system message that the row has. Keep one")
        turns.insert(0, Message("system", system))
    return turns


def _message(row: DataRow, field: str, message: DataRow) -> tuple[Message, list[dict[str, Any]]]:
    named, said = ("role", "content") if message.holds("role") else ("from", "value")
    role = message.optional_text(named).strip().casefold()
    if role not in _ROLES:
        raise row.error(field, f"the role {quoted(role)} is not system, user, assistant or tool")
    if attached := next(filter(message.holds, ("images", "audio", "attachments")), None):
        raise row.error(field, f"holds a message with `{attached}`, and only text is sent")
    holders = [said] if role == "function_call" else ["tool_calls", "function_call"]
    try:
        calls = [call for name in holders for call in calls_in(value_of(message, name))]
    except ValueError as error:
        raise row.error(field, str(error)) from None
    if role == "function_call":
        return Message("assistant", ""), calls
    value = message.get(said)
    is_parts = isinstance(value, list) and all(isinstance(p, dict) and "text" in p for p in value)
    is_data = _ROLES[role] == "tool" and isinstance(value, dict | list) and not (value and is_parts)
    content = written(value_of(message, said)) if is_data else _content(row, field, message, said)
    names = message.optional_text("tool_call_id"), message.optional_text("name")
    return Message(_ROLES[role], content, "", *names), calls


def _with_call_ids(
    row: DataRow, field: str, read: list[tuple[Message, list[dict[str, Any]]]]
) -> list[Message]:
    """Servers tie each result to its call by an id, which ShareGPT and older logs lack."""
    turns, count = [], 0
    waiting: dict[str, str] = {}
    for message, calls in read:
        for call in calls:
            count += 1
            # Mistral's templates take only nine letters or digits.
            call["id"] = str(call["id"] or f"call{count:05}")
            waiting[call["id"]] = call["name"]
        if message.role == "tool":
            if (id_ := message.call_id or next(iter(waiting), "")) not in waiting:
                raise row.error(field, "holds a tool's result that answers no call")
            message = message._replace(call_id=id_, name=waiting.pop(id_))
        else:
            message = message._replace(calls=written(calls) if calls else "", call_id="", name="")
        turns.append(message)
    return turns


def _content(row: DataRow, field: str, holder: DataRow, key: str) -> str:
    if isinstance(parts := holder.get(key), list):
        return tidy("\n".join(_text_of(row, field, part) for part in parts))
    return tidy(holder.optional_text(key))


def _text_of(row: DataRow, field: str, part: object) -> str:
    match part:
        case str():
            return part
        case {"text": str(text), **others} if others.get("type", "text") in _TEXT_PARTS:
            return text
    raise row.error(field, "holds a part that is not text, such as an image")
