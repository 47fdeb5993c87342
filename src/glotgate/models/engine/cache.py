"""Answers stored on disk by their content: one SQLite file for each model."""

import hashlib
import json
import secrets
import sqlite3
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import TypeAdapter

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.interface import Answer, Request
from glotgate.models.remembered import cache_folder, own_code

SUFFIX = ".answers.sqlite"
# The files of older releases, with their journals. They also stored confidential answers.
UNSAFE_FILES = "[0-9a-f]" * 32 + ".sqlite*"
LOCK_WAIT_SECONDS = 60

SCHEMA = "CREATE TABLE IF NOT EXISTS answers (request BLOB PRIMARY KEY, run INTEGER, answer BLOB)"
# Which cell asked each request, in case it is declared confidential later.
ORIGINS = (
    "CREATE TABLE IF NOT EXISTS origins (cell TEXT, request BLOB, PRIMARY KEY (request, cell)) "
    "WITHOUT ROWID"
)

T = TypeVar("T")


class AnswerCache:
    """Nothing is read or written for a model whose key is None, or when not `enabled`."""

    def __init__(self, warn: Callable[[str], None], *, enabled: bool = True) -> None:
        self._warn = warn
        self._enabled = enabled
        # A run does not read its own answers, or a cell's batches would depend on which
        # cells had finished before it.
        self._run = secrets.randbits(63)
        # Threads that meet in SQLite sleep and retry, which is slower than a queue.
        self._lock = threading.Lock()

    def read(self, model_key: str | None, requests: Sequence[Request[Any]]) -> dict[int, Answer]:
        """The answers that other runs stored, by position."""
        if not (self._enabled and model_key):
            return {}
        keys = [_key(request) for request in requests]
        query = "SELECT CAST(answer AS BLOB) FROM answers WHERE request = ? AND run != ?"

        def select(database: sqlite3.Connection) -> list[Any]:
            database.execute("BEGIN")
            return [database.execute(query, (key, self._run)).fetchone() for key in keys]

        rows = self._use(_path(model_key), select)
        found = {at: _decode(requests[at], row[0]) for at, row in enumerate(rows) if row}
        return {at: answer for at, answer in found.items() if answer}

    def write(
        self, model_key: str | None, pairs: Sequence[tuple[Request[Any], Answer]], label: str = ""
    ) -> None:
        if not (self._enabled and model_key):
            return
        rows = [(_key(request), self._run, _encode(answer)) for request, answer in pairs]
        origins = [(_origin(label), row[0]) for row in rows]

        def insert(database: sqlite3.Connection) -> None:
            database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
            database.executemany("INSERT OR IGNORE INTO origins VALUES (?, ?)", origins)

        self._use(_path(model_key), insert)

    def drop(self, model_key: str) -> None:
        self._use(_path(model_key), lambda database: database.execute("DELETE FROM answers"))

    def erase(self, requests: Sequence[Request[Any]], label: str) -> None:
        """Wipe any model's answers to these, and all that their cell asked in other settings."""
        if not self._enabled:
            return
        keys = [(_key(request),) for request in requests]

        def delete(database: sqlite3.Connection) -> None:
            query = "SELECT request FROM origins WHERE cell = ?"
            wiped = [*keys, *database.execute(query, [_origin(label)])]
            database.executemany("DELETE FROM answers WHERE request = ?", wiped)
            database.executemany("DELETE FROM origins WHERE request = ?", wiped)

        for path in (cache_folder() / "answers").glob(f"*{SUFFIX}"):
            self._use(path, delete)
        for path in (cache_folder() / "answers").glob(UNSAFE_FILES):
            path.unlink(missing_ok=True)
            self._warn("The cache of an older glotgate was deleted: it may hold confidential text.")

    def _use(self, path: Path, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._lock:
                try:
                    return _transact(path, action)
                except sqlite3.DatabaseError as error:
                    if not error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                        raise
                    self._warn(f"The cache file {path.name} was damaged, and was begun anew.")
                path.unlink(missing_ok=True)
                return _transact(path, action)
        except (OSError, sqlite3.Error) as error:
            raise GlotgateError(
                f"Cannot use the cache in {path.parent}: {error}. Make room there, or set "
                "GLOTGATE_CACHE to another folder, or pass --no-cache. "
                "The same command resumes from the answers already stored."
            ) from error


def _origin(cell_id: str) -> str:
    """A cell without its label. `divergence/fra_Latn@support` asks about `support/fra_Latn`."""
    cell, _, label = cell_id.partition("@")
    return cell.replace("divergence/", f"{label}/", 1) if label else cell


def _path(model_key: str) -> Path:
    return cache_folder() / "answers" / (fingerprint(own_code(), model_key, length=32) + SUFFIX)


def _transact(path: Path, action: Callable[[sqlite3.Connection], T]) -> T:
    if not path.exists():
        # SQLite gives its journal the file's permissions.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    # The default journal, because a write-ahead log is unsafe in a home folder on NFS.
    with closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS)) as database, database:
        # Else a deleted or replaced row would stay readable in the file's free pages.
        database.execute("PRAGMA secure_delete = ON")
        database.execute(SCHEMA)
        database.execute(ORIGINS)
        return action(database)


def _key(request: Request[Any]) -> bytes:
    return hashlib.sha256(json.dumps(request, default=_content).encode()).digest()


def _content(record: Any) -> list[object]:
    """A dataclass's type and fields, but for those that do not count, as a draft does not."""
    values = {each.name: getattr(record, each.name) for each in fields(record) if each.compare}
    return [type(record).__name__, values]


def _encode(answer: Answer) -> bytes:
    return zlib.compress(json.dumps(asdict(answer)).encode(), level=1)


def _decode(request: Request[Any], stored: bytes | None) -> Answer | None:
    """None where zlib's checksum shows damage, which SQLite itself would not notice."""
    try:
        values = json.loads(zlib.decompress(stored or b""))
    except zlib.error:
        return None
    # The request's class declares its answer's, as in `Request[TextAnswer]`.
    (kind,) = get_args(vars(type(request))["__orig_bases__"][0])
    return _adapter(kind).validate_python(values | {"cached": True})


@cache
def _adapter(kind: type[Answer]) -> TypeAdapter[Answer]:
    return TypeAdapter(kind)
