"""Which model to open, and where."""

from dataclasses import dataclass
from typing import Literal

# The libraries that can run a checkpoint.
BackendName = Literal["transformers", "vllm"]


@dataclass(frozen=True)
class ModelSpec:
    # A folder or a Hub id; with `endpoint`, the served name.
    name: str
    revision: str | None = None
    adapter: str | None = None
    # "auto" is float32 on a CPU, and on a GPU the checkpoint's own.
    dtype: str = "auto"
    # Such as ("cuda:0", "cuda:1") or ("cpu", "cpu"). Empty: every visible GPU, else the CPU.
    devices: tuple[str, ...] = ()
    trust_remote_code: bool = False
    # Opens the checkpoint as a BERTScore encoder.
    encoder: bool = False
    # Keeps to the padded reference path, even where the packed one is right.
    plain: bool = False
    backend: BackendName = "transformers"

    endpoint: str | None = None
    # The user's name for the weights behind `endpoint`. Outputs are cached only under one.
    identity: str | None = None
    # The name of the environment variable, so that the key itself is never passed around.
    key_variable: str = "GLOTGATE_API_KEY"
    concurrency: int = 8
    timeout_seconds: float = 300.0

    @property
    def is_gguf(self) -> bool:
        return not self.endpoint and self.name.lower().endswith(".gguf")

    @property
    def served(self) -> bool:
        """Whether it runs outside the pool of replicas: on a server, or in llama.cpp's process."""
        return bool(self.endpoint) or self.is_gguf
