"""Telling a model that was tuned for chat from a base model that merely ships a template."""

import re
from collections.abc import Collection

# Gemma 1 and 2 write this and then the end token that they declare. Their bases have no template.
_ALWAYS_TUNED = "<end_of_turn>"


def tuned_for_chat(template: str, end_tokens: Collection[str], eos_token: str | None) -> bool:
    """Whether the template writes a token on which the model declares that it stops.

    `template` is its source, in which the variable `eos_token` stands for the tokenizer's.
    """
    if eos_token in end_tokens and re.search(r"\beos_token\b", template):
        return True
    return any(token and token in template for token in (*end_tokens, _ALWAYS_TUNED))
