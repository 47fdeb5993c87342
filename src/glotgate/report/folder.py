"""Whose the results folder is: telling our files from a user's, and this run from another.

It is used before anything else can fail, so it imports only what is quick.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.files import find_settings, locked, write_whole
from glotgate.verdict.outcomes import RunOutcome

DEFAULT_FOLDER = Path(".glotgate", "results")
RESULTS, PAGE, SUMMARY = "results.json", "report.html", "summary.md"
ITEMS, RECORDS = "items", "records"
# Near the top of both pages.
MARK = "<!-- written by glotgate -->"
UNFINISHED = "The run has not finished: it is still going, or it was stopped."


class FolderInUseError(GlotgateError):
    """Nothing in the folder may be touched, not even to report this."""


def default_folder(settings: Path | None, name: str = DEFAULT_FOLDER.name) -> Path:
    """It is found without reading the settings."""
    settings = settings or find_settings(Path.cwd())
    return (settings.absolute().parent if settings else Path.cwd()) / DEFAULT_FOLDER.with_name(name)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder, so that no other run's verdict can replace this one's."""
    if folder.exists() and not folder.is_dir():
        raise GlotgateError(f"{folder} is a file. Give --results a folder.")
    with ExitStack() as held:
        try:
            held.enter_context(locked(folder, wait=False))
        except BlockingIOError:
            raise FolderInUseError(
                f"Another run is writing to {folder}. Give each run its own --results."
            ) from None
        except OSError as error:
            raise GlotgateError(
                f"Cannot write {folder}: {error.strerror}. Choose another --results."
            ) from error
        yield


def void(folder: Path, outcome: RunOutcome) -> None:
    """Replace each file of ours that tells of an earlier verdict with one that approves nothing."""
    words = f"glotgate INCOMPLETE: {UNFINISHED}"
    texts = {
        RESULTS: json.dumps(asdict(outcome), indent=1),
        SUMMARY: f"{MARK}\n## {words}",
        PAGE: f"<!doctype html>\n{MARK}\n<title>INCOMPLETE</title><h1>{words}</h1>",
    }
    standing = [folder / name for name in texts if _is_ours(folder / name)]
    # All go before any is written: a full disk must not leave one standing.
    remove(folder, standing)
    for path in standing:
        with suppress(OSError):
            write_whole(path, texts[path.name] + "\n")


def earlier_files(folder: Path) -> list[Path]:
    """An earlier run's items and records. Refuses a folder with another's files."""
    pages = [path for path in (folder / PAGE, folder / SUMMARY) if path.exists()]
    trees = [path for path in (folder / ITEMS, folder / RECORDS) if path.exists()]
    foreign = [path for path in pages if not _is_ours(path)]
    foreign += [path for path in trees if path.is_symlink() or not path.is_dir()]
    if (folder / RESULTS).exists():
        foreign += [] if _is_ours(folder / RESULTS) else [folder / RESULTS]
    elif not pages:
        foreign += [path for path in trees if any(part.is_file() for part in path.rglob("*"))]
    if foreign:
        raise GlotgateError(
            f"{foreign[0]} was not written by a glotgate run, and would be overwritten. "
            "Move it, or choose another --results."
        )
    return [path for tree in trees for path in tree.glob("*/**/*") if _is_cell_file(path)]


def remove(folder: Path, paths: list[Path]) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise GlotgateError(f"Cannot remove {path}: {error.strerror}.") from error
    for parent in {path.parent for path in paths} - {folder}:
        with suppress(OSError):  # It still holds something.
            parent.rmdir()


def _is_ours(path: Path) -> bool:
    """A crash can leave an empty file, and nothing is lost with that."""
    with suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
        opening = file.read(200)
        if path.name != RESULTS or not opening.strip():
            return MARK.encode() in opening or not opening.strip()
        return _has_keys(opening + file.read(), {"format", "verdict", "cells"})
    return False


def _is_cell_file(path: Path) -> bool:
    with suppress(OSError, ValueError), path.open("rb") as file:
        first = file.readline()
        item, record = {"id", "shots_dropped", "counts"}, {"format", "model"}
        return path.suffix == ".jsonl" and (_has_keys(first, item) or _has_keys(first, record))
    return False


def _has_keys(text: bytes, keys: set[str]) -> bool:
    fields = json.loads(text)
    return isinstance(fields, dict) and keys <= fields.keys()
