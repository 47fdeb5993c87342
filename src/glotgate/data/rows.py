"""One row of a table, which knows where it came from."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError, quoted

_WHOLE_NUMBER = re.compile(r"([+-]?\d{1,18})(?:[.,]0{1,2})?")
_TEXT = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# NumPy's arrays have no commas, so Python would read their texts as one.
_ARRAY = re.compile(rf"\[\s*{_TEXT}(?:\s+{_TEXT})+\s*\]")


@lru_cache(maxsize=256, typed=True)
def field_key(name: object) -> str:
    """`Record ID`, `record-id` and `record_id` name the same field."""
    return re.sub(r"[\s_-]+", "", str(name).casefold())


@dataclass(frozen=True)
class ShownValue:
    """A spreadsheet's cell, or a number in JSON, that does not simply show what it stores."""

    shown: str | None = None
    stored: object = None
    # Why there is no telling what it shows. It is an error only where the cell is used.
    problem: str = ""

    def __str__(self) -> str:
        return self.shown or str(self.stored)


def error_value(text: str) -> ShownValue:
    return ShownValue(problem=f"holds the spreadsheet error {text}. Mend the cell")


def number_as_written(text: str) -> ShownValue:
    """`2.50` stays so. But pandas writes a column of whole numbers as `12.0` if it has a gap."""
    return ShownValue(text.removesuffix(".0"), float(text))


def list_in(text: str) -> list[Any] | None:
    """From JSON, or from a Python list, tuple or NumPy array as pandas writes it."""
    text = text.strip()
    if not text.startswith(("[", "(")):
        return None
    if _ARRAY.fullmatch(text):
        text = f"[{','.join(re.findall(_TEXT, text))}]"
    for parse in (partial(json.loads, parse_float=number_as_written), ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return list(value) if isinstance(value, list | tuple) else None
    return None


class RowError(GlotgateError):
    """A fault of one row, which leaves the rest of its file readable."""

    def __init__(self, row: "DataRow", field: str | None, problem: str):
        self.row = row
        self.fault = f"{row.unit} {row.line}{f', field {field!r}' if field else ''}: {problem}."
        super().__init__(f"{row.path}, {self.fault}")


@dataclass(frozen=True)
class DataRow:
    path: Path
    # Counted from 1. In a file without lines, the row's position.
    line: int
    # By `field_key`.
    fields: Mapping[str, Any]
    unit: str = "line"
    # Why none of its values can be trusted, if so.
    flaw: str | None = None
    # Each field that was filled from another, with that one's name.
    origins: tuple[tuple[str, str], ...] = ()

    def origin_of(self, field: str) -> str:
        return dict(self.origins).get(field, field)

    def error(self, field: str | None, problem: str) -> RowError:
        return RowError(self, field and self.origin_of(field), problem)

    @contextmanager
    def blaming(self, field: str) -> Iterator[None]:
        """A `ValueError` says what is wrong with this field."""
        try:
            yield
        except ValueError as error:
            raise self.error(field, str(error)) from None

    def get(self, field: str) -> Any:
        """The value as the file has it, or None."""
        if self.flaw:
            raise self.error(None, self.flaw)
        return self.fields.get(field_key(field))

    def holds(self, field: str) -> bool:
        value = self.get(field)
        return bool(value if isinstance(value, list | dict) else self.optional_text(field).strip())

    def optional_text(self, field: str) -> str:
        """The text, unstripped. Empty if there is none."""
        return self._as_text(field, self.get(field))

    def text(self, field: str) -> str:
        """The text, unstripped, which must not be blank."""
        return self._filled(field, self.get(field))

    def stored_text(self, field: str) -> str:
        """Like `text`, but without a spreadsheet's number format."""
        value = self.get(field)
        is_formatted = isinstance(value, ShownValue) and value.stored is not None
        return self._filled(field, value.stored if is_formatted else value)

    def name(self, field: str) -> str:
        """Like `text`, for an id or a group, which a date names well in any format."""
        value = self.get(field)
        unclear = isinstance(value, ShownValue) and value.shown is None
        return self.stored_text(field) if unclear else self.text(field)

    def integer(self, field: str) -> int:
        text = self.stored_text(field).strip()
        if match := _WHOLE_NUMBER.fullmatch(text):
            return int(match[1])
        raise self.error(field, f"{quoted(text)} is not a whole number")

    def texts(self, field: str) -> list[str]:
        return [self._as_text(field, value) for value in self._list(field)]

    def rows(self, field: str) -> list["DataRow"]:
        """A list of objects, such as a conversation's messages."""
        values = self._list(field)
        if not all(isinstance(value, dict) for value in values):
            raise self.error(field, "should be a list of objects")
        return [row_of(self.path, self.line, value, self.unit) for value in values]

    def _filled(self, field: str, value: object) -> str:
        if not (text := self._as_text(field, value)).strip():
            raise self.error(field, "is empty" if field_key(field) in self.fields else "is missing")
        return text

    def _list(self, field: str) -> list[Any]:
        value = self.get(field)
        if isinstance(value, str | ShownValue):
            listed = list_in(self.optional_text(field))
            value = value if listed is None else listed
        if not isinstance(value, list):
            problem = "is missing" if value is None else "should be a list, written as JSON"
            raise self.error(field, problem)
        return value

    def _as_text(self, field: str, value: object) -> str:
        match value:
            case None:
                return ""
            case list() | dict() | bytes():
                raise self.error(field, f"should be text, not a {type(value).__name__}")
            case ShownValue(shown=None):
                raise self.error(field, value.problem)
            case ShownValue(shown=str(shown)):
                return shown
            case bool():
                return str(value).lower()
            case float() if value != value:  # How pandas writes an empty cell.
                return ""
            case float() if value.is_integer():
                return str(int(value))
            case datetime() if value.time() == time():
                return date.isoformat(value)
        return str(value)


def row_of(path: Path, line: int, values: object, unit: str = "line") -> DataRow:
    if not isinstance(values, dict):
        raise GlotgateError(f"{path}, {unit} {line}: should be one JSON object, {{...}}.")
    row = DataRow(path, line, {field_key(name): value for name, value in values.items()}, unit)
    if len(row.fields) < len(values):
        keys = [field_key(name) for name in values]
        twice = next(name for name in values if keys.count(field_key(name)) > 1)
        raise row.error(twice, "appears twice, spelt differently")
    return row
