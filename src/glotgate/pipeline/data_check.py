"""Reading all of a run's data before any model is loaded."""

from collections.abc import Sequence

from glotgate.data.missing import MissingFilesError, merged
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, withheld
from glotgate.golden.record_set import RecordSet
from glotgate.report import phrasing
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell
from glotgate.tasks.running import questions_of


def files_for(suite: Suite, golden: RecordSet) -> DataFiles:
    """The suite's data, to be read as the golden read it."""
    return DataFiles(
        suite.data, golden.revisions, download_rest=suite.download_rest, recorded=golden.cells
    )


def require_data(
    suite: Suite, cells: Sequence[Cell], files: DataFiles, limit: int | None = None
) -> dict[str, int]:
    """Build every prompt, which downloads and reads the very files that the run will.

    Returns the number of each cell's items.
    """
    items, failed, errors = {}, [], []
    for cell in cells:
        try:
            items[cell.id] = len(questions_of(cell, files, limit))
        except GlotgateError as error:
            failed.append(cell.id)
            errors.append(_without_frames(error, quoting=suite.store_outputs(cell)))
    if errors:
        which = f"{phrasing.count(len(failed), 'cell')} ({phrasing.some(failed)})"
        problems = "".join(f"\n- {error}" for error in merged(errors))
        raise GlotgateError(f"The data of {which} cannot be used:{problems}")
    return items


def _without_frames(error: GlotgateError, *, quoting: bool) -> GlotgateError:
    """A traceback would keep every failed cell's rows in memory."""
    if isinstance(error, MissingFilesError):
        return error.with_traceback(None)
    return GlotgateError(str(error)) if quoting else withheld(error)
