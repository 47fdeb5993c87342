"""One way in which a candidate's declaration differs from the approved model's."""

import json
from dataclasses import dataclass
from typing import Literal

# The cells that would show harm from a difference: any at all, chats that are decoded as the model
# ships, likelihoods, long inputs, tool calls, or none that glotgate has. With `lost_tools`, a
# cell of tool calls cannot even be asked.
Exercise = Literal["any", "chat", "likelihood", "long", "tools", "lost_tools", "none"]
LONGEST_VALUE = 80


@dataclass(frozen=True)
class Difference:
    # Such as `template`, `config.rope_theta` or `tokenizer.yor_Latn`.
    id: str
    # With both values.
    sentence: str
    exercised_by: Exercise = "none"
    # For "likelihood": the language that the cell must be in, where it matters.
    language: str | None = None
    # For "long": the tokens that an input must exceed.
    beyond: int = 0
    # Whether no release can mean it.
    breaks: bool = False


def shown(value: object) -> str:
    """On one line, with white space and all that cannot be printed spelled out."""
    if value is None:
        return "unset"
    text = f"{value:,}" if type(value) is int else json.dumps(value, ensure_ascii=False)
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}…{text[-1]}"
