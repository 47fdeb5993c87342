"""The plain weights that a loaded checkpoint amounts to, with its quantiser and its adapter."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from glotgate.errors import some
from glotgate.explain.shelf import Shelf, rows_at_once
from glotgate.explain.weights import StoredTensor, Weights
from glotgate.models.local.checkpoint import Checkpoint

NEW = "new"


def is_plain(model: Any) -> bool:
    is_quantised = getattr(model, "quantization_method", None)
    return not is_quantised and not any(map(_is_wrapped, model.modules()))


@torch.no_grad()
def shelved(checkpoint: Checkpoint, model: Any, shelf: Shelf) -> Weights:
    """Copy every tensor to the shelf, after which the model may go."""
    config = checkpoint.base.read_json("config.json")
    settings = config.get("quantization_config") or {}
    method = settings.get("quant_method")
    if hasattr(model, "ct_decompress_hook"):
        # It unpacks its weights in its first pass.
        model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=model.device))
    floats = getattr(torch, str(config.get("dtype") or config.get("torch_dtype")), model.dtype)
    tensors, head = [], model.get_output_embeddings()
    for name, module, values in _tensors(model, "", model.dtype):
        shelf.put(key := (NEW, name), values)
        layer, shape = _innermost(module), tuple(values.shape)
        is_matrix = _is_linear(layer) and name.endswith(".weight")
        quantised = _quantised_type(layer) if is_matrix else None
        kind, bits = quantised or (str(floats).removeprefix("torch."), 8 * floats.itemsize)
        skipped = bool(method) and is_matrix and not quantised and module is not head
        read = partial(shelf.get, key)
        tensors.append(StoredTensor(name, name, read, kind, bits, shape, retyped=skipped))
    notes = []
    if not any(each.bits < 16 for each in tensors):
        # A quantiser whose types cannot be read here, or that was undone as it loaded.
        tensors = [replace(each, retyped=False) for each in tensors]
    elif skipped_names := [each.name for each in tensors if each.retyped]:
        notes.append(f"The quantiser left unquantised: {some(skipped_names)}.")
    size, has_adapter = checkpoint.size_bytes, checkpoint.adapter is not None
    return Weights(checkpoint.name, size, tensors, method, settings, has_adapter, notes)


def _tensors(module: Any, prefix: str, dtype: torch.dtype) -> Iterator[tuple[str, Any, Tensor]]:
    if hasattr(module, "modules_to_save") and "default" in module.modules_to_save:
        yield from _tensors(module.modules_to_save["default"], prefix, dtype)
        return
    layer = _innermost(module)
    if isinstance(layer, nn.Embedding) and _is_wrapped(module):
        rows = module(torch.arange(len(layer.weight), device=layer.weight.device))
        yield f"{prefix}weight", module, rows / getattr(layer, "embed_scale", 1)
    elif _is_linear(layer) and (_is_wrapped(module) or _is_packed(layer)):
        weight, bias = _measured(module, layer, dtype)
        yield f"{prefix}weight", module, weight if isinstance(layer, Conv1D) else weight.T
        yield f"{prefix}bias", module, bias
    else:
        for name, parameter in layer.named_parameters(recurse=False):
            if parameter.is_floating_point():
                yield prefix + name, module, parameter
        for name, child in layer.named_children():
            yield from _tensors(child, f"{prefix}{name}.", dtype)


def _measured(module: Any, layer: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """A linear layer's answer to each unit vector is its weights, however it stores them."""
    inputs = layer.nx if isinstance(layer, Conv1D) else layer.in_features
    device = next(iter(layer.state_dict().values())).device
    bias = module(torch.zeros(1, inputs, dtype=dtype, device=device))[0]
    units = torch.arange(inputs, device=device).split(rows_at_once((inputs, inputs)))
    answers = [module(nn.functional.one_hot(each, inputs).to(dtype)) - bias for each in units]
    return torch.cat(answers), bias


def _is_wrapped(module: nn.Module) -> bool:
    return type(module).__module__.startswith("peft.")


def _innermost(module: Any) -> Any:
    while _is_wrapped(module):
        inner = module._modules
        module = inner.get("base_layer") or inner.get("token_adapter") or module.original_module
    return module


def _is_linear(layer: nn.Module) -> bool:
    return isinstance(layer, Conv1D) or (hasattr(layer, "in_features") and not layer._modules)


def _is_packed(layer: Any) -> bool:
    weight = getattr(layer, "weight", None)
    is_float = type(weight) is nn.Parameter and weight.is_floating_point()
    return not is_float or layer.weight.dtype.itemsize < 2


def _quantised_type(layer: Any) -> tuple[str, float] | None:
    if scheme := getattr(getattr(layer, "quantization_scheme", None), "weights", None):
        return f"{getattr(scheme.type, 'value', scheme.type)}{scheme.num_bits}", scheme.num_bits
    if not _is_packed(layer):
        return None
    if kind := getattr(getattr(layer, "weight", None), "quant_type", None):
        return str(kind), 4
    bits = getattr(layer, "bits", 8)
    return f"{bits}-bit", bits
