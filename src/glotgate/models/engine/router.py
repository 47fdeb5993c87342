"""The run's models: which are behind a server, and on which replicas the others run."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue

from glotgate.errors import GlotgateError
from glotgate.importing import import_for_good
from glotgate.models.engine.backends import placements
from glotgate.models.engine.children import in_background
from glotgate.models.engine.lazy_model import LazyModel
from glotgate.models.engine.messages import EnginePlan
from glotgate.models.engine.pool import Pool, Replica
from glotgate.models.engine.replicas import LocalReplica, start_replicas
from glotgate.models.engine.slices import Slice
from glotgate.models.gguf.process import LlamaProcess
from glotgate.models.interface import Backend, ModelInfo
from glotgate.models.spec import ModelSpec


class Router:
    def __init__(
        self, plan: EnginePlan, warn: Callable[[str], None], loaded_late: Callable[[float], None]
    ) -> None:
        """`loaded_late` hears the seconds spent on loading a model that had been recalled."""
        self.follow(plan)
        self.for_main_thread: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._warn, self._loaded_late = warn, loaded_late
        self._endpoints: dict[ModelSpec, Backend] = {}
        self._pool: Pool | None = None
        self._pool_lock = threading.Lock()
        self._models: dict[ModelSpec, LazyModel] = {}
        self._llama: LlamaProcess | None = None

    def follow(self, plan: EnginePlan) -> None:
        """Until `load`, the plan may change."""
        candidate = replace(plan.candidate, devices=plan.devices)
        judge = plan.judge and replace(plan.judge, devices=plan.devices)
        self.plan = replace(plan, candidate=candidate, judge=judge)
        self._specs = list(dict.fromkeys(filter(None, [candidate, judge])))

    def get_ready(self) -> None:
        """All that can be done before the run is sure to need the model. No weights are loaded."""
        spec = self.plan.candidate
        if self._model(spec).is_known():
            return
        if spec.is_gguf:
            # Loading meets the same error in its turn.
            with suppress(GlotgateError):
                self._llama = LlamaProcess()
            import_for_good("glotgate.models.gguf.backend")
        elif not (spec.endpoint or self.plan.ray) and spec.backend == "transformers":
            import_for_good("glotgate.models.local.backend")

    def load(self) -> ModelInfo:
        """Load or recall the candidate and the judge, and describe the candidate."""
        if self.plan.ray and all(spec.served for spec in self._specs):
            self._warn("The model is behind a server, so --ray can only run BERTScore encoders.")
        # Servers first: a wrong address shows in a moment, and weights can take minutes.
        for spec in sorted(self._specs, key=lambda each: not each.served):
            self.info(spec)
        return self.info(self.plan.candidate)

    def info(self, spec: ModelSpec) -> ModelInfo:
        info = self._model(spec).info()
        for warning in info.warnings:
            self._warn(warning)
        return info

    def submit(self, spec: ModelSpec, slices: Sequence[Slice]) -> None:
        if not slices:
            return
        if seconds := self._model(spec).require_loaded():
            self._loaded_late(seconds)
        if spec.served:
            in_background(_run_in_turn, slices, self._endpoints[spec])
        else:
            self._pool_for(spec).submit(spec, slices)

    def _model(self, spec: ModelSpec) -> LazyModel:
        # What a cluster's nodes hold cannot be seen from here.
        remembers = self.plan.cache and not self.plan.ray and not spec.endpoint
        return self._models.setdefault(spec, LazyModel(spec, self._open, remembers=remembers))

    def _open(self, spec: ModelSpec) -> ModelInfo:
        """Loads the model, if this is its first use."""
        if not spec.served:
            return self._pool_for(spec).open(spec)
        if spec not in self._endpoints:
            self._endpoints[spec] = self._open_served(spec)
        return self._endpoints[spec].info

    def _open_served(self, spec: ModelSpec) -> Backend:
        if spec.is_gguf:
            from glotgate.models.gguf.backend import GgufBackend

            started, self._llama = self._llama, None
            return GgufBackend(spec, started)

        from glotgate.models.endpoint.backend import open_endpoint

        return open_endpoint(spec)

    def _pool_for(self, first: ModelSpec) -> Pool:
        """The replicas start when a model first needs them, so a served run imports no torch."""
        with self._pool_lock:
            if self._pool is None:
                replicas = self._start_replicas(first)
                self._pool = Pool(replicas, self._warn)
                for replica in replicas:
                    # Here torch, and a model's own code, run on the main thread, as in a script.
                    is_here = isinstance(replica, LocalReplica)
                    run = self.for_main_thread.put if is_here else in_background
                    run(partial(self._pool.serve, replica))
            return self._pool

    def _start_replicas(self, first: ModelSpec) -> Sequence[Replica]:
        if self.plan.ray:
            from glotgate.models.engine.ray_actors import start_actors

            return start_actors(self.plan.ray, self.plan.devices, self._warn)

        # Every replica holds every model, so the largest decides how many there can be.
        local = [spec for spec in self._specs if not spec.served] or [first]
        places = min(map(placements, local), key=lambda each: (len(each), -len(each[0])))
        return start_replicas(places) if len(places) > 1 else [LocalReplica(places[0])]


def _run_in_turn(slices: Sequence[Slice], backend: Backend) -> None:
    for part in slices:
        part.run(backend.stream)
