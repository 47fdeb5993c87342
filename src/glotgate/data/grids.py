"""Tables laid out as a grid, in delimited text or a workbook: finding the header, then the rows.

The names of the required fields settle what is otherwise guessed: the separator, the header's
row and the sheet are those in which the names are found.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import islice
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


class Record(NamedTuple):
    line: int
    # By column. A sheet's empty cells are left out.
    cells: Mapping[int, Any]


class HeaderRow(NamedTuple):
    # How many of the required fields it names.
    matches: int
    line: int
    names: Mapping[int, Any]


def refuse_oversize(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise GlotgateError(f"{path} holds more than 1 GiB. Use a sample of its rows.")


class MissingFieldError(GlotgateError):
    def __init__(self, path: Path, field: str, hint: str):
        super().__init__(f"{path} has no field {field!r}. {hint}")
        self.field = field


def require_fields(path: Path, required: Sequence[str], present: Collection[Any]) -> None:
    by_key = {field_key(name): str(name).strip() for name in present if not _blank(name)}
    if not by_key:
        raise GlotgateError(f"{path} has no rows.")
    for field in required:
        if field_key(field) not in by_key:
            near = get_close_matches(field_key(field), by_key, n=1)
            found = ", ".join(sorted(name[:40] for name in by_key.values())[:20])
            # The file may have no header, and these may be a record's own text.
            nearest, found = quoted(by_key[near[0]]) if near else "", quoted(found, len(found))
            hint = f"Is it {nearest}?" if near else f"Its fields are: {found}."
            raise MissingFieldError(path, field, hint)


def read_delimited(path: Path, text: str, required: Sequence[str], *, own: bool) -> list[DataRow]:
    """With `own`, the file is a user's, and so may have been typed or saved from a spreadsheet."""
    csv.field_size_limit(MAX_BYTES)
    separators = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    headers = {
        each: _header(_records(path, text, each, strict=False), required) for each in separators
    }
    separator = max(headers, key=lambda each: (headers[each].matches, len(headers[each].names)))
    header = headers[separator]
    require_fields(path, required, header.names.values())
    if separator == "\t":
        records = _tab_records(path, text, header, own=own)
    else:
        records = list(_records(path, text, separator))
    body = [each for each in records if each.line > header.line]
    if own:
        body = [Record(line, _marking_errors(cells)) for line, cells in body]
    return rows_under(path, header.names, body, required)


def read_sheets(
    path: Path, sheets: Mapping[str, list[Record]], required: Sequence[str]
) -> list[DataRow]:
    headers = {name: _header(records, required) for name, records in sheets.items()}
    best = max(headers, key=lambda name: (headers[name].matches, bool(headers[name].names)))
    header = headers[best]
    require_fields(path, required, header.names.values())
    fitting = [name for name in headers if required and headers[name].matches == header.matches]
    if len(fitting) > 1:
        named = quoted(", ".join(fitting), 200)
        raise GlotgateError(f"{path}: the sheets {named} all have the fields. Keep only one.")
    body = [each for each in sheets[best] if each.line > header.line]
    return rows_under(path, header.names, body, required, unit="row")


def rows_under(
    path: Path,
    names: Mapping[int, Any],
    records: Sequence[Record],
    required: Sequence[str],
    unit: str = "line",
) -> list[DataRow]:
    keys = {at: field_key(name) for at, name in names.items() if not _blank(name)}
    if twice := [key for key, count in Counter(keys.values()).items() if count > 1]:
        raise GlotgateError(
            f"{path} has two columns named {quoted(twice[0])}. Rename or remove one."
        )
    empty, last, rows = dict.fromkeys(map(field_key, required)), max(keys, default=0), []
    usual_width = max([len(names), min((len(cells) for _, cells in records if cells), default=0)])
    for line, cells in records:
        fields = {keys[at]: cell for at, cell in cells.items() if at in keys}
        reach = max((at for at, cell in cells.items() if not _blank(cell)), default=-1)
        # A stray separator pushes values past the last name, or into an optional last column.
        pushed = reach == last and keys[last] not in empty and len(cells) > usual_width
        if unit == "line" and (reach > last or pushed):
            flaw = (
                f"{len(cells)} values under {last + 1} columns. Put a value that holds the "
                "separator in double quotes, and give every column a name"
            )
            rows.append(DataRow(path, line, empty | fields, unit, flaw))
            continue
        is_header = len(fields) == len(keys) and all(
            field_key(cell) == key for key, cell in fields.items()
        )
        if not is_header and not all(map(_blank, fields.values())):
            rows.append(DataRow(path, line, empty | fields, unit))
    return rows


def split_at_tabs(lines: Iterable[str]) -> list[Record]:
    return [Record(at, dict(enumerate(line.split("\t")))) for at, line in enumerate(lines, start=1)]


class QuotingError(GlotgateError):
    def __init__(self, path: Path, line: int, unclosed: bool):
        problem = "is never closed" if unclosed else "ends before its value does"
        super().__init__(
            f'{path}, line {line}: a quotation mark {problem}. In quotes, write " as "".'
        )
        self.unclosed = unclosed


def _tab_records(path: Path, text: str, header: HeaderRow, *, own: bool) -> list[Record]:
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
    return split_at_tabs(text.split("\n"))


def _marking_errors(cells: Mapping[int, str]) -> dict[int, object]:
    return {at: error_value(cell) if _ERROR.fullmatch(cell) else cell for at, cell in cells.items()}


def _records(path: Path, text: str, separator: str, *, strict: bool = True) -> Iterator[Record]:
    """Each record, with the line that it starts on."""
    # `a, "b, c"` is common in typed CSV. Published TSV files keep their leading spaces.
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, strict=strict, skipinitialspace=separator != "\t"
    )
    line = 1
    try:
        for cells in reader:
            yield Record(line, dict(enumerate(cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise QuotingError(path, line, unclosed="end of data" in str(error)) from error


def _header(records: Iterable[Record], required: Sequence[str]) -> HeaderRow:
    wanted = set(map(field_key, required))
    candidates = (
        HeaderRow(len(wanted.intersection(map(field_key, cells.values()))), line, cells)
        for line, cells in islice(records, HEADER_ROWS)
        if not all(map(_blank, cells.values()))
    )
    return max(candidates, key=lambda header: header.matches, default=HeaderRow(0, 0, {}))


def _blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
