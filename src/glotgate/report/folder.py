"""A results folder belongs to one run, which first voids and then clears the one before.

It is used before anything else can fail, so it imports only what is quick.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.files import find_settings, locked
from glotgate.manifest import Manifest
from glotgate.verdict.outcomes import RunOutcome

DEFAULT_FOLDER = Path(".glotgate", "results")
RESULTS, PAGE, SUMMARY = "results.json", "report.html", "summary.md"
VERDICT_FILES = (RESULTS, SUMMARY, PAGE)
SWEEP, SWEEP_PAGE = SWEEP_FILES = ("sweep.json", "sweep.html")
ITEMS, RECORDS = "items", "records"
# Near the top of each page.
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


def manifest_of(folder: Path) -> Manifest:
    manifest = Manifest(folder)
    if not manifest.path.exists():
        from glotgate.report.adoption import earlier_files

        manifest.adopt(list(earlier_files(folder)))
    return manifest


def void(folder: Path, suite: str = "unknown") -> None:
    """Replace each file of ours that tells of an earlier verdict with one that approves nothing."""
    outcome = RunOutcome(verdict="incomplete", suite=suite, reasons=[UNFINISHED])
    words = f"glotgate INCOMPLETE: {UNFINISHED}"
    texts = {
        RESULTS: json.dumps(asdict(outcome), indent=1),
        SUMMARY: f"{MARK}\n## {words}",
        PAGE: f"<!doctype html>\n{MARK}\n<title>INCOMPLETE</title><h1>{words}</h1>",
    }
    manifest = manifest_of(folder)
    # All go before any is written: a full disk must not leave one standing.
    for name in manifest.withdraw(texts):
        with suppress(GlotgateError):
            manifest.write(name, texts[name] + "\n")


def void_parts(folder: Path, names: Iterable[str]) -> None:
    """Parts are the subfolders of a sweep, a bisection or a training: one for each model."""
    for part in _each_held(folder, names):
        void(part)


def clear_parts(folder: Path, names: Iterable[str]) -> None:
    cleared = list(names)
    for part in _each_held(folder, cleared):
        manifest = manifest_of(part)
        manifest.withdraw(VERDICT_FILES)
        manifest.remove(manifest.files())
        with suppress(OSError):  # The user keeps something there.
            part.rmdir()
    Manifest(folder).forget(cleared)


def parts_of(folder: Path, usual: Iterable[str]) -> list[str]:
    """`usual` are the names of those that a release from before manifests may have left."""
    manifest = manifest_of(folder)
    for name in usual:
        if (folder / name / RESULTS).is_file() and not Manifest(folder / name).path.exists():
            manifest.subfolder(name)
    return manifest.subfolders()


def _each_held(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        if (folder / name).is_dir():
            with claimed(folder / name):
                yield folder / name
