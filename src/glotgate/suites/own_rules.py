"""The `[benchmarks.NAME.rules.RULE]` tables of `glotgate.toml`, and a row's own `rules`."""

import re
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import StringConstraints, ValidationError, model_validator

from glotgate.data.json_values import value_of
from glotgate.data.languages import code_of
from glotgate.data.rows import DataRow
from glotgate.errors import quoted
from glotgate.metrics.patterns import compiled
from glotgate.metrics.rules import Rule
from glotgate.metrics.symptom_names import RULE
from glotgate.suites.suite_table import Count, Texts
from glotgate.toml_table import TomlTable

ROW_RULES = "rules"
RuleName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class _Conditions(TomlTable):
    contains: Texts = ()
    not_contains: Texts = ()
    matches: Texts = ()
    not_matches: Texts = ()
    min_length: Count = 0
    max_length: Count | None = None

    def as_rule(self, name: str, *, is_for_some: bool) -> Rule:
        conditions = {key: getattr(self, key) for key in _Conditions.model_fields}
        return Rule(RULE + name, **conditions, is_for_some=is_for_some)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not any(getattr(self, key) for key in _Conditions.model_fields):
            raise ValueError(f"A rule needs one of: {', '.join(_Conditions.model_fields)}.")
        patterns = (*self.matches, *self.not_matches)
        if not all(patterns) or not all(map(str.strip, (*self.contains, *self.not_contains))):
            raise ValueError("An empty text is in every reply. Remove it.")
        if self.min_length > (self.max_length or self.min_length):
            raise ValueError("`min_length` is above `max_length`.")
        for pattern in patterns:
            try:
                compiled(pattern)
            except ValueError as error:
                raise ValueError(f"{quoted(pattern)} cannot be used: {error}.") from None
        return self


class RuleTable(_Conditions):
    # Without these it holds for every reply. Rows go by the values of the `id` column.
    language: Texts = ()
    rows: Texts = ()


def rules_of(
    row: DataRow, id_: str, code: str, tables: Mapping[str, RuleTable]
) -> tuple[Rule, ...]:
    rules = [
        table.as_rule(name, is_for_some=bool(table.rows))
        for name, table in tables.items()
        if code in map(code_of, table.language or [code]) and id_ in (table.rows or [id_])
    ]
    own = row.get(ROW_RULES)
    # A column of that name may also hold ordinary words.
    if own and re.match(r"[\s\[]*\{", str(own)):
        if isinstance(own := value_of(row, ROW_RULES), list):
            raise row.error(ROW_RULES, "is a list. Write one object that holds every condition")
        try:
            conditions = _Conditions.model_validate(own)
        except ValidationError as error:
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise row.error(ROW_RULES, problem.rstrip(".")) from None
        rules.append(conditions.as_rule("row", is_for_some=True))
    return tuple(rules)
