"""Importing large libraries in less time."""

import gc
from importlib import import_module


def import_for_good(name: str) -> None:
    """Imports make many objects and no garbage, so the collector is kept from searching them."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        import_module(name)
        gc.freeze()
    finally:
        if collecting:
            gc.enable()
