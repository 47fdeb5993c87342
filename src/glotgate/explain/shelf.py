"""Tensors kept on disk, so that only one model is ever in memory."""

import math
import tempfile
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from glotgate.errors import GlotgateError

VALUES_AT_ONCE = 2**21


class _Slot(NamedTuple):
    start: int
    room: int
    shape: torch.Size
    dtype: torch.dtype


class Shelf:
    """One file with no name, which goes when its process does. /tmp is often memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._slots: dict[Hashable, _Slot] = {}
        self._end = 0

    def close(self) -> None:
        self._file.close()

    def put(self, key: Hashable, tensor: Tensor) -> None:
        content = tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
        if key in self._slots and self._slots[key].room >= content.size:
            start, room, *_ = self._slots[key]
        else:
            start, room = self._end, content.size
            self._end += room
        try:
            self._file.seek(start)
            self._file.write(content.data)
            self._file.flush()
        except OSError as error:
            raise GlotgateError(
                f"Cannot keep the two models' weights in {self._folder}: {error.strerror}. Make "
                "room for both, unquantised, or choose another --results."
            ) from error
        self._slots[key] = _Slot(start, room, tensor.shape, tensor.dtype)

    def get(self, key: Hashable) -> Tensor:
        start, _, shape, dtype = self._slots[key]
        return self._read(start, shape, dtype)

    def beside(self, key: Hashable, other: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """A few rows at a time: the shelf's, on the device of `other`, and a view of its own."""
        start, _, shape, dtype = self._slots[key]
        for rows in torch.atleast_1d(other).split(rows_at_once(shape)):
            yield self._read(start, rows.shape, dtype).to(other.device), rows
            start += rows.numel() * dtype.itemsize

    def _read(self, start: int, shape: torch.Size, dtype: torch.dtype) -> Tensor:
        content = torch.empty(shape.numel() * dtype.itemsize, dtype=torch.uint8)
        self._file.seek(start)
        self._file.readinto(content.numpy().data)
        return content.view(dtype).view(shape)


def rows_at_once(shape: tuple[int, ...]) -> int:
    return max(1, VALUES_AT_ONCE // max(1, math.prod(shape[1:])))
