"""Reading what models declare, and what their files are, before any weights are loaded."""

import asyncio
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from glotgate.errors import GlotgateError
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.elsewhere import elsewhere
from glotgate.models.remembered import Note
from glotgate.models.spec import ModelSpec


def read_declarations(
    specs: Sequence[ModelSpec], languages: Collection[str], *, cache: bool = False
) -> list[Declaration | GlotgateError]:
    """Files that cannot be read give their error, and a server that does not answer raises it."""
    found = {spec: _read_served(spec, languages) for spec in specs if spec.endpoint}
    found |= {spec: _read_files(spec, languages) for spec in specs if spec.is_gguf}
    checkpoints = [spec for spec in specs if spec not in found]
    about = sorted(languages)
    notes = {spec: Note(Declaration, spec, about, weights=False) for spec in checkpoints if cache}
    found |= {spec: known for spec, note in notes.items() if (known := note.recall())}
    if unread := [spec for spec in checkpoints if spec not in found]:
        runs_code = any(spec.trust_remote_code for spec in unread)
        read = elsewhere(partial(_read_all, unread, languages), with_torch=runs_code)
        for spec, declared in zip(unread, read, strict=True):
            found[spec] = declared
            if cache and isinstance(declared, Declaration):
                notes[spec].keep(declared)
    return [found[spec] for spec in specs]


def with_tensors(declared: Declaration, spec: ModelSpec) -> Declaration:
    """With the one part for which a checkpoint's weights must be downloaded."""
    if spec.served:
        return declared
    from glotgate.models.local.checkpoint import find_checkpoint
    from glotgate.models.local.weight_samples import stored_samples, values_fingerprint

    try:
        checkpoint = find_checkpoint(spec)
    except GlotgateError:
        # Weights that cannot be had are reported when they are loaded.
        return declared
    # A quantised checkpoint's floats are only its scales, norms and embeddings.
    if checkpoint.adapter or checkpoint.base.read_json("config.json").get("quantization_config"):
        return declared
    tensors = values_fingerprint(stored_samples(checkpoint.base.weights))
    return declared.model_copy(update={"tensors": tensors})


def backend_of(spec: ModelSpec) -> str:
    return "endpoint" if spec.endpoint else "llama.cpp" if spec.is_gguf else spec.backend


def read_identity(spec: ModelSpec, *, weights: bool) -> dict[str, str]:
    """The part of `ModelInfo.identity` that tells a conversion from training."""
    identity = {"backend": backend_of(spec)}
    if spec.endpoint:
        return identity | ({"weights": spec.identity} if spec.identity else {})
    if spec.is_gguf:
        from glotgate.models.gguf.file import read_gguf

        # Its digest covers the metadata too, so the declaration's `tensors` tells more.
        return identity | {"quantization": read_gguf(spec.name, spec.revision).quantization}
    from glotgate.models.local.checkpoint import find_checkpoint
    from glotgate.models.local.file_identity import file_identity

    checkpoint = find_checkpoint(spec, weights=weights)
    stored = checkpoint.base.read_json("config.json").get("quantization_config") or {}
    if method := stored.get("quant_method"):
        identity["quantization"] = str(method)
    return identity | (file_identity(checkpoint) if weights else {})


def _read_served(spec: ModelSpec, languages: Collection[str]) -> Declaration | GlotgateError:
    from glotgate.models.declared.served import read_served

    # On a thread, since a notebook's own has an event loop running.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, read_served(spec, languages)).result()


def _read_all(
    specs: Sequence[ModelSpec], languages: Collection[str]
) -> list[Declaration | GlotgateError]:
    return [_read_files(spec, languages) for spec in specs]


def _read_files(spec: ModelSpec, languages: Collection[str]) -> Declaration | GlotgateError:
    try:
        if spec.is_gguf:
            from glotgate.models.declared.gguf import read_gguf_file

            return read_gguf_file(spec, languages)
        from glotgate.models.declared.checkpoint import read_checkpoint

        return read_checkpoint(spec, languages)
    except GlotgateError as error:
        return GlotgateError(str(error))
