"""Turning what libraries raise and print while they load a model into one line, or silence."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from glotgate.errors import GlotgateError, quoted

LONGEST_QUOTE = 300
# torch's allocators for the CPU and for Apple's GPUs raise a bare RuntimeError.
OUT_OF_MEMORY = ("can't allocate memory", "MPS backend out of memory", "Invalid buffer size")
MAKE_ROOM = "Free the device, use fewer --shots, or use a device with more memory."


def is_out_of_memory(error: BaseException) -> bool:
    said = isinstance(error, RuntimeError) and any(each in str(error) for each in OUT_OF_MEMORY)
    return said or type(error).__name__ in ("OutOfMemoryError", "MemoryError")


def first_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:LONGEST_QUOTE] or type(error).__name__


def reason_of(error: Exception) -> str:
    """Our own messages stand alone, and a library's may say little without its kind."""
    is_ours = type(error).__module__.startswith("glotgate.")
    said = first_line(error)
    return said if is_ours else f"{type(error).__name__}: {quoted(said, LONGEST_QUOTE)}"


@contextmanager
def opening(name: str) -> Iterator[None]:
    """Load quietly. What matters among the warnings is checked by the loader, as an error."""
    from transformers.utils import logging as transformers_logging

    # These two stay off afterwards: transformers also logs advice while a model runs.
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), explained(name):
            yield
    finally:
        logging.disable(disabled)


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except GlotgateError:
        raise
    except Exception as error:
        raise GlotgateError(_explain(name, error)) from error


def _explain(name: str, error: Exception) -> str:
    if is_out_of_memory(error):
        return f"Out of memory while loading {name}. Free the device, or use a larger one."
    if isinstance(error, ImportError):
        return f"{name} needs a package that is not installed: {first_line(error)}"
    if "trust_remote_code=True" in str(error):
        return f"{name} needs to run code of its own. If you trust it, pass --trust-remote-code."
    return f"Cannot load {name}: {first_line(error)}"
