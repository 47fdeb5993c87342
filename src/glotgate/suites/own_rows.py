"""The rows of a user's own benchmark in one language, each with its id and cluster."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from glotgate.data.conversations import Conversation, conversation_of, one_question
from glotgate.data.json_values import Fields
from glotgate.data.languages import code_of, is_tag, resolve
from glotgate.data.request_fields import offers_tools
from glotgate.data.rows import field_key
from glotgate.data.soundness import (
    MOST_SCORED,
    MOST_SHOWN,
    require_length,
    require_letters,
    require_script,
)
from glotgate.data.tables import DataRow, read_line_rows, read_own_rows
from glotgate.data.typed_rows import folded, one_line, one_spelling, unique_ids
from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.models.interface import Decoding, Turn
from glotgate.models.stopping import read_answer
from glotgate.suites.own_rules import rules_of
from glotgate.suites.own_table import OwnTable
from glotgate.suites.prompt_language import language_of
from glotgate.tasks.base import Item
from glotgate.tasks.item_ids import distinct
from glotgate.tasks.json_replies import unfenced
from glotgate.tasks.tool_calls import UNREAD_CALL

# What a prompt may name besides columns.
_SUPPLIED = {"input", "context", "choices", "labels", "source_language", "target_language"}
NO_ANSWERS = 'To gate prompts that have no right answers, use kind = "prompts"'
_FOR_TOOLS = 'Only kind = "tool_call" passes tools on'
# Where an assistant's rows are looked at for a prompt, if the table names no column.
_USUAL_COLUMNS = ("messages", "conversations", "input", "prompt")
_LISTED_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?:role|from|content|value)["']""")
# In characters.
_TELLING = 10


