"""Turning the rows of a user's file into items: each one's prompt and answers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from string import Formatter

from glotgate.data.languages import code_of, language
from glotgate.data.rows import DataRow, field_key
from glotgate.data.typed_rows import folded, references_of, tidy, within_stops
from glotgate.errors import GlotgateError, quoted
from glotgate.metrics.registry import USER_METRICS
from glotgate.suites.conversations import SYSTEM_FIELDS
from glotgate.suites.own_rows import NO_ANSWERS, OwnRows
from glotgate.suites.own_table import OwnTable
from glotgate.suites.request_fields import asked_schema, unsendable
from glotgate.tasks.base import Cell, Item
from glotgate.tasks.choice import LETTERS
from glotgate.tasks.selection import across_labels

# Goldens depend on every character of these prompts. The first are for a model that continues text.
_PLAIN = {
    "choice": "Question: {input}\n{choices}\nAnswer:",
    "classification": "Labels: {labels}\nText: {input}\nLabel:",
    "translation": "{source_language}: {input}\n{target_language}:",
    "qa": "Q: {input}\nA:",
    "correction": "Correct the errors in the text.\nText: {input}\nCorrected:",
}
_CHAT = {
    "choice": "{input}\n\n{choices}\n\nReply with only the letter of the right option.",
    "classification": (
        "Give this text one of these labels: {labels}. Reply with only the label.\n\n{input}"
    ),
    "translation": (
        "Translate this text from {source_language} into {target_language}. "
        "Reply with only the translation.\n\n{input}"
    ),
    "qa": "{input}",
    "correction": "Correct the errors in this text. Reply with only the corrected text.\n\n{input}",
}
# A conversation has its own instructions, so it is sent as it is. Only choices are added.
_CONVERSATION = {"choice": _CHAT["choice"]}
# The kinds whose usual prompts say what to do.
_INSTRUCTED = ("classification", "translation", "correction")
# The columns that hold part of a question, each with the way to send it.
_PARTS = {
    "context": 'Set context = "context"',
    "history": "Write each row as a conversation, in the column that `messages` names",
}
_ALPACA_PARTS = dict.fromkeys(
    ("instruction", "input"), "Show it with `prompt`, or join it to the question's column"
)
_PLACEHOLDER = re.compile(r"n/?a|n\.a\.|none|null|nan|todo|tbd|placeholder|x+|\W*")
_JSON_OBJECT = re.compile(r"""(?:\[')?[\s\[]*\{\s*["'][^"']*["']\s*:""")


class TableItems:
    def __init__(self, table: OwnTable, root: Path):
        self._table, self._rows = table, OwnRows(table, root)

    def items(self, cell: Cell) -> list[Item]:
        items = self._read(self._table.file, cell)
        if not cell.settings.chat and any(item.history or item.tools for item in items):
            raise GlotgateError(
                f"{cell.id} has tools or conversations of several messages, which need chat mode. "
                "Run it without --no-chat or chat = false."
            )
        return items

    def examples(self, cell: Cell) -> list[Item]:
        table = self._table
        read = self._read(table.examples or table.file, cell)
        items = [replace(item, group=None, prompt=_with_history(item)) for item in read]
        if table.examples:
            # Both files may count their ids from 1. Shared text or a named cluster still counts.
            named = table.cluster or table.context
            items = [replace(each, id="", cluster=each.cluster if named else "") for each in items]
        return across_labels(items) if table.labels else items

    def _read(self, file: str, cell: Cell) -> list[Item]:
        code = cell.variant.output_language or cell.variant.language
        read = self._rows.read(file, code)
        rows = [row for row, _ in read]
        if self._table.kind == "qa":
            self._refuse_json(rows)
        first = self._first_number(rows)
        items = [self._completed(item, row, cell, first) for row, item in read]
        answers = {folded(each) for item in items for each in item.references}
        is_one = len(items) > 1 and len(answers) == 1 and self._table.generates
        if is_one and not self._table.is_assistant and _PLACEHOLDER.fullmatch(min(answers)):
            problem = f"every answer is {quoted(min(answers))}, so no score would mean anything"
            raise rows[0].error(self._table.answer[0], f"{problem}. {NO_ANSWERS}")
        return items

    def _refuse_json(self, rows: Sequence[DataRow]) -> None:
        """Words alone would be compared, so that `city Paris` would match {"city": "Paris"}."""
        field = self._table.answer[0]
        objects = [row for row in rows if _JSON_OBJECT.match(str(row.get(field)))]
        if 2 * len(objects) > len(rows) and self._table.chosen_metrics[0] not in USER_METRICS:
            problem = 'is JSON. Use kind = "json" or, for a call of a tool, kind = "tool_call"'
            raise objects[0].error(field, problem)

    def _unsent(self, row: DataRow, others: Sequence[str] = ()) -> tuple[str, ...]:
        """A warning for each field of a request that does not reach the model."""
        table = self._table
        has_system = table.messages or table.is_assistant
        fields = [*(() if has_system else filter(row.holds, SYSTEM_FIELDS)), unsendable(row)]
        fields.append("response_format" if asked_schema(row) else None)
        fields += [*self._spare_parts(row), *filter(row.holds, others)]
        return tuple(
            f"The rows' field `{field}` is not sent to the model."
            for field in dict.fromkeys(fields)
            if field and not self._rows.reads(field)
        )

    def _spare_parts(self, row: DataRow) -> Iterator[str]:
        """Parts of the question that are not read. Only a prompt that needs none can spare them."""
        table = self._table
        is_alpaca = row.holds("instruction") and not table.messages
        for name, remedy in (_ALPACA_PARTS | _PARTS if is_alpaca else _PARTS).items():
            if not row.holds(name) or self._rows.reads(name):
                continue
            is_implied = name in ("instruction", "context") and table.kind in _INSTRUCTED
            if not (table.prompt or is_implied):
                problem = f"is part of the question, and would not be sent. {remedy}"
                raise row.error(name, f"{problem}. If the model is not to see it, rename it")
            yield name

    def _completed(self, item: Item, row: DataRow, cell: Cell, first: int | None) -> Item:
        table, stop = self._table, self._table.stop_in(cell.settings)
        rewritten = table.kind in ("translation", "correction")
        item = replace(item, source=within_stops(row.text(table.input), stop if rewritten else ()))
        if table.kind == "text":
            return replace(item, references=(item.source,))
        options = [] if table.generates else self._options(row)
        prompt = self._prompt(row, cell, item.source, options)
        item = replace(item, prompt=prompt, warnings=item.warnings + self._unsent(row))
        if options:
            names = LETTERS[: len(options)] if table.kind == "choice" else table.labels
            right = tuple(names[at] for at in self._right(row, options, first))
            return replace(item, references=right, choices=names)
        texts = [text for field in table.answer for text in references_of(row, field)]
        if not (references := [within_stops(text, stop) for text in texts if text.strip()]):
            raise row.error(table.answer[0], f"is empty. {NO_ANSWERS}")
        return replace(item, references=tuple(references))

    def _prompt(self, row: DataRow, cell: Cell, source: str, options: Sequence[str]) -> str:
        table, tested = self._table, cell.variant.output_language or cell.variant.language
        usual = _PLAIN if not cell.settings.chat else _CONVERSATION if table.messages else _CHAT
        opening = "{context}\n\n" if table.context else ""
        template = table.prompt or opening + usual.get(table.kind, "{input}")
        asked_in = code_of(table.source_language or tested)
        supplied = {
            "choices": "\n".join(map("{}. {}".format, LETTERS, options)),
            "labels": ", ".join(table.labels),
            "input": source,
            field_key(table.input): source,
            "context": table.context and tidy(row.text(table.context)),
            field_key("source_language"): language(asked_in).prompt_name,
            field_key("target_language"): language(tested).prompt_name,
        }
        # Not `str.format`, since a column's name may hold a dot or a space.
        return "".join(
            text + ("" if name is None else supplied.get(field_key(name)) or tidy(row.text(name)))
            for text, name, _, _ in Formatter().parse(template)
        )

    def _options(self, row: DataRow) -> list[str]:
        if not (columns := self._table.choices):
            return list(self._table.labels)
        texts = row.texts(columns[0]) if len(columns) == 1 else map(row.optional_text, columns)
        options = list(map(tidy, texts))
        while options and not options[-1]:
            options.pop()
        if "" in options:
            raise row.error(columns[options.index("") % len(columns)], "a choice is empty")
        if not 2 <= len(options) <= len(LETTERS):
            raise row.error(columns[0], f"there are {len(options)} choices, not 2 to 26")
        return options

    def _first_number(self, rows: Sequence[DataRow]) -> int | None:
        """What the first option is called, where answers are the options' numbers."""
        table, field = self._table, self._table.answer[0]
        if table.numbered_from is not None or not (table.choices or table.labels):
            return table.numbered_from
        numbers, reaches_last = set(), False
        for row in rows:
            typed, options = folded(row.text(field)), self._options(row)
            if not (typed.isdecimal() and len(typed) < 9) or typed in map(folded, options):
                return None
            numbers.add(int(typed))
            reaches_last |= int(typed) == len(options)
        # With neither end or both, it cannot be told.
        return int(reaches_last) if reaches_last != (0 in numbers) else None

    def _right(self, row: DataRow, options: Sequence[str], first: int | None) -> list[int]:
        """The positions of the options that the answer names, by number, letter or text."""
        field, is_choice = self._table.answer[0], self._table.kind == "choice"
        typed = row.text(field).strip()
        if first is not None:
            if not 0 <= (at := row.integer(field) - first) < len(options):
                last = first + len(options) - 1
                raise row.error(field, f"{quoted(typed)} is not from {first} to {last}")
            return [at]
        # A spreadsheet may show the answer 1 as 1.00.
        by_text = _positions(typed, options) or _positions(row.stored_text(field), options)
        letters = LETTERS[: len(options)] if is_choice else ()
        by_letter = _positions(folded(typed).strip("().:"), letters)
        if by_letter and by_text and by_letter != by_text:
            raise row.error(field, f"{quoted(typed)} is one choice's letter and another's text")
        if not (by_letter or by_text):
            is_number = folded(typed).isdigit()
            hint = ". If answers are numbers, set `numbered_from`" if is_number else ""
            labels = quoted(", ".join(options), 500)
            problem = "no choice's letter or text" if is_choice else f"not one of {labels}"
            raise row.error(field, f"{quoted(typed)} is {problem}{hint}")
        return by_letter or by_text


def _positions(text: str, options: Sequence[str]) -> list[int]:
    key = folded(text)
    return [at for at, option in enumerate(options) if folded(option) == key]


def _with_history(example: Item) -> str:
    """A shot is one question and its answer, so its earlier turns are quoted in the question."""
    turns = [turn for turn in example.history if turn.role != "system"]
    lines = [f"{turn.role.capitalize()}: {turn.content}" for turn in turns]
    return "\n".join([*lines, f"User: {example.prompt}"]) if turns else example.prompt
