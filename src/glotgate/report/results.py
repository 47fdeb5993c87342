"""What a run writes in its results folder."""

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.golden.declared_file import DECLARED_FILE
from glotgate.golden.record import CellRecord
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.manifest import Manifest
from glotgate.report import folder as ours
from glotgate.report.advice import Commands
from glotgate.report.history import Drift
from glotgate.tasks.base import CellRun, Item, Response
from glotgate.verdict.outcomes import RunOutcome, as_json


def begin(folder: Path, outcome: RunOutcome, cell_ids: Collection[str] = ()) -> None:
    """Clear an earlier run, leaving a verdict that holds if this one is killed."""
    ours.void(folder, outcome.suite)
    manifest = Manifest(folder)
    # Any other record there would be read as this run's.
    records = [
        *folder.glob(f"{ours.RECORDS}/[!.]*/[!.]*.jsonl"),
        folder / ours.RECORDS / DECLARED_FILE,
    ]
    needed = [*ours.VERDICT_FILES, *(str(path.relative_to(folder)) for path in records)]
    manifest.require_free([*needed, *map(_items_name, cell_ids), *map(_record_name, cell_ids)])
    unfinished = replace(
        outcome, verdict="incomplete", cells=[], checks=[], reasons=[ours.UNFINISHED]
    )
    manifest.write(ours.RESULTS, _json(as_json(unfinished), indent=1))
    manifest.remove(set(manifest.files()) - {*ours.VERDICT_FILES, *ours.SWEEP_FILES})


def write_cell(folder: Path, record: CellRecord, run: CellRun | None) -> None:
    """Its record and, where the run is at hand and its outputs are stored, its items."""
    if run and record.header.store_outputs:
        answered = zip(run.questions, run.responses.each, strict=True)
        lines = [_item(question.item, response) for question, response in answered]
        Manifest(folder).write(_items_name(run.cell.id), "".join(map(_json, lines)))
    Manifest(folder).write(_record_name(record.header.id), dumps(record))


def write_declaration(folder: Path, records: RecordSet) -> None:
    try:
        with Manifest(folder).writing() as scratch:
            records.store_declaration(scratch / ours.RECORDS)
    except OSError as error:
        raise GlotgateError(f"Cannot write in {folder}: {error.strerror}.") from error


def finish(folder: Path, outcome: RunOutcome, drift: Drift, commands: Commands | None) -> None:
    """Write the pages and then the verdict, so that a finished verdict has its pages."""
    from glotgate.report import page, summary

    try:
        Manifest(folder).write(ours.PAGE, page.render(outcome, drift, commands))
        Manifest(folder).write(ours.SUMMARY, summary.render(outcome, drift, commands))
        Manifest(folder).write(ours.RESULTS, _json(as_json(outcome), indent=1))
    except BaseException:
        with suppress(GlotgateError):
            ours.void(folder, outcome.suite)
        raise


def _item(item: Item, response: Response) -> dict[str, Any]:
    line: dict[str, Any] = {"id": item.id, "prompt": response.prompt}
    line["reference"] = item.references[0] if item.references else response.sampled or ""
    if len(item.references) > 1:
        line["references"] = item.references
    if response.logprobs:
        line |= {"choices": response.choices, "logprobs": response.logprobs}
    else:
        line |= {"output": response.output, "cut_off": response.cut_off}
    if item.choices:
        line["choice"] = response.choice
    return line | {"shots_dropped": response.shots_dropped, "counts": dict(response.counts)}


def _json(value: object, indent: int | None = None) -> str:
    text = json.dumps(_finite(value), ensure_ascii=False, allow_nan=False, indent=indent)
    # Some readers split lines at these, and UTF-8 cannot hold a lone surrogate.
    awkward = "[\x7f-\x9f\u2028\u2029\ud800-\udfff]"
    return re.sub(awkward, lambda match: f"\\u{ord(match[0]):04x}", text) + "\n"


def _finite(value: object) -> object:
    """Strict JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {name: _finite(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _items_name(cell_id: str) -> str:
    return f"{ours.ITEMS}/{cell_id}.jsonl"


def _record_name(cell_id: str) -> str:
    return str(record_path(Path(ours.RECORDS), cell_id))
