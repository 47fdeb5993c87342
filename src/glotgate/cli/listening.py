"""Finding what a benchmark would ask of a model, without having it answered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from glotgate.errors import GlotgateError
from glotgate.models.interface import ModelInfo, Models, Request
from glotgate.tasks.base import Cell


class _Asked(Exception):  # noqa: N818
    """Carries the requests out of the benchmark."""


@dataclass(frozen=True)
class _Listener:
    info: ModelInfo

    def ask(self, requests: Sequence[Request[Any]]) -> NoReturn:
        raise _Asked(requests)


def requests_of(cell: Cell, info: ModelInfo, run: Callable[[Models], object]) -> list[Any]:
    """The first that `run` sends. They are the benchmark's own, and so the same as in a run."""
    listener = _Listener(info)
    try:
        run(Models(listener, listener, lambda name: listener))
    except _Asked as asked:
        return list(asked.args[0])
    raise GlotgateError(f"{cell.id} sends the model nothing.")
