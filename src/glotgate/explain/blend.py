"""One model in memory, whose weights can be put anywhere between the approved and the new."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from glotgate.errors import GlotgateError, some
from glotgate.explain import smoothing
from glotgate.explain.checkpoint_weights import NEW
from glotgate.explain.shelf import Shelf, rows_at_once
from glotgate.explain.weights import StoredTensor, Weights, placed

OLD = "old"
# No rounding moves every tensor of a kind by more than this share of its length.
ANOTHER_LAYOUT = 0.7


@dataclass(frozen=True)
class Changed:
    stored: StoredTensor
    parameter: nn.Parameter
    # The length of its change, over its own.
    distance: float

    @property
    def old(self) -> tuple[str, str]:
        return OLD, self.stored.name

    @property
    def step(self) -> tuple[str, str]:
        """It takes the place of the new values on the shelf."""
        return NEW, self.stored.name


class Blend:
    @torch.no_grad()
    def __init__(self, model: Any, weights: Weights, shelf: Shelf) -> None:
        """`model` has the approved weights, and keeps them until `move` is called."""
        self.model, self.shelf, self.unchanged = model, shelf, 0
        self.changed: dict[str, Changed] = {}
        self.notes: list[str] = []
        tensors = self._matched(weights)
        if weights.method not in (None, "gguf") and smoothing.is_smoothed(model, tensors):
            tensors = [smoothing.unsmoothed(model, each) for each in tensors]
            self.notes.append(smoothing.NOTE)
        if broken := [each.name for each in tensors if not self._add(each, weights.name)]:
            raise GlotgateError(
                f"{weights.name} holds values that are not numbers, in {some(broken)}. That alone "
                "breaks it, so there is nothing to rank."
            )
        if not weights.settings.get("known_layout", True):
            self._drop_other_layouts()

    @torch.no_grad()
    def move(self, towards_new: float, names: Sequence[str] | None = None) -> None:
        """0 is the approved model, and 1 the new one."""
        for name in self.changed if names is None else names:
            each = self.changed[name]
            values = each.stored.within(each.parameter)
            for old, rows in self.shelf.beside(each.old, values):
                rows.copy_(old)
            if towards_new:
                for step, rows in self.shelf.beside(each.step, values):
                    rows.add_(step, alpha=towards_new)

    @contextmanager
    def slopes(self, found: Callable[[str, float], None]) -> Iterator[None]:
        """Report each gradient times its tensor's change as soon as it is whole, and drop it."""
        parts = defaultdict(list)
        for each in self.changed.values():
            parts[each.parameter].append(each)

        def use(own: list[Changed], parameter: Any) -> None:
            for each in own:
                pairs = self.shelf.beside(each.step, each.stored.within(parameter.grad))
                found(each.stored.name, sum(_dot(step, rows) for step, rows in pairs))
            parameter.grad = None

        with ExitStack() as undo:
            undo.callback(self.model.requires_grad_, False)
            undo.callback(self.model.zero_grad)
            for parameter, own in parts.items():
                parameter.requires_grad_()
                undo.enter_context(parameter.register_post_accumulate_grad_hook(partial(use, own)))
            # A layer's activations are computed again when its gradients need them.
            for layer in self.model.modules():
                if isinstance(layer, GradientCheckpointingLayer):
                    again = partial(checkpoint, layer.forward, use_reentrant=False)
                    undo.callback(setattr, layer, "forward", layer.forward)
                    layer.forward = again
            yield

    def _matched(self, weights: Weights) -> list[StoredTensor]:
        is_gguf = weights.method == "gguf"
        tensors = _with_output(self.model, weights.tensors) if is_gguf else weights.tensors
        matched, missing = placed(self.model, tensors)
        if missing:
            # A GGUF file holds only the text side of a model.
            if not is_gguf:
                raise _two_architectures(weights.name, f"it lacks {some(missing)}")
            self.notes.append(f"Not compared, since none was found in the file: {some(missing)}.")
        known = dict(self.model.named_parameters(remove_duplicate=False))
        unknown = {each.parameter for each in tensors} - known.keys()
        if more := sorted(name for name in unknown if name.endswith(".weight")):
            raise _two_architectures(weights.name, f"it also has {some(more)}")
        return matched

    def _add(self, stored: StoredTensor, model_name: str) -> bool:
        """Whether its values are all numbers."""
        parameter = self.model.get_parameter(stored.parameter)
        old = stored.within(parameter)
        step = self._in_shape_of(old, stored, model_name).to(old.dtype).contiguous()
        at_once, moved, length = rows_at_once(old.shape), 0.0, 0.0
        parts = (torch.atleast_1d(each).split(at_once) for each in (step, old))
        for rows, old_rows in zip(*parts, strict=True):
            rows -= old_rows.cpu()
            moved, length = moved + _dot(rows, rows), length + _dot(old_rows, old_rows)
        if not moved:
            self.unchanged += 1
            return True
        changed = Changed(stored, parameter, (moved / (length or moved)) ** 0.5)
        self.shelf.put(changed.old, old)
        self.shelf.put(changed.step, step)
        self.changed[stored.name] = changed
        return moved < float("inf")

    def _in_shape_of(self, old: Tensor, stored: StoredTensor, model_name: str) -> Tensor:
        new = stored.read()
        if new.shape == old.shape:
            return new
        vocabulary = len(self.model.get_input_embeddings().weight)
        if new.shape[1:] != old.shape[1:] or len(old) != vocabulary:
            shapes = f"{list(new.shape)}, and the approved model's {list(old.shape)}"
            raise _two_architectures(model_name, f"its {stored.name} has the shape {shapes}")
        self.notes.append(
            f"{stored.name} has {len(new):,} tokens, and the approved model's {len(old):,}. Only "
            "those that both have were compared."
        )
        return torch.cat([new[: len(old)], old[len(new) :].to(new)])

    def _drop_other_layouts(self) -> None:
        kinds = defaultdict(list)
        for name in self.changed:
            kinds[re.sub(r"\d+", "N", name)].append(name)
        for kind, names in kinds.items():
            if len(names) > 1 and all(self.changed[n].distance > ANOTHER_LAYOUT for n in names):
                self.changed = {n: each for n, each in self.changed.items() if n not in names}
                self.notes.append(
                    f"Not compared: {kind}. None is like the approved model's, so llama.cpp may "
                    "lay them out in a way that glotgate does not know."
                )


def _with_output(model: Any, tensors: list[StoredTensor]) -> list[StoredTensor]:
    """A GGUF file with no output layer uses its embeddings as one."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    stored = {model.get_parameter(each.parameter): each for each in tensors}
    if (head := model.get_output_embeddings().weight) in stored:
        return tensors
    source = stored[model.get_input_embeddings().weight]
    return [*tensors, replace(source, name=f"{source.name} as output", parameter=names[head])]


def _dot(left: Tensor, right: Tensor) -> float:
    return float(torch.dot(left.float().flatten(), right.float().flatten()))


def _two_architectures(name: str, why: str) -> GlotgateError:
    return GlotgateError(
        f"{name} does not have the approved model's architecture: {why}. Only two models of one "
        "architecture can be compared tensor by tensor."
    )
