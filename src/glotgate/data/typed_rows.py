"""Reading rows that people typed: their ids, labels and text."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

from glotgate.data.rows import DataRow, ShownValue, list_in
from glotgate.errors import quoted

_HAVE_LISTS = (".json", ".jsonl", ".ndjson", ".parquet")


def folded(text: str) -> str:
    """For matching labels, whatever their letter case, width or spacing."""
    return one_line(unicodedata.normalize("NFKC", text).casefold())


def one_line(text: str) -> str:
    """An id, label or year. Exports write a column of whole numbers as 12.0 if it has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(text.split()))


def tidy(text: str) -> str:
    """Pasted text brings no-break spaces, which look like spaces and tokenize differently."""
    return re.sub(r"\r\n?", "\n", text.strip()).replace("\xa0", " ")


def unique_ids(rows: Sequence[DataRow], field: str) -> list[str]:
    first_seen: dict[str, DataRow] = {}
    for row in rows:
        first = first_seen.setdefault(one_line(row.name(field)), row)
        if first is not row:
            raise row.error(field, f"repeats the id on {first.unit} {first.line}")
    return list(first_seen)


def label_of(row: DataRow, field: str, spellings: Mapping[str, str]) -> str:
    """The label that a row names. `spellings` maps each way to write a label to that label."""
    typed = row.text(field).strip()
    # A spreadsheet may show the label 1 as 1.00.
    for text in (typed, row.stored_text(field)):
        for spelling, label in spellings.items():
            if folded(spelling) == folded(text):
                return label
    raise row.error(field, f"{quoted(typed)} is not one of {quoted(', '.join(spellings), 500)}")


def references_of(row: DataRow, field: str) -> list[str]:
    """A text, or each of a list. A list of numbers alone, in one cell, is itself the answer."""
    if isinstance(row.get(field), list):
        return row.texts(field)
    text = row.optional_text(field)
    # In a format that has lists of its own, JSON within a text is an answer to be written out.
    meant_as_text = row.path.suffix.lower() in _HAVE_LISTS and not text.lstrip().startswith("['")
    listed = None if meant_as_text else list_in(text)
    plain = str | int | float | ShownValue | None
    if listed is None or not all(isinstance(each, plain) for each in listed):
        return [text]
    return row.texts(field) if not listed or any(isinstance(e, str) for e in listed) else [text]


def one_spelling(names: Sequence[str]) -> list[str]:
    """Names that differ only in case, spacing or a full stop, each spelt as it most often is."""

    def key(name: str) -> str:
        return folded(name).removesuffix(".")

    usual: dict[str, str] = {}
    for name, _ in Counter(map(one_line, names)).most_common():
        usual.setdefault(key(name), name)
    return [usual[key(name)] for name in names]


def within_stops(text: str, stop: Sequence[str]) -> str:
    """Without the line breaks at which generation stops, so that a perfect answer is possible."""
    lines = [line.strip() for line in tidy(text).splitlines()]
    if "\n" in stop:
        return " ".join(filter(None, lines))
    if "\n\n" in stop:
        return "\n".join(filter(None, lines))
    return tidy(text)
