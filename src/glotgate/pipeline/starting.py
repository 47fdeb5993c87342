"""From a run's options to an engine. It imports quickly, so that the engine can start first."""

from contextlib import ExitStack, suppress
from dataclasses import replace

from glotgate.errors import GlotgateError
from glotgate.models.engine import EngineAddress, EnginePlan, EngineProcess, waiting_engine
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.options import RunOptions, flag_of

SAMPLE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Each option, and the one that it means nothing without.
NEEDS = {
    "adapter": "model",
    "revision": "model",
    "endpoint": "model",
    "model_identity": "endpoint",
    "judge_endpoint": "judge",
    "judge_identity": "judge_endpoint",
}
LOCAL_ONLY = ("adapter", "revision")


def head_start(
    options: RunOptions, stack: ExitStack, address: EngineAddress | None = None
) -> EngineProcess | None:
    """An engine that imports its libraries while the run makes its checks."""
    # The run meets the same error in its turn.
    with suppress(GlotgateError):
        if not options.endpoint:
            return waiting_engine(models_named(options), stack, address)
    return None


def models_named(option: RunOptions) -> EnginePlan:
    """An option that would be ignored is an error, since another model would be gated."""
    for name, needed in NEEDS.items():
        if getattr(option, name) and not getattr(option, needed):
            raise GlotgateError(f"{flag_of(name)} needs {flag_of(needed)}.")
    for name in LOCAL_ONLY:
        if option.endpoint and getattr(option, name):
            raise GlotgateError(f"{flag_of(name)} does not reach a server. Name it in --model.")

    shared = ModelSpec(
        name=option.model or SAMPLE_MODEL,
        devices=option.devices,
        trust_remote_code=option.trust_remote_code,
        plain=option.plain,
        concurrency=option.concurrency,
        timeout_seconds=option.request_timeout,
    )
    candidate = replace(
        shared,
        revision=option.revision,
        adapter=option.adapter,
        dtype=option.dtype,
        backend=option.backend or shared.backend,
        endpoint=option.endpoint,
        identity=option.model_identity,
    )
    _require_backend_applies(option, candidate)
    # A judge stays on transformers, so that a change of back end is judged by the same judge.
    judge = replace(
        shared,
        name=option.judge or "",
        endpoint=option.judge_endpoint,
        identity=option.judge_identity,
        key_variable="GLOTGATE_JUDGE_API_KEY",
    )
    return EnginePlan(candidate, judge if option.judge else None, not option.no_cache, option.ray)


def _require_backend_applies(option: RunOptions, candidate: ModelSpec) -> None:
    if option.backend and candidate.served:
        runs = "A GGUF file runs on llama.cpp" if candidate.is_gguf else "A server runs this model"
        raise GlotgateError(f"{runs}, so --backend does not apply. Leave it out.")
    if option.backend == "vllm" and option.plain:
        raise GlotgateError("--plain is a way of running transformers. Drop it or --backend vllm.")
