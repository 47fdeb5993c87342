"""The `[benchmarks.NAME]` table of `glotgate.toml`, which describes a user's own benchmark."""

from pathlib import PurePath
from string import Formatter
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from glotgate.data.languages import code_of
from glotgate.data.rows import field_key
from glotgate.data.tables import SUFFIXES
from glotgate.data.typed_rows import folded
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.registry import TEXT_METRICS, USER_METRICS
from glotgate.suites.own_rules import RuleName, RuleTable
from glotgate.suites.suite_table import Texts
from glotgate.tasks.base import Settings
from glotgate.tasks.choice import BINARY_METRICS, BY_LABEL, LETTERS, SHARES_RIGHT
from glotgate.tasks.json_replies import JSON_MATCH
from glotgate.tasks.replies import REPLY_LENGTH, SOUND_REPLIES
from glotgate.tasks.tool_calls import CALL_MATCH
from glotgate.toml_table import TomlTable

_NEEDED = {"classification": "labels", "translation": "source_language"}
_ONLY_FOR = {
    "choices": ("choice",),
    "numbered_from": ("choice", "classification"),
    "labels": ("classification", "choice"),
    "positive": ("classification",),
    "source_language": ("translation",),
    "schema": ("json",),
    "tools": ("tool_call",),
    "rules": ("prompts", "json", "tool_call", "qa", "translation", "correction"),
}
# The kinds that ask an assistant what its users do, and the metrics that each always has.
_ASSISTANT_METRICS = {
    "prompts": (SOUND_REPLIES, REPLY_LENGTH),
    "json": (JSON_MATCH,),
    "tool_call": (CALL_MATCH, REPLY_LENGTH),
}
# Plain text is neither asked nor answered.
_NOT_FOR_TEXT = ("answer", "context", "examples", "messages", "metrics", "prompt")
_COLUMN_KEYS = ("input", "id", "cluster", "group", "language_column")
_DEFAULT_METRICS = {
    "choice": ("accuracy",),
    "classification": ("accuracy", "macro_f1"),
    "translation": ("chrf++", "chrf", "bleu"),
    "qa": ("token_f1", "exact_match"),
    "correction": ("levenshtein", "cer", "input_levenshtein", "input_cer"),
}
_CHOICE_METRICS = {
    "choice": SHARES_RIGHT,
    "classification": (*SHARES_RIGHT, *BY_LABEL, *BINARY_METRICS),
}
# Where generation stops outside a chat, and its budget.
_DECODING = {"translation": ("\n", 256), "qa": ("\n", 256), "correction": ("\n\n", 1024)}


class OwnKeys(TomlTable):
    """What a table has in common with a benchmark written in Python."""

    kind: Literal[
        "choice", "classification", "translation", "qa", "correction", "text",
        "prompts", "json", "tool_call",
    ]  # fmt: skip
    language: Texts = Field(min_length=1)
    source_language: str | None = None
    metrics: Texts = ()
    positive: Texts = Field(default=(), max_length=1)
    confidential: bool = False

    @property
    def generates(self) -> bool:
        return self.kind in _DECODING or self.is_assistant

    @property
    def is_assistant(self) -> bool:
        return self.kind in _ASSISTANT_METRICS

    def stop_in(self, settings: Settings) -> tuple[str, ...]:
        return settings.stop

    @model_validator(mode="after")
    def _check_metrics(self) -> Self:
        allowed = _CHOICE_METRICS.get(self.kind, (*TEXT_METRICS, "input_levenshtein", "input_cer"))
        if self.is_assistant:
            allowed = (*_ASSISTANT_METRICS[self.kind], *USER_METRICS)
        if self.metrics[:1] == (REPLY_LENGTH,):
            raise ValueError("The first metric is gated, and a longer reply is no better one.")
        for metric in self.metrics:
            if metric not in allowed:
                raise ValueError(str(unknown(f"{self.kind} metric", metric, allowed)))
            if metric in BINARY_METRICS and not self.positive:
                raise ValueError(f"The metric {metric} needs the key `positive`.")
        if self.metrics and self.metrics[0].startswith("input_"):
            raise ValueError("The first metric is gated, so it must score the model's output.")
        return self


