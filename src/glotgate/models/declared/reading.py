"""Reading declarations without bringing transformers, and so torch, into this process."""

import asyncio
import subprocess
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

from glotgate.errors import GlotgateError
from glotgate.models.declared.declaration import Declaration
from glotgate.models.engine.children import join_parent, spawn
from glotgate.models.spec import ModelSpec


def read_declarations(
    specs: Sequence[ModelSpec], languages: Collection[str]
) -> list[Declaration | GlotgateError]:
    """No weights are loaded. One that cannot be read gives its error."""
    if "transformers" in sys.modules:
        # On a thread, since a notebook's own has an event loop running.
        with ThreadPoolExecutor(1) as pool:
            return list(pool.map(lambda spec: _read(spec, languages), specs))
    orders = (specs, list(languages))
    child = spawn(read_for_parent, orders, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    found = None
    try:
        with child.connection as answers:
            found = answers.recv()
    except (EOFError, OSError):
        pass
    finally:
        ending = child.end()
    died = GlotgateError(f"The process that reads what the model declares {ending}.")
    return found or [died] * len(specs)


def read_for_parent() -> None:
    parent, (specs, languages) = join_parent()
    needs_transformers = not all(spec.endpoint for spec in specs)
    if needs_transformers and not any(spec.trust_remote_code for spec in specs):
        _keep_torch_from_transformers()
    parent.send([_read(spec, languages) for spec in specs])


def _keep_torch_from_transformers() -> None:
    """Tokenizers and configs need none of it, and importing it takes most of the time."""
    sys.modules["torch"] = None  # type: ignore[assignment]
    from transformers import is_torch_available

    # It remembers the answer.
    is_torch_available()
    del sys.modules["torch"]


def _read(spec: ModelSpec, languages: Collection[str]) -> Declaration | GlotgateError:
    try:
        if spec.endpoint:
            from glotgate.models.declared.served import read_served

            return asyncio.run(read_served(spec, languages))
        if spec.is_gguf:
            from glotgate.models.declared.gguf import read_gguf_file

            return read_gguf_file(spec.name, languages)
        from glotgate.models.declared.checkpoint import read_checkpoint

        return read_checkpoint(spec, languages)
    except GlotgateError as error:
        return GlotgateError(str(error))
