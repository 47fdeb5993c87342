"""JSON as a value: read strictly, from a reply or from a row, and compared without its spelling."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from glotgate.data.rows import DataRow, ShownValue, field_key, list_in

DEEPEST = 64
_ESCAPES = re.compile(r"\\\\|(?:\\u[0-9a-fA-F]{4})+")


def parsed(text: str) -> Any:
    """Raises `ValueError` for all that is not JSON, such as NaN, and for a key given twice."""
    try:
        return _plain(json.loads(text, object_pairs_hook=_object))
    except RecursionError:
        raise ValueError(f"it is nested more than {DEEPEST} deep") from None


def written(value: object) -> str:
    """Half of a surrogate pair stays escaped, since UTF-8 cannot hold it."""
    text = json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def unescaped(text: str) -> str:
    """The same JSON, with its letters written as letters."""
    return _ESCAPES.sub(lambda found: written(json.loads(f'"{found[0]}"'))[1:-1], text)


def canonical(value: object) -> str:
    """The same for any order of keys, for 2 and 2.0, and for either way to encode an accent."""
    return json.dumps(_folded(value), sort_keys=True)


def texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from texts_in(each)


def value_of(row: DataRow, field: str) -> Any:
    """What a field holds, as it is or as JSON within a text. None where it is blank."""
    value = row.get(field)
    try:
        if isinstance(value, dict | list):
            # Parquet gives each object the keys of all the others.
            return _plain(value, without_nulls=row.path.suffix.lower() == ".parquet")
        if not (text := row.optional_text(field).strip()):
            return None
        # As pandas writes a list or a dict in a cell.
        listed = list_in(f"[{text}]") if text.startswith(("[{'", "{'", "['")) else None
        return _plain(listed[0]) if listed else parsed(text)
    except ValueError as error:
        raise row.error(field, f"is not JSON: {getattr(error, 'msg', error)}") from None


class Fields(Mapping[str, Any]):
    """A row as a user's function is given it. A column answers to any spelling of its name."""

    def __init__(self, row: DataRow) -> None:
        self._fields = row.fields

    def __getitem__(self, name: str) -> Any:
        value = self._fields[field_key(name)]
        if isinstance(value, ShownValue):
            return value.stored
        return _plain(value) if isinstance(value, dict | list) else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(by_key := dict(pairs)) < len(pairs):
        raise ValueError("a key appears twice")
    return by_key


def _plain(value: object, depth: int = 0, *, without_nulls: bool = False) -> Any:
    if depth > DEEPEST:
        raise ValueError(f"it is nested more than {DEEPEST} deep")
    match value:
        case ShownValue():
            return _plain(value.stored)
        case dict():
            kept = (pair for pair in value.items() if pair[1] is not None or not without_nulls)
            return {k: _plain(each, depth + 1, without_nulls=without_nulls) for k, each in kept}
        case list():
            return [_plain(each, depth + 1, without_nulls=without_nulls) for each in value]
        case float() if not math.isfinite(value):
            raise ValueError("a number is not finite")
        case str() | int() | float() | None:
            return value
    raise ValueError(f"it holds a {type(value).__name__}")


def _folded(value: object) -> object:
    match value:
        case dict():
            return {_folded(key): _folded(each) for key, each in value.items()}
        case list():
            return list(map(_folded, value))
        case str():
            return unicodedata.normalize("NFC", value)
        case float() if value.is_integer():
            return int(value)
    return value
