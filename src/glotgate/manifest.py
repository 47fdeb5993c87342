"""The list of what glotgate wrote in a folder. Nothing else there is ever replaced or deleted.

A file is listed, with its hash, before it is written. So a kill at any moment leaves nothing
unlisted, and a file that the user has since changed is theirs.
"""

import hashlib
import json
import os
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.files import DRAFTS, write_whole

MANIFEST = "glotgate.manifest"
# In place of a hash, for a subfolder that has a manifest of its own.
_SUBFOLDER = "folder"


class Manifest:
    """Names are relative to the folder. Whoever removes files must hold the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / MANIFEST

    def files(self) -> list[str]:
        return [name for name, hashes in self._read().items() if _SUBFOLDER not in hashes]

    def subfolders(self) -> list[str]:
        listed = (name for name, hashes in self._read().items() if _SUBFOLDER in hashes)
        return [name for name in listed if self._is_inside(name)]

    def subfolder(self, name: str) -> Path:
        self._add(_line(name, _SUBFOLDER))
        return self.folder / name

    def adopt(self, names: Collection[str]) -> None:
        """Start a manifest with files that are there already."""
        if names:
            lines = (_line(name, _hash_of(self.folder / name)) for name in names)
            write_whole(self.path, "".join(lines))

    def write(self, name: str, text: str) -> None:
        """Several processes may write at once."""
        self.require_free([name])
        try:
            self._add(_line(name, hashlib.sha256(text.encode()).hexdigest()))
            write_whole(self.folder / name, text)
        except OSError as error:
            raise GlotgateError(
                f"Cannot write {self.folder / name}: {error.strerror}. Make room, or choose "
                "another --results."
            ) from error

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A scratch folder, whose text files are then written here under the same names."""
        with tempfile.TemporaryDirectory(prefix="glotgate-") as scratch:
            yield (made := Path(scratch, "made"))
            for path in filter(Path.is_file, made.rglob("*")):
                self.write(str(path.relative_to(made)), path.read_bytes().decode())

    def require_free(self, names: Iterable[str]) -> None:
        for name in self.foreign(names):
            raise GlotgateError(
                f"{self.folder / name} was not written by a glotgate run, or was changed since, "
                "and is in this run's way. Move it, or choose another --results."
            )

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those under which something stands that is not ours, or that lead through a link."""
        found = {
            name: _hash_of(self.folder / name) if self._is_inside(name) else "link"
            for name in names
            if os.path.lexists(self.folder / name) or not self._is_inside(name)
        }
        # Read last, since another process lists a file before it writes it.
        listed = self._read() if found else {}
        return [name for name, found_hash in found.items() if found_hash not in listed[name]]

    def withdraw(self, names: Iterable[str]) -> list[str]:
        """Free those of the names that we wrote. A file that was changed since is renamed."""
        listed = self._read()
        standing = [name for name in names if name in listed and (self.folder / name).exists()]
        for name in self.foreign(standing):
            if (path := self.folder / name).is_file() and path.stat().st_size:
                path.rename(path.with_name(f"{path.name}.edited-{uuid.uuid4().hex[:6]}"))
        for name in standing:
            _unlink(self.folder / name)
        return standing

    def remove(self, names: Collection[str]) -> None:
        """Delete those that are as we wrote them, and strike all of them from the list."""
        ours = set(names) - set(self.foreign(names))
        parents = {parent for name in ours for parent in Path(name).parents} | {Path()}
        for name in ours:
            _unlink(self.folder / name)
        for parent in sorted(parents, reverse=True):
            for draft in (self.folder / parent).glob(DRAFTS):
                _unlink(draft)
            if parent.name:
                with suppress(OSError):  # It still holds something.
                    (self.folder / parent).rmdir()
        self.forget(names)

    def forget(self, names: Collection[str]) -> None:
        struck, listed = set(names), self._read().items()
        lines = [_line(name, each) for name, own in listed if name not in struck for each in own]
        if lines:
            write_whole(self.path, "".join(lines))
        else:
            _unlink(self.path)

    def _is_inside(self, name: str) -> bool:
        return Path(os.path.realpath(self.folder / name)) == self.folder.resolve() / name

    def _add(self, line: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            file.write(line.encode())

    def _read(self) -> defaultdict[str, set[str]]:
        listed = defaultdict(set)
        with suppress(FileNotFoundError, NotADirectoryError):
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A crash can cut a line short.
                    name, its_hash = json.loads(line)
                    if not Path(name).is_absolute():
                        listed[name].add(its_hash)
        return listed


def _line(name: str, its_hash: str) -> str:
    """The break comes first, to end any line that was cut short."""
    return "\n" + json.dumps([name, its_hash])


def _hash_of(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "unreadable"


def _unlink(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise GlotgateError(f"Cannot remove {path}: {error.strerror}.") from error
