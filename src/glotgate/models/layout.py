"""Laying a prompt out as plain text or as chat turns, the way lm-evaluation-harness does."""

from typing import Any

from glotgate.data.json_values import parsed, written
from glotgate.errors import GlotgateError
from glotgate.models.interface import ChoiceRequest, Prompt, Turn


def as_text(prompt: Prompt) -> str:
    shots = [f"{shot.question} {shot.answer}" for shot in prompt.shots]
    return "\n\n".join([*shots, prompt.text])


def require_chat_for_its_parts(prompt: Prompt) -> None:
    if prompt.has_chat_parts and not prompt.chat:
        raise GlotgateError(
            "A system prompt, earlier messages and template_kwargs need a chat template, "
            "but this cell is asked in plain text. Set chat = true, or leave them out."
        )


def as_messages(prompt: Prompt, *, for_openai: bool = False) -> list[dict[str, Any]]:
    """Templates take a call's arguments as an object, and OpenAI's API as JSON within a text."""
    if prompt.reply_opening:
        raise GlotgateError(
            "This task opens the assistant's reply for it, with `gen_prefix`, which a server's "
            "chat cannot do. Gate the model's files, or run it without a chat template."
        )
    # A conversation's own system prompt outranks the suite's.
    turns = [turn for turn in prompt.history if turn.role == "system"]
    if not turns and prompt.system is not None:
        turns.append(Turn("system", prompt.system))
    for shot in prompt.shots:
        turns += [Turn("user", shot.question), Turn("assistant", shot.answer)]
    turns += [turn for turn in prompt.history if turn.role != "system"]
    turns += [Turn("user", prompt.text), *prompt.tool_turns]
    return [_message(turn, for_openai) for turn in turns]


def tool_fields(prompt: Prompt) -> dict[str, Any]:
    return {"tools": parsed(prompt.tools)} if prompt.tools else {}


def _message(turn: Turn, for_openai: bool) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.content}
    for call in parsed(turn.calls or "[]"):
        arguments = written(call["arguments"]) if for_openai else call["arguments"]
        function = {"name": call["name"], "arguments": arguments}
        listed = {"id": call["id"], "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(listed)
    return message | ({"tool_call_id": turn.call_id, "name": turn.name} if turn.call_id else {})


def continuations(request: ChoiceRequest) -> tuple[str, ...]:
    """The texts to score."""
    return tuple(as_answer(request.prompt, choice) for choice in request.choices)


def as_answer(prompt: Prompt, text: str) -> str:
    """`text` as it follows the prompt. An assistant's turn does not open with a space."""
    return text if prompt.chat or prompt.continued else f" {text}"
