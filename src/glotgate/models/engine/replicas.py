"""Replicas: one in this process, and both ends of the talk with one in another."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import psutil

from glotgate.errors import GlotgateError
from glotgate.models.engine.backends import open_on_devices
from glotgate.models.engine.children import Child, join_parent, spawn
from glotgate.models.engine.messages import portable
from glotgate.models.engine.pool import Replica
from glotgate.models.engine.slices import Answers, Job, ReplicaLostError, Requests, Slice
from glotgate.models.interface import Answer, DeviceBackend, ModelInfo
from glotgate.models.spec import ModelSpec

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
T = TypeVar("T")


class LocalReplica:
    """Loads each model once. They share the devices, so only one is on them at a time.

    The exception is an encoder, which is small, and joins the model that is there if it fits.
    """

    def __init__(self, devices: tuple[str, ...]) -> None:
        self.name = "+".join(devices)
        self._devices = devices
        self._backends: dict[ModelSpec, DeviceBackend] = {}
        self._awake: set[ModelSpec] = set()

    def open(self, spec: ModelSpec) -> ModelInfo:
        return self._backend(spec).info

    def stream(self, spec: ModelSpec, requests: Requests) -> Answers:
        return self._backend(spec).stream(requests)

    def _backend(self, spec: ModelSpec) -> DeviceBackend:
        spec = replace(spec, devices=self._devices[:1] if spec.encoder else self._devices)
        others = self._awake - {spec}
        if spec.encoder and (spec in self._awake or (others and _fits_beside(spec))):
            others = {each for each in others if each.encoder}
        # A language model is alone, so that its batches owe nothing to what ran before.
        for other in others & self._backends.keys():
            self._backends[other].rest()
        self._awake = self._awake - others | {spec}
        if spec not in self._backends:
            self._backends[spec] = open_on_devices(spec)
        return self._backends[spec]


def _fits_beside(encoder: ModelSpec) -> bool:
    from glotgate.models.local.devices import fits_in_what_is_free

    return fits_in_what_is_free(encoder)


# A method of the replica's end, with its arguments.
Order = Callable[["ReplicaServer"], object]


class ReplicaServer:
    """The replica's end. The model has a thread to itself, and never waits for the network."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._model_thread = ThreadPoolExecutor(max_workers=1)
        self._job = Job()

    def handle(self, order: Order) -> object:
        try:
            return order(self)
        except Exception as error:
            return portable(error)

    def open(self, spec: ModelSpec) -> ModelInfo:
        return self._model_thread.submit(self._replica.open, spec).result()

    def start(self, spec: ModelSpec, requests: Requests) -> None:
        self._job = Job()
        whole = Slice(self._job, dict(enumerate(requests)))
        self._model_thread.submit(whole.run, partial(self._replica.stream, spec))

    def collect(self) -> list[tuple[int, Answer]]:
        return self._job.collect()

    def cancel(self) -> None:
        self._job.close()


@dataclass(eq=False)
class RemoteReplica:
    """The engine's end. `send` gives the server's reply, or raises `ConnectionError`."""

    name: str
    send: Callable[[Order], Any]

    def open(self, spec: ModelSpec) -> ModelInfo:
        return self._call(partial(ReplicaServer.open, spec=_anchored(spec)))

    def stream(self, spec: ModelSpec, requests: Requests) -> Answers:
        self._call(partial(ReplicaServer.start, spec=_anchored(spec), requests=requests))
        awaited = len(requests)
        try:
            while awaited:
                for answer in self._call(ReplicaServer.collect, at_work=True):
                    awaited -= 1
                    yield answer
        except GeneratorExit:
            self._call(ReplicaServer.cancel)

    def _call(self, order: Callable[[ReplicaServer], T], *, at_work: bool = False) -> T:
        try:
            reply: T | GlotgateError = self.send(order)
        except ConnectionError as error:
            raise ReplicaLostError(str(error), at_work=at_work) from error
        if isinstance(reply, GlotgateError):
            raise reply
        return reply


def _anchored(spec: ModelSpec) -> ModelSpec:
    """With the full paths of folders, since a Ray actor has another working folder."""

    def full(name: str) -> str:
        return str(Path(name).absolute()) if Path(name).exists() else name

    return replace(spec, name=full(spec.name), adapter=spec.adapter and full(spec.adapter))


def start_replicas(placements: Sequence[tuple[str, ...]]) -> list[RemoteReplica]:
    """A process for each, which sees only its own devices."""
    threads = max(1, thread_budget(os.environ) // len(placements))
    replicas = []
    for number, devices in enumerate(placements, start=1):
        visible, renamed = own_devices(devices, os.environ)
        own = dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"CUDA_VISIBLE_DEVICES": visible}
        child = spawn(run_replica, renamed, env=os.environ | own)
        name = "+".join(devices) + (f" #{number}" if placements.count(devices) > 1 else "")
        replicas.append(RemoteReplica(name, partial(_send, child)))
    return replicas


def thread_budget(environment: Mapping[str, str]) -> int:
    """The threads that one replica would have had to itself."""
    if (chosen := environment.get("OMP_NUM_THREADS", "")).isdecimal():
        return int(chosen)
    cores: int = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def own_devices(
    devices: tuple[str, ...], environment: Mapping[str, str]
) -> tuple[str, tuple[str, ...]]:
    """A replica's `CUDA_VISIBLE_DEVICES`, and what its devices are called under that."""
    gpus = [device for device in devices if device.startswith("cuda")]
    indices = [int(device.partition(":")[2] or 0) for device in gpus]
    listed = environment.get("CUDA_VISIBLE_DEVICES")
    visible = [listed.split(",")[index].strip() if listed else str(index) for index in indices]
    renamed = [f"cuda:{gpus.index(device)}" if device in gpus else device for device in devices]
    return ",".join(visible), tuple(renamed)


def _send(child: Child, order: Order) -> object:
    try:
        child.connection.send(order)
        return child.connection.recv()
    except (EOFError, OSError):
        raise ConnectionError(child.end()) from None


def run_replica() -> None:
    engine, devices = join_parent()
    server = ReplicaServer(LocalReplica(devices))
    while True:
        engine.send(server.handle(engine.recv()))
