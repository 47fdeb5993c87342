"""The records of a golden or of a run, in a folder or in memory."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from glotgate.errors import GlotgateError
from glotgate.golden.declared_file import DECLARED_FILE, read_declaration, write_declaration
from glotgate.golden.model import ModelSummary
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.record_file import SUFFIX, load_header, loads, opened, record_path
from glotgate.hashing import fingerprint
from glotgate.models.declared.declaration import Declaration

# It lies in a golden's folder while its files are being replaced.
UNFINISHED_UPDATE = "unfinished-update.txt"


@dataclass(frozen=True)
class RecordSet:
    cells: Mapping[str, Header] = field(default_factory=dict)
    folder: Path | None = None
    _held: Mapping[str, CellRecord] = field(default_factory=dict)
    # Finds the key of a sealed record, where its data is at hand.
    key_of: Callable[[Header], bytes | None] | None = None
    _declared: Declaration | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Reads only headers. A folder that does not exist has no cells."""
        paths = sorted(folder.glob(f"[!.]*/[!.]*{SUFFIX}"))
        headers = [_header_at(path, folder) for path in paths]
        return cls({header.id: header for header in headers}, folder)

    @classmethod
    def of(cls, records: Iterable[CellRecord]) -> Self:
        held = {record.header.id: record for record in records}
        return cls({id_: record.header for id_, record in held.items()}, None, held)

    def without(self, cell_ids: Collection[str]) -> Self:
        kept = {id_: header for id_, header in self.cells.items() if id_ not in cell_ids}
        return replace(self, cells=kept)

    def declaring(self, declaration: Declaration | None) -> Self:
        return replace(self, _declared=declaration)

    @cached_property
    def declaration(self) -> Declaration | None:
        """What the model declares. The first releases stored none."""
        if self._declared or not (self.folder and self.model):
            return self._declared
        return read_declaration(self.folder, self.model.identity)

    def store_declaration(self, folder: Path) -> None:
        if self.declaration and self.model:
            write_declaration(folder, self.declaration, self.model.identity)
        else:
            (folder / DECLARED_FILE).unlink(missing_ok=True)

    @property
    def model(self) -> ModelSummary | None:
        """The model that was recorded; in a mixture, that of the most cells."""
        return next((model for model, _ in self._models()), None)

    @property
    def revisions(self) -> dict[str, str]:
        """The commit of each Hub data set that the cells were recorded from."""
        return {
            repo: commit for cell in self.cells.values() for repo, commit in cell.revisions.items()
        }

    def read(self, cell_id: str) -> CellRecord | None:
        if cell_id not in self.cells:
            return None
        if self.folder is None:
            return self._held[cell_id]
        path = record_path(self.folder, cell_id)
        record = loads(_text_of(path), path)
        if record.sealed and self.key_of:
            return opened(record, self.key_of(record.header))
        return record

    def require_one_model(self) -> None:
        models = self._models()
        if len(models) > 1:
            shares = " and ".join(f"{model.name} in {count}" for model, count in models)
            raise GlotgateError(
                f"The golden in {self.folder} mixes models across its cells: {shares}. An update "
                "was interrupted, or two were merged. Run that update again, or restore the "
                "folder from version control."
            )
        if self.folder and (self.folder / UNFINISHED_UPDATE).exists():
            raise GlotgateError(
                f"An update of the golden in {self.folder} was interrupted, so it may mix two "
                "models. Run that update again, or restore the folder from version control and "
                f"remove {UNFINISHED_UPDATE}."
            )

    def _models(self) -> list[tuple[ModelSummary, int]]:
        """A model is its identity: the same weights in a renamed folder are the same model."""
        keyed = [(fingerprint(cell.model.identity), cell.model) for cell in self.cells.values()]
        models = dict(keyed)
        return [(models[key], n) for key, n in Counter(key for key, _ in keyed).most_common()]


def _header_at(path: Path, folder: Path) -> Header:
    header, _ = load_header(_text_of(path, first_line=True), path)
    if (home := record_path(folder, header.id)) != path:
        raise GlotgateError(f"{path} holds the cell {header.id}, so it belongs at {home}.")
    return header


def _text_of(path: Path, *, first_line: bool = False) -> str:
    try:
        # Bytes that are not UTF-8 go on to fail the checksum, which explains itself.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.readline() if first_line else file.read()
    except OSError as error:
        raise GlotgateError(f"Cannot read {path}: {error.strerror}.") from error
