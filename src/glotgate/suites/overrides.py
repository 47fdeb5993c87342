"""Changing a cell's settings, where its benchmark can take the change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from glotgate.data.languages import resolve
from glotgate.errors import GlotgateError, unknown
from glotgate.suites.suite_table import SettingsTable, SystemPrompt
from glotgate.tasks.base import Cell

# In a table of system prompts by language, this stands for the rest.
_OTHER_LANGUAGES = "default"
_CHAT_KEYS = ("system", "template_kwargs")
_Table = TypeVar("_Table", bound=SettingsTable)


def overridden(cell: Cell, table: SettingsTable) -> Cell:
    changes = {key: value for key, value in table.changes.items() if _takes(cell, table, key)}
    cell = replace(cell, chosen=cell.chosen.union(changes))
    if _takes(cell, table, "chat"):
        changes |= _chat_changes(cell, table)
    usual = cell.benchmark.default_options
    if options := {key: value for key, value in table.options.items() if key in usual}:
        for key, value in options.items():
            _check_option(key, value, usual[key])
        changes["options"] = {**cell.settings.options, **options}
    return replace(cell, settings=replace(cell.settings, **changes))


def by_language(table: _Table, cells: Sequence[Cell]) -> _Table:
    """With codes for the languages that `system` names. Each must be that of some cell."""
    if not isinstance(table.system, dict):
        return table
    present = [cell.variant.language for cell in cells]
    prompts: dict[str, SystemPrompt] = {}
    for name, prompt in table.system.items():
        try:
            code = name if name == _OTHER_LANGUAGES else resolve(name, present)
        except GlotgateError as error:
            raise GlotgateError(f"In `system`: {error}") from error
        if code in prompts:
            raise GlotgateError(f"`system` names {code} twice. Keep one.")
        prompts[code] = prompt
    return table.model_copy(update={"system": prompts})


def chat_keys_held(cells: Sequence[Cell]) -> list[str]:
    return [key for key in _CHAT_KEYS if any(getattr(cell.settings, key) for cell in cells)]


def require_effect(cells: Sequence[Cell], table: SettingsTable) -> None:
    """A setting that no cell can take is a mistake, and must not pass in silence."""
    unused = [
        key
        for key, value in table.changes.items()
        if value not in (0, "logprobs") and not any(_takes(cell, table, key) for cell in cells)
    ]
    held = chat_keys_held(cells)
    unused += [key for key in _CHAT_KEYS if getattr(table, key) and key not in held]
    if unused:
        names = ", ".join(dict.fromkeys(cell.benchmark.id for cell in cells))
        raise GlotgateError(f"The key `{unused[0]}` does not apply to {names}. Remove it.")
    for key in table.options:
        known = {each for cell in cells for each in cell.benchmark.default_options}
        if key not in known:
            raise unknown("option", key, known or ["(there are none)"])


def _chat_changes(cell: Cell, table: SettingsTable) -> dict[str, Any]:
    """What only a chat can use implies one. Decoding follows the mode, unless it was chosen."""
    system, values, chat = cell.settings.system, cell.settings.template_kwargs, table.chat
    if chat is False:
        system, values = None, {}
    if "chat" not in cell.chosen and (table.system or table.template_kwargs):
        chat = True
    given = table.system
    if isinstance(given, Mapping):
        given = given.get(cell.variant.language, given.get(_OTHER_LANGUAGES))
    if given is not None:
        system = None if given is False else given
    changes = {"system": system, "template_kwargs": {**values, **table.template_kwargs}}
    if chat is not None:
        usual = cell.benchmark.defaults_for(chat=chat)
        following = {"chat", "stop", "max_new_tokens"} - cell.chosen
        changes |= {key: getattr(usual, key) for key in following}
    return changes


def _takes(cell: Cell, table: SettingsTable, key: str) -> bool:
    settings = replace(cell.settings, answers=table.answers) if table.answers else cell.settings
    return cell.benchmark.takes(key, settings)


def _check_option(key: str, value: object, usual: object) -> None:
    fits = type(value) is type(usual) or (type(usual) is float and type(value) is int)
    if not fits and not (key == "encoder" and value is False):
        raise GlotgateError(f"The option `{key}` is {value!r}, but takes a value like {usual!r}.")
