"""Reading all of a run's data before any model is loaded."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from glotgate.data import hub
from glotgate.data.missing import MissingFilesError, merged
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, some, withheld
from glotgate.golden.record_set import RecordSet
from glotgate.report.formats import count
from glotgate.report.progress import generates
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell
from glotgate.tasks.running import questions_of


@dataclass(frozen=True)
class DataCheck:
    # By the id of each cell that can run.
    items: dict[str, int] = field(default_factory=dict)
    # The line that says how large the run is.
    size: str = ""
    # The cells whose files cannot be had, and the one message about them.
    lacking: Sequence[str] = ()
    trouble: str | None = None


def files_for(suite: Suite, golden: RecordSet) -> DataFiles:
    """The suite's data, to be read as the golden read it."""
    return DataFiles(
        suite.data, golden.revisions, download_rest=suite.download_rest, recorded=golden.cells
    )


def check_data(
    suite: Suite, cells: Sequence[Cell], files: DataFiles, limit: int | None = None
) -> DataCheck:
    """Build every prompt, which downloads and reads the very files that the run will.

    Files that are missing or refused are reported, and files that are wrong raise an error.
    """
    items, errors, before = {}, {}, _bytes_in_hub_cache(cells)
    for cell in cells:
        try:
            items[cell.id] = len(questions_of(cell, files, limit))
        except GlotgateError as error:
            errors[cell.id] = _without_frames(error, quoting=suite.store_outputs(cell))
    written = sum(items.get(cell.id, 0) for cell in cells if generates(cell))
    size = (
        f"To run: {count(len(items), 'cell')} and {count(sum(items.values()), 'item')}, "
        f"of which {written:,} need generated text."
    )
    if (downloaded := _bytes_in_hub_cache(cells) - before) > 0:
        size += f" Downloaded {max(downloaded / 1e6, 0.1):,.1f} MB of data."
    if not errors:
        return DataCheck(items, size)
    problems = "".join(f"\n- {error}" for error in merged(list(errors.values())))
    trouble = f"The data of {count(len(errors), 'cell')} ({some([*errors])}) cannot be used:"
    if not all(isinstance(error, MissingFilesError) for error in errors.values()):
        raise GlotgateError(trouble + problems)
    trouble += problems + (f"\n{_excluding(suite, errors)}" if items else "")
    size += f" Left out for want of data: {count(len(errors), 'cell')}."
    return DataCheck(items, size, list(errors), trouble)


def _excluding(suite: Suite, lacking: Collection[str]) -> str:
    usable = {cell.benchmark.id for cell in suite.cells if cell.id not in lacking}
    benchmarks = {id_: id_.partition("/")[0] for id_ in lacking}
    names = dict.fromkeys(id_ if name in usable else name for id_, name in benchmarks.items())
    return (
        f"To gate without them, put exclude = {json.dumps([*names], ensure_ascii=False)} in "
        f'the table of the suite {suite.name}, or in one of yours with extends = "{suite.name}".'
    )


def _bytes_in_hub_cache(cells: Sequence[Cell]) -> int:
    """A file that several commits share counts once."""
    repos = {cell.benchmark.dataset.repo for cell in cells}
    paths = {path.resolve() for repo in repos if repo for path in hub.cached_files(repo, None)}
    return sum(path.stat().st_size for path in paths)


def _without_frames(error: GlotgateError, *, quoting: bool) -> GlotgateError:
    """A traceback would keep every failed cell's rows in memory."""
    if isinstance(error, MissingFilesError):
        return error.with_traceback(None)
    return GlotgateError(str(error)) if quoting else withheld(error)
