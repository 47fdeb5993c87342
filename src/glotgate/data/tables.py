"""Reading rows from CSV, TSV, XLSX, JSONL, JSON and Parquet files, as people save them."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glotgate.data import grids
from glotgate.data.rows import DataRow as DataRow
from glotgate.data.rows import field_key, number_as_written, row_of
from glotgate.errors import GlotgateError, quoted

SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet")
# Formats whose markup would be scored if they were read as lines, by ending and by opening.
DOCUMENTS = (
    *(".doc", ".docx", ".odt", ".ods", ".xls", ".pdf", ".pages", ".epub", ".htm", ".html"),
    *(".xml", ".tmx", ".xlf", ".xliff", ".po", ".tex", ".yaml", ".yml", ".conllu"),
)
_MARKUP = re.compile(
    r'\s*({\\rtf|<\?xml|<!doctype|<html|webvtt|\d+\n[\d:,.]+ -->|(\[\s*)?{\s*"|\\documentclass'
    r"|<(p|div|doc|seg|text|corpus|body)[ >])",
    re.IGNORECASE,
)


def read_rows(
    path: Path, required_fields: Sequence[str] = (), *, header: Sequence[str] | None = None
) -> list[DataRow]:
    """The rows of a publisher's file that are not blank.

    `header` names the columns of a tab-separated file that has neither a header nor quoting.
    """
    if header:
        records = grids.split_at_tabs(read_lines(path))
        rows = grids.rows_under(path, dict(enumerate(header)), records, header)
        return _with_fields(path, rows, required_fields)
    return _with_fields(path, _rows(path, required_fields, own=False), required_fields)


def read_own_rows(path: Path, required_fields: Sequence[str]) -> list[DataRow]:
    """The rows of a user's file, which may have been typed, exported or joined from several."""
    rows = list(map(_unwrapped, _rows(path, required_fields, own=True)))
    rows = _with_fields(path, rows, required_fields)
    names = set(map(field_key, required_fields))
    for row in rows:
        held = {field_key(value[:100]) for value in row.fields.values() if isinstance(value, str)}
        # One name alone may well be a row's text.
        if any(len(header) > 1 and held >= header for header in (names, row.fields.keys())):
            raise row.error(None, "is a second header, with other columns. Put them in one order")
    return _without_markdown(rows)


def read_line_rows(path: Path, field: str) -> list[DataRow]:
    """Each line of a plain text file that is not blank, as a row with one field."""
    if path.suffix.lower() in DOCUMENTS or _MARKUP.match(text := _own_text(path)):
        raise GlotgateError(f"{path} holds markup, not plain text. Save it as plain text in UTF-8.")
    if rows := [row_of(path, at, {field: line}) for at, line in _filled_lines(text)]:
        return _without_markdown(rows)
    raise GlotgateError(f"{path} has no text.")


def read_lines(path: Path) -> list[str]:
    """Every line, blank or not. Unlike `splitlines`, U+2028 and its like do not end one."""
    text = read_text(path)
    return text.removesuffix("\n").split("\n") if text else []


def read_text(path: Path) -> str:
    _check_size(path)
    advice = "Save it as UTF-8 (in Excel, as CSV UTF-8 or XLSX)."
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GlotgateError(f"{path}, line {line}: the text is not UTF-8. {advice}") from error
    except OSError as error:
        raise GlotgateError(f"Cannot read {path}: {error.strerror}.") from error
    if (null := text.find("\0")) >= 0:
        line = text.count("\n", 0, null) + 1
        problem = "holds a null character, so the text is damaged or is not UTF-8"
        raise GlotgateError(f"{path}, line {line}: {problem}. {advice}")
    if text.count("```") == 2 and text.lstrip().startswith("```") and text.rstrip()[-4:] == "\n```":
        raise GlotgateError(f"{path} is inside a Markdown code fence. Remove both ``` lines.")
    return text


def _without_markdown(rows: list[DataRow]) -> list[DataRow]:
    """A table that is pasted from a chat brings its code fence, or the rule under its header."""
    for row in rows:
        line = "".join(each for each in row.fields.values() if isinstance(each, str)).strip()
        if line == "```" or (row is rows[0] and re.fullmatch("[-: ]{3,}", line)):
            raise row.error(None, "is Markdown. Remove it, and any lines around the rows")
    return rows


def _unwrapped(row: DataRow) -> DataRow:
    """With the fields of the request that it holds, as a batch file's or a log's row does."""
    for name in ("body", "request", "params"):
        request = row.fields.get(name)
        if isinstance(request, dict) and request.keys() & {"messages", "input", "prompt", "body"}:
            rest = {key: value for key, value in row.fields.items() if key != name}
            fields = rest | dict(row_of(row.path, row.line, request, row.unit).fields)
            return _unwrapped(replace(row, fields=fields))
    return row


def _own_text(path: Path) -> str:
    """Each of several files that were joined keeps its byte-order mark."""
    return read_text(path).replace("\n\ufeff", "\n")


def _filled_lines(text: str) -> list[tuple[int, str]]:
    return [(at, line) for at, line in enumerate(text.split("\n"), start=1) if line.strip()]


def _with_fields(path: Path, rows: list[DataRow], required: Sequence[str]) -> list[DataRow]:
    grids.require_fields(path, required, {name for row in rows for name in row.fields})
    return rows


def _rows(path: Path, required: Sequence[str], *, own: bool) -> list[DataRow]:
    _check_size(path)
    text_of = _own_text if own else read_text
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            return grids.read_delimited(path, text_of(path), required, own=own)
        case ".xlsx":
            # Imported late: openpyxl is slow to load.
            from glotgate.data.workbooks import visible_sheets

            return grids.read_sheets(path, visible_sheets(path), required)
        case ".jsonl" | ".ndjson" | ".json":
            return _json_rows(path, text_of(path), own=own)
        case ".parquet":
            return _parquet(path)
    raise GlotgateError(f"Cannot read {path}. Save it as one of: {', '.join(SUFFIXES)}.")


def _check_size(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise GlotgateError(f"Cannot read {path}: {error.strerror}.") from error
    grids.refuse_oversize(path, size)


def _json_rows(path: Path, text: str, *, own: bool) -> list[DataRow]:
    """Exports give either ending both to one list, and to an object on each line."""
    has_lines = path.suffix.lower() != ".json" or re.search(r"}\s*\n{", text)
    if has_lines and not text.lstrip().startswith("["):
        return [row_of(path, at, _parsed(path, line, at, own)) for at, line in _filled_lines(text)]
    document = _parsed(path, text, 1, own)
    values = document.get("examples") if isinstance(document, dict) else document
    if not isinstance(values, list):
        raise GlotgateError(f"{path} should hold a list of objects, alone or under 'examples'.")
    return [row_of(path, at, value, "row") for at, value in enumerate(values, start=1)]


def _parsed(path: Path, text: str, first_line: int, own: bool) -> Any:
    try:
        return json.loads(text, parse_float=number_as_written if own else None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise GlotgateError(f"{path}, line {line}: not valid JSON ({error.msg}).") from error
    except (RecursionError, ValueError) as error:
        problem = "the JSON is nested too deeply, or has a number too long"
        raise GlotgateError(f"{path}, line {first_line}: {problem}.") from error


def _parquet(path: Path) -> list[DataRow]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            grids.refuse_oversize(path, sum(group.total_byte_size for group in groups))
            values = file.read(use_threads=False).to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        said = quoted(str(error), 200)
        raise GlotgateError(f"{path} is not a readable Parquet file: {said}") from error
    return [row_of(path, at, value, "row") for at, value in enumerate(values, start=1)]
