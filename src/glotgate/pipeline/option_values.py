"""Reading an option's value, as typed on a command line or as given in Python."""

import os
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path


def text(value: object) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str):
        raise ArgumentTypeError("takes a text")
    # An unset variable in a CI script must not fall back on a default that passes.
    if not value.strip():
        raise ArgumentTypeError("is empty")
    return value


def path(value: object) -> Path:
    return Path(text(value)).expanduser().absolute()


def names(value: object) -> tuple[str, ...]:
    """Each text may hold several, with commas between."""
    texts = value if isinstance(value, list | tuple | set) else [value]
    found = tuple(name.strip() for each in texts for name in text(each).split(",") if name.strip())
    if not found:
        raise ArgumentTypeError("is empty")
    return found


def switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentTypeError("takes True or False")
    return value


def one_of(*choices: str) -> Callable[[object], str]:
    def choice(value: object) -> str:
        if (chosen := text(value).lower()) not in choices:
            raise ArgumentTypeError(f"takes one of {', '.join(choices)}")
        return chosen

    return choice


def at_least(least: int) -> Callable[[object], int]:
    def number(value: object) -> int:
        if not str(value).isdecimal() or int(str(value)) < least:
            raise ArgumentTypeError(f"must be a whole number, at least {least}")
        return int(str(value))

    return number


def loss(value: object) -> float:
    with suppress(ValueError):
        # No margin tolerates more than half.
        if 0 < (percent := float(str(value).removesuffix("%"))) <= 50:
            return percent
    raise ArgumentTypeError("must be a percentage above 0 and at most 50")


def seconds(value: object) -> float:
    with suppress(ValueError):
        if 0 < float(str(value)) < float("inf"):
            return float(str(value))
    raise ArgumentTypeError("must be a number of seconds above 0")
