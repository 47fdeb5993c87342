"""Replies to prompts that offer tools.

Metric: `call_match`, the share that make the answer's calls, in any order, with its arguments. For
an item with no answer, any valid call counts, and the symptoms hold it to the golden's calls.
"""

import re
from collections.abc import Sequence
from functools import partial

from glotgate.data.json_values import canonical, parsed, texts_in, written
from glotgate.hashing import fingerprint
from glotgate.metrics.base import Counts
from glotgate.metrics.classification import hit
from glotgate.metrics.schemas import fits
from glotgate.metrics.symptom_names import (
    INVALID_CALL,
    MISSED_CALL,
    MUCH_SHORTER,
    NEEDLESS_CALL,
    OF_CALLS,
    WRONG_ARGUMENTS,
    WRONG_TOOL,
)
from glotgate.models.calls import Call, split_calls
from glotgate.tasks.base import Cell, Item, Recounter, Symptom
from glotgate.tasks.replies import REPLY_LENGTH, AssistantBenchmark

CALL_MATCH = "call_match"
_VERSION = 1
# A call that was begun, and that neither glotgate nor the server could read.
UNREAD_CALL = re.compile(r"<\|?tool_call|\[TOOL_CALLS]|<function(=|_?call)|\{\s*\"name\"\s*:")


class ToolCallBenchmark(AssistantBenchmark):
    def recounter(self, cell: Cell, metric: str) -> Recounter | None:
        if count := {CALL_MATCH: _count_match, REPLY_LENGTH: _count_length}.get(metric):
            return Recounter(f"{metric}|v:{_VERSION}", count)
        return super().recounter(cell, metric)

    def symptoms(self, cell: Cell) -> dict[str, Symptom]:
        names = (*OF_CALLS, NEEDLESS_CALL, MUCH_SHORTER)
        own = {name: Symptom(f"{name}|v:{_VERSION}", partial(_shows, name)) for name in names}
        return super().symptoms(cell) | own

    def parts_of(self, item: Item, output: str) -> tuple[str, str | None]:
        text, calls = split_calls(output)
        return text, "\n".join(texts_in([call.arguments for call in calls])) if calls else None


def key_of_calls(calls: Sequence[Call]) -> str:
    """A fingerprint of their names, and one of the whole. Empty for no call."""
    whole = sorted((call.name, canonical(call.arguments)) for call in calls)
    parts = [name for name, _ in whole], whole
    return " ".join(fingerprint(each, length=8) for each in parts) if calls else ""


def departure(expected: Sequence[str], made: str) -> str | None:
    """The symptom of calls that are none of the expected. All are given by their keys."""
    if made in expected:
        return None
    if not made or not any(expected):
        return NEEDLESS_CALL if made else MISSED_CALL
    names = made.partition(" ")[0]
    return WRONG_ARGUMENTS if any(each.startswith(names) for each in expected) else WRONG_TOOL


def is_valid(call: Call, tools: str) -> bool:
    functions = (tool["function"] for tool in parsed(tools))
    schemas = {each["name"]: each.get("parameters") or {} for each in functions}
    is_known = call.name in schemas and isinstance(call.arguments, dict)
    return is_known and fits(call.arguments, written(schemas[call.name]))


def _fault(item: Item, output: str) -> str | None:
    text, calls = split_calls(output)
    if UNREAD_CALL.search(text) or not all(is_valid(call, item.tools) for call in calls):
        return INVALID_CALL
    answers = [key_of_calls([Call(**call) for call in parsed(each)]) for each in item.references]
    return departure(answers, key_of_calls(calls)) if answers else None


def _count_length(item: Item, output: str) -> Counts:
    """A reply that calls has none, since a call may well be shorter than the words it replaces."""
    text, calls = split_calls(output)
    return (0 if calls else len(text.strip())), 1


def _shows(symptom: str, item: Item, output: str) -> bool:
    return _fault(item, output) == symptom


def _count_match(item: Item, output: str) -> Counts:
    return hit(not _fault(item, output) and bool(item.references or split_calls(output)[1]))
