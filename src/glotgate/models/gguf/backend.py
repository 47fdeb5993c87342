"""Opening a GGUF file."""

import asyncio

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.endpoint.event_loop import Opened, ServedBackend
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.scoring import UnscorableError
from glotgate.models.gguf.file import GgufFile, read_gguf
from glotgate.models.gguf.process import OwnServer
from glotgate.models.gguf.program import INSTALL, LlamaProgram, find_program
from glotgate.models.gguf.slot import GgufSlot
from glotgate.models.interface import Backend, Capability, ModelInfo
from glotgate.models.spec import ModelSpec

# Slots are decoded together, which is faster, but each has an attention cache of its own.
MOST_SLOTS = 4


def open_gguf(spec: ModelSpec) -> Backend:
    _refuse_idle_options(spec)
    file = read_gguf(spec.name)
    program = find_program(spec.devices)
    slots = 1 if spec.plain else min(spec.concurrency, MOST_SLOTS)
    server = OwnServer(program, file, slots, spec.timeout_seconds)
    return ServedBackend(_open(server, file, program, slots), server.close)


def _refuse_idle_options(spec: ModelSpec) -> None:
    """An option that did nothing would have another model gated than the one that was meant."""
    for option, is_set, remedy in [
        ("--adapter", spec.adapter, "Merge the adapter into the model before converting it"),
        ("--revision", spec.revision, "Download the file of that revision"),
        ("--dtype", spec.dtype != "auto", "The file sets its precision: convert it again"),
    ]:
        if is_set:
            raise GlotgateError(f"{option} does not apply to a GGUF file. {remedy}.")


async def _open(server: OwnServer, file: GgufFile, program: LlamaProgram, count: int) -> Opened:
    await server.make_room(1)
    weights = await asyncio.to_thread(file.digest)
    slots = [GgufSlot(server, file, number) for number in range(count)]
    try:
        for slot in slots:
            await slot.probe()
    except (RefusedError, UnscorableError) as error:
        why = error.why if isinstance(error, UnscorableError) else error
        raise GlotgateError(f"This llama-server cannot score text ({why}). {INSTALL}") from error
    identity = {"backend": "llama.cpp", "quantization": file.quantization, "weights": weights}
    build = slots[0].properties.build_info
    runtime = {"device": program.device, "llama.cpp": build, "slots": str(count)}
    info = ModelInfo(
        file.name,
        identity,
        runtime | {"window": str(file.window or "unknown")},
        fingerprint(identity, runtime, length=32),
        slots[0].capabilities | {Capability.PLAIN_PROMPTS},
        tuned_for_chat=file.tuned_for_chat,
        control_tokens=file.control_tokens,
        size_bytes=sum(part.stat().st_size for part in file.parts),
    )
    return info, slots
