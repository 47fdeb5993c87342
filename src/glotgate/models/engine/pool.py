"""Sharing slices among replicas. Each replica's thread takes a task, runs it, and takes another."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.engine.messages import portable
from glotgate.models.engine.slices import Answers, ReplicaLostError, Requests, Slice
from glotgate.models.interface import ModelInfo
from glotgate.models.spec import ModelSpec

# Work that has ended this many replicas is taken to be the cause, and is not given another.
MOST_REPLICAS_LOST = 3


class Replica(Protocol):
    """A device, or several, with a copy of each model. Either method may lose the replica."""

    name: str

    def open(self, spec: ModelSpec) -> ModelInfo: ...

    def stream(self, spec: ModelSpec, requests: Requests) -> Answers: ...


@dataclass
class _Loading:
    awaited: set[Replica]
    infos: dict[Replica, ModelInfo] = field(default_factory=dict)
    error: GlotgateError | None = None


class Pool:
    def __init__(self, replicas: Sequence[Replica], warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._changed = threading.Condition()
        self._alive = list(replicas)
        self._last_loss = ""
        self._loadings: dict[ModelSpec, _Loading] = {}
        self._waiting: list[tuple[ModelSpec, Slice]] = []
        self._last_used: dict[Replica, ModelSpec] = {}

    def open(self, spec: ModelSpec) -> ModelInfo:
        """Load a model on every replica, unless that is done."""
        with self._changed:
            loading = self._loadings.setdefault(spec, _Loading(set(self._alive)))
            self._changed.notify_all()
            self._changed.wait_for(lambda: loading.error or not loading.awaited)
            if loading.error:
                raise portable(loading.error)
            if not loading.infos:
                raise self._none_left()
            return _agreed(loading.infos)

    def submit(self, spec: ModelSpec, slices: Sequence[Slice]) -> None:
        with self._changed:
            if slices and not self._alive:
                raise self._none_left()
            self._waiting += [(spec, part) for part in slices]
            self._changed.notify_all()

    def serve(self, replica: Replica) -> None:
        """Work on the calling thread until the replica is lost."""
        while replica in self._alive:
            with self._changed:
                while not (task := self._take(replica)):
                    self._changed.wait()
            task()

    def _take(self, replica: Replica) -> Callable[[], None] | None:
        for spec, loading in self._loadings.items():
            if replica in loading.awaited:
                return partial(self._load, replica, spec, loading)
        if not self._waiting:
            return None
        # Changing models means moving weights off the GPU, so keep to one while it has work.
        last = self._last_used.get(replica)
        at = next((at for at, (spec, _) in enumerate(self._waiting) if spec == last), 0)
        spec, part = self._waiting.pop(at)
        self._last_used[replica] = spec
        return partial(self._run, replica, spec, part)

    def _load(self, replica: Replica, spec: ModelSpec, loading: _Loading) -> None:
        info = None
        try:
            info = replica.open(spec)
        except ReplicaLostError as loss:
            self._lose(replica, loss)
        except Exception as error:
            loading.error = portable(error)
        with self._changed:
            if info:
                loading.infos[replica] = info
            loading.awaited.discard(replica)
            self._changed.notify_all()

    def _run(self, replica: Replica, spec: ModelSpec, part: Slice) -> None:
        try:
            part.run(partial(self._stream, replica, spec))
        except ReplicaLostError as loss:
            with self._changed:
                part.replicas_lost += loss.at_work
                if part.replicas_lost < MOST_REPLICAS_LOST:
                    self._waiting.insert(0, (spec, part))
                else:
                    count = part.replicas_lost
                    message = f"{count} replicas died on the same requests. The last {loss}."
                    part.job.fail(GlotgateError(message))
                self._lose(replica, loss)

    def _stream(self, replica: Replica, spec: ModelSpec, requests: Requests) -> Answers:
        with closing(replica.stream(spec, requests)) as answers:
            for count, answer in enumerate(answers, start=1):
                # A model may change path as it runs. After its last answer, the run may be over.
                if count == len(requests):
                    for warning in replica.open(spec).warnings:
                        self._warn(warning)
                yield answer

    def _lose(self, replica: Replica, loss: ReplicaLostError) -> None:
        with self._changed:
            self._alive.remove(replica)
            self._last_loss = f"The replica on {replica.name} {loss}."
            for loading in self._loadings.values():
                loading.awaited.discard(replica)
            if self._alive:
                self._warn(f"{self._last_loss} Its work went to the other replicas.")
            while self._waiting and not self._alive:
                self._waiting.pop()[1].job.fail(self._none_left())
            self._changed.notify_all()

    def _none_left(self) -> GlotgateError:
        return GlotgateError(f"No replica of the model is left. {self._last_loss}")


def _agreed(infos: dict[Replica, ModelInfo]) -> ModelInfo:
    """One description for all replicas, which must hold the same model."""
    (first, info), *others = sorted(infos.items(), key=lambda pair: pair[0].name)
    if not others:
        return info
    for replica, other in others:
        if differences := dict(info.identity.items() ^ other.identity.items()):
            raise GlotgateError(
                f"The replicas on {first.name} and {replica.name} differ in the "
                f"{' and '.join(sorted(differences))} of {info.name}. "
                "Give every one the same files and the same --dtype."
            )
    # Replicas may still differ in hardware or libraries, and any of them may give an answer.
    keys = {each.cache_key or "" for each in infos.values()}
    key = info.cache_key if len(keys) == 1 else fingerprint(sorted(keys), length=64)
    names = ", ".join(sorted(replica.name for replica in infos))
    runtime = {**info.runtime, "replicas": names}
    return replace(
        info,
        runtime=runtime,
        cache_key=key if all(keys) else None,
        capabilities=info.capabilities.intersection(*(each.capabilities for _, each in others)),
        warnings=tuple(sorted({warning for each in infos.values() for warning in each.warnings})),
    )
