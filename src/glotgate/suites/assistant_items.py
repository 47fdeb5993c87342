"""Turning an assistant's rows into items: each one's schema or tools, and its answer if any."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from glotgate.data.json_values import canonical, parsed, value_of, written
from glotgate.data.rows import DataRow, field_key
from glotgate.data.tables import read_text
from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.metrics.schemas import fits, require_schema
from glotgate.models.calls import Call
from glotgate.suites import request_fields as requests
from glotgate.suites.own_items import TableItems
from glotgate.suites.own_table import OwnTable
from glotgate.tasks.base import Cell, Item
from glotgate.tasks.tool_calls import is_valid

# Answers are optional, so one under another name would leave every value unchecked.
_LIKE_ANSWERS = ("answers", "expected", "expected_output", "ground_truth", "ideal")


class AssistantItems(TableItems):
    def __init__(self, table: OwnTable, root: Path):
        super().__init__(table, root)
        self._root, self._shared = root, cache(self._read_shared)

    def _completed(self, item: Item, row: DataRow, cell: Cell, first: int | None) -> Item:
        table = self._table
        if (field := requests.unsendable(row)) and not self._rows.reads(field):
            raise row.error(field, "would change the prompt, and cannot be passed on. Remove it")
        source = row.text(table.input)
        prompt = self._prompt(row, cell, source, ())
        # `prompt` is what is asked only where the row has no `input` of its own.
        others = ["prompt"] if row.origin_of(table.input) == "input" else []
        warnings = item.warnings + self._unsent(row, others)
        item = replace(item, prompt=prompt, source=source, warnings=warnings)
        if table.kind == "prompts":
            return item
        answers = {field: value_of(row, field) for field in table.answer}
        answers = {field: value for field, value in answers.items() if value is not None}
        for field in () if "answer" in table.model_fields_set else _LIKE_ANSWERS:
            if not answers and row.holds(field):
                raise row.error(field, f'would not be compared. Set answer = "{field}"')
        return (self._with_schema if table.kind == "json" else self._with_tools)(item, row, answers)

    def _with_schema(self, item: Item, row: DataRow, answers: dict[str, Any]) -> Item:
        asked = requests.asked_schema(row)
        field, schema = self._given(row, self._table.json_schema, "schema", asked)
        with row.blaming(field):
            text = "" if schema is None else written(schema)
            require_schema(text or "{}")
        for column, answer in answers.items():
            if text and not fits(answer, text):
                raise row.error(column, "does not fit the schema, so no reply could be right")
        digest = fingerprint(item.source, canonical([schema, *answers.values()]), length=12)
        references = tuple(map(written, answers.values()))
        return replace(item, schema=text, references=references, digest=digest)

    def _with_tools(self, item: Item, row: DataRow, answers: dict[str, Any]) -> Item:
        field, given = self._given(row, self._table.tools, requests.offers_tools(row) or "tools")
        if not given:
            raise row.error(field, "is missing. Give each row its tools, or the benchmark `tools`")
        with row.blaming(field):
            tools = requests.tools_in(given)
            for tool in tools:
                require_schema(written(tool["function"].get("parameters") or {}))
        references = []
        for column, answer in answers.items():
            with row.blaming(column):
                calls = [Call(c["name"], c["arguments"]) for c in requests.calls_in(answer)]
            if not all(is_valid(call, written(tools)) for call in calls):
                raise row.error(column, "is no valid call of the row's tools")
            references.append(written([call._asdict() for call in calls]))
        return replace(item, tools=written(tools), references=tuple(references))

    def _given(self, row: DataRow, key: object, usual: str, asked: Any = None) -> tuple[str, Any]:
        """The field to blame, and the value. A row's own outranks the benchmark's."""
        if isinstance(key, str) and not _is_file(key) and not key.lstrip().startswith(("{", "[")):
            if field_key(key) not in row.fields:
                raise row.error(key, "is missing. A file's name must end in .json")
            return key, value_of(row, key)
        shared = self._shared(key) if isinstance(key, str) else key
        # A request for any JSON at all must not displace the benchmark's schema.
        first, second = (shared, asked) if asked is requests.ANY_OBJECT else (asked, shared)
        return usual, value_of(row, usual) or first or second

    def _read_shared(self, key: str) -> Any:
        try:
            return parsed(read_text(self._root / key) if _is_file(key) else key)
        except ValueError as error:
            place = self._root / key if _is_file(key) else "The key `schema` or `tools`"
            raise GlotgateError(f"{place} is not valid JSON: {error}.") from None


def _is_file(key: str) -> bool:
    return key.lower().endswith(".json")