class OwnRows:
    def __init__(self, table: OwnTable, root: Path):
        self._table, self._root = table, root
        # Each language as it was typed, by its code.
        self._languages = _by_code(table.language)

    def read(self, file: str, code: str) -> list[tuple[DataRow, Item]]:
        """The items have no text yet. A conversation fills its row's input and answer."""
        table, rows = self._table, self._rows(file, code)
        languages = [code] * len(rows)
        if table.is_assistant:
            listed = [code] if "{language}" in file else list(self._languages)
            spoken = ((row, self._reply_language(row, listed)) for row in rows)
            # A prompt in a language that has no cell joins the first, and keeps its own language.
            kept = [
                pair for pair in spoken if code == (pair[1] if pair[1] in listed else listed[0])
            ]
            rows, languages = [row for row, _ in kept], [own for _, own in kept]
        items = [self._begun(row, code, own) for row, own in zip(rows, languages, strict=True)]
        if chats := table.messages or table.is_assistant:
            talks = list(map(self._talk, rows))
            rows = [self._filled(*pair) for pair in zip(rows, talks, strict=True)]
            items = list(map(_with_talk, items, talks))
            keys, clusters = _conversation_keys(talks)
        else:
            keys = clusters = [_hashed(row.text(table.input)) for row in rows]
        self._require_sound_text(rows, code)
        # With no id column, its input names a row, wherever it moves.
        ids = list(distinct(keys))
        if table.id:
            ids = unique_ids(rows, table.id)
            ids = list(map(_hashed, ids)) if table.confidential else ids
            clusters = clusters if chats else ids
        if shared := table.cluster or table.context:
            clusters = [_hashed(row.name(shared)) for row in rows]
        groups: Sequence[str | None] = [None] * len(rows)
        if table.group:
            groups = one_spelling([row.name(table.group) for row in rows])
        return [
            (row, replace(items[at], id=ids[at], cluster=clusters[at], group=groups[at]))
            for at, row in enumerate(rows)
        ]

    @cached_property
    def columns(self) -> set[str]:
        """The keys of those that the table reads."""
        return set(map(field_key, self._columns()))

    def _begun(self, row: DataRow, code: str, own: str) -> Item:
        table = self._table
        field = offers_tools(row) if table.kind not in ("tool_call", "text") else None
        if field and field_key(field) not in self.columns:
            raise row.error(field, f"offers tools. {_FOR_TOOLS}")
        id_ = one_line(row.name(table.id)) if table.id else ""
        rules = rules_of(row, id_, own, table.rules) if table.generates else ()
        language = None if own == code else own
        return Item("", "", "", (), "", rules=rules, language=language, row=Fields(row))

    def _talk(self, row: DataRow) -> Conversation:
        table, column = self._table, self._asking(row)
        if table.is_assistant and not _is_conversation(row, column):
            return one_question(row, column)
        talk = conversation_of(row, column)
        if talk.uses_tools and table.kind != "tool_call":
            raise row.error(column, f"holds a tool call. {_FOR_TOOLS}")
        return talk

    def _asking(self, row: DataRow) -> str:
        """The column that holds what is asked."""
        table = self._table
        if not table.is_assistant or table.messages or "input" in table.model_fields_set:
            return table.messages or table.input
        return next(filter(row.holds, _USUAL_COLUMNS), table.input)

    def _require_sound_text(self, rows: Sequence[DataRow], code: str) -> None:
        table = self._table
        asked_in = code_of(table.source_language or code)
        scored = table.answer if table.generates and not table.is_assistant else ()
        corrected = (table.input,) if table.kind == "correction" else ()
        shown = [*table.choices, *filter(None, (table.input, table.context, table.messages))]
        shown += ("messages", *table.answer) if table.is_assistant else ()
        for field in dict.fromkeys([*scored, *shown, *table.prompt_fields]):
            require_length(
                rows, field, MOST_SCORED if field in (*scored, *corrected) else MOST_SHOWN
            )
            language = code if field in scored else asked_in
            require_letters(rows, field, language, may_be_broken=field in corrected)
        # A question's answer may well be a name or a term in another script.
        fields = {"qa": (*scored, table.input), "text": (table.input,)}.get(table.kind, scored)
        require_script(rows, fields, code)

    def _rows(self, file: str, code: str) -> list[DataRow]:
        table = self._table
        try:
            rows = self._read(self._path(file, code))
        except GlotgateError as error:
            if f"has no field {table.answer[0]!r}" in str(error) and not table.is_assistant:
                raise GlotgateError(f"{error} {NO_ANSWERS}.") from error
            if table.choices and f"has no field {table.choices[0]!r}" in str(error):
                advice = "`choices` names columns. List options that all rows share as `labels`."
                raise GlotgateError(f"{error} {advice}") from error
            raise
        self._require_ruled_rows()
        if (column := table.language_column) and not table.is_assistant:
            rows = [row for row in rows if self._language_of(row, column) == code]
        return rows

    def _path(self, file: str, code: str) -> Path:
        names = self._languages[code], code
        paths = [self._root / file.replace("{language}", name) for name in names]
        return next(filter(Path.exists, paths), paths[0])

    def _read(self, path: Path) -> list[DataRow]:
        table, columns = self._table, list(dict.fromkeys(self._columns()))
        if table.reads_lines:
            return read_line_rows(path, table.input)
        is_open = table.is_assistant and not (table.messages or "input" in table.model_fields_set)
        for usual in _USUAL_COLUMNS if is_open else ():
            try:
                return read_own_rows(path, [usual, *columns[1:]])
            except GlotgateError as error:
                if f"has no field {usual!r}" not in str(error):
                    raise
        return read_own_rows(path, columns)

    @cached_property
    def _ids(self) -> set[str]:
        """Of the rows in every language."""
        paths = {self._path(self._table.file, code) for code in self._languages}
        rows = (row for path in sorted(paths) for row in self._read(path))
        return {one_line(row.name(self._table.id or "")) for row in rows}

    def _require_ruled_rows(self) -> None:
        for name, rule in self._table.rules.items():
            if absent := [id_ for id_ in rule.rows if id_ not in self._ids]:
                raise GlotgateError(f"The rule {name} names no row by {quoted(min(absent))}.")

    def _reply_language(self, row: DataRow, listed: Sequence[str]) -> str:
        column = self._table.language_column or "language"
        typed = row.optional_text(column).strip()
        for among in (self._languages, None) if typed else ():
            with suppress(GlotgateError):
                return resolve(typed, among)
        # A log's own column may say "unknown", or name a programming language.
        if typed and self._table.language_column:
            raise row.error(column, f"{quoted(typed)} names no one language")
        talk = self._talk(row)
        # An earlier message speaks for a last one that is too short to tell, such as "OK".
        said = [*(each.content for each in talk.earlier if each.role == "user"), talk.question]
        asked = next((text for text in reversed(said) if len(text) >= _TELLING), talk.question)
        try:
            return language_of(asked, listed)
        except ValueError as error:
            problem = (
                f"is needed, since {error}. Or put {{language}} in `file`, with a file for each"
            )
            raise row.error(column, problem) from None

    def _columns(self) -> Iterator[str]:
        table = self._table
        yield table.messages or table.input
        is_optional = table.messages or table.kind == "text" or table.is_assistant
        if "answer" in table.model_fields_set or not is_optional:
            yield from table.answer
        yield from table.choices
        yield from filter(None, (table.context, table.id, table.cluster, table.group))
        yield from filter(None, [table.language_column])
        yield from (name for name in table.prompt_fields if name not in _SUPPLIED)

    def _language_of(self, row: DataRow, column: str) -> str:
        typed = row.text(column).strip()
        try:
            return resolve(typed, self._languages)
        except GlotgateError as error:
            listed = ", ".join(self._languages.values())
            raise row.error(column, f"{quoted(typed)} is not one of {listed}") from error

    def _filled(self, row: DataRow, talk: Conversation) -> DataRow:
        table, answer = self._table, self._table.answer[0]
        fields = {**row.fields, field_key(table.input): talk.question}
        fields[field_key(table.messages or "messages")] = talk.texts[: len(talk.earlier)]
        if any(
            row.holds(each) or (row.get(each) == [] and table.is_assistant) for each in table.answer
        ):
            return replace(row, fields=fields)
        reply = read_answer("", talk.reply.content, Decoding()).answer if talk.reply else ""
        if table.kind == "tool_call" and talk.reply and (reply or talk.reply.calls):
            # Taken for plain text, it would make calling nothing the right answer.
            if not talk.reply.calls and UNREAD_CALL.search(reply):
                problem = "ends with a call that is written as text. Give the call as `answer`"
                raise row.error(self._asking(row), problem)
            fields[field_key(answer)] = talk.reply.calls or "[]"
        elif table.is_assistant:
            fields[field_key(answer)] = unfenced(reply) or row.get(answer)
        elif talk.reply and talk.reply.content:
            # A reply that looks like a list is still one reply.
            fields[field_key(answer)] = [reply] if table.generates else reply
        else:
            problem = f"ends with no reply, and the row has no {answer!r}. {NO_ANSWERS}"
            raise row.error(table.messages, problem)
        return replace(row, fields=fields)


