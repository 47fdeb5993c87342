"""The line that says how large a run is, before its model loads."""

from collections.abc import Mapping, Sequence

from glotgate.data import hub
from glotgate.report import phrasing
from glotgate.tasks.base import Cell


def generates(cell: Cell) -> bool:
    return cell.benchmark.writes_text or cell.settings.answers == "generated"


def bytes_in_hub_cache(cells: Sequence[Cell]) -> int:
    """Of these cells' data sets. A file that several commits share counts once."""
    repos = {cell.benchmark.dataset.repo for cell in cells}
    paths = {path.resolve() for repo in repos if repo for path in hub.cached_files(repo, None)}
    return sum(path.stat().st_size for path in paths)


def run_size(cells: Sequence[Cell], items: Mapping[str, int], downloaded_bytes: int) -> str:
    """`items` goes by cell id."""
    written = sum(items[cell.id] for cell in cells if generates(cell))
    line = (
        f"To run: {phrasing.count(len(cells), 'cell')} and "
        f"{phrasing.count(sum(items.values()), 'item')}"
        f", of which {written:,} need generated text."
    )
    if downloaded_bytes > 0:
        line += f" Downloaded {max(downloaded_bytes / 1e6, 0.1):,.1f} MB of data."
    return line
