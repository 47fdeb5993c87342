"""Telling glotgate's files in a folder from before manifests. What is in doubt is the user's."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.golden.declared_file import DECLARED_FILE
from glotgate.golden.record_file import loads, record_path
from glotgate.report.folder import ITEMS, MARK, PAGE, RECORDS, RESULTS, SUMMARY, SWEEP, SWEEP_PAGE

_TEXTS = {"prompt", "reference", "references", "choices", "output"}
_ITEM_FIELDS = {"id", "logprobs", "cut_off", "choice", "shots_dropped", "counts"}
_ITEM_FIELDS |= _TEXTS | {f"{name}_hash" for name in _TEXTS}


def earlier_files(folder: Path) -> Iterator[str]:
    run = _fields(_bytes_of(folder / RESULTS))
    is_run = {"format", "verdict", "cells"} <= run.keys()
    pages = [name for name in (PAGE, SUMMARY) if _is_marked(folder / name)]
    yield from pages
    # A crash can leave an empty file, and nothing is lost with that.
    if is_run or ((folder / RESULTS).is_file() and not (folder / RESULTS).stat().st_size):
        yield RESULTS
    if (is_run or pages) and (cells := list(_cell_files(folder, run if is_run else {}))):
        yield from cells
        # It is there only if the manifest was lost, as in a copy of some of the files.
        if (folder / RECORDS / DECLARED_FILE).is_file():
            yield f"{RECORDS}/{DECLARED_FILE}"
    if "smallest_passing" in _fields(_bytes_of(folder / SWEEP)):
        yield SWEEP
    if _is_marked(folder / SWEEP_PAGE):
        yield SWEEP_PAGE


def earlier_candidates(folder: Path) -> list[str]:
    """The subfolders that a sweep's own file names."""
    with suppress(KeyError, TypeError):
        candidates = _fields(_bytes_of(folder / SWEEP))["candidates"]
        return [each["results"] for each in candidates if isinstance(each["results"], str)]
    return []


def _cell_files(folder: Path, run: dict[str, Any]) -> Iterator[str]:
    ran = {cell["id"] for cell in run.get("cells", ())}
    identity = (run.get("model") or {}).get("identity")
    for path in folder.glob(f"{RECORDS}/*/*.jsonl"):
        with suppress(GlotgateError, ValueError):
            cell = loads(_bytes_of(path).decode(), path).header
            items = f"{ITEMS}/{cell.id}.jsonl"
            if path != record_path(folder / RECORDS, cell.id):
                continue
            if identity in (None, cell.model.identity) and (
                cell.id in ran or (folder / items).exists()
            ):
                yield path.relative_to(folder).as_posix()
            lines = [_fields(line).keys() for line in _bytes_of(folder / items).splitlines()]
            if lines and all("counts" in keys and keys <= _ITEM_FIELDS for keys in lines):
                yield items


def _is_marked(page: Path) -> bool:
    return MARK.encode() in _bytes_of(page)[:200]


def _bytes_of(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _fields(text: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    return {}
