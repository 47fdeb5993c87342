"""The fields of a logged request that change its prompt. None may be dropped in silence."""

from glotgate.data.json_values import value_of
from glotgate.data.rows import DataRow, row_of

TOOL_FIELDS = ("tools", "functions")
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
    return next((name for name in TOOL_FIELDS if _is_structured(row, name)), None)


def asked_schema(row: DataRow) -> object:
    """Of a request for JSON, which OpenAI's Responses API holds under `text`. None if none."""
    match value_of(row, "text") if isinstance(row.get("text"), dict) else None:
        case {"format": asked}:
            pass
        case _:
            is_given = _is_structured(row, "response_format")
            asked = value_of(row, "response_format") if is_given else None
    match asked:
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


def _is_structured(row: DataRow, field: str) -> bool:
    value = row.get(field)
    if isinstance(value, str):
        return "".join(value[:100].split()).startswith(("{", "[{"))
    return isinstance(value, list | dict) and bool(value)
