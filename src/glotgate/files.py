"""Writing files whole, locking a folder, and finding the project's and the package's files."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DRAFTS = ".glotgate-*.tmp"


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that a crash or a full disk never leaves half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Hold a folder against other runs. Without `wait`, a held one raises BlockingIOError.

    The lock is on the folder itself, so it leaves no file behind and ends with its process.
    """
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        yield
    finally:
        # A forked child, such as a data loader, would otherwise go on holding it.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def find_settings(start: Path) -> Path | None:
    """The glotgate.toml of this folder, or of the nearest one above it."""
    candidates = (folder / "glotgate.toml" for folder in (start, *start.parents))
    return next((path for path in candidates if path.is_file()), None)


def bundled(name: str) -> Path:
    """`evals`, `fixtures` or `golden`: inside an installed wheel, or at the top of a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "bundled"
    return (in_wheel if in_wheel.is_dir() else package.parents[1]) / name
