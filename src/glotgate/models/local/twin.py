"""A second model over the same weights, which can be changed without touching the first.

Running a model changes it: layers are swapped for faster ones, and modes, configs and buffers are
set. Undoing all that could be interrupted half way, so it is done to a twin instead.
"""

import copy
from collections import OrderedDict
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, MethodType
from typing import Any

import torch
from torch.nn import DataParallel, Module, Parameter
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parallel import DistributedDataParallel
from transformers import GenerationConfig, PreTrainedConfig

from glotgate.errors import GlotgateError

SAVE_INSTEAD = "Save it with `save_pretrained`, and pass the folder."
# Buffers may hold running state, and are copied. Larger ones are a quantiser's weights.
LARGEST_COPIED_BUFFER = 2**20
# Their state is rewritten by a forward pass.
STATEFUL_LIBRARIES = ("bitsandbytes.",)
# What may lead from a function's closure back to the model.
LEADS_BACK = (Module, MethodType, FunctionType, partial)


def twin_of(model: Module) -> Module:
    """In evaluation mode, and without the wrappers for compiling and for data parallelism."""
    twin: Module = _Copier().of(model)
    return twin


def require_apart(twin: Any, original: Module) -> None:
    """A replaced `forward` may still reach the original, as by a global, and run its dropout."""
    if not any("forward" in vars(each) for each in twin.modules()):
        return
    originals = set(map(id, original.modules()))

    def refuse(module: Module, _: Any) -> None:
        if id(module) in originals:
            raise GlotgateError(
                "A forward method of this model was replaced by a function that cannot be run "
                f"apart from the model. {SAVE_INSTEAD}"
            )

    ids = torch.zeros(1, 2, dtype=torch.long, device=twin.device)
    names = ("input_ids", "decoder_input_ids") if twin.config.is_encoder_decoder else ("input_ids",)
    with register_module_forward_pre_hook(refuse), torch.inference_mode():
        twin(**dict.fromkeys(names, ids))


class _Copier:
    """Unlike `deepcopy`, it shares what it does not know, such as a trainer behind a hook."""

    def __init__(self) -> None:
        # By the original's id, so that what was tied stays tied.
        self._copies: dict[int, Any] = {}

    def of(self, value: Any) -> Any:
        if id(value) not in self._copies:
            self._copies[id(value)] = self._new(value)
        return self._copies[id(value)]

    def _new(self, value: Any) -> Any:
        kind = type(value)
        match value:
            case Module():
                return self._module(value)
            case torch.Tensor():
                return self._tensor(value)
            case PreTrainedConfig() | GenerationConfig():
                return copy.deepcopy(value, self._copies)
            case MethodType(__self__=Module() as owner):
                return MethodType(self.of(value.__func__), self.of(owner))
            case FunctionType():
                return self._function(value)
            case partial():
                return partial(self.of(value.func), *self.of(value.args), **self.of(value.keywords))
        if kind in (dict, OrderedDict):
            return kind((key, self.of(each)) for key, each in value.items())
        if kind in (list, tuple, set):
            return kind(map(self.of, value))
        if kind.__module__.startswith(STATEFUL_LIBRARIES):
            return self._filled(object.__new__(kind), value)
        return value

    def _module(self, module: Module) -> Any:
        if isinstance(module, DataParallel | DistributedDataParallel):
            return self.of(module.module)
        if compiled := module._modules.get("_orig_mod"):
            return self.of(compiled)
        twin = self._filled(object.__new__(type(module)), module)
        state = vars(twin)
        # Not by `eval`, in which some layers merge their weights.
        state["training"] = False
        # `Module.compile` leaves this, which would call the original.
        state.pop("_compiled_call_impl", None)
        # accelerate's mixed precision, which a checkpoint in a folder does not get.
        if "_original_forward" in state:
            state["forward"] = state.pop("_original_forward")
        while compiled := getattr(state.get("forward"), "_torchdynamo_orig_callable", None):
            state["forward"] = self.of(compiled)
        return twin

    def _function(self, function: FunctionType) -> FunctionType:
        """TRL, for one, wraps `forward` in a closure over the original's."""
        led = {}
        for at, cell in enumerate(function.__closure__ or ()):
            # A cell may be empty.
            with suppress(ValueError):
                if isinstance(cell.cell_contents, LEADS_BACK):
                    led[at] = cell.cell_contents
        if not led:
            return function
        cells = [CellType() if at in led else c for at, c in enumerate(function.__closure__ or ())]
        twin = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, tuple(cells)
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(twin).update(vars(function))
        # Noted first, since it may call itself.
        self._copies[id(function)] = twin
        for at, held in led.items():
            cells[at].cell_contents = self.of(held)
        return twin

    def _tensor(self, tensor: torch.Tensor) -> Any:
        if not isinstance(tensor, Parameter):
            small = tensor.numel() <= LARGEST_COPIED_BUFFER
            return tensor.detach().clone() if small else tensor.detach()
        if type(tensor).__module__.startswith(STATEFUL_LIBRARIES):
            alias = torch.Tensor._make_subclass(type(tensor), tensor.data, False)
            return self._filled(alias, tensor)
        return Parameter(tensor.detach(), requires_grad=False)

    def _filled(self, empty: Any, original: Any) -> Any:
        # Noted first, since what it holds may lead back to it.
        self._copies[id(original)] = empty
        vars(empty).update({name: self.of(each) for name, each in vars(original).items()})
        return empty
