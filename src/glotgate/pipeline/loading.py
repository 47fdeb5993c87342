"""Getting a run's models ready to answer: in an engine, or around one that is in memory."""

import time
from contextlib import ExitStack
from functools import partial

from glotgate.models import engine
from glotgate.models.interface import ModelInfo
from glotgate.pipeline.declarations import InMemory
from glotgate.pipeline.evaluating import Connect


class Loader:
    """`start` and `borrow` each describe the candidate, which stays loaded until `stack` closes."""

    # Set by either.
    connect: Connect

    def __init__(self, ahead: engine.EngineProcess | None) -> None:
        # From `head_start`.
        self.ahead = ahead
        self.process: engine.EngineProcess | None = None
        self._status = engine.Status()

    def start(
        self, stack: ExitStack, wanted: engine.EnginePlan, address: engine.EngineAddress | None
    ) -> ModelInfo:
        self.process = process = self.ahead or engine.waiting_engine(wanted, stack, address)
        self.ahead = None
        stack.callback(process.close)
        process.load(wanted)
        self.connect = partial(engine.connect, process.address)
        return process.wait_until_ready()

    def borrow(self, stack: ExitStack, wanted: engine.EnginePlan, held: InMemory) -> ModelInfo:
        started = time.monotonic()
        models = stack.enter_context(engine.in_process(held.model, held.tokenizer, wanted))
        self.connect, loaded = models.connect, time.monotonic()
        warnings = tuple(models.judge.info.warnings) if models.judge else ()

        @stack.callback
        def note_status() -> None:
            self._status = engine.Status(
                load_seconds=loaded - started,
                inference_seconds=time.monotonic() - loaded,
                warnings=warnings,
            )

        return models.candidate.info

    def status(self) -> engine.Status:
        return self.process.status() if self.process else self._status
