"""A server as a `Backend`: requests run on one event loop, for any number of threads."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.generating import ServedResponder
from glotgate.models.endpoint.responder import ResultT
from glotgate.models.interface import Answer, ModelInfo, Request, TextRequest

CLOSED = "The connection to the server was closed before the work was done."

Requests = Sequence[Request[Any]]
Opening = Coroutine[Any, Any, tuple[ModelInfo, ServedResponder]]


class ServedBackend:
    """All streams share one bound on the requests in flight."""

    def __init__(
        self, opening: Opening, clean_up: Callable[[], Awaitable[None]], concurrency: int
    ) -> None:
        self._loop, self._clean_up = asyncio.new_event_loop(), clean_up
        self._vacancies = asyncio.Semaphore(concurrency)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._lock = threading.RLock()
        try:
            self.info, self._responder = self._start(opening).result()
        except BaseException:
            self.close()
            raise

    def stream(self, requests: Requests) -> Generator[tuple[int, Answer], None, None]:
        ready: SimpleQueue[tuple[int, Answer] | None] = SimpleQueue()
        work = self._start(self._answer_all(requests, ready.put))
        work.add_done_callback(lambda _: ready.put(None))
        try:
            yield from iter(ready.get, None)
            if work.cancelled():
                raise GlotgateError(CLOSED)
            work.result()
        finally:
            work.cancel()

    def close(self) -> None:
        with self._lock:
            if not self._loop.is_closed():
                self._start(self._wind_up()).result()
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

    def _start(self, work: Coroutine[Any, Any, ResultT]) -> Future[ResultT]:
        with self._lock:
            if self._loop.is_closed():
                work.close()
                raise GlotgateError(CLOSED)
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _answer_all(
        self, requests: Requests, deliver: Callable[[tuple[int, Answer]], None]
    ) -> None:
        async def answer_one(position: int) -> None:
            async with self._vacancies:
                deliver((position, await self._responder.answer(requests[position])))

        if prompts := [each.prompt for each in requests if isinstance(each, TextRequest)]:
            async with self._vacancies:
                await self._responder.require_uncut(prompts)
        try:
            async with asyncio.TaskGroup() as group:
                for position in range(len(requests)):
                    group.create_task(answer_one(position))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _wind_up(self) -> None:
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._clean_up()
        await self._loop.shutdown_asyncgens()
