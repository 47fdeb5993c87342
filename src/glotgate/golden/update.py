"""Recording a golden. Nothing is ever deleted, and no file is ever half written."""

import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from glotgate.errors import GlotgateError, some
from glotgate.files import locked
from glotgate.golden.declared_file import read_declaration
from glotgate.golden.pairing import differing
from glotgate.golden.record import Header
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import UNFINISHED_UPDATE, RecordSet
from glotgate.manifest import Manifest
from glotgate.models.interface import ModelInfo


def refusal(
    golden: RecordSet, model: ModelInfo, cell_ids: Iterable[str], limit: int | None = None
) -> str | None:
    """Why `model` may not record these cells, asked before any runs. `limit` is `--limit`."""
    chosen = set(cell_ids)
    for cell in golden.cells.values():
        if cell.id in chosen and limit is not None and limit < cell.n:
            return _shrinks(cell, limit)
    return mixture(golden, model.identity, chosen)


def shrinkage(old: Header, new: Header) -> str | None:
    """A limited run never replaces a larger one."""
    return _shrinks(old, new.n) if new.n < min(old.n, new.total_items) else None


def commit(
    folder: Path, run: RecordSet, cell_ids: Iterable[str], retired: Collection[str] = ()
) -> list[str]:
    """Copy these cells from a run's records into the golden, and say what was done."""
    chosen = sorted(set(cell_ids))
    if not chosen:
        return []
    if absent := [cell_id for cell_id in chosen if cell_id not in run.cells]:
        raise GlotgateError(f"The golden is unchanged: the run has no record of {some(absent)}.")
    folder = folder.resolve() if folder.is_symlink() else folder
    if any(name.startswith(f"{folder.name}/") for name in Manifest(folder.parent).files()):
        raise GlotgateError(f"{folder} belongs to a run's results, which the next run clears.")
    try:
        with locked(folder.parent):
            # Another process may have written to the folder while the cells ran.
            golden = RecordSet.open(folder).without(retired)
            if reason := _objection(golden, [run.cells[cell_id] for cell_id in chosen]):
                raise GlotgateError(f"The golden is unchanged. {reason}")
            # It raises for a file of that name that is not ours to replace.
            read_declaration(folder, {})
            (_replace_all if folder.exists() else _create)(folder, run, chosen)
    except OSError as error:
        raise GlotgateError(
            f"Cannot write to {folder}: {error}. The golden is unchanged."
        ) from error
    return _notes(golden, run, chosen)


def _objection(golden: RecordSet, cells: list[Header]) -> str | None:
    identity = cells[0].model.identity
    if any(cell.model.identity != identity for cell in cells):
        return "The run's records come from more than one model. Run the update again."
    chosen = {cell.id for cell in cells}
    for old, new in ((golden.cells[cell.id], cell) for cell in cells if cell.id in golden.cells):
        if reason := shrinkage(old, new):
            return reason
        if new.n < old.n and golden.cells.keys() - chosen:
            return (
                f"{new.id} now has {new.n} items, and {old.n} in the golden. If its data or "
                "`limit` was meant to shrink, record every cell in one run."
            )
    return mixture(golden, identity, chosen)


def mixture(golden: RecordSet, identity: Mapping[str, str], chosen: Collection[str]) -> str | None:
    """Why recording only these cells could leave the golden with two models."""
    rest = [cell for cell in golden.cells.values() if cell.id not in chosen]
    left = [cell for cell in rest if cell.model.identity != identity]
    if rest and not left and "weights" not in identity:
        return (
            f"This update would leave {some([cell.id for cell in rest])} as they are, and a server "
            "does not say whether it still holds that model. Record every cell, or give "
            "--model-identity to this update and to a whole one before it."
        )
    if not left:
        return _left_unfinished(golden, chosen)
    theirs = left[0].model
    keys = differing(theirs.identity, identity)
    return (
        f"A golden holds one model, and this update would leave {some([cell.id for cell in left])} "
        f"in {golden.folder} as recorded from {theirs.name}, which differs from this model in "
        f"{', '.join(keys)}. Record every cell in one run in which all pass, remove the files of "
        "cells that you no longer run or name them in the policy's `retired`, or record into "
        "another folder with --golden."
    )


def _left_unfinished(golden: RecordSet, chosen: Collection[str]) -> str | None:
    if golden.folder and (note := golden.folder / UNFINISHED_UPDATE).exists():
        begun = note.read_text("utf-8").splitlines()
        if left := [id_ for id_ in begun if id_ in golden.cells and id_ not in chosen]:
            return f"An update of {some(left)} was interrupted. Record those cells too."
    return None


def _shrinks(cell: Header, items: int) -> str:
    return (
        f"This update would shrink {cell.id} from {cell.n} items to {items}. "
        "Record without --limit, or into another folder with --golden."
    )


def _create(folder: Path, run: RecordSet, cell_ids: list[str]) -> None:
    """A first golden appears whole, or not at all."""
    draft = _staged(folder)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for cell_id in cell_ids:
            _write_durably(record_path(draft, cell_id), run, cell_id)
        run.store_declaration(draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _replace_all(folder: Path, run: RecordSet, cell_ids: list[str]) -> None:
    """Stage every file before replacing any, so that a full disk changes nothing."""
    targets = {cell_id: record_path(folder, cell_id) for cell_id in cell_ids}
    # Records alone cannot show a mixture of two models that go by one name.
    note, state = folder / UNFINISHED_UPDATE, "is unchanged"
    try:
        for cell_id, target in targets.items():
            _write_durably(_staged(target), run, cell_id)
        _staged(note).write_text("\n".join(cell_ids), "utf-8")
        state = "is partly updated, and the same command will finish it"
        for target in (note, *targets.values()):
            _staged(target).replace(target)
        run.store_declaration(folder)
        note.unlink()
    except OSError as error:
        raise GlotgateError(f"Cannot write to {folder}: {error}. The golden {state}.") from error
    finally:
        for target in (note, *targets.values()):
            with suppress(OSError):
                _staged(target).unlink()


def _staged(target: Path) -> Path:
    """A fixed name, so that the next update takes over what a killed one left."""
    return target.with_name(f".{target.name}.staged")


def _write_durably(path: Path, run: RecordSet, cell_id: str) -> None:
    record = run.read(cell_id)
    assert record is not None
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(dumps(record).encode())
        file.flush()
        # Some file systems report a full disk only now.
        os.fsync(file.fileno())


def _notes(before: RecordSet, run: RecordSet, chosen: list[str]) -> list[str]:
    replaced = [cell_id for cell_id in chosen if cell_id in before.cells]
    notes = [
        f"Recorded in {before.folder}: {len(chosen) - len(replaced)} added, "
        f"{len(replaced)} replaced, {len(before.cells) - len(replaced)} left as they were."
    ]
    if fewer := [id_ for id_ in replaced if run.cells[id_].n < before.cells[id_].n]:
        notes.append(f"The data now has fewer items than before in {some(fewer)}.")
    if limited := [id_ for id_ in chosen if run.cells[id_].n < run.cells[id_].total_items]:
        notes.append(
            f"Only some items are recorded for {some(limited)}, so a run without --limit will be "
            "incomplete."
        )
    return notes
