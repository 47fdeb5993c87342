"""Replies that are to be JSON.

Metric: `json_match`, the share that parse, fit the schema and equal the answer, as far as the item
has those. A reply that is one code fence is read within it, and has the symptom `code_fence`.
"""

import re
from functools import partial
from typing import Any

from glotgate.data.json_values import canonical, parsed, texts_in
from glotgate.metrics.base import Counts
from glotgate.metrics.classification import hit
from glotgate.metrics.schemas import fits
from glotgate.metrics.symptom_names import CODE_FENCE, NOT_JSON, OF_JSON, OFF_SCHEMA
from glotgate.tasks.base import Cell, Item, Recounter, Symptom
from glotgate.tasks.replies import AssistantBenchmark

JSON_MATCH = "json_match"
_VERSION = 1
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
# A shorter value is mostly a name or a label, in whatever language the schema chose.
_LEAST_PROSE = 40
_NO_VALUE = object()


class JsonBenchmark(AssistantBenchmark):
    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        if metric != JSON_MATCH:
            return super().recounter(cell, metric)
        return Recounter(f"{metric}|v:{_VERSION}", _count_match)

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        own = {name: Symptom(f"{name}|v:{_VERSION}", partial(_shows, name)) for name in OF_JSON}
        return super().symptoms(cell) | own

    def parts_of(self, item: Item, output: str) -> tuple[str, str | None]:
        if (value := _value_in(output)) is _NO_VALUE:
            return output, None
        texts = list(texts_in(value))
        right = set(map(canonical, texts_in(list(map(parsed, item.references)))))
        prose = [
            each for each in texts if len(each) >= _LEAST_PROSE and canonical(each) not in right
        ]
        return "\n".join(prose), "\n".join(texts)


def unfenced(reply: str) -> str:
    fenced = _FENCED.fullmatch(reply.strip())
    return fenced[1] if fenced else reply


def _value_in(output: str) -> Any:
    try:
        return parsed(unfenced(output))
    except ValueError:
        return _NO_VALUE


def _shows(symptom: str, item: Item, output: str) -> bool:
    if (value := _value_in(output)) is _NO_VALUE:
        return symptom == NOT_JSON
    if symptom == OFF_SCHEMA:
        return bool(item.schema) and not fits(value, item.schema)
    return symptom == CODE_FENCE and unfenced(output) != output


def _count_match(item: Item, output: str) -> Counts:
    if _shows(NOT_JSON, item, output) or _shows(OFF_SCHEMA, item, output):
        return hit(False)
    answers = [canonical(parsed(each)) for each in item.references]
    return hit(not answers or canonical(_value_in(output)) in answers)
