"""The engine as a client, such as a pytest worker, sees it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from typing import Any

from glotgate.errors import GlotgateError, withheld
from glotgate.models.engine.messages import Ask, EngineAddress, EnginePlan, kind_of
from glotgate.models.interface import AnswerT, ModelInfo, Models, Request
from glotgate.models.spec import ModelSpec

ENGINE_GONE = "The engine has stopped, so the model cannot be asked. Run the same command again."


@dataclass(frozen=True)
class ModelHandle:
    info: ModelInfo
    # Takes the requests, and whether they are confidential.
    send: Callable[[Sequence[Request[Any]], bool], list[Any]]
    confidential: bool = False

    def ask(self, requests: Sequence[Request[AnswerT]]) -> list[AnswerT]:
        try:
            return self.send(requests, self.confidential)
        except GlotgateError as error:
            if not self.confidential:
                raise
            safe = kind_of(error)(str(withheld(error)))
        # Raised out here so that it is not chained to the error that quotes.
        raise safe


@dataclass(frozen=True)
class OpenModels(Models):
    candidate: ModelHandle
    judge: ModelHandle | None
    encoder: Callable[[str], ModelHandle]

    def connect(self, label: str, confidential: bool = False) -> AbstractContextManager[Models]:
        """As the function `connect`, for models that are already at hand."""

        def marked(model: ModelHandle) -> ModelHandle:
            return replace(model, confidential=confidential)

        judge = marked(self.judge) if self.judge else None
        return nullcontext(
            Models(marked(self.candidate), judge, lambda name: marked(self.encoder(name)))
        )


@contextmanager
def connect(address: EngineAddress, label: str, confidential: bool = False) -> Iterator[Models]:
    """The engine's models, once they are loaded. Leaving cancels any unfinished work.

    What is asked as `confidential` never reaches the cache, and no message quotes it.
    """
    with open_models(address, label) as models, models.connect(label, confidential) as marked:
        yield marked


@contextmanager
def open_models(address: EngineAddress, label: str) -> Iterator[OpenModels]:
    try:
        connection = Client(address.socket, "AF_UNIX", authkey=address.key.encode())
    except AuthenticationError:
        raise GlotgateError(f"The engine at {address.socket} belongs to another run.") from None
    except (EOFError, OSError):
        raise GlotgateError(ENGINE_GONE) from None
    with connection:
        talk = _Conversation(connection, label)
        plan: EnginePlan = talk.exchange(None)
        candidate = talk.model(plan.candidate)
        judge = talk.model(plan.judge) if plan.judge else None
        yield OpenModels(candidate, judge, cache(lambda name: talk.model(plan.encoder(name))))


class _Conversation:
    def __init__(self, connection: Connection, label: str) -> None:
        self._label = label
        self._connection = connection
        self._lock = threading.Lock()

    def model(self, spec: ModelSpec) -> ModelHandle:
        def send(requests: Sequence[Request[Any]], confidential: bool) -> Any:
            return self.exchange(Ask(spec, list(requests), self._label, confidential))

        return ModelHandle(self.exchange(spec), send)

    def exchange(self, message: Ask | ModelSpec | None) -> Any:
        """The reply to `message`, or without one the engine's greeting."""
        with self._lock:
            if self._connection.closed:
                raise GlotgateError(f"{self._label} asked after its connection had closed.")
            try:
                if message:
                    self._connection.send(message)
                reply = self._connection.recv()
            except (EOFError, OSError):
                raise GlotgateError(ENGINE_GONE) from None
            except BaseException:
                # After an interruption, the late reply would be taken for the next one.
                self._connection.close()
                raise
        if isinstance(reply, GlotgateError):
            raise reply
        return reply
