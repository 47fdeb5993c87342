"""Which devices a model runs on, in what precision, and how it gets off them for a while."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import chain

import torch
from transformers import PreTrainedConfig

from glotgate.errors import GlotgateError, unknown
from glotgate.models.local.batching import free_memory
from glotgate.models.local.checkpoint import ModelFiles, find_checkpoint
from glotgate.models.local.failures import opening
from glotgate.models.local.tokenizer import config_of
from glotgate.models.spec import ModelSpec

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
# The rest of a GPU's memory is left for activations and the key-value cache.
WEIGHTS_SHARE = 0.85
# Of all its memory, when replicas are planned. Less will be free when they load.
PLANNED_SHARE = 0.8
GIB = 2**30
BATCH_BYTES = GIB


def placements(spec: ModelSpec) -> list[tuple[str, ...]]:
    """The devices of each replica: one each, or as many as it takes to hold the weights."""
    if joined := joined_devices(spec.devices):
        return joined
    devices = device_names(spec.devices)
    if devices[0] == "cpu" or len(set(devices)) == 1:
        return [(device,) for device in devices]
    with opening(spec.name):
        base, dtype = find_checkpoint(spec).base, chosen_dtype(spec.dtype, devices)
        needed = weight_bytes(base, dtype)
        piece = largest_piece(config_of(base, spec), dtype, needed)
    replicas: list[tuple[str, ...]] = []
    group: dict[str, float] = {}
    for device in devices:
        group[device] = total_bytes(device) * PLANNED_SHARE
        # A split leaves up to a piece unused on each GPU, and transformers keeps back one more.
        unused = piece * (len(group) + 1) if len(group) > 1 else 0
        if sum(group.values()) - unused >= needed:
            replicas.append(tuple(group))
            group = {}
    return replicas or [tuple(group)]


def joined_devices(typed: Sequence[str]) -> list[tuple[str, ...]]:
    """The replicas, if the user has chosen them, as in `cuda:0+cuda:1,cuda:2+cuda:3`."""
    if not any("+" in text for text in typed):
        return []
    names = device_names(typed)
    if len(set(names)) < len(names):
        raise GlotgateError("In --devices, + joins GPUs into one replica. Name each only once.")
    return [device_names([text]) for text in typed]


def device_names(typed: Sequence[str]) -> tuple[str, ...]:
    """Names as torch writes them. With none given: every visible GPU, else the CPU."""
    gpus = tuple(f"cuda:{index}" for index in range(torch.cuda.device_count()))
    names = tuple(name for text in typed for part in text.split("+") for name in _named(part, gpus))
    if len({name.partition(":")[0] for name in names}) > 1:
        raise GlotgateError(
            "--devices mixes the CPU with GPUs, whose answers would differ. Choose one kind."
        )
    return names or gpus or ("cpu",)


def _named(text: str, gpus: tuple[str, ...]) -> tuple[str, ...]:
    name = text.strip().lower()
    if name == "cpu":
        return (name,)
    if name in ("mps", "mps:0"):
        if not torch.backends.mps.is_available():
            raise GlotgateError(f"There is no device {text!r}: torch sees no Apple GPU.")
        return ("mps",)
    numbered = re.fullmatch(r"(?:cuda:)?(\d+)", name)
    if not numbered and name != "cuda":
        raise GlotgateError(f"Unknown device {text!r}. Use cpu, cuda (every GPU), cuda:N or mps.")
    index = int(numbered[1]) if numbered else 0
    if index >= len(gpus):
        raise GlotgateError(
            f"There is no device {text!r}: torch sees {', '.join(gpus) or 'no GPU'}. "
            "GPUs are numbered from 0 within CUDA_VISIBLE_DEVICES."
        )
    return (gpus[index],) if numbered else gpus


def chosen_dtype(name: str, devices: Sequence[str]) -> torch.dtype | None:
    """None stands for the checkpoint's own."""
    if name == "auto":
        return torch.float32 if devices[0] == "cpu" else None
    if name not in DTYPES:
        raise unknown("dtype", name, ["auto", *DTYPES])
    return DTYPES[name]


