"""A model's tensors as plain floats, whatever format they came from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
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


def placed(
    model: nn.Module, tensors: Iterable[StoredTensor]
) -> tuple[list[StoredTensor], list[str]]:
    """The tensors that fill the model, and the parameters that none fills.

    A parameter is untied if its names have other values, as when an adapter trained them apart.
    """
    stored, aliases, found = defaultdict(list), defaultdict(list), []
    for each in tensors:
        stored[each.parameter].append(each)
    for name, parameter in model.named_parameters(remove_duplicate=False):
        aliases[parameter].append(name)
    for parameter, names in aliases.items():
        first, *others = [name for name in names if name in stored] or [""]
        found += stored.get(first, [])
        for other in others:
            if not torch.equal(stored[first][0].read(), stored[other][0].read()):
                owner, _, attribute = other.rpartition(".")
                own = nn.Parameter(parameter.clone(), requires_grad=False)
                setattr(model.get_submodule(owner), attribute, own)
                found += stored[other]
    return found, [names[0] for names in aliases.values() if not stored.keys() & names]
