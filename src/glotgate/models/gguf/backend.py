"""Opening a GGUF file, and passing requests to the process that runs it."""

import os
import threading
from dataclasses import replace

from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.models.engine.children import log_tail
from glotgate.models.engine.replicas import Order, RemoteReplica
from glotgate.models.engine.slices import Answers, Requests
from glotgate.models.gguf.file import read_gguf
from glotgate.models.gguf.process import LlamaProcess
from glotgate.models.spec import ModelSpec

# A crash is followed by a traceback, and the line that names the cause comes before it.
LOG_LINES, CAUSES = 200, ("GGML_ASSERT", "what()", "error", "Error")


class GgufBackend:
    def __init__(self, spec: ModelSpec, started: LlamaProcess | None = None) -> None:
        _refuse_idle_options(spec)
        self._file = read_gguf(spec.name, spec.revision)
        self._spec = replace(spec, name=str(self._file.parts[0]), revision=None)
        self._llama = started or LlamaProcess()
        self._replica = RemoteReplica("llama.cpp", self._send)
        # Batches form within one slice of requests, so that -n changes no output.
        self._turn = threading.Lock()
        self._doing = "loading"
        try:
            info = self._replica.open(self._spec)
        except BaseException:
            self.close()
            raise
        switches = sorted(each for each in os.environ.items() if each[0].startswith("GGML_"))
        key = fingerprint(info.cache_key, self._llama.kernels, switches, length=32)
        self.info = replace(info, cache_key=key)
        self._doing = "running"

    def stream(self, requests: Requests) -> Answers:
        with self._turn:
            yield from self._replica.stream(self._spec, requests)

    def close(self) -> None:
        self._llama.close()

    def _send(self, order: Order) -> object:
        child = self._llama.child
        try:
            child.connection.send(order)
            return child.connection.recv()
        except (EOFError, OSError):
            return self._last_words(child.end())

    def _last_words(self, how: str) -> GlotgateError:
        lines = log_tail(self._llama.log, LOG_LINES)
        said = next((line for line in lines if any(cause in line for cause in CAUSES)), "")
        said = said.replace(f"{self._file.parts[0].parent}{os.sep}", "")
        advice = "The file may be corrupt, or newer than this llama.cpp."
        if "memory" in how + said or "alloc" in said:
            advice = "Memory may have run out: lower --concurrency, or use fewer --shots."
        quote = f": {quoted(said, 1000)}" if said else ""
        return GlotgateError(
            f"llama.cpp {how} while {self._doing} {self._file.name}{quote}. {advice}"
        )


def _refuse_idle_options(spec: ModelSpec) -> None:
    """An option that did nothing would have another model gated than the one that was meant."""
    for option, is_set, remedy in [
        ("--adapter", spec.adapter, "Merge the adapter into the model before converting it"),
        ("--dtype", spec.dtype != "auto", "The file sets its precision: convert it again"),
    ]:
        if is_set:
            raise GlotgateError(f"{option} does not apply to a GGUF file. {remedy}.")
