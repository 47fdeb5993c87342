"""How a cell is asked, where neither its suite nor the options say."""

from glotgate.models.interface import ModelInfo
from glotgate.suites.overrides import overridden
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.base import Cell


def settled(cell: Cell, recorded: bool | None, model: ModelInfo) -> Cell:
    """`recorded` is whether the golden was asked as a chat, and None if there is no golden.

    Some servers cannot score choices in a chat, or at all. They are asked in a way that they can
    answer, as far as the user has left that open.
    """
    if "chat" in cell.chosen or cell.settings.chat:
        modes = [cell.settings.chat]
    elif recorded is not None:
        modes = [recorded]
    else:
        modes = [model.tuned_for_chat, not model.tuned_for_chat]
    forms = [_in_mode(cell, chat=chat) for chat in modes]
    if cell.benchmark.continues_text and cell.settings.answers == "logprobs":
        forms.sort(key=lambda form: form.settings.chat)
    if "answers" not in cell.chosen:
        generated = SettingsTable(answers="generated")
        forms += [overridden(_in_mode(cell, chat=chat), generated) for chat in modes]
    able = (form for form in forms if form.benchmark.needs(form.settings) <= model.capabilities)
    return next(able, forms[0])


def _in_mode(cell: Cell, *, chat: bool) -> Cell:
    return cell if chat == cell.settings.chat else overridden(cell, SettingsTable(chat=chat))
