"""The engine process: it answers clients, and tells the controller how the work is going."""

import pickle
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

from glotgate.errors import GlotgateError, withheld
from glotgate.models.engine.cache import AnswerCache
from glotgate.models.engine.children import in_background, join_parent
from glotgate.models.engine.messages import FIRST_LOOK, Ask, EnginePlan, Progress, Status, portable
from glotgate.models.engine.recheck import Finding, is_repeatable, recheck
from glotgate.models.engine.router import Router
from glotgate.models.engine.slices import Job
from glotgate.models.interface import Answer, ModelInfo, TokenCountRequest
from glotgate.models.spec import ModelSpec

REPORT_SECONDS = 0.2


def serve() -> None:
    controller, (plan, key, descriptor) = join_parent()
    listener = socket.socket(fileno=descriptor)
    listener.set_inheritable(False)

    reporter = Reporter(controller)
    router = Router(plan, reporter.warn, reporter.loaded_late)
    router.get_ready()
    # The word to load.
    router.follow(controller.recv())
    service = Service(router, reporter)
    in_background(reporter.keep_reporting)
    in_background(service.load)
    in_background(service.accept, listener, key)
    while True:
        router.for_main_thread.get()()


class Reporter:
    def __init__(self, controller: Connection) -> None:
        self._controller = controller
        self._lock = threading.RLock()
        self._asks: dict[object, Progress] = {}
        self._first_request: float | None = None
        self._status = Status()

    def send(self, report: Status | ModelInfo | GlotgateError) -> None:
        # Without a controller, this process is about to exit.
        with self._lock, suppress(OSError):
            self._controller.send(report)

    def expect_confidential_text(self) -> None:
        with self._lock:
            self._status = replace(self._status, confidential=True)
            self._report()

    def warn(self, warning: str) -> None:
        with self._lock:
            if self._status.confidential:
                warning = str(withheld(GlotgateError(warning)))
            if warning not in self._status.warnings:
                self._status = replace(self._status, warnings=(*self._status.warnings, warning))
                self._report()

    def loaded_late(self, seconds: float) -> None:
        """Loading is no part of inference, though the first asks waited for it."""
        with self._lock:
            self._status = replace(self._status, load_seconds=self._status.load_seconds + seconds)

    @contextmanager
    def track(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Follow one ask. Call what this yields with the number of answers so far."""
        ask = object()
        with self._lock:
            first = self._first_request = self._first_request or time.monotonic()
            self._asks[ask] = Progress(label, 0, total)

        def advance(done: int) -> None:
            with self._lock:
                self._asks[ask] = Progress(label, done, total)
                seconds = time.monotonic() - first - self._status.load_seconds
                self._status = replace(self._status, inference_seconds=seconds)

        try:
            yield advance
        finally:
            # Before the client has its answers, so that the run's last status is exact.
            with self._lock:
                del self._asks[ask]
                self._report()

    def keep_reporting(self) -> None:
        while True:
            time.sleep(REPORT_SECONDS)
            self._report()

    def _report(self) -> None:
        with self._lock:
            self.send(replace(self._status, progress=list(self._asks.values())))


class Service:
    """Answers each client on a thread: from the cache where possible, else from a model."""

    def __init__(self, router: Router, reporter: Reporter) -> None:
        self._router = router
        self._reporter = reporter
        self._cache = AnswerCache(reporter.warn, enabled=router.plan.cache)
        self._greeting: Future[EnginePlan | GlotgateError] = Future()
        # The keys of servers whose cached answers this run has used, and has found stale.
        self._trusted: set[str] = set()
        self._changed: set[str] = set()
        self._recheck_lock = threading.Lock()
        self._first_look: dict[str, Answer] = {}

    def load(self) -> None:
        outcome: ModelInfo | GlotgateError
        try:
            outcome = self._router.load()
            # To find out before any inference whether the cache can be opened.
            self._cache.read(outcome.cache_key, [])
        except Exception as error:
            outcome = portable(error)
        self._reporter.send(outcome)
        self._greeting.set_result(self._router.plan if isinstance(outcome, ModelInfo) else outcome)

    def accept(self, listener: socket.socket, key: str) -> None:
        while True:
            with suppress(ConnectionError):
                client, _ = listener.accept()
                in_background(self._serve, Connection(client.detach()), key.encode())

    def _serve(self, client: Connection, key: bytes) -> None:
        with client, suppress(EOFError, OSError, AuthenticationError):
            # Nothing is unpickled until the client has shown that it holds the key.
            deliver_challenge(client, key)
            answer_challenge(client, key)
            client.send(self._greeting.result())
            while True:
                # A waiting client sends nothing, so anything more to read is its hanging up.
                client.send(self._reply(client.recv_bytes(), has_left=client.poll))

    def _reply(self, pickled: bytes, has_left: Callable[[], bool]) -> object:
        try:
            message: Ask | ModelSpec = pickle.loads(pickled)
            if isinstance(message, ModelSpec):
                return self._router.info(message)
            return self._answer(message, has_left)
        except Exception as error:
            return portable(error)

    def _answer(self, ask: Ask, has_left: Callable[[], bool]) -> list[Answer]:
        model_key, requests = self._router.info(ask.model).cache_key, ask.requests
        if ask.confidential:
            self._reporter.expect_confidential_text()
            self._cache.erase(requests, ask.label)
            model_key = None

        def fresh(positions: Sequence[int]) -> dict[int, Answer]:
            found: dict[int, Answer] = {}
            self._run(ask, set(range(len(requests))) - set(positions), has_left, found.update)
            return found

        with self._reporter.track(ask.label, len(requests)) as advance:
            answers = self._cache.read(model_key, requests)
            if model_key and answers and ask.model.endpoint:
                finding = recheck(answers, fresh)
                answers = answers if self._may_use_cache(ask, model_key, finding) else {}
            if (seen := self._first_look) and ask.model == self._router.plan.candidate:
                keys = enumerate(map(repr, requests))
                answers |= {at: seen[key] for at, key in keys if key in seen}
            advance(len(answers))

            def keep(part: list[tuple[int, Answer]]) -> None:
                pairs = [(requests[at], new) for at, new in part]
                kept = [pair for pair in pairs if not ask.model.endpoint or is_repeatable(pair[0])]
                self._cache.write(model_key, kept, ask.label)
                answers.update(part)
                advance(len(answers))

            self._run(ask, set(answers), has_left, keep)
        if ask.label == FIRST_LOOK:
            self._first_look |= {repr(requests[at]): answer for at, answer in answers.items()}
        return [answers[at] for at in range(len(requests))]

    def _run(
        self,
        ask: Ask,
        skipped: set[int],
        has_left: Callable[[], bool],
        take: Callable[[list[tuple[int, Answer]]], None],
    ) -> None:
        awaited = len(ask.requests) - len(skipped)
        with closing(Job()) as job:
            self._router.submit(ask.model, job.slices(ask.requests, answered=skipped))
            while awaited:
                if fresh := job.collect():
                    awaited -= len(fresh)
                    take(fresh)
                if has_left():
                    raise GlotgateError(f"{ask.label} was cancelled.")

    def _may_use_cache(self, ask: Ask, model_key: str, finding: Finding) -> bool:
        """Once a server has changed, no answer that was cached for it is evidence."""
        differs = f"The server no longer gives the answers cached as {ask.model.identity!r}"
        with self._recheck_lock:
            if finding is Finding.CHANGED and model_key not in self._changed:
                self._changed.add(model_key)
                self._cache.drop(model_key)
                if model_key in self._trusted:
                    raise GlotgateError(
                        f"{differs}, and this run has already used some. They are now deleted: "
                        "run the same command again."
                    )
            if finding is Finding.SAME and model_key not in self._changed:
                # New weights count tokens as the old did.
                if not isinstance(ask.requests[0], TokenCountRequest):
                    self._trusted.add(model_key)
                return True
        self._reporter.warn(f"{differs}, so it was asked again. It has changed, or is noisy.")
        return False
