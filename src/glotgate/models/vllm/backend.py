"""Opening a checkpoint on vLLM, behind the `Backend` interface."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.declared.adapter import is_idle
from glotgate.models.interface import ModelInfo
from glotgate.models.local.backend import LocalBackend
from glotgate.models.local.batching import free_memory
from glotgate.models.local.checkpoint import ModelFiles, find_checkpoint
from glotgate.models.local.devices import chosen_dtype, device_label, device_names
from glotgate.models.local.encoding import Encoder
from glotgate.models.local.failures import explained, first_line, opening
from glotgate.models.local.file_identity import file_identity
from glotgate.models.local.identity import describe
from glotgate.models.local.jobs import RateJob, Runner
from glotgate.models.spec import ModelSpec
from glotgate.models.vllm.launching import launch, own_settings, require_vllm
from glotgate.models.vllm.lora import MERGE
from glotgate.models.vllm.placing import even_splits
from glotgate.models.vllm.runner import VllmRunner
from glotgate.models.vllm.skeleton import load_skeleton

PROBE = RateJob((40,), tuple(range(41, 56)))


def open_vllm(spec: ModelSpec) -> "VllmBackend":
    """Load one replica, split over as many of `spec.devices` as it can be."""
    libraries, settings = {"vllm": require_vllm()}, own_settings()
    devices = device_names(spec.devices)
    chosen_dtype(spec.dtype, devices)
    with ThreadPoolExecutor() as pool:
        with opening(spec.name):
            checkpoint = find_checkpoint(spec)
            hashing = pool.submit(file_identity, checkpoint)
            skeleton = load_skeleton(checkpoint, spec, devices)
            encoder = Encoder(skeleton)
        devices = devices[: even_splits(skeleton.model.config, len(devices))[-1]]
        with explained(f"{spec.name} on vLLM"):
            engine = launch(checkpoint, skeleton.model, spec, devices)
    runner = _runner_with(checkpoint.adapter, engine) if checkpoint.adapter else VllmRunner(engine)
    runtime = {"device": device_label(torch.device(devices[0])), "path": runner.path, **libraries}
    if len(devices) > 1:
        runtime["split over"] = f"{len(devices)} GPUs"
    if kernels := engine.model_config.quantization:
        runtime["kernels"] = str(kernels)
    identity = hashing.result() | {"backend": "vllm"}
    info = describe(checkpoint.name, identity, skeleton, encoder, **runtime)
    key = fingerprint(info.cache_key, settings, length=32)
    info = replace(info, size_bytes=checkpoint.size_bytes, cache_key=key)
    return VllmBackend(info, encoder, engine, runner, replace(spec, devices=devices))


class VllmBackend(LocalBackend):
    """Inherits all that turns requests into jobs and jobs into answers, and loads nothing."""

    def __init__(
        self, info: ModelInfo, encoder: Encoder, engine: Any, runner: VllmRunner, spec: ModelSpec
    ) -> None:
        self.info = info
        self._encoder, self._spec = encoder, spec
        self._engine, self._on_vllm = engine, runner
        self._asleep = False

    def rest(self) -> None:
        if self._spec.devices[0] != "cpu" and not self._asleep:
            # Moves the weights to main memory, and drops the key-value cache.
            self._engine.sleep(level=1)
            self._asleep = True

    def close(self) -> None:
        vars(self).pop("_on_vllm", None)
        if engine := vars(self).pop("_engine", None):
            engine.engine_core.shutdown()
        del engine
        free_memory()

    def _ready_runner(self) -> Runner:
        if self._asleep:
            free_memory()
            try:
                self._engine.wake_up()
            except RuntimeError as error:
                raise GlotgateError(
                    f"vLLM could not put {self.info.name} back on its GPU: {first_line(error)}"
                ) from error
            self._asleep = False
        return self._on_vllm


def _runner_with(adapter: ModelFiles, engine: Any) -> VllmRunner:
    """vLLM runs the bare base where an adapter names layers otherwise than its own model does."""
    from vllm.lora.request import LoRARequest

    runner = VllmRunner(engine, LoRARequest("candidate", 1, str(adapter.folder.resolve())))
    adapted, bare = (list(each.rate([PROBE])) for each in (runner, VllmRunner(engine)))
    if adapted == bare and not is_idle(adapter):
        raise GlotgateError(f"{adapter.name} has no effect on vLLM. {MERGE}")
    return runner