class OwnTable(OwnKeys):
    # Beside glotgate.toml. `{language}` stands for each language, as typed or as its code.
    file: str
    # Where shots come from, if not from `file`.
    examples: str | None = None
    # `{name}` stands for a column; `{choices}` and `{labels}` for the lists.
    prompt: str | None = None
    labels: Texts = ()
    # What an answer of 0 or 1 means, where the answers are numbers and do not show it.
    numbered_from: Literal[0, 1] | None = None

    # The names of columns.
    input: str = "input"
    answer: Texts = Field(default=("answer",), min_length=1)
    # A conversation, whose last question is the input, and whose last reply may be the answer.
    messages: str | None = None
    choices: Texts = ()
    context: str | None = None
    id: str | None = None
    cluster: str | None = None
    group: str | None = None
    language_column: str | None = None

    # Each is the value itself, a JSON file beside glotgate.toml, or the name of a column.
    json_schema: str | dict[str, Any] | None = Field(default=None, alias="schema")
    tools: str | list[dict[str, Any]] | None = None
    rules: dict[RuleName, RuleTable] = Field(default_factory=dict)

    @property
    def chosen_metrics(self) -> tuple[str, ...]:
        if self.is_assistant:
            return tuple(dict.fromkeys((*self.metrics, *_ASSISTANT_METRICS[self.kind])))
        binary = ("f1", "precision", "recall") if self.positive else ()
        return self.metrics or (*_DEFAULT_METRICS.get(self.kind, ()), *binary)

    @property
    def defaults(self) -> Settings:
        if self.is_assistant:
            return Settings(chat=True, max_new_tokens=256 if self.kind == "prompts" else 512)
        stop, budget = _DECODING.get(self.kind, (None, None))
        stops = (stop,) if stop and not self.messages else ()
        return Settings(chat=bool(self.messages), stop=stops, max_new_tokens=budget)

    @property
    def reads_lines(self) -> bool:
        """Whether the file is plain text, a line to an item, and not a table."""
        is_table = PurePath(self.file).suffix.lower() in (*SUFFIXES, ".ndjson")
        names_columns = not self.model_fields_set.isdisjoint(_COLUMN_KEYS)
        return self.kind in ("text", "prompts") and not (is_table or names_columns or self.messages)

    @property
    def prompt_fields(self) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(self.prompt or "") if name is not None]

    def stop_in(self, settings: Settings) -> tuple[str, ...]:
        """A conversation has none, but outside a chat nothing else would end its answer."""
        needs_one = self.messages and self.kind in _DECODING and not settings.chat
        return settings.stop or (_DECODING[self.kind][:1] if needs_one else ())

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (needed := _NEEDED.get(self.kind)) and not getattr(self, needed):
            raise ValueError(f"A {self.kind} benchmark needs the key `{needed}`.")
        if self.kind == "choice" and bool(self.choices) == bool(self.labels):
            raise ValueError(
                "A choice benchmark needs the key `choices`, which names columns, or `labels`, "
                "which lists the options of every row."
            )
        for key in sorted(each.removeprefix("json_") for each in self.model_fields_set):
            if self.kind not in _ONLY_FOR.get(key, [self.kind]):
                kinds = (
                    "a kind that generates" if key == "rules" else f'kind = "{_ONLY_FOR[key][0]}"'
                )
                raise ValueError(f"The key `{key}` is only for {kinds}.")
            if self.kind == "text" and key in _NOT_FOR_TEXT:
                raise ValueError(f'The key `{key}` is not for kind = "text".')
        if len(self.answer) > 1 and not self.generates:
            raise ValueError(f"A {self.kind} benchmark has one `answer` column.")
        is_sorted = "{language}" in self.file or self.language_column or self.is_assistant
        if len(self.language) > 1 and not is_sorted:
            raise ValueError("Several languages need {language} in `file`, or a `language_column`.")
        if self.messages and "input" in self.model_fields_set:
            raise ValueError("With `messages`, the input is the user's last one. Remove `input`.")
        return self

    @model_validator(mode="after")
    def _check_assistant(self) -> Self:
        if self.is_assistant and self.examples:
            raise ValueError("An assistant is given no shots. Remove `examples`.")
        if self.kind == "prompts" and "answer" in self.model_fields_set:
            raise ValueError('Prompts have no answers. Remove `answer`, or make it kind = "qa".')
        return self

    @model_validator(mode="after")
    def _check_rules(self) -> Self:
        for name, rule in self.rules.items():
            if rule.rows and not self.id:
                raise ValueError(f"The rule {name} names rows, so `id` must name a column.")
            try:
                if stray := {*map(code_of, rule.language)} - {*map(code_of, self.language)}:
                    raise ValueError(f"The rule {name} is for {min(stray)}, which has no cell.")
            except GlotgateError as error:
                raise ValueError(f"In the rule {name}: {error}") from None
        return self

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if self.labels and len(set(map(folded, self.labels))) < max(len(self.labels), 2):
            raise ValueError("`labels` needs at least two, all different.")
        if self.kind == "choice" and len(self.labels) > len(LETTERS):
            raise ValueError('A choice has up to 26 options. Make it kind = "classification".')
        if self.positive and self.positive[0] not in self.labels:
            raise ValueError("`positive` must be one of `labels`, and be spelt as it is there.")
        return self

    @model_validator(mode="after")
    def _check_answer_is_hidden(self) -> Self:
        answers = set() if self.kind in ("text", "prompts") else set(map(field_key, self.answer))
        # A correction may test that sound text is left alone.
        is_exempt = self.messages or self.kind == "correction"
        shown = {"input": None if is_exempt else self.input, "context": self.context}
        for key, column in shown.items():
            if column and field_key(column) in answers:
                raise ValueError(f"`{key}` gives the answer away, since both name {column}.")
        return self

    @model_validator(mode="after")
    def _check_prompt(self) -> Self:
        if self.prompt is None:
            return self
        try:
            fields = set(map(field_key, self.prompt_fields))
        except ValueError as error:
            raise ValueError("`prompt` has a lone brace. Write it twice to keep it.") from error
        if fields.isdisjoint({"input", field_key(self.input)}):
            raise ValueError(f"`prompt` must show the input, as {{{self.input}}}.")
        for answer in filter(None, (*self.answer, self.messages)):
            if field_key(answer) in fields:
                raise ValueError(f"`prompt` gives the answer away. Remove {{{answer}}}.")
        by_column = self.choices and fields.issuperset(map(field_key, self.choices))
        if self.kind == "choice" and not ("choices" in fields or by_column):
            raise ValueError("`prompt` must show the choices, as {choices}.")
        return self
