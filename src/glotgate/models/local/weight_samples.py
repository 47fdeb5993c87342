"""What a few of a checkpoint's weights tell, which its config and its files' digests do not."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glotgate.hashing import fingerprint

Sample = NDArray[np.float32]

# Of each tensor: runs of neighbours, from its start to its end.
RUNS, RUN_LENGTH = 16, 512
# numpy has no bfloat16, which is the upper half of a float32.
_STORED = {"F32": np.float32, "F16": np.float16, "BF16": np.uint16}
# Rounded to b bits with a scale for each group, neighbours are equal in 0.73 / (2^(b-1) - 1) of
# pairs, if the weights are normal. By that rule bfloat16 itself has 11 bits.
_EQUAL_NEIGHBOURS, _MOST_BITS = 0.73, 8


def sample_of(flat: Any) -> Any:
    """Of a flat array or tensor."""
    length = min(RUN_LENGTH, len(flat))
    starts = np.linspace(0, len(flat) - length, RUNS).astype(int)
    return flat[starts[:, None] + np.arange(length)]


def stored_samples(files: Iterable[Path], *, matrices_only: bool = False) -> Iterator[Sample]:
    """Read by offset, since safetensors gives bfloat16 only to torch."""
    for file in (each for each in files if each.suffix == ".safetensors"):
        with file.open("rb") as stream:
            length = int.from_bytes(stream.read(8), "little")
            tensors = json.loads(stream.read(length))
        content = np.memmap(file, mode="r")[8 + length :]
        for each in tensors.values():
            kind, shape = _STORED.get(each.get("dtype")), each.get("shape", ())
            if not kind or 0 in shape or (matrices_only and len(shape) < 2):
                continue
            sample = sample_of(content[slice(*each["data_offsets"])].view(kind))
            is_half = kind is np.uint16
            yield (sample.astype(np.uint32) << 16).view("f4") if is_half else sample.astype("f4")


def rounding_of(matrices: Iterable[Sample]) -> dict[str, str]:
    """The key that an identity gains if the floats were rounded, as simulated quantisation does."""
    shares = [float((each[:, 1:] == each[:, :-1]).mean()) for each in matrices if each.shape[1] > 1]
    # A constant matrix was never trained, and says nothing.
    share = median([each for each in shares if each < 1] or [0])
    bits = round(math.log2(_EQUAL_NEIGHBOURS / share + 1)) + 1 if share else math.inf
    return {"rounding": f"about {bits} bits"} if bits <= _MOST_BITS else {}


def values_fingerprint(samples: Iterable[Sample]) -> str | None:
    """The same for a copy in shards, under other names, or between float32 and bfloat16."""
    digests = {hashlib.sha256(_as_bfloat16(each).tobytes()).hexdigest() for each in samples}
    return fingerprint(sorted(digests)) if digests else None


def _as_bfloat16(sample: Sample) -> NDArray[np.integer[Any]]:
    """To the nearest, and ties to even, as torch does."""
    bits = sample.view(np.uint32)
    return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
