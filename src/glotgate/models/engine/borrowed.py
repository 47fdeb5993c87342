"""A candidate that the caller holds in memory. The models that help to score it get an engine."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.models.engine.client import ModelHandle, OpenModels, open_models
from glotgate.models.engine.messages import EnginePlan, portable
from glotgate.models.engine.process import waiting_engine
from glotgate.models.engine.slices import spans
from glotgate.models.interface import Backend, Request
from glotgate.models.spec import ModelSpec


@contextmanager
def in_process(model: Any, tokenizer: Any, plan: EnginePlan) -> Iterator[OpenModels]:
    """`model` as the candidate. It is never changed, and its answers are never cached.

    Its weights are shared, so they must not be trained until the block is left.
    `connect(label, confidential)` on the result does what the engine's `connect` does.
    """
    if plan.candidate.backend != "transformers":
        raise GlotgateError("vLLM loads a model from its files. Save it, and pass the folder.")

    from glotgate.models.local.borrowing import open_borrowed, undisturbed

    with ExitStack() as stack:
        with undisturbed(model):
            backend = open_borrowed(model, tokenizer, plan.candidate)
        candidate = _BorrowedModel(backend, partial(undisturbed, model))
        stack.callback(candidate.close)
        helpers = _Helpers(plan, stack)
        judge = helpers.start(replace(plan.judge, devices=plan.devices)) if plan.judge else None
        yield OpenModels(ModelHandle(backend.info, candidate.ask), judge, helpers.encoder)


class _BorrowedModel:
    def __init__(self, backend: Backend, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._backend, self._guard = backend, guard
        self._lock = threading.Lock()
        self._closed = False

    def ask(self, requests: Sequence[Request[Any]], _confidential: bool) -> list[Any]:
        answers: dict[int, Any] = {}
        # Sliced as in the engine, so that the batches are the same.
        for span in spans(len(requests)):
            with self._lock, self._guard():
                self._require_open()
                try:
                    with closing(self._backend.stream([requests[at] for at in span])) as stream:
                        for at, answer in stream:
                            self._require_open()
                            answers[span[at]] = answer
                except Exception as error:
                    raise portable(error) from error
        return [answers[at] for at in range(len(requests))]

    def close(self) -> None:
        """Another thread's ask ends at its next answer."""
        self._closed = True
        with self._lock:
            self._backend.close()

    def _require_open(self) -> None:
        if self._closed:
            raise GlotgateError("The model was asked after its evaluation had ended.")


class _Helpers:
    """An engine that starts only when a judge or an encoder is needed, with that as its model."""

    def __init__(self, plan: EnginePlan, stack: ExitStack) -> None:
        self._plan, self._stack = plan, stack
        self._models: OpenModels | None = None
        self._lock = threading.Lock()

    def start(self, first: ModelSpec) -> ModelHandle:
        with ExitStack() as stack:
            plan = replace(self._plan, candidate=first, judge=None)
            engine = waiting_engine(plan, stack)
            engine.load(plan)
            engine.wait_until_ready()
            self._models = stack.enter_context(open_models(engine.address, first.name))
            self._stack.enter_context(stack.pop_all())
        return self._models.candidate

    def encoder(self, name: str) -> ModelHandle:
        with self._lock:
            if self._models is None:
                return self.start(self._plan.encoder(name))
            return self._models.encoder(name)
