"""A GGUF file as a replica, in the process that holds llama.cpp's library."""

import os
from concurrent.futures import ThreadPoolExecutor

from glotgate.hashing import file_digests, fingerprint
from glotgate.models.engine.replicas import thread_budget
from glotgate.models.engine.slices import Answers, Requests
from glotgate.models.gguf.answering import GgufResponder
from glotgate.models.gguf.file import read_gguf
from glotgate.models.gguf.library import Library
from glotgate.models.gguf.model import LlamaModel
from glotgate.models.gguf.passes import ROOM_STEP
from glotgate.models.interface import Capability, ModelInfo
from glotgate.models.spec import ModelSpec

# Each needs an attention cache for all of its budget, which may be thousands of tokens.
MOST_LONG_ANSWERS = 4


class GgufReplica:
    name = "llama.cpp"

    def __init__(self, library: Library) -> None:
        self._library = library

    def open(self, spec: ModelSpec) -> ModelInfo:
        library, file = self._library, read_gguf(spec.name)
        with ThreadPoolExecutor() as pool:
            weights = pool.submit(file.digest)
            model = LlamaModel(library, file, spec.devices, thread_budget(os.environ))
            model.begin(ROOM_STEP)
        long_answers = min(spec.concurrency, MOST_LONG_ANSWERS)
        self._responder = GgufResponder(model, long_answers, plain=spec.plain)
        identity = {
            "backend": "llama.cpp",
            "quantization": file.quantization,
            "weights": weights.result(),
        }
        # Packaged builds do not all know their own version.
        digest = fingerprint(file_digests([library.path]), length=8)
        runtime = {
            "device": model.device,
            "llama.cpp": f"{library.version}, libllama {digest}",
            "path": "plain" if spec.plain else "batched",
            "window": str(file.window or "unknown"),
        }
        features = library.call.llama_print_system_info().decode()
        return ModelInfo(
            file.name,
            identity,
            runtime,
            fingerprint(identity, runtime, features, long_answers, length=32),
            self._responder.capabilities | {Capability.PLAIN_PROMPTS},
            tuned_for_chat=file.tuned_for_chat,
            control_tokens=file.control_tokens,
            size_bytes=sum(part.stat().st_size for part in file.parts),
        )

    def stream(self, spec: ModelSpec, requests: Requests) -> Answers:
        return self._responder.stream(requests)
