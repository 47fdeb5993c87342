"""Finding a data set's files: in a local folder, or on the Hugging Face Hub."""

import copy
import filecmp
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Protocol, TypeVar

from glotgate.data import hub
from glotgate.data.missing import Missing, MissingFilesError
from glotgate.data.odd_rows import OddRows
from glotgate.data.tables import SUFFIXES
from glotgate.errors import GlotgateError

Read = TypeVar("Read")
_FROM_A_FOLDER = (
    "To use files that you have, pass --data DIR, with --download-rest to take the other data sets "
    "from the Hub."
)


@dataclass(frozen=True)
class Dataset:
    # Its folder under `--data`.
    folder: str
    # Its Hub id. None for data that only the user has.
    repo: str | None
    licence: str
    credit: str
    # What else to do when its files cannot be had.
    advice: str = ""


class RecordedCell(Protocol):
    """What a golden says of how one cell read its data."""

    @property
    def revisions(self) -> Mapping[str, str]: ...

    @property
    def settings(self) -> Mapping[str, Any]: ...


class DataFiles:
    """Reads from `local` if there is one. Otherwise from the Hub, at `revisions` (by Hub id).

    With `download_rest`, the data sets that have no folder in `local` come from the Hub.
    """

    def __init__(
        self,
        local: Path | None = None,
        revisions: Mapping[str, str] | None = None,
        *,
        download_rest: bool = False,
        recorded: Mapping[str, RecordedCell] | None = None,
    ):
        self.local, self.download_rest = local, download_rest
        # The golden's cells, by id.
        self.recorded = recorded or {}
        # The commit of each Hub data set that was read.
        self.revisions: dict[str, str] = {}
        self.odd_rows = OddRows()
        self._pins = dict(revisions or {})
        # One cell's own, which outrank the run's.
        self._cell_pins: Mapping[str, str] = {}
        self._hub = hub.Downloader()
        self._listings: dict[Path, dict[str, list[Path]]] = {}

    def for_cell(self, cell_id: str, dataset: Dataset, read: Callable[["DataFiles"], Read]) -> Read:
        """Give `read` these files, with `revisions` and `odd_rows` of the cell's own.

        The cache's latest commit has only the files that were asked for since it came out. So
        with no Hub, a cell takes any one commit that has all its files. That is safe even where
        the golden names another, since it holds a fingerprint of every item.
        """
        pins = self.recorded[cell_id].revisions if cell_id in self.recorded else {}
        try:
            return self._read_at(pins, read)
        except MissingFilesError as error:
            if error.missing[0].offline and dataset.repo:
                for commit in hub.cached_commits(dataset.repo):
                    with suppress(MissingFilesError):
                        return self._read_at({dataset.repo: commit}, read)
            raise

    def path(self, dataset: Dataset, *published_names: str) -> Path:
        """The first of these files that exists.

        On the Hub a name is the file's whole path. In a local folder it is the end of the path,
        in any letter case, and a leading `data/` is optional.
        """
        if found := self.find(dataset, *published_names):
            return found
        names = " or ".join(dict.fromkeys(map(_tail, published_names)))
        if folder := self._folder_of(dataset):
            cause, name = f"Not found under {self.local}", f"{folder.name}/"
            advice = self._how_to_download(folder) if dataset.repo else ""
        else:
            cause = "Not on the Hub" if dataset.repo else "Not public, so you must supply it"
            name, advice = dataset.repo or f"DIR/{dataset.folder}/", _FROM_A_FOLDER
        raise MissingFilesError(Missing(cause, name, names, (advice, dataset.advice)))

    def find(self, dataset: Dataset, *published_names: str) -> Path | None:
        """Like `path`, for a file that a data set may do without."""
        if folder := self._folder_of(dataset):
            return self._find_locally(folder, published_names)
        if not dataset.repo:
            return None
        try:
            found = self._hub.download(dataset.repo, published_names, self._commit(dataset.repo))
        except MissingFilesError as error:
            [missing] = error.missing
            if missing.offline:
                raise
            place = f"its folder is DIR/{dataset.folder}/"
            advice = (*missing.advice, _FROM_A_FOLDER, dataset.advice)
            raise MissingFilesError(missing._replace(file=place, advice=advice)) from error
        if not found:
            return None
        self.revisions[dataset.repo] = found.commit
        if dataset.repo not in self._cell_pins:
            # Later files come from the same commit, even if the data set changes meanwhile.
            self._pins[dataset.repo] = found.commit
        return found.path

    def find_table(self, dataset: Dataset, stem: str) -> Path | None:
        """Like `find`, for a user's table in whichever format it was saved."""
        paths = [path for ending in SUFFIXES if (path := self.find(dataset, stem + ending))]
        if len(paths) > 1:
            raise GlotgateError(f"Both {paths[0]} and {paths[1]} exist. Keep only one.")
        return paths[0] if paths else None

    def downloaded(self, dataset: Dataset) -> list[Path]:
        """The data set's files that are on this machine. Uses no network."""
        if folder := self._folder_of(dataset):
            return sorted(path for paths in self._listing(folder).values() for path in paths)
        return hub.cached_files(dataset.repo, self._commit(dataset.repo)) if dataset.repo else []

    def _read_at(self, pins: Mapping[str, str], read: Callable[["DataFiles"], Read]) -> Read:
        view = copy.copy(self)
        view.revisions, view.odd_rows, view._cell_pins = {}, OddRows(), pins
        result = read(view)
        self.revisions.update(view.revisions)
        return result

    def _commit(self, repo: str) -> str | None:
        return self._cell_pins.get(repo) or self._pins.get(repo)

    def _folder_of(self, dataset: Dataset) -> Path | None:
        """None if it comes from the Hub. A folder that lacks a file is never made up from there."""
        if not self.local:
            return None
        usual = self.local / dataset.folder
        if os.path.lexists(usual):
            return usual
        # Or `Belebele/` would be passed over for a download, without a word.
        for path in sorted(self.local.glob("*")):
            if path.name.casefold() == dataset.folder:
                return path
        return None if self.download_rest and dataset.repo else usual

    def _how_to_download(self, folder: Path) -> str:
        if not os.path.lexists(folder):
            return "Pass --download-rest to download the data sets that have no folder there."
        other_way = "remove its folder" if self.download_rest else "run without --data"
        return f"Add what a data set lacks, or {other_way} to download it."

    def _find_locally(self, folder: Path, names: Sequence[str]) -> Path | None:
        for name in names:
            tail = _folded(PurePosixPath(_tail(name)))
            named_alike = self._listing(folder).get(tail[-1], [])
            if paths := sorted(path for path in named_alike if _folded(path)[-len(tail) :] == tail):
                return _the_only(paths)
        return None

    def _listing(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._listings:
            by_name = defaultdict(list)
            for parent, folders, names in os.walk(folder, followlinks=True):
                folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
                for name in names:
                    by_name[name.casefold()].append(Path(parent, name))
            self._listings[folder] = by_name
        return self._listings[folder]


def _tail(name: str) -> str:
    return name.removeprefix("data/")


def _folded(path: PurePath) -> list[str]:
    return [part.casefold() for part in path.parts]


def _the_only(paths: Sequence[Path]) -> Path:
    for other in paths[1:]:
        if not filecmp.cmp(paths[0], other, shallow=False):
            raise GlotgateError(f"{paths[0]} and {other} differ. Keep only the one to be used.")
    return paths[0]
