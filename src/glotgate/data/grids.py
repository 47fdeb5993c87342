"""Tables laid out as a grid, in delimited text or a workbook: finding the header, then the rows.

The names of the required fields settle what is otherwise guessed: the separator, the header's
row and the sheet are those in which the names are found.
"""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from glotgate.data.rows import DataRow, error_value, field_key
from glotgate.data.tab_quoting import has_doubled_marks, quotes_are_text
from glotgate.errors import GlotgateError, quoted

MAX_BYTES = 2**30
# How far down a header may be, under titles and notes.
HEADER_ROWS = 30
# A spreadsheet saves these to CSV as if they were text.
_ERROR = re.compile(r"#(?:N/A|NAME\?|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR)!)")

Numbered = tuple[int, Sequence[Any]]


class HeaderRow(NamedTuple):
    # How many of the required fields it names.
    matches: int
    line: int
    names: Sequence[Any]


def refuse_oversize(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise GlotgateError(f"{path} holds more than 1 GiB. Use a sample of its rows.")


def require_fields(path: Path, required: Sequence[str], present: Collection[Any]) -> None:
    by_key = {field_key(name): str(name).strip() for name in present if not _blank(name)}
    for field in required:
        if field_key(field) not in by_key:
            near = get_close_matches(field_key(field), by_key, n=1)
            found = ", ".join(sorted(name[:40] for name in by_key.values())[:20]) or "none"
            if by_key and by_key.keys().isdisjoint(map(field_key, required)):
                # The file may have no header, and these may be a record's own text.
                near, found = [], quoted(found, len(found))
            hint = f"Is it {by_key[near[0]]!r}?" if near else f"Its fields are: {found}."
            raise GlotgateError(f"{path} has no field {field!r}. {hint}")


def read_delimited(path: Path, text: str, required: Sequence[str], *, own: bool) -> list[DataRow]:
    """With `own`, the file is a user's, and so may have been typed or saved from a spreadsheet."""
    csv.field_size_limit(MAX_BYTES)
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    headers = {
        each: _header(_records(path, text, each, strict=False), required) for each in separators
    }
    separator = max(headers, key=lambda each: (headers[each].matches, len(headers[each].names)))
    header = headers[separator]
    require_fields(path, required, header.names)
    if separator == "\t":
        records = _tab_records(path, text, header, own=own)
    else:
        records = list(_records(path, text, separator))
    body = (each for each in records if each[0] > header.line)
    if own:
        body = ((line, list(map(_marking_errors, cells))) for line, cells in body)
    return rows_under(path, header.names, body)


def read_sheets(
    path: Path, sheets: Mapping[str, list[Numbered]], required: Sequence[str]
) -> list[DataRow]:
    headers = {name: _header(records, required) for name, records in sheets.items()}
    best = max(headers, key=lambda name: (headers[name].matches, bool(headers[name].names)))
    header = headers[best]
    require_fields(path, required, header.names)
    fitting = [name for name in headers if required and headers[name].matches == header.matches]
    if len(fitting) > 1:
        raise GlotgateError(f"{path}: the sheets {fitting} all have the fields. Keep only one.")
    return rows_under(path, header.names, sheets[best][header.line :], unit="row")


def rows_under(
    path: Path, names: Sequence[Any], records: Iterable[Numbered], unit: str = "line"
) -> list[DataRow]:
    keys = ["" if _blank(name) else field_key(name) for name in names]
    named = [key for key in keys if key]
    if len(set(named)) < len(named):
        twice = next(key for key in named if named.count(key) > 1)
        raise GlotgateError(f"{path} has two columns named {twice!r}. Rename or remove one.")
    rows = []
    for line, cells in records:
        fields = {key: cell for key, cell in zip_longest(keys, cells) if key}
        if not all(map(_blank, cells[len(keys) :])):
            flaw = (
                f"{len(cells)} values under {len(keys)} columns. "
                "Put a value that holds the separator in double quotes"
            )
            rows.append(DataRow(path, line, fields, unit, flaw))
            continue
        repeats_header = all(field_key(cell) == key for key, cell in fields.items())
        if not repeats_header and not all(map(_blank, fields.values())):
            rows.append(DataRow(path, line, fields, unit))
    return rows


class QuotingError(GlotgateError):
    def __init__(self, path: Path, line: int, unclosed: bool):
        problem = "is never closed" if unclosed else "ends before its value does"
        super().__init__(
            f'{path}, line {line}: a quotation mark {problem}. In quotes, write " as "".'
        )
        self.unclosed = unclosed


def _tab_records(path: Path, text: str, header: HeaderRow, *, own: bool) -> list[Numbered]:
    """Tab-separated files are often written with no quoting, and a sentence may open a quote."""
    width = len(header.names)
    try:
        records = list(_records(path, text, "\t"))
        if not (own and quotes_are_text(path, text, header.line, width)):
            return records
    except QuotingError as error:
        lines = text.split("\n")[header.line - 1 :]
        ragged = any(line.count("\t") != width - 1 for line in lines if line)
        by_program = own and (lines[0].startswith('"') or has_doubled_marks(text))
        if (error.unclosed and ragged) or by_program:
            raise
    return list(enumerate((line.split("\t") for line in text.split("\n")), start=1))


def _marking_errors(cell: str) -> object:
    return error_value(cell) if _ERROR.fullmatch(cell) else cell


def _records(path: Path, text: str, separator: str, *, strict: bool = True) -> Iterator[Numbered]:
    """Each record, with the line that it starts on."""
    # `a, "b, c"` is common in typed CSV. Published TSV files keep their leading spaces.
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=separator != "\t"
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise QuotingError(path, line, unclosed="end of data" in str(error)) from error


def _header(records: Iterable[Numbered], required: Sequence[str]) -> HeaderRow:
    wanted = set(map(field_key, required))
    candidates = (
        HeaderRow(len(wanted.intersection(map(field_key, cells))), line, cells)
        for line, cells in islice(records, HEADER_ROWS)
        if not all(map(_blank, cells))
    )
    return max(candidates, key=lambda header: header.matches, default=HeaderRow(0, 0, ()))


def _blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
