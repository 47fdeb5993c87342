"""A record on disk. Formats 1 and 2 must stay readable: see docs/reference.md."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from glotgate.errors import GlotgateError
from glotgate.golden.item_rows import Columns, columns_of, items_of, row_of
from glotgate.golden.record import CellRecord, Header, ItemRecord
from glotgate.golden.sealing import seal, unseal
from glotgate.importing import collector_paused

# Format 1 had an object for each item. Format 2 has rows under `columns`, or else is sealed.
FORMAT = 2
SUFFIX = ".jsonl"
_REMEDY = "Restore it from version control, or remove it and record that cell again."


def record_path(folder: Path, cell_id: str) -> Path:
    benchmark, _, name = cell_id.partition("/")
    # A leading dot would hide the file.
    stem = re.sub(r"^\.", "%2E", quote(name, safe="@+()"))
    return folder / quote(benchmark, safe="") / (stem + SUFFIX)


def dumps(record: CellRecord) -> str:
    """Where there is a key, the whole of the plain file is sealed behind a public header."""
    sealed = record.sealed
    if sealed is None:
        columns = columns_of(record.items)
        rows = "".join(_line(row_of(item, columns)) for item in record.items)
        plain = _file(record.header, rows, columns=columns)
        if record.key is None:
            return plain
        sealed = seal(plain, record.key)
    return _file(record.header.public, _line({"sealed": sealed}))


def _file(header: Header, body: str, **more: object) -> str:
    fields = {"format": FORMAT, **asdict(header), **more}
    del fields["model"]["runtime"], fields["model"]["untested"]
    for rare in ("left_out", "also_gated", "unreduced", "undirected"):
        if not fields[rare]:
            del fields[rare]
    return _line({**fields, "checksum": _checksum(fields, body)}) + body


def loads(text: str, origin: str | Path) -> CellRecord:
    """Read a record. `origin` names it in errors."""
    first, _, body = text.replace("\r\n", "\n").partition("\n")
    header, fields = load_header(first, origin)
    body = body.rstrip()
    is_sealed = fields["format"] == FORMAT and "columns" not in fields
    if fields.pop("checksum", None) != _checksum(fields, body + "\n"):
        raise GlotgateError(f"{origin} {_damage(body, header.n, is_sealed)}. {_REMEDY}")
    if is_sealed:
        return CellRecord(header, [], sealed=from_json(body)["sealed"])
    return CellRecord(header, _items_of(body, fields.get("columns")), format=fields["format"])


def opened(record: CellRecord, key: bytes | None) -> CellRecord:
    """With its items, if it is sealed and the key fits. Otherwise as it is."""
    plain = unseal(record.sealed, key) if record.sealed and key else None
    return replace(loads(plain, record.header.id), key=key) if plain else record


def _items_of(body: str, columns: Columns | None) -> list[ItemRecord]:
    # JSON holds no cycles, so searching it for them as it grows only costs time.
    with collector_paused():
        lines = from_json(f"[{body}]".replace("\n", ","), cache_strings="keys")
        return list(items_of(lines, columns) if columns else lines)


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def _line(fields: object) -> str:
    return _ENCODER.encode(fields) + "\n"


def _checksum(fields: Mapping[str, Any], body: str) -> str:
    return hashlib.sha256((_line(fields) + body).encode()).hexdigest()[:32]


def load_header(line: str, origin: str | Path) -> tuple[Header, dict[str, Any]]:
    """A record's first line, and its fields as they are stored. The checksum is not verified."""
    if line.startswith("<<<<<<<"):
        raise GlotgateError(f"{origin} has an unresolved merge conflict. {_REMEDY}")
    if line.startswith("version https://git-lfs"):
        raise GlotgateError(f"{origin} is a Git LFS pointer. Run `git lfs pull`.")
    try:
        fields: dict[str, Any] = from_json(line, allow_inf_nan=False)
        newer = fields["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        if line.startswith('{"doc_id"'):
            raise GlotgateError(
                f"{origin} is a log of lm-eval. Give it to `glotgate compare` or `glotgate "
                "record`, under the name that lm-eval gave it."
            ) from None
        raise GlotgateError(f"{origin} is cut short, or is no glotgate record. {_REMEDY}") from None
    if newer:
        raise GlotgateError(
            f"{origin} is in format {fields['format']}, and this glotgate reads up to format "
            f"{FORMAT}. Upgrade glotgate."
        )
    try:
        return _migrated(_header_type().validate_python(fields)), fields
    except ValidationError:
        raise GlotgateError(f"{origin} was edited after it was recorded. {_REMEDY}") from None


@cache
def _header_type() -> TypeAdapter[Header]:
    return TypeAdapter(Header)


def _migrated(header: Header) -> Header:
    """Own benchmarks once had the option `chat_prompts`, which left the usual stop unrecorded."""
    settings = {**header.settings, "options": dict(header.settings.get("options", {}))}
    if not settings["options"].pop("chat_prompts", None):
        return header
    if header.output_language and not (settings["chat"] or settings["stop"]):
        # Only a correction was not checked for copying.
        settings["stop"] = ["\n" if "copied" in header.health else "\n\n"]
    return replace(header, settings=settings)


def _damage(body: str, items: int, is_sealed: bool) -> str:
    lines = body.split("\n")
    if any(line.startswith("<<<<<<<") for line in lines):
        return "has an unresolved merge conflict"
    if (len(lines) < items and not is_sealed) or not body.endswith(("}", "]")):
        return f"is cut short: it should hold {items} items"
    return "was edited after it was recorded"
