"""Which models the options ask for, and whether they can do what the cells need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from glotgate.errors import GlotgateError, some
from glotgate.golden.model import ModelSummary
from glotgate.models.engine import EnginePlan
from glotgate.models.interface import Capability, ModelInfo
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.options import RunOptions, flag_of
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell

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


def engine_plan(option: RunOptions, suite: Suite, cells: Sequence[Cell]) -> EnginePlan:
    """An option that would be ignored is an error, since another model would be gated."""
    for name, needed in NEEDS.items():
        if getattr(option, name) and not getattr(option, needed):
            raise GlotgateError(f"{flag_of(name)} needs {flag_of(needed)}.")
    for name in LOCAL_ONLY:
        if option.endpoint and getattr(option, name):
            raise GlotgateError(f"{flag_of(name)} does not reach a server. Name it in --model.")
    if not option.model and (option.baseline or not suite.notice):
        raise GlotgateError(f"Give --model: the {suite.name} suite has no model of its own.")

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
    compares = bool(option.judge) and not option.recording
    judged = any(c.benchmark.needs_judge or (c.benchmark.takes_judge and compares) for c in cells)
    return EnginePlan(candidate, judge if judged else None, not option.no_cache, option.ray)


def _require_backend_applies(option: RunOptions, candidate: ModelSpec) -> None:
    if option.backend and candidate.served:
        runs = "A GGUF file runs on llama.cpp" if candidate.is_gguf else "A server runs this model"
        raise GlotgateError(f"{runs}, so --backend does not apply. Leave it out.")
    if option.backend == "vllm" and option.plain:
        raise GlotgateError("--plain is a way of running transformers. Drop it or --backend vllm.")


def summary_of(model: ModelInfo) -> ModelSummary:
    return ModelSummary(
        name=model.name,
        identity=dict(model.identity),
        runtime=dict(model.runtime),
        untested=list(model.untested),
    )


def require_capabilities(model: ModelInfo, cells: Sequence[Cell]) -> None:
    """Refuse, before any cell runs, a model that cannot do what is asked."""

    def needing(*wanted: Capability) -> list[Cell]:
        lacking = set(wanted) - model.capabilities
        return [cell for cell in cells if lacking & cell.benchmark.needs(cell.settings)]

    if unscorable := needing(Capability.CHOICES, Capability.CHAT_CHOICES):
        mode = " in chat mode" if Capability.CHOICES in model.capabilities else ""
        raise GlotgateError(
            f"The server gives no log-probabilities for a prompt{mode}, so choices cannot be "
            f"scored from them. {' '.join(_without_logprobs(unscorable))}"
        )
    if needing(Capability.PLAIN_PROMPTS):
        raise GlotgateError(
            "The server answers only chats. Use --chat, with a golden that was recorded that way."
        )
    if bare := needing(Capability.BARE_LIKELIHOOD):
        raise GlotgateError(
            f"{model.name} cannot give the likelihood of a text by itself. "
            f"Put {_benchmarks(bare)} in your suite's `exclude`."
        )


def template_warnings(model: ModelInfo, cells: Sequence[Cell]) -> Iterator[str]:
    """`cells` are as they will be asked."""
    plain = [
        cell
        for cell in cells
        if not cell.settings.chat
        and cell.benchmark.takes("chat", cell.settings)
        and cell.benchmark.needs(replace(cell.settings, chat=True)) <= model.capabilities
    ]
    if model.tuned_for_chat and plain:
        yield (
            f"{model.name} is tuned for chat, and {_benchmarks(plain)} asked it in plain text, as "
            "the golden, the suite or --no-chat says. To test it as a chat, record the golden "
            "with --chat."
        )


def _without_logprobs(cells: Sequence[Cell]) -> Iterator[str]:
    hidden = [cell for cell in cells if not cell.benchmark.takes("answers", cell.settings)]
    if len(hidden) < len(cells):
        yield "Use --answers generated, with a golden that was recorded that way."
    if hidden:
        yield f"Put {_benchmarks(hidden)} in your suite's `exclude`: it shows no choices."


def _benchmarks(cells: Sequence[Cell]) -> str:
    return some(list(dict.fromkeys(cell.benchmark.id for cell in cells)))
