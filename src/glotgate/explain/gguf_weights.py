"""A GGUF file's tensors, dequantised and laid out as transformers has them."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import gguf
import numpy as np
import torch
from torch import Tensor

from glotgate.errors import GlotgateError, some
from glotgate.explain.shelf import rows_at_once
from glotgate.explain.weights import StoredTensor, Weights
from glotgate.models.gguf.file import FETCH_AGAIN, GgufFile, TensorEntry

EMBEDDINGS, HEAD = "token_embd.weight", "output.weight"
# What llama.cpp's converter does to the tensors of each architecture.
PAIRS_NEIGHBOURS = (
    "llama",
    "arcee",
    "deci",
    "granite",
    "granitemoe",
    "mistral3",
    "olmo",
    "smollm3",
)
ADDS_ONE_TO_NORMS = ("gemma", "gemma2", "gemma3", "nemotron")
TRANSPOSES = ("gpt2",)
CHANGES_NOTHING = ("command-r", "olmo2", "phi3", "qwen2", "qwen2moe", "qwen3", "qwen3moe")
KNOWN = (*PAIRS_NEIGHBOURS, *ADDS_ONE_TO_NORMS, *TRANSPOSES, *CHANGES_NOTHING)
FUSED_EXPERTS = {"gate_up_proj": ("ffn_gate_exps", "ffn_up_exps"), "down_proj": ("ffn_down_exps",)}
LARGE_BLOCK = 256


class GgufWeights:
    def __init__(self, file: GgufFile) -> None:
        self._file = file
        self._architecture = str(file.metadata.get("general.architecture"))
        self._entries = file.tensors

    def __call__(self, model: Any) -> Weights:
        layers = self._file.of_architecture("block_count") or 0
        places = {each[0]: each for each in self._places(model, layers) if each[0] in self._entries}
        needed = getattr(model.config.get_text_config(), "num_hidden_layers", layers)
        if EMBEDDINGS not in places or layers < needed:
            raise GlotgateError(
                f"{self._file.name} holds a {self._architecture} model of {layers} layers, whose "
                f"tensors cannot be matched with a {model.config.model_type} model's of {needed}."
            )
        tensors = [self._stored(*place, model) for place in places.values()]
        notes = list(self._notes_on_types())
        others = sorted(name for name in self._entries.keys() - places if "rope_" not in name)
        if others:
            notes.append(f"Not compared, since the approved model has none: {some(others)}.")
        settings = {"type": self._file.quantization, "known_layout": self._architecture in KNOWN}
        size = sum(part.stat().st_size for part in self._file.parts)
        return Weights(self._file.name, size, tensors, "gguf", settings, notes=notes)

    def _places(self, model: Any, layers: int) -> Iterator[tuple[str, str, int | None]]:
        """Each name that the file may have, with its parameter and the half of that."""
        kinds = {name: kind for kind, name in gguf.MODEL_ARCH_NAMES.items()}
        if self._architecture not in kinds:
            return
        names = gguf.get_tensor_name_map(kinds[self._architecture], layers)
        for parameter, _ in model.named_parameters(remove_duplicate=False):
            short = parameter.replace(".language_model.", ".")
            layer, is_experts, last = short.partition(".mlp.experts.")
            if is_experts and (parts := FUSED_EXPERTS.get(last)):
                for at, part in enumerate(parts):
                    name = f"blk.{layer.rpartition('.')[2]}.{part}.weight"
                    yield name, parameter, at if len(parts) > 1 else None
            elif found := names.get_name(short, try_suffixes=(".weight", ".bias")):
                yield found, parameter, None

    def _stored(self, name: str, parameter: str, half: int | None, model: Any) -> StoredTensor:
        entry = self._entries[name]
        read = partial(self._read, name, model.get_parameter(parameter).ndim)
        kind, retyped = _type_of(entry), self._fell_back(name)
        return StoredTensor(name, parameter, read, kind, bits_of(kind), entry.shape, retyped, half)

    def _read(self, name: str, dimensions: int) -> Tensor:
        values, architecture = _dequantised(self._entries[name]), self._architecture
        if architecture in PAIRS_NEIGHBOURS and (".attn_q." in name or ".attn_k." in name):
            # llama.cpp rotates neighbouring pairs, where transformers pairs the two halves.
            heads = self._file.of_architecture("attention.head_count")
            if ".attn_k." in name:
                heads = self._file.of_architecture("attention.head_count_kv") or heads
            pairs = values.view(heads, -1, 2, *values.shape[1:])
            return pairs.transpose(1, 2).reshape(values.shape)
        if architecture in ADDS_ONE_TO_NORMS and name.endswith("norm.weight"):
            return values - 1
        if architecture in TRANSPOSES and name.startswith("blk.") and values.ndim == 2:
            return values.T
        if values.ndim < dimensions:
            # The converter drops a dimension of size one, which is the last but one.
            return values.unsqueeze(-2)
        return values

    def _fell_back(self, name: str) -> bool:
        """Its rows do not divide into the blocks of the type that was asked for."""
        entry, asked = self._entries[name], self._file.quantization
        is_head = name == (HEAD if HEAD in self._entries else EMBEDDINGS)
        is_quantised = len(entry.shape) > 1 and _type_of(entry) != "F32"
        has_large_blocks = "_K" in asked or (asked[:2] in ("IQ", "TQ") and asked != "IQ4_NL")
        misfits = bool(entry.shape[-1] % LARGE_BLOCK)
        return has_large_blocks and is_quantised and not is_head and misfits

    def _notes_on_types(self) -> Iterator[str]:
        asked, entries = self._file.quantization, self._entries
        if fallen := [entries[name] for name in entries if self._fell_back(name)]:
            yield (
                f"{len(fallen)} of {len(entries)} tensors have another type than {asked} asks for, "
                f"since their rows are no multiple of {LARGE_BLOCK}: {_census(fallen)}."
            )
        yield f"The file is called {asked}, and holds {_census(list(entries.values()))}."


def bits_of(kind: str) -> float:
    """For each weight, with its block's scales."""
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    return 8 * size / weights


def _census(entries: list[TensorEntry]) -> str:
    counts = Counter(map(_type_of, entries)).most_common()
    return ", ".join(f"{count} {kind}" for kind, count in counts)


def _type_of(entry: TensorEntry) -> str:
    try:
        return gguf.GGMLQuantizationType(entry.type).name
    except ValueError:
        raise _unknown_type(entry) from None


def _unknown_type(entry: TensorEntry) -> GlotgateError:
    return GlotgateError(
        f"{entry.part.name} holds ggml's type {entry.type}, which the gguf package cannot "
        "dequantise. Upgrade that package."
    )


def _dequantised(entry: TensorEntry) -> Tensor:
    values = torch.empty(math.prod(entry.shape[:-1]), entry.shape[-1])
    row_bytes = round(entry.shape[-1] * bits_of(_type_of(entry)) / 8)
    if entry.start + len(values) * row_bytes > entry.part.stat().st_size:
        raise GlotgateError(f"{entry.part.name} is cut short. {FETCH_AGAIN}")
    with entry.part.open("rb") as stream:
        stream.seek(entry.start)
        for rows in values.split(rows_at_once(values.shape)):
            blocks = np.fromfile(stream, np.uint8, len(rows) * row_bytes).reshape(len(rows), -1)
            try:
                rows.numpy()[:] = gguf.dequantize(blocks, gguf.GGMLQuantizationType(entry.type))
            except NotImplementedError as error:
                raise _unknown_type(entry) from error
    return values.view(entry.shape)
