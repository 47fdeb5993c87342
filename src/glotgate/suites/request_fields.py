"""The fields of a logged request that change its prompt. None may be dropped in silence.

Tools and their calls are read from the forms in which APIs and data sets write them.
"""

from typing import Any

from glotgate.data.json_values import parsed, value_of
from glotgate.data.rows import DataRow, row_of
from glotgate.errors import quoted

# Each with the values that change nothing.
_UNSENDABLE = {
    "tool_choice": ("auto",),
    "function_call": ("auto",),
    "add_generation_prompt": ("true",),
    "continue_final_message": ("false",),
    **dict.fromkeys(("chat_template", "chat_template_kwargs", "reasoning_effort"), ()),
    **dict.fromkeys(("documents", "images", "image", "previous_response_id"), ()),
    **dict.fromkeys(("chat_history", "preamble", "system_instruction"), ()),
}
ANY_OBJECT = {"type": "object"}


def offers_tools(row: DataRow) -> str | None:
    """The field that does. A column of that name may also hold ordinary words."""
    return next((name for name in ("tools", "functions") if _is_structured(row, name)), None)


def asked_schema(row: DataRow) -> object:
    """Of a request for JSON, which OpenAI's Responses API holds under `text`. None if none."""
    text = value_of(row, "text") if isinstance(row.get("text"), dict) else {}
    asked = value_of(row, "response_format") if _is_structured(row, "response_format") else None
    match text.get("format", asked):
        case {"json_schema": {"schema": schema}} | {"schema": schema}:
            return schema
        case {"type": "json_object"}:
            return ANY_OBJECT
    return None


def unsendable(row: DataRow) -> str | None:
    """A field that would change what the model sees, and that glotgate cannot pass on."""
    for name, harmless in _UNSENDABLE.items():
        if row.holds(name) and str(row.get(name)).strip().lower() not in (*harmless, "[]", "{}"):
            return name
    # OpenAI's client sends a server's own fields from here.
    extra = row.get("extra_body")
    return unsendable(row_of(row.path, row.line, extra)) if isinstance(extra, dict) else None


def calls_in(value: Any) -> list[dict[str, Any]]:
    """Each call's `name`, `arguments` and any `id`. Raises `ValueError`."""
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    calls = []
    for each in value if isinstance(value, list) else [] if value is None else [value]:
        call = _function(each, 'should be a call, as in {"name": "find", "arguments": {}}')
        if stray := call.keys() - {"name", "arguments", "parameters", "id", "type", "index"}:
            raise ValueError(f"has {quoted(min(stray))} beside a call's `arguments`")
        given = call.get("arguments", call.get("parameters")) or {}
        arguments = parsed(given) if isinstance(given, str) else given
        if not isinstance(arguments, dict):
            raise ValueError("holds a call whose arguments are not an object")
        calls.append({"id": each.get("id"), "name": call["name"], "arguments": arguments})
    return calls


def tools_in(value: object) -> list[dict[str, Any]]:
    """In OpenAI's form. Raises `ValueError`."""
    tools: list[dict[str, Any]] = []
    for each in value if isinstance(value, list) else [value]:
        tool = _function(each, "should list functions, each with a `name` and its `parameters`")
        named = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
        named.pop("type", None)
        tools.append({"type": "function", "function": named})
    if len({each["function"]["name"] for each in tools}) < len(tools):
        raise ValueError("lists two tools of one name")
    return tools


def _function(value: object, problem: str) -> dict[str, Any]:
    function = value.get("function", value) if isinstance(value, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ValueError(problem)
    return function


def _is_structured(row: DataRow, field: str) -> bool:
    value = row.get(field)
    if isinstance(value, str):
        return "".join(value[:100].split()).startswith(("{", "[{"))
    return isinstance(value, list | dict) and bool(value)
