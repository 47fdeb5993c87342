"""Finding the files of a checkpoint and its adapter, in a folder or on the Hub."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors import SafetensorError, safe_open

from glotgate.errors import GlotgateError
from glotgate.models.local.failures import first_line
from glotgate.models.spec import ModelSpec

ADAPTER_CONFIG = "adapter_config.json"
# In the order in which transformers and peft prefer them.
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TOKENIZER_FILES = ("*.txt", "*.model", "*.spm", "*.tiktoken", "*.jinja", "model.SRC", "model.TGT")
SMALL_FILES = ("*.json", "*.py", *TOKENIZER_FILES)
HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")


@dataclass(frozen=True)
class ModelFiles:
    """A folder of files, and what the user calls it."""

    # A Hub id or the folder's own name.
    name: str
    folder: Path
    weights: tuple[Path, ...] = ()

    @property
    def is_adapter(self) -> bool:
        return self.has(ADAPTER_CONFIG)

    @property
    def has_tokenizer(self) -> bool:
        return self.has("tokenizer.json") or self.has("tokenizer_config.json")

    @property
    def is_quantised(self) -> bool:
        return "quantization_config" in self.read_json("config.json")

    @property
    def size_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.weights)

    def has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def read_json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise GlotgateError(f"Cannot read {name} of {self.name}: {error}") from error


@dataclass(frozen=True)
class Checkpoint:
    base: ModelFiles
    adapter: ModelFiles | None = None

    @property
    def name(self) -> str:
        return f"{self.base.name} + {self.adapter.name}" if self.adapter else self.base.name

    @property
    def tokenizer_files(self) -> ModelFiles:
        return self.adapter if self.adapter and self.adapter.has_tokenizer else self.base

    @property
    def size_bytes(self) -> int:
        return self.base.size_bytes + (self.adapter.size_bytes if self.adapter else 0)


def find_checkpoint(spec: ModelSpec, *, weights: bool = True) -> Checkpoint:
    """Download what is missing, and check that it is whole. An adapter's weights always come."""
    model = _find(spec.name, spec.revision, weights)
    adapter = _find(spec.adapter, None, weights) if spec.adapter else None
    if adapter and not adapter.is_adapter:
        raise GlotgateError(f"{spec.adapter} is not an adapter: it has no {ADAPTER_CONFIG}.")
    if model.is_adapter:
        if adapter:
            raise GlotgateError(f"{spec.name} is itself an adapter. Pass its base as --model.")
        model, adapter = _base_of(model, weights), model
    if not model.has("config.json"):
        raise GlotgateError(
            f"{model.name} is not a transformers checkpoint: it has no config.json."
        )
    return Checkpoint(model, adapter)


def _base_of(adapter: ModelFiles, weights: bool) -> ModelFiles:
    advice = f"Pass the base model as --model and {adapter.name} as --adapter."
    if _weight_names(adapter, WEIGHTS):
        raise GlotgateError(
            f"{adapter.name} holds both a whole model and an adapter, which may be merged into it "
            "already. Move the adapter's files to a folder of their own."
        )
    config = adapter.read_json(ADAPTER_CONFIG)
    if not (name := config.get("base_model_name_or_path")):
        raise GlotgateError(f"The adapter {adapter.name} does not name its base. {advice}")
    try:
        return _find(name, config.get("revision"), weights)
    except GlotgateError as error:
        raise GlotgateError(f"Cannot open the adapter's base. {error} {advice}") from error


def _find(name: str, revision: str | None, weights: bool) -> ModelFiles:
    path = Path(name).expanduser()
    if path.suffix.lower() == ".gguf":
        raise GlotgateError(f"{name} is a GGUF file, but a transformers checkpoint is needed here.")
    if path.is_file():
        raise GlotgateError(f"{name} is a file. Pass the folder that holds config.json.")
    if path.is_dir():
        if revision:
            raise GlotgateError(f"--revision is for models on the Hub, but {name} is a folder.")
        source = ModelFiles(path.resolve().name, path)
    elif HUB_ID.fullmatch(name):
        source = _download(name, revision, weights)
    else:
        raise GlotgateError(f"There is no model at {name}: no such folder.")
    wanted = weights or source.is_adapter
    return replace(source, weights=_whole_weights(source)) if wanted else source


def _download(name: str, revision: str | None, weights: bool) -> ModelFiles:
    """Fetch one copy of the weights, though a repository may hold them in several formats."""
    preferred = (*SMALL_FILES, ADAPTER_WEIGHTS[0], *(WEIGHTS[:1] if weights else ()))
    source = ModelFiles(name, _snapshot(name, revision, preferred))
    kinds = ADAPTER_WEIGHTS if source.is_adapter else WEIGHTS
    needed = _weight_names(source, kinds) or [kinds[1]]
    is_missing = not all(map(source.has, needed))
    if is_missing and (weights or source.is_adapter):
        _snapshot(name, source.folder.name, needed)
    return source


def _snapshot(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    with hub_errors_explained(name, revision), disable_progress_bars():
        folder = huggingface_hub.snapshot_download(
            name, revision=revision, allow_patterns=list(patterns), ignore_patterns="*/*"
        )
    return Path(folder)


@contextmanager
def hub_errors_explained(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except GlotgateError:
        raise
    except hub_errors.GatedRepoError as error:
        raise GlotgateError(
            f"{name} is gated. Accept its terms on the Hub, then set HF_TOKEN."
        ) from error
    except hub_errors.RevisionNotFoundError as error:
        raise GlotgateError(f"{name} has no revision {revision!r} on the Hub.") from error
    except Exception as error:
        raise GlotgateError(
            f"There is no folder {name}, and the Hub did not supply a model of that name. Check "
            f"the name, the network and, for a private model, HF_TOKEN. ({first_line(error)})"
        ) from error


def _weight_names(source: ModelFiles, kinds: Sequence[str]) -> list[str]:
    for name in kinds:
        if source.has(name):
            return [name]
        if source.has(index := f"{name}.index.json"):
            return sorted(set(source.read_json(index).get("weight_map", {}).values()))
    return []


def _whole_weights(source: ModelFiles) -> tuple[Path, ...]:
    kinds = ADAPTER_WEIGHTS if source.is_adapter else WEIGHTS
    files = tuple(source.folder / name for name in _weight_names(source, kinds))
    if not files:
        if any(source.folder.glob("*.gguf")) or source.name.upper().endswith("GGUF"):
            raise GlotgateError(
                f"{source.name} holds only GGUF weights. To run them on llama.cpp, give --model "
                "one file: its path, or OWNER/REPO/FILE.gguf on the Hub."
            )
        inner = sorted(path.parent.name for path in source.folder.glob("*/*config.json"))
        hint = f" Did you mean its folder {inner[-1]}?" if inner else ""
        raise GlotgateError(f"{source.name} has no weights: {kinds[0]} is missing.{hint}")
    for file in files:
        _check_whole(file, source)
    return files


def _check_whole(file: Path, source: ModelFiles) -> None:
    if not file.is_file():
        raise GlotgateError(f"{source.name} lacks the weights file {file.name}. Copy it again.")
    if file.suffix == ".safetensors":
        try:
            with safe_open(file, framework="numpy"):
                pass
        except (SafetensorError, OSError) as error:
            raise GlotgateError(
                f"{file.name} of {source.name} is truncated or damaged ({error}). "
                "Copy it again; in a git clone, run `git lfs pull`."
            ) from error
