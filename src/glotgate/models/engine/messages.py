"""What the engine is told, and what it replies. Any reply may be a `GlotgateError` instead."""

import os
import secrets
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from glotgate.errors import GlotgateError, quoted
from glotgate.models.interface import PastWindowError, Request
from glotgate.models.spec import ModelSpec

# The limit of macOS. Linux allows four bytes more.
LONGEST_SOCKET_PATH = 103
LONGEST_CAUSE = 2000
# The label of asks that come before all cells. The engine keeps their answers for the cells.
FIRST_LOOK = "first look"


@dataclass(frozen=True)
class EnginePlan:
    candidate: ModelSpec
    judge: ModelSpec | None = None
    cache: bool = True
    # The address of a Ray cluster to run the replicas on.
    ray: str | None = None

    @property
    def devices(self) -> tuple[str, ...]:
        """Every replica holds every model, so all have the same devices."""
        return self.candidate.devices or (self.judge.devices if self.judge else ())

    def encoder(self, name: str) -> ModelSpec:
        trusted = self.candidate.trust_remote_code
        return ModelSpec(name, devices=self.devices, trust_remote_code=trusted, encoder=True)


@dataclass(frozen=True)
class EngineAddress:
    """Plain strings, so that xdist can hand them to workers before the engine starts."""

    socket: str
    key: str = field(repr=False)

    @classmethod
    def within(cls, private_folder: Path) -> Self:
        path = Path(private_folder, "engine").absolute()
        if len(os.fsencode(path)) > LONGEST_SOCKET_PATH:
            raise GlotgateError(
                f"{path} is too long a path for the engine's socket. "
                "Set TMPDIR to a shorter folder, such as /tmp."
            )
        return cls(str(path), secrets.token_hex(32))


@dataclass(frozen=True)
class Ask:
    """Answered with a list of answers. A `ModelSpec` by itself is answered with its `ModelInfo`."""

    model: ModelSpec
    requests: Sequence[Request[Any]]
    label: str
    confidential: bool = False


@dataclass(frozen=True)
class Progress:
    label: str
    done: int
    total: int


@dataclass(frozen=True)
class Status:
    # From the word to load until the models were loaded, or until now.
    load_seconds: float = 0.0
    # Wall time from the first request to the last answer.
    inference_seconds: float = 0.0
    # The asks that are not yet answered, oldest first.
    progress: list[Progress] = field(default_factory=list)
    # The models' own warnings, and trouble that the engine got over. One line each.
    warnings: tuple[str, ...] = ()
    # Whether confidential text has reached the engine, whose libraries may print it.
    confidential: bool = False


def portable(error: BaseException) -> GlotgateError:
    """`error` as a process without torch can unpickle it, keeping its cause."""
    if isinstance(error, GlotgateError):
        plain = kind_of(error)(str(error))
        for note in getattr(error, "__notes__", ()):
            plain.add_note(note)
        return plain
    cause = f"{type(error).__name__}: {quoted(one_line(str(error)), LONGEST_CAUSE)}"
    for frame in traceback.extract_tb(error.__traceback__)[-1:]:
        cause += f" ({Path(frame.filename).name}, line {frame.lineno})"
    plain = GlotgateError(f"The engine met an unexpected error: {cause}")
    plain.add_note("".join(traceback.format_exception(error)))
    return plain


def kind_of(error: GlotgateError) -> type[GlotgateError]:
    """Of the types that those who ask a model tell apart."""
    return PastWindowError if isinstance(error, PastWindowError) else GlotgateError


def one_line(text: str) -> str:
    return " ".join(text.split())
