"""Undoing the scales that AWQ and SmoothQuant move from one tensor to the next.

They cancel, and so cost nothing. Left in, they would hide the rounding behind far larger changes.
"""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from glotgate.explain.weights import StoredTensor

NOTE = (
    "The quantiser moved scales between tensors, as AWQ and SmoothQuant do. They were taken out, "
    "so harm from the layers' norms or biases would show as unexplained."
)
IN_A_LAYER = re.compile(r"\.\d+\.")
# Rounding leaves a norm alone, and training moves it by less.
SCALED = 0.1
ROUNDS = 6


def is_smoothed(model: Any, tensors: list[StoredTensor]) -> bool:
    """Whether most layers have a norm that was scaled."""
    scaled: dict[str, bool] = {}
    for each in tensors:
        if (layer := IN_A_LAYER.search(each.name)) and len(each.shape) == 1:
            old, new = model.get_parameter(each.parameter).float().cpu(), each.read().float()
            is_far = old.shape == new.shape and bool((new - old).norm() > SCALED * old.norm())
            scaled[layer[0]] = scaled.get(layer[0], False) or is_far
    return sum(scaled.values()) > len(scaled) / 2


def unsmoothed(model: Any, stored: StoredTensor) -> StoredTensor:
    if not IN_A_LAYER.search(stored.name):
        return stored
    old = stored.within(model.get_parameter(stored.parameter))
    return replace(stored, read=lambda: _without_scales(stored.read().float(), old.float().cpu()))


def _without_scales(new: Tensor, old: Tensor) -> Tensor:
    """Divide by the scales of rows and columns that best turn the approved matrix into it."""
    if new.shape != old.shape:
        return new
    if new.ndim == 1:
        return old.clone()
    products, squares = new * old, old * old
    rows = torch.ones(*old.shape[:-1], 1)
    for _ in range(ROUNDS):
        columns = _ratio(rows.mT @ products, rows.mT**2 @ squares)
        rows = _ratio(products @ columns.mT, squares @ columns.mT**2)
    return new / rows / columns


def _ratio(above: Tensor, below: Tensor) -> Tensor:
    """A channel that is all zeros keeps its values."""
    return torch.where(above > 0, above / below, 1.0)
