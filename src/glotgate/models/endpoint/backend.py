"""Opening a served model: finding what it is, and what it can do."""

import re
from contextlib import suppress

from glotgate.hashing import fingerprint
from glotgate.models.chat_template import tuned_for_chat
from glotgate.models.endpoint.client import Client
from glotgate.models.endpoint.dialects import OLLAMA, OWN_SAMPLING
from glotgate.models.endpoint.echo import probe_echo
from glotgate.models.endpoint.event_loop import ServedBackend
from glotgate.models.endpoint.failures import FaultError, RefusedError
from glotgate.models.endpoint.generating import ServedResponder, ends_its_turn
from glotgate.models.endpoint.llama import LlamaScorer
from glotgate.models.endpoint.replies import LlamaProperties, OllamaDetails
from glotgate.models.endpoint.scoring import Scorer, UnscorableError
from glotgate.models.endpoint.served import ServedModel, connect
from glotgate.models.endpoint.vllm import VllmScorer
from glotgate.models.interface import Backend, Capability, ModelInfo
from glotgate.models.quantisation_names import quantisation_in
from glotgate.models.spec import ModelSpec

# Where a file has no BOS token, llama.cpp names an ordinary one, such as a comma.
NAME_OF_TOKEN = re.compile(r"[<\[].+[>\]]")
# These show what a server cannot do. A rate limit or an outage shows nothing, and ends the run.
INABILITIES = (RefusedError, FaultError, UnscorableError)


def open_endpoint(spec: ModelSpec) -> Backend:
    """Reach the server, and probe what it can do."""
    client = Client(spec)
    return ServedBackend(_open(spec, client), client.aclose, spec.concurrency)


async def _open(spec: ModelSpec, client: Client) -> tuple[ModelInfo, ServedResponder]:
    served = await connect(client, spec.name)
    scorer = await _best_scorer(served)
    return await _describe(spec, served, scorer), ServedResponder(served, scorer)


async def _best_scorer(served: ServedModel) -> Scorer:
    try:
        if served.owner in ("llamacpp", "vllm"):
            own = VllmScorer(served) if served.owner == "vllm" else LlamaScorer(served)
            # A proxy may pass on /v1 alone.
            with suppress(RefusedError):
                await own.probe()
                return own
        return await probe_echo(served)
    except INABILITIES as error:
        none, failed = Scorer(), f"asking for log-probabilities failed ({error})"
        none.why_none = error.why if isinstance(error, UnscorableError) else failed
        return none


async def _describe(spec: ModelSpec, served: ServedModel, scorer: Scorer) -> ModelInfo:
    dialect = served.dialects[0]
    told = scorer.properties if isinstance(scorer, LlamaScorer) else LlamaProperties()
    # vLLM serves a folder under its path, which has no place in a golden.
    is_path = spec.name.startswith(("/", ".", "~"))
    name = spec.name.rstrip("/").rpartition("/")[2] if is_path else spec.name
    identity = {"backend": "endpoint", "served_name": name}
    if quantisation := await _quantisation(served, name):
        identity["quantization"] = quantisation
    runtime = {"dialect": dialect.name, "scores_choices": "no" if scorer.why_none else "yes"}
    if scorer.why_none:
        runtime["why_no_choices"] = str(UnscorableError(scorer.why_none))
    if served.window:
        runtime["window"] = str(served.window)
    capabilities, tuned, warnings = scorer.capabilities, True, []
    if served.takes_plain_prompts:
        capabilities |= {Capability.PLAIN_PROMPTS}
        try:
            tuned = await _is_tuned_for_chat(served, scorer, told)
        except INABILITIES as error:
            tuned = False
            warnings.append(f"{name} counts as a base model, since a chat failed. {error}")
    if any(each.name == OWN_SAMPLING for each in served.dialects):
        warnings.append(
            f"{name} takes no temperature, so it samples as its server chooses. Its answers "
            "change from run to run, and a small loss takes more items to find."
        )
    cache_key = None
    if spec.identity:
        identity["weights"] = spec.identity
        can = sorted(each.name for each in capabilities)
        cache_key = fingerprint(spec.name, identity, dialect.name, served.window, can)
    return ModelInfo(
        name,
        identity,
        runtime,
        cache_key,
        capabilities,
        tuple(warnings),
        tuned_for_chat=tuned,
        control_tokens=tuple(filter(NAME_OF_TOKEN.fullmatch, (told.bos_token, told.eos_token))),
    )


async def _quantisation(served: ServedModel, name: str) -> str:
    """Training leaves it as it was. llama-server names no type, but its sizes tell them apart."""
    if (size := served.listing.size_bytes) and (parameters := served.listing.parameters):
        return f"{8 * size / parameters:.1f} bits a weight"
    if OLLAMA in served.dialects:
        with suppress(RefusedError):
            return (await served.ask("/api/show", {"verbose": False}, OllamaDetails)).quantization
    return quantisation_in(name)


async def _is_tuned_for_chat(served: ServedModel, scorer: Scorer, told: LlamaProperties) -> bool:
    if told.chat_template:
        return tuned_for_chat(told.chat_template, [told.eos_token], told.eos_token)
    return await ends_its_turn(served, scorer)
