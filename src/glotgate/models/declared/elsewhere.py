"""Calling what needs transformers without bringing it, and so torch, into this process."""

import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from glotgate.errors import GlotgateError
from glotgate.models.engine.children import join_parent, spawn

ResultT = TypeVar("ResultT")


def elsewhere(call: Callable[[], ResultT], *, with_torch: bool = False) -> ResultT:
    """In a child, unless transformers is here already. `call` and its result are pickled."""
    if "transformers" in sys.modules:
        return call()
    quiet = subprocess.DEVNULL
    child = spawn(answer_parent, (call, with_torch), stdout=quiet, stderr=quiet)
    try:
        with suppress(EOFError, OSError), child.connection as answers:
            result: ResultT = answers.recv()
            return result
    finally:
        ending = child.end()
    raise GlotgateError(f"The process that reads what the model declares {ending}.")


def answer_parent() -> None:
    parent, (call, with_torch) = join_parent()
    if not with_torch:
        _keep_torch_from_transformers()
    parent.send(call())


def _keep_torch_from_transformers() -> None:
    """Tokenizers and configs need none of it, and importing it takes most of the time."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import is_torch_available

    # It remembers the answer.
    is_torch_available()
    del sys.modules["torch"]
