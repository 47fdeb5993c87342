"""What the controller and its workers share: a private folder, and the engine's address."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pytest

from glotgate.files import write_whole
from glotgate.models.engine import EngineAddress


@dataclass(frozen=True)
class SharedFolder:
    folder: Path
    address: EngineAddress

    @classmethod
    def open(cls, config: pytest.Config) -> Self:
        folder = tempfile.TemporaryDirectory(prefix="glotgate-", ignore_cleanup_errors=True)
        config.add_cleanup(folder.cleanup)
        return cls(Path(folder.name), EngineAddress.within(Path(folder.name)))

    @classmethod
    def join(cls, worker_input: Mapping[str, Any]) -> Self:
        folder, socket, key = worker_input["glotgate"]
        return cls(Path(folder), EngineAddress(socket, key))

    def invite(self, worker_input: dict[str, Any]) -> None:
        worker_input["glotgate"] = (str(self.folder), self.address.socket, self.address.key)

    @property
    def staged(self) -> Path:
        """Where records wait until the controller moves them all into the golden."""
        return self.folder / "staged"

    def announce(self, cell_ids: list[str]) -> None:
        """xdist's controller collects nothing, and sees only node ids."""
        write_whole(self.folder / "selected.json", json.dumps(cell_ids))

    def announced(self) -> list[str] | None:
        """The selected cells, or None if no evals were collected."""
        return self._read("selected.json")

    def withdraw(self, cell_ids: Sequence[str]) -> None:
        write_whole(self.folder / "lacking.json", json.dumps(cell_ids))

    def lacking_data(self) -> list[str]:
        return self._read("lacking.json") or []

    def _read(self, name: str) -> list[str] | None:
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.exists() else None
