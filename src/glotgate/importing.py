"""Importing large libraries, and reading large files, without the collector's searches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module


def import_for_good(name: str) -> None:
    """Imports make many objects and no garbage, so the collector is kept from searching them."""
    with collector_paused():
        import_module(name)
        gc.freeze()


@contextmanager
def collector_paused() -> Iterator[None]:
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
