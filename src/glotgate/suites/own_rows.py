"""The rows of a user's own benchmark in one language, each with its id and cluster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from glotgate.data.conversations import Conversation, conversation_of
from glotgate.data.languages import code_of, is_tag, resolve
from glotgate.data.rows import field_key
from glotgate.data.soundness import (
    MOST_SCORED,
    MOST_SHOWN,
    require_length,
    require_letters,
    require_script,
)
from glotgate.data.tables import DataRow, read_line_rows, read_own_rows
from glotgate.data.typed_rows import folded, one_spelling, unique_ids
from glotgate.errors import GlotgateError, quoted
from glotgate.hashing import fingerprint
from glotgate.models.interface import Decoding, Turn
from glotgate.models.stopping import read_answer
from glotgate.suites.own_table import OwnTable
from glotgate.tasks.base import Item
from glotgate.tasks.item_ids import distinct

# What a prompt may name besides columns.
_SUPPLIED = {"input", "context", "choices", "labels", "source_language", "target_language"}


class OwnRows:
    def __init__(self, table: OwnTable, root: Path):
        self._table, self._root = table, root
        # Each language as it was typed, by its code.
        self._languages = _by_code(table.language)

    def read(self, file: str, code: str) -> list[tuple[DataRow, Item]]:
        """The items have no text yet. A conversation fills its row's input and answer."""
        table, rows = self._table, self._rows(file, code)
        histories: list[tuple[Turn, ...]] = [()] * len(rows)
        if column := table.messages:
            talks = [conversation_of(row, column) for row in rows]
            rows = [self._filled(*pair, column) for pair in zip(rows, talks, strict=True)]
            histories = [tuple(Turn(*turn) for turn in talk.earlier) for talk in talks]
            keys, clusters = _conversation_keys(talks)
        else:
            keys = clusters = [_hashed(row.text(table.input)) for row in rows]
        self._require_sound_text(rows, code)
        # With no id column, its input names a row, wherever it moves.
        ids = list(distinct(keys))
        if table.id:
            ids = unique_ids(rows, table.id)
            ids = list(map(_hashed, ids)) if table.confidential else ids
            clusters = clusters if table.messages else ids
        if shared := table.cluster or table.context:
            clusters = [_hashed(row.name(shared)) for row in rows]
        groups: Sequence[str | None] = [None] * len(rows)
        if table.group:
            groups = one_spelling([row.name(table.group) for row in rows])
        return [
            (row, Item(ids[at], clusters[at], "", (), "", group=groups[at], history=histories[at]))
            for at, row in enumerate(rows)
        ]

    def _require_sound_text(self, rows: Sequence[DataRow], code: str) -> None:
        table = self._table
        asked_in = code_of(table.source_language or code)
        scored = table.answer if table.generates else ()
        corrected = (table.input,) if table.kind == "correction" else ()
        shown = [*table.choices, *filter(None, (table.input, table.context, table.messages))]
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
        table, names = self._table, (self._languages[code], code)
        paths = [self._root / file.replace("{language}", name) for name in names]
        path = next(filter(Path.exists, paths), paths[0])
        if table.reads_lines:
            return read_line_rows(path, table.input)
        try:
            rows = read_own_rows(path, list(dict.fromkeys(self._columns())))
        except GlotgateError as error:
            if table.choices and f"has no field {table.choices[0]!r}" in str(error):
                advice = "`choices` names columns. List options that all rows share as `labels`."
                raise GlotgateError(f"{error} {advice}") from error
            raise
        if column := table.language_column:
            rows = [row for row in rows if self._language_of(row, column) == code]
        return rows

    def _columns(self) -> Iterator[str]:
        table = self._table
        yield table.messages or table.input
        if "answer" in table.model_fields_set or not (table.messages or table.kind == "text"):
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

    def _filled(self, row: DataRow, talk: Conversation, column: str) -> DataRow:
        answers = self._table.answer
        fields = {**row.fields, field_key(self._table.input): talk.question}
        fields[field_key(column)] = [text for _, text in talk.earlier]
        if not any(row.holds(answer) for answer in answers):
            if not talk.reply:
                raise row.error(column, f"ends with no reply, and the row has no {answers[0]!r}")
            reply = read_answer("", talk.reply, Decoding()).answer
            # A reply that looks like a list is still one reply.
            fields[field_key(answers[0])] = [reply] if self._table.generates else reply
        return replace(row, fields=fields)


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
    stages = [
        list(accumulate([*(text for _, text in talk.earlier), talk.question], _chained, initial=""))
        for talk in talks
    ]
    keys = [each[-1] for each in stages]
    whole = set(keys)
    return keys, [next(key for key in each if key in whole) for each in stages]


def _chained(key: str, text: str) -> str:
    return _hashed(f"{key} {text}")


def _hashed(text: str) -> str:
    return fingerprint(folded(text), length=12)
