"""The differences between two declarations, in whatever both of them show."""

from collections.abc import Collection

from glotgate.models.declared.chat_differences import chat_differences, end_token_differences
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.difference import Difference
from glotgate.models.declared.setting_differences import config_differences, decoding_differences
from glotgate.models.declared.token_differences import token_differences

IDLE_ADAPTER = Difference(
    "adapter",
    "The adapter does nothing, so the candidate equals its base: every `lora_B` is zero, or is "
    "multiplied by zero. Check that it was trained, and saved after training.",
    breaks=True,
)
PARTS = {
    "tokenizer": "tokenizer",
    "chats": "chat template",
    "end_tokens": "end tokens",
    "decoding": "default decoding",
}


def differences(
    old: Declaration | None, new: Declaration, languages: Collection[str]
) -> list[Difference]:
    """The gravest first."""
    found = [IDLE_ADAPTER] if new.idle_adapter else []
    if old:
        found += [
            *end_token_differences(old, new),
            *chat_differences(old, new),
            *token_differences(old, new, languages),
            *config_differences(old, new),
            *decoding_differences(old, new),
        ]
    return sorted(found, key=lambda each: not each.breaks)


def not_compared(old: Declaration, new: Declaration) -> list[str]:
    """The parts that one of the two does not show."""
    return [
        name for part, name in PARTS.items() if None in (getattr(old, part), getattr(new, part))
    ]
