"""The syrupy extension behind the `golden` fixture.

syrupy deletes snapshots that a run did not use, and writes each one as its test ends. A golden
costs GPU time and holds one model, so nothing is ever discovered or deleted here, and what is
written is only staged.
"""

import shutil
from pathlib import Path
from typing import Any, ClassVar

from syrupy.data import SnapshotCollection, SnapshotCollections
from syrupy.extensions.base import AbstractSyrupyExtension

from glotgate.golden.record_file import record_path
from glotgate.pipeline.plan import Plan
from glotgate.plugin.evaluation import Result


class GoldenExtension(AbstractSyrupyExtension):
    """A snapshot is a record's first line, which holds a checksum of the rest."""

    write_immediately = True
    plan: ClassVar[Plan]
    cell_id: ClassVar[str]
    staging: ClassVar[Path]

    @classmethod
    def for_cell(cls, cell_id: str, plan: Plan, staging: Path) -> type["GoldenExtension"]:
        # syrupy makes the instances itself, and writes through the class.
        return type(cls.__name__, (cls,), {"cell_id": cell_id, "plan": plan, "staging": staging})

    def serialize(self, data: Any, **_: Any) -> str:
        if not isinstance(data, Result):
            raise TypeError("Compare `golden` with the result of `model.evaluate(cell)`.")
        self._outcome = data._outcome
        return _first_line(record_path(self.plan.records, self.cell_id))

    def read_snapshot_data_from_location(self, **_: Any) -> str:
        """Empty where there is no golden: the outcome says so, with the scores."""
        path = record_path(self.plan.golden_folder, self.cell_id)
        return _first_line(path) if path.exists() else ""

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        if self.plan.options.recording:
            return bool(serialized_data == snapshot_data)
        return self._outcome.verdict == "pass"

    @classmethod
    def get_location(cls, **_: Any) -> str:
        return str(record_path(cls.staging, cls.cell_id))

    @classmethod
    def write_snapshot_collection(cls, **_: Any) -> None:
        shutil.copyfile(record_path(cls.plan.records, cls.cell_id), cls.get_location())

    @classmethod
    def matches_test_location(cls, **_: Any) -> bool:
        return True

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def read_snapshot_collection(self, *, snapshot_location: str) -> SnapshotCollection:
        return SnapshotCollection(location=snapshot_location)

    def delete_snapshots(self, **_: Any) -> None:
        pass


def _first_line(path: Path) -> str:
    with path.open(encoding="utf-8-sig") as file:
        return file.readline()
