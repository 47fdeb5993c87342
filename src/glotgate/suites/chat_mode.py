"""Whether a cell is asked as a chat, where neither its suite nor the options say."""

from glotgate.models.interface import ModelInfo
from glotgate.suites.overrides import overridden
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Cell


def settled(cell: Cell, recorded: bool | None, model: ModelInfo) -> Cell:
    """`recorded` is whether the golden was asked as a chat, and None if there is no golden."""
    if cell.chat_is_chosen or cell.settings.chat:
        return cell
    chat = model.tuned_for_chat if recorded is None else recorded
    return overridden(cell, SettingsTable(chat=True)) if chat else cell
