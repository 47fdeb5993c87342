"""The rows of a user's own benchmark in one language, each with its id and cluster."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from glotgate.data.grids import MissingFieldError
from glotgate.data.json_values import Fields
from glotgate.data.languages import code_of, is_tag, resolve
from glotgate.data.rows import field_key
from glotgate.data.soundness import MOST_SCORED, MOST_SHOWN, require_script, require_sound
from glotgate.data.tables import DataRow, read_line_rows, read_own_rows
from glotgate.data.typed_rows import folded, one_line, one_spelling, unique_ids
from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.models.interface import Decoding
from glotgate.models.stopping import read_answer
from glotgate.suites.conversations import SYSTEM_FIELDS, Conversation, conversation_of, one_question
from glotgate.suites.own_rules import rules_of
from glotgate.suites.own_table import OwnTable
from glotgate.suites.prompt_language import language_of
from glotgate.suites.request_fields import offers_tools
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
        self._is_chat, self._columns = table.messages or table.is_assistant, _columns(table)
        # The column that holds what is asked, unless it is left to be found among the usual ones.
        is_named = table.messages or "input" in table.model_fields_set
        self._asked = self._columns[0] if is_named or not table.is_assistant else None

    def reads(self, field: str) -> bool:
        return field_key(field) in map(field_key, self._columns)

    def read(self, file: str, code: str) -> list[tuple[DataRow, Item]]:
        """The items have no text yet. A conversation fills its row's input and answer."""
        table, spoken = self._table, self._in_language(file, code)
        rows = [row for row, _ in spoken]
        items = [self._begun(row, code, own) for row, own in spoken]
        talks = list(map(self._talk, rows))
        rows = list(map(self._filled, rows, talks)) if self._is_chat else rows
        self._require_sound_text(rows, code)
        # With no id column, its input names a row, wherever it moves.
        keys, clusters = _conversation_keys(talks)
        ids = list(distinct(keys))
        if table.id:
            ids = unique_ids(rows, table.id)
            ids = list(map(_hashed, ids)) if table.confidential else ids
            clusters = clusters if self._is_chat else ids
        if shared := table.cluster or table.context:
            clusters = [_hashed(row.name(shared)) for row in rows]
        groups: Sequence[str | None] = [None] * len(rows)
        if table.group:
            groups = one_spelling([row.name(table.group) for row in rows])
        for at, talk in enumerate(talks):
            item = replace(items[at], id=ids[at], cluster=clusters[at], group=groups[at])
            items[at] = replace(
                item, history=talk.earlier, tool_turns=talk.tool_turns, warnings=talk.warnings
            )
        return list(zip(rows, items, strict=True))

    def _begun(self, row: DataRow, code: str, own: str) -> Item:
        table = self._table
        id_ = one_line(row.name(table.id)) if table.id else ""
        rules = rules_of(row, id_, own, table.rules) if table.generates else ()
        language = None if own == code else own
        return Item("", "", "", (), "", rules=rules, language=language, row=Fields(row))

    def _talk(self, row: DataRow) -> Conversation:
        """A row that holds no conversation counts as one of a single message."""
        table, column = self._table, self._asking(row)
        field = offers_tools(row) if table.kind not in ("tool_call", "text") else None
        if field and not self.reads(field):
            raise row.error(field, f"offers tools. {_FOR_TOOLS}")
        if not self._is_chat:
            return Conversation((), row.text(column))
        if table.is_assistant and not _is_conversation(row, column):
            return one_question(row, column)
        talk = conversation_of(row, column)
        if talk.uses_tools and table.kind != "tool_call":
            raise row.error(column, f"holds a tool call. {_FOR_TOOLS}")
        return talk

    def _asking(self, row: DataRow) -> str:
        return self._asked or next(filter(row.holds, _USUAL_COLUMNS), self._table.input)

    def _require_sound_text(self, rows: Sequence[DataRow], code: str) -> None:
        table = self._table
        asked_in = code_of(table.source_language or code)
        scored = table.answer if table.generates and not table.is_assistant else ()
        corrected = (table.input,) if table.kind == "correction" else ()
        shown = [*table.choices, *filter(None, (table.input, table.context, table.messages))]
        shown += ("messages", *table.answer) if table.is_assistant else ()
        for field in dict.fromkeys([*scored, *shown, *table.prompt_fields]):
            most = MOST_SCORED if field in (*scored, *corrected) else MOST_SHOWN
            language = code if field in scored else asked_in
            require_sound(rows, field, language, most, may_be_broken=field in corrected)
        # A question's answer may well be a name or a term in another script.
        fields = {"qa": (*scored, table.input), "text": (table.input,)}.get(table.kind, scored)
        require_script(rows, fields, code)

    def _in_language(self, file: str, code: str) -> list[tuple[DataRow, str]]:
        """The cell's rows, each with the language to reply in."""
        table = self._table
        try:
            rows = self._read(file, code)
        except MissingFieldError as error:
            if error.field == table.answer[0] and not table.is_assistant:
                raise GlotgateError(f"{error} {NO_ANSWERS}.") from error
            if error.field in table.choices[:1]:
                advice = "`choices` names columns. List options that all rows share as `labels`."
                raise GlotgateError(f"{error} {advice}") from error
            raise
        for name, rule in table.rules.items():
            if absent := [id_ for id_ in rule.rows if id_ not in self._ids]:
                raise GlotgateError(f"The rule {name} names no row by {quoted(min(absent))}.")
        if not table.is_assistant:
            return [(row, code) for row in rows if self._language_of(row) in (code, None)]
        listed = [code] if "{language}" in file else list(self._languages)
        spoken = ((row, self._reply_language(row, listed)) for row in rows)
        # A prompt in a language that has no cell joins the first, and keeps its own language.
        return [(row, own) for row, own in spoken if code == (own if own in listed else listed[0])]

    def _read(self, file: str, code: str) -> list[DataRow]:
        names = self._languages[code], code
        paths = [self._root / file.replace("{language}", name) for name in names]
        path = next(filter(Path.exists, paths), paths[0])
        if self._table.reads_lines:
            return read_line_rows(path, self._table.input)
        for usual in () if self._asked else _USUAL_COLUMNS:
            try:
                return read_own_rows(path, [usual, *self._columns[1:]])
            except MissingFieldError as error:
                if error.field != usual:
                    raise
        return read_own_rows(path, self._columns)

    @cached_property
    def _ids(self) -> set[str]:
        """Of the rows in every language."""
        rows = (row for code in self._languages for row in self._read(self._table.file, code))
        return {one_line(row.name(self._table.id or "")) for row in rows}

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
            other_way = "Or put {language} in `file`, with a file for each"
            raise row.error(column, f"is needed, since {error}. {other_way}") from None

    def _language_of(self, row: DataRow) -> str | None:
        if not (column := self._table.language_column):
            return None
        typed = row.text(column).strip()
        try:
            return resolve(typed, self._languages)
        except GlotgateError as error:
            listed = ", ".join(self._languages.values())
            raise row.error(column, f"{quoted(typed)} is not one of {listed}") from error

    def _filled(self, row: DataRow, talk: Conversation) -> DataRow:
        table, answer, column = self._table, self._table.answer[0], self._asking(row)
        earlier = table.messages or "messages"
        fields = {**row.fields, field_key(table.input): talk.question}
        fields[field_key(earlier)] = talk.texts[: len(talk.earlier)]
        # Before a lone question, there can only be a system prompt.
        holders = () if _is_conversation(row, column) else SYSTEM_FIELDS
        origins = ((table.input, column), (earlier, next(filter(row.holds, holders), column)))
        if any(
            row.holds(each) or (row.get(each) == [] and table.is_assistant) for each in table.answer
        ):
            return replace(row, fields=fields, origins=origins)
        reply = read_answer("", talk.reply.content, Decoding()).answer if talk.reply else ""
        if table.kind == "tool_call" and talk.reply and (reply or talk.reply.calls):
            # Taken for plain text, it would make calling nothing the right answer.
            if not talk.reply.calls and UNREAD_CALL.search(reply):
                problem = "ends with a call that is written as text. Give the call as `answer`"
                raise row.error(column, problem)
            fields[field_key(answer)] = talk.reply.calls or "[]"
        elif table.is_assistant:
            fields[field_key(answer)] = unfenced(reply) or row.get(answer)
        elif talk.reply and talk.reply.content:
            # A reply that looks like a list is still one reply.
            fields[field_key(answer)] = [reply] if table.generates else reply
        else:
            problem = f"ends with no reply, and the row has no {answer!r}. {NO_ANSWERS}"
            raise row.error(table.messages, problem)
        of_reply = ((answer, column),) if talk.reply else ()
        return replace(row, fields=fields, origins=origins + of_reply)


def _columns(table: OwnTable) -> list[str]:
    """Those that a file must have, beginning with what is asked."""
    is_optional = table.messages or table.kind == "text" or table.is_assistant
    answers = table.answer if "answer" in table.model_fields_set or not is_optional else ()
    named = (table.context, table.id, table.cluster, table.group, table.language_column)
    shown = (name for name in table.prompt_fields if name not in _SUPPLIED)
    first = table.messages or table.input
    return list(dict.fromkeys((first, *answers, *table.choices, *filter(None, named), *shown)))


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
    stages = [list(accumulate(talk.texts, _hashed, initial="")) for talk in talks]
    keys = [each[-1] for each in stages]
    whole = set(keys)
    return keys, [next(key for key in each if key in whole) for each in stages]


def _hashed(*texts: str) -> str:
    return fingerprint(folded(" ".join(texts)), length=12)
