"""How an output holds the calls that were read from a reply: after its text, one to a line.

The mark is no model's own, so a call that a server failed to read can never pass for one.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from glotgate.data.json_values import parsed, written

MARK = "⟦call⟧ "


class Call(NamedTuple):
    name: str
    # An object or, where they are none, whatever the model wrote.
    arguments: Any


def with_calls(text: str, calls: Iterable[Call]) -> str:
    lines = [MARK + written({"name": name, "arguments": _read(given)}) for name, given in calls]
    text = text.replace(MARK, MARK.replace(" ", "\xa0"))
    return "\n".join([*filter(None, [text.strip()]), *lines]) if lines else text


def split_calls(output: str) -> tuple[str, list[Call]]:
    """Only for the output of a prompt with tools."""
    text, *lines = f"\n{output}".split(f"\n{MARK}")
    return text[1:], [Call(**parsed(line)) for line in lines]


def _read(arguments: object) -> object:
    """Servers send them as JSON within a text, which is empty if there are none."""
    text = arguments if isinstance(arguments, str) else written(arguments)
    with suppress(ValueError):
        # Within a list, since they will be read again from one level deeper.
        [value] = parsed(f"[{text.strip() or '{}'}]")
        return value
    return text
