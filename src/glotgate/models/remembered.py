"""What earlier runs learnt of a model, so that a run whose answers are cached need not load it.

A note is filed under the model's name and all that surrounds it: glotgate's code, the installed
packages and the machine. It holds only while the model's files are untouched.
"""

import os
import platform
import sys
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from platformdirs import user_cache_path
from pydantic import TypeAdapter

from glotgate.errors import GlotgateError
from glotgate.files import write_whole
from glotgate.hashing import file_digests, fingerprint
from glotgate.models.interface import ModelInfo
from glotgate.models.spec import ModelSpec

# Larger files are weights, which `has_weights_of` reads.
LARGEST_HASHED = 2**26
DEVICE_VARIABLES = ("CUDA_", "NVIDIA_", "HIP_", "ROCR_", "PYTORCH_", "TORCH_", "VLLM_", "GGML_")

T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("GLOTGATE_CACHE") or user_cache_path("glotgate")).expanduser()


@cache
def own_code() -> str:
    """Answers depend on how we ask, read and store them, so a change to that is a miss."""
    files = sorted([*Path(__file__).parent.rglob("*.py"), *Path(__file__).parent.rglob("*.tsv")])
    return fingerprint([each.read_text(encoding="utf-8") for each in files])


class Note(Generic[T]):
    """Recall it before the work that it would save, and keep that work's result."""

    def __init__(
        self, kind: type[T], spec: ModelSpec, *about: object, weights: bool = True
    ) -> None:
        """`weights` says whether the work needs them, and so whether they may be downloaded."""
        self._spec, self._weights = spec, weights
        self._type: TypeAdapter[T] = TypeAdapter(kind)
        name = fingerprint(kind.__name__, asdict(spec), about, _surroundings(), length=32)
        self._path = cache_folder() / "models" / name
        self._files: str | None = None

    @property
    def exists(self) -> bool:
        return self._path.exists()

    def recall(self) -> T | None:
        self._files = self._files_now()
        with suppress(OSError, ValueError):
            seal, _, text = self._path.read_text(encoding="utf-8").partition("\n")
            if self._files and seal == fingerprint(self._files, text):
                return self._type.validate_json(text)
        return None

    def keep(self, value: T) -> None:
        """Not if the files have changed meanwhile. A note that is lost only costs time."""
        if self._files and self._files == self._files_now():
            text = self._type.dump_json(value).decode()
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_whole(self._path, f"{fingerprint(self._files, text)}\n{text}")

    def forget(self) -> None:
        with suppress(OSError):
            self._path.unlink()

    def _files_now(self) -> str | None:
        # A model's own code may come from another repository.
        if self._spec.endpoint or self._spec.trust_remote_code:
            return None
        # Whatever is wrong with them, loading says it better.
        with suppress(GlotgateError, OSError):
            files = {file: file.stat() for file in _files_of(self._spec, self._weights)}
            small = [file for file, state in files.items() if state.st_size <= LARGEST_HASHED]
            states = [
                (file.name, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
                for file, state in files.items()
            ]
            return fingerprint(states, file_digests(small))
        return None


def has_weights_of(spec: ModelSpec, info: ModelInfo) -> bool:
    """By reading them all, since a file's size and time prove nothing."""
    with suppress(GlotgateError, OSError):
        if spec.is_gguf:
            from glotgate.models.gguf.file import read_gguf

            return read_gguf(spec.name, spec.revision).digest() == info.identity["weights"]
        from glotgate.models.local.checkpoint import find_checkpoint
        from glotgate.models.local.file_identity import file_identity

        return file_identity(find_checkpoint(spec)).items() <= info.identity.items()
    return False


def _files_of(spec: ModelSpec, weights: bool) -> list[Path]:
    if spec.is_gguf:
        from glotgate.models.gguf.finding import find_gguf
        from glotgate.models.gguf.program import find_installation

        installed = find_installation()
        return [find_gguf(spec.name, spec.revision), installed.library, *installed.kernels()]
    from glotgate.models.local.checkpoint import find_checkpoint

    checkpoint = find_checkpoint(spec, weights=weights)
    folders = [each.folder for each in (checkpoint.base, checkpoint.adapter) if each]
    found = (folder.glob(pattern) for folder in folders for pattern in ("[!.]*", "*/*.jinja"))
    return sorted(file for files in found for file in files if file.is_file())


def _surroundings() -> list[object]:
    # Of both dist-info and egg-info. The path's order decides between two versions of a package.
    found = (each.name for folder in sys.path for each in sorted(Path(folder).glob("*.*-info")))
    packages = list(dict.fromkeys(found))
    devices = {key: value for key, value in os.environ.items() if key.startswith(DEVICE_VARIABLES)}
    gpus = [each.name for each in Path("/dev").glob("nvidia[0-9]*")]
    return [own_code(), packages, sys.version, platform.node(), devices, sorted(gpus)]
