"""Tools and their calls, from the forms in which APIs and data sets write them."""

from typing import Any

from glotgate.data.json_values import parsed
from glotgate.errors import quoted


def calls_in(value: Any) -> list[dict[str, Any]]:
    """Each call's `name`, `arguments` and any `id`. Raises `ValueError`."""
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"] or []
    calls = []
    for each in value if isinstance(value, list) else [] if value is None else [value]:
        call = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            raise ValueError('should be a call, as in {"name": "find", "arguments": {}}')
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
        tool = each.get("function", each) if isinstance(each, dict) else None
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
            raise ValueError("should list functions, each with a `name` and its `parameters`")
        named = {"parameters" if key == "input_schema" else key: tool[key] for key in tool}
        named.pop("type", None)
        tools.append({"type": "function", "function": named})
    if len({each["function"]["name"] for each in tools}) < len(tools):
        raise ValueError("lists two tools of one name")
    return tools
