"""Whether a cell is asked as a chat, where neither its suite nor the options say."""

from glotgate.models.interface import ModelInfo
from glotgate.suites.overrides import overridden
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Cell


def settled(cell: Cell, recorded: bool | None, model: ModelInfo) -> Cell:
    """`recorded` is whether the golden was asked as a chat, and None if there is no golden."""
    if "chat" in cell.chosen or cell.settings.chat or recorded is False:
        return cell
    as_chat = overridden(cell, SettingsTable(chat=True))
    can_continue, can_chat = (
        each.benchmark.needs(each.settings) <= model.capabilities for each in (cell, as_chat)
    )
    is_continuation = cell.benchmark.continues_text and cell.settings.answers == "logprobs"
    suits_chat = model.tuned_for_chat and not is_continuation
    # Some servers answer in only one of the two ways.
    chat = suits_chat if can_continue == can_chat else can_chat
    return as_chat if recorded or chat else cell
