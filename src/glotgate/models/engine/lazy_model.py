"""A model that an earlier run has described, and that is loaded only if an answer is missing."""

import threading
import time
from collections.abc import Callable
from functools import cached_property

from glotgate.errors import GlotgateError
from glotgate.models.engine.children import in_background
from glotgate.models.interface import ModelInfo
from glotgate.models.remembered import Note, has_weights_of
from glotgate.models.spec import ModelSpec


class LazyModel:
    def __init__(
        self, spec: ModelSpec, open_model: Callable[[ModelSpec], ModelInfo], *, remembers: bool
    ) -> None:
        """`open_model` loads it the first time, and always describes it."""
        self._spec, self._open, self._remembers = spec, open_model, remembers
        self._lock = threading.Lock()
        self._is_loaded = False

    def is_known(self) -> bool:
        """Only for a model that has run here before does this fetch or read any file."""
        return self._remembers and self._note.exists and self._recalled is not None

    def info(self) -> ModelInfo:
        with self._lock:
            if self._recalled:
                return self._recalled
            info = self._open(self._spec)
            # What caused a warning may have passed by the next run.
            if self._remembers and not self._is_loaded and not info.warnings:
                in_background(self._note.keep, info)
            self._is_loaded = True
            return info

    def require_loaded(self) -> float:
        """After `info`. Gives the seconds that it took, if the model had only been recalled."""
        with self._lock:
            if self._is_loaded or not self._recalled:
                return 0.0
            started = time.monotonic()
            if self._open(self._spec).cache_key != self._recalled.cache_key:
                self._note.forget()
                raise GlotgateError(
                    f"{self._recalled.name} no longer loads as it did when its answers were "
                    "cached, so those cannot stand beside new ones. Run the same command again."
                )
            self._is_loaded = True
            return time.monotonic() - started

    @cached_property
    def _note(self) -> Note[ModelInfo]:
        return Note(ModelInfo, self._spec)

    @cached_property
    def _recalled(self) -> ModelInfo | None:
        info = self._note.recall() if self._remembers else None
        return info if info and has_weights_of(self._spec, info) else None