def weight_bytes(source: ModelFiles, dtype: torch.dtype | None) -> int:
    """About how much memory the weights take once loaded."""
    if dtype is None or source.is_quantised:
        return source.size_bytes
    return source.size_bytes * dtype.itemsize // _stored_dtype(source).itemsize


def _stored_dtype(source: ModelFiles) -> torch.dtype:
    config = source.read_json("config.json")
    return DTYPES.get(config.get("dtype") or config.get("torch_dtype") or "", torch.float32)


def largest_piece(config: PreTrainedConfig, dtype: torch.dtype | None, weights: int) -> int:
    """About the bytes of the largest part that must be on one GPU: a layer, or the embeddings."""
    text = config.get_text_config(decoder=True)
    sizes = ("vocab_size", "hidden_size", "num_hidden_layers")
    rows, width, layers = (int(getattr(text, name, None) or 1) for name in sizes)
    itemsize: int = getattr(dtype or config.dtype, "itemsize", 4)
    return max(rows * width * itemsize, weights // layers)


def too_large(
    source: ModelFiles, dtype: torch.dtype | None, devices: Sequence[str], room: float | None = None
) -> GlotgateError:
    """With only the advice that applies to this model and this kind of device."""
    remedies = ["free the device"]
    if (dtype or _stored_dtype(source)) == torch.float32 and not source.is_quantised:
        remedies.append("halve the weights with --dtype bfloat16")
    if devices[0].startswith("cuda"):
        more = "+".join(map(str, range(2 * len(devices))))
        remedies.append(f"give each replica more GPUs, as in --devices {more}")
    spare = "" if room is None else f", which can spare {room / GIB:.1f}"
    return GlotgateError(
        f"Out of memory: the weights of {source.name}, {weight_bytes(source, dtype) / GIB:.1f} "
        f"GiB, do not fit on {'+'.join(devices)}{spare}. You can {'; '.join(remedies)}; or serve "
        "it on a larger machine and pass --endpoint."
    )


def total_bytes(gpu: str) -> int:
    """Asking what is free would open a CUDA context, in a process that may use none."""
    return int(torch.cuda.get_device_properties(gpu).total_memory)


def room_for_weights(gpus: Sequence[str]) -> dict[int, int]:
    """The bytes that weights may take of what is free now, by GPU number."""
    free_memory()
    devices = map(torch.device, gpus)
    return {device.index or 0: int(_unclaimed_bytes(device) * WEIGHTS_SHARE) for device in devices}


def fits_in_what_is_free(spec: ModelSpec) -> bool:
    """With room for a batch. `spec` names one device."""
    [device] = spec.devices
    if device == "cpu":
        return True
    return room_for_weights([device]).popitem()[1] >= _loaded_bytes(spec) + BATCH_BYTES


@cache
def _loaded_bytes(spec: ModelSpec) -> int:
    with opening(spec.name):
        return weight_bytes(find_checkpoint(spec).base, chosen_dtype(spec.dtype, spec.devices))


def free_bytes(gpu: torch.device) -> int:
    """With what torch holds and does not use."""
    if gpu.type == "mps":
        return max(1, _unclaimed_bytes(gpu))
    unused = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return max(1, _unclaimed_bytes(gpu) + unused)


def _unclaimed_bytes(gpu: torch.device) -> int:
    if gpu.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return torch.cuda.mem_get_info(gpu.index)[0]


def device_label(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


class Parking:
    """Moves a model's tensors to main memory, and each one back to the GPU that it came from."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model
        self._homes: list[tuple[torch.Tensor, torch.device]] = []

    def park(self) -> None:
        # Tensor by tensor, since `model.to` refuses sharded models and some quantised ones.
        for tensor in chain(self._model.parameters(), self._model.buffers()):
            # A quantiser's own tensor class may not survive the move, and so stays.
            if tensor.is_cuda and type(tensor.data) is torch.Tensor:
                self._homes.append((tensor, tensor.device))
                tensor.data = tensor.data.cpu()
        if self._homes:
            free_memory()

    def fetch(self) -> None:
        while self._homes:
            tensor, home = self._homes[-1]
            tensor.data = tensor.data.to(home)
            self._homes.pop()
