"""Reading a row's conversation: OpenAI's `messages`, or ShareGPT's `conversations`."""

from typing import NamedTuple

from glotgate.data.rows import DataRow
from glotgate.data.typed_rows import tidy
from glotgate.errors import quoted

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


class Conversation(NamedTuple):
    # The role and text of each message before the question.
    earlier: tuple[tuple[str, str], ...]
    # The last message of the user.
    question: str
    # The assistant's message after it. Empty if there is none.
    reply: str


def conversation_of(row: DataRow, field: str) -> Conversation:
    turns = [_turn(row, field, message) for message in row.rows(field)]
    for name in filter(row.holds, ("system", "system_prompt")):
        system = _content(row, name, row, name)
        if turns and turns[0][0] == "system" and turns.pop(0)[1] not in ("", system):
            raise row.error(name, f"differs from the system message in {field!r}. Keep one")
        turns.insert(0, ("system", system))
    for name in filter(row.holds, ("tools", "functions")):
        if row.get(name) != "[]":
            raise row.error(name, "offers tools, and only text can be asked or scored")
    reply = turns.pop()[1] if turns and turns[-1][0] == "assistant" else ""
    if not turns or turns[-1][0] != "user":
        raise row.error(field, "should end with a user's message, or with one reply to that")
    if any(role == "system" for role, _ in turns[1:]):
        raise row.error(field, "may have one system message, which must come first")
    if empty := [role for role, text in turns if not text and role != "system"]:
        raise row.error(field, f"a message of the {empty[0]} is empty")
    return Conversation(tuple(turns[:-1]), turns[-1][1], reply)


def _turn(row: DataRow, field: str, message: DataRow) -> tuple[str, str]:
    named, said = ("role", "content") if message.holds("role") else ("from", "value")
    role = message.optional_text(named).strip().casefold()
    if role not in _ROLES:
        raise row.error(field, f"the role {quoted(role)} is not system, user or assistant")
    if message.get("tool_calls") or message.get("function_call"):
        raise row.error(field, "holds a tool call, and only text can be asked or scored")
    return _ROLES[role], _content(row, field, message, said)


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
