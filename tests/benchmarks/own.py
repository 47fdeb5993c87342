"""Pieces of users' own benchmarks."""

import json

from glotgate.data.sources import DataFiles
from glotgate.tasks.running import questions_of

CHOICE = 'kind = "choice"\nchoices = ["x", "y", "z"]'
LABELLED = 'kind = "classification"\nlabels = ["Spam", "ham"]'
TALKS = 'kind = "qa"\nmessages = "messages"'


def talk(*texts, system=None):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return [{"role": "system", "content": system}] * bool(system) + messages


def lines_of(*talks, **others):
    return "\n".join(json.dumps({"messages": each, **others}) for each in talks)


def items(cell):
    return [question.item for question in questions_of(cell, DataFiles())]
