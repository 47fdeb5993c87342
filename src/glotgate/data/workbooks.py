"""The cells of an XLSX workbook, as its user sees them."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from glotgate.data.grids import Record, refuse_oversize
from glotgate.data.number_formats import shown
from glotgate.data.rows import ShownValue, error_value
from glotgate.errors import GlotgateError, quoted

# A spreadsheet's own files unpack to about ten times their size.
MOST_INFLATION = 100
# openpyxl and pandas give every date one of these, so a time of midnight there means none.
_PROGRAMS_FORMATS = ("yyyy-mm-dd h:mm:ss", "yyyy-mm-dd hh:mm:ss")
_NEVER_CALCULATED = ShownValue(
    problem="holds a formula with no saved value. Open the workbook in a spreadsheet and save it"
)


def visible_sheets(path: Path) -> dict[str, list[Record]]:
    try:
        with zipfile.ZipFile(path) as archive:
            refuse_oversize(path, size := sum(entry.file_size for entry in archive.infolist()))
        if size > max(MOST_INFLATION * path.stat().st_size, 2**21):
            raise GlotgateError(
                f"{path} unpacks to over {MOST_INFLATION} times its size. Save it as CSV UTF-8."
            )
        # openpyxl warns of styles and extensions that it drops. Neither matters here.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(file, read_only=True).worksheets
            return {s.title: list(_records(s)) for s in sheets if s.sheet_state == "visible"}
    except (zipfile.BadZipFile, zlib.error, LookupError, OSError, SyntaxError, ValueError) as error:
        said = quoted(str(error), 200)
        raise GlotgateError(f"{path} is not a readable XLSX workbook: {said}") from error


class _Parser(WorkSheetParser):  # type: ignore[misc]
    """Gives only the cells that a file holds. `iter_rows` would fill the gaps, by the billion."""

    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        # A formula that came to empty text is saved with the type `str`.
        unsaved = cell["value"] is None and cell["data_type"] != "str"
        if unsaved and element.find(FORMULA_TAG) is not None:
            cell["value"] = _NEVER_CALCULATED
        return None if cell["value"] is None else cell


def _records(sheet: Any) -> Iterator[Record]:
    book = sheet.parent
    dates = (book.epoch, book._date_formats, book._timedelta_formats)
    with sheet._get_source() as source:
        for number, row in _Parser(source, sheet._shared_strings, True, *dates).parse():
            if cells := [ReadOnlyCell(sheet, **each) for each in row if each]:
                yield Record(number, {cell.column: _value(cell) for cell in cells})


def _value(cell: Any) -> object:
    value = cell.value
    if isinstance(value, str):
        # The file spells a carriage return `_x000D_`.
        return error_value(value) if cell.data_type == "e" else unescape(value)
    if isinstance(value, bool) or not isinstance(value, int | float | date | time | timedelta):
        return value
    number = cell.style_array.numFmtId
    # Such as a Chinese or Thai date, which openpyxl takes for a plain number.
    if number < BUILTIN_FORMATS_MAX_SIZE and number not in BUILTIN_FORMATS:
        return _unclear(value, "of one region")
    number_format = cell.number_format
    if number_format.lower() == "general" and isinstance(value, int | float):
        # A spreadsheet shows 15 digits, and saves the noise of its arithmetic beyond them.
        return float(f"{value:.15g}") if isinstance(value, float) else value
    is_day = isinstance(value, datetime) and value.time() == time()
    if is_day and number_format.lower() in _PROGRAMS_FORMATS:
        return value
    text = shown(value, number_format)
    return _unclear(value, quoted(number_format)) if text is None else ShownValue(text, value)


def _unclear(value: object, number_format: str) -> ShownValue:
    problem = (
        f"has the number format {number_format}, so how it looks to you cannot be told. Type it "
        "as text, give it a format such as yyyy-mm-dd, or save the sheet as CSV UTF-8"
    )
    return ShownValue(stored=value, problem=problem)
