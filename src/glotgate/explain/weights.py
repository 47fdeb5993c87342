"""A model's tensors as plain floats, whatever format they came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class StoredTensor:
    # As its format names it.
    name: str
    # The parameter of transformers' model that it fills.
    parameter: str
    # Its values, laid out as transformers has them.
    read: Callable[[], Tensor]
    type: str
    bits: float
    shape: tuple[int, ...]
    retyped: bool = False
    # A GGUF file keeps apart the two halves of a parameter that holds experts' gates and inputs.
    half: int | None = None

    def within(self, whole: Tensor) -> Tensor:
        return whole if self.half is None else whole.chunk(2, dim=1)[self.half]


@dataclass(frozen=True)
class Weights:
    name: str
    size_bytes: int
    tensors: list[StoredTensor]
    # "gguf", a checkpoint's `quant_method`, or None for plain floats.
    method: str | None = None
    # A checkpoint's `quantization_config`, or the header of a GGUF file.
    settings: Mapping[str, Any] = field(default_factory=dict)
    has_adapter: bool = False
    notes: list[str] = field(default_factory=list)


def untie(model: nn.Module, name: str) -> None:
    """Give this name a copy of its own of the parameter that it shares."""
    owner, _, attribute = name.rpartition(".")
    own = nn.Parameter(model.get_parameter(name).clone(), requires_grad=False)
    setattr(model.get_submodule(owner), attribute, own)