def _with_talk(item: Item, talk: Conversation) -> Item:
    before, after = (
        tuple(Turn(*each) for each in part) for part in (talk.earlier, talk.tool_turns)
    )
    named = ("The `name` of a message's speaker is not sent to the model.",) * talk.names_speakers
    return replace(item, history=before, tool_turns=after, warnings=named)


def _is_conversation(row: DataRow, column: str) -> bool:
    value = row.get(column)
    return isinstance(value, list) or bool(_LISTED_MESSAGES.match(str(value)))


def _by_code(languages: Sequence[str]) -> Mapping[str, str]:
    """One cell cannot stand for both `pt-BR` and `pt-PT`: a file would go unread."""
    by_code: dict[str, str] = {}
    for typed in languages:
        other = by_code.get(code := code_of(typed), typed)
        if other != typed and (is_tag(other) or is_tag(typed)):
            raise GlotgateError(f"{other} and {typed} are both {code}. Give each a benchmark.")
        by_code[code] = typed
    return by_code


def _conversation_keys(talks: Sequence[Conversation]) -> tuple[list[str], list[str]]:
    """Each one's key and cluster. A row that continues another holds its answer, so it joins it."""
    stages = [list(accumulate(talk.texts, _chained, initial="")) for talk in talks]
    keys = [each[-1] for each in stages]
    whole = set(keys)
    return keys, [next(key for key in each if key in whole) for each in stages]


def _chained(key: str, text: str) -> str:
    return _hashed(f"{key} {text}")


def _hashed(text: str) -> str:
    return fingerprint(folded(text), length=12)
