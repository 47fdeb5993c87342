"""Changing a cell's settings, where its benchmark can take the change."""

from collections.abc import Sequence
from dataclasses import replace

from glotgate.errors import GlotgateError, unknown
from glotgate.suites.chat_settings import keys_held, with_chat_settings
from glotgate.suites.own import OwnQuestions
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Cell


def overridden(cell: Cell, table: SettingsTable) -> Cell:
    settings = cell.settings
    if table.chat_prompts is not None and isinstance(cell.benchmark, OwnQuestions):
        settings = cell.benchmark.with_chat_prompts(settings, table.chat_prompts)
    if _takes(cell, table, "chat"):
        settings = with_chat_settings(settings, table, cell.variant.language)
    changes = {key: value for key, value in table.changes.items() if _takes(cell, table, key)}
    usual = cell.benchmark.default_options
    if options := {key: value for key, value in table.options.items() if key in usual}:
        for key, value in options.items():
            _check_option(key, value, usual[key])
        changes["options"] = {**settings.options, **options}
    chosen = cell.chat_is_chosen or table.chat is not None
    return replace(cell, settings=replace(settings, **changes), chat_is_chosen=chosen)


def require_effect(cells: Sequence[Cell], table: SettingsTable) -> None:
    """A setting that no cell can take is a mistake, and must not pass in silence."""
    unused = [
        key
        for key, value in table.changes.items()
        if value not in (0, "logprobs") and not any(_takes(cell, table, key) for cell in cells)
    ]
    for_chat = [key for key in ("system", "template_kwargs") if getattr(table, key)]
    unused += [key for key in for_chat if key not in keys_held(cells)]
    if unused:
        names = ", ".join(dict.fromkeys(cell.benchmark.id for cell in cells))
        raise GlotgateError(f"The key `{unused[0]}` does not apply to {names}. Remove it.")
    known = (
        {key for cell in cells for key in cell.benchmark.default_options} if table.options else ()
    )
    for key in table.options:
        if key not in known:
            raise unknown("option", key, known or ["(there are none)"])


def _takes(cell: Cell, table: SettingsTable, key: str) -> bool:
    return cell.benchmark.takes(
        key, replace(cell.settings, answers=table.answers or cell.settings.answers)
    )


def _check_option(key: str, value: object, usual: object) -> None:
    fits = type(value) is type(usual) or (type(usual) is float and type(value) is int)
    if not fits and not (key == "encoder" and value is False):
        raise GlotgateError(f"The option `{key}` is {value!r}, but takes a value like {usual!r}.")
