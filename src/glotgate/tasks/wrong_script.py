"""Published rows that are not in their language's script, such as romanised Odia."""

import re
from collections.abc import Sequence
from dataclasses import replace

from glotgate.data.scripts import in_another_script
from glotgate.tasks.base import Cell, Item

# Hashtags, handles, addresses and markup, which translators rightly leave as they are.
_IN_NO_LANGUAGE = re.compile(r"(?:[#@]|https?://)[!-~]+|<[ -;=?-~]*>")


def with_wrong_scripts_marked(cell: Cell, items: Sequence[Item]) -> list[Item]:
    """A user's own rows are in whatever script the user chose."""
    if not cell.benchmark.dataset.repo:
        return list(items)
    return [replace(item, wrong_script=True) if _is_wrong(cell, item) else item for item in items]


def own_script_first(examples: Sequence[Item]) -> list[Item]:
    """The others come last, and in no group, so that they are shots only for want of any better.

    Where none is sound, the shots were taken from another language on purpose.
    """
    sound = [each for each in examples if not each.wrong_script]
    if not sound:
        return list(examples)
    return [*sound, *(replace(each, group=None) for each in examples if each.wrong_script)]


def script_warning(cell: Cell, items: Sequence[Item]) -> str | None:
    wrong = [item.id for item in items if item.wrong_script]
    if not wrong:
        return None
    return (
        f"{len(wrong)} of {len(items)} published items, such as {wrong[0]}, have no letter of the "
        f"script of {cell.variant.language}. They are scored as published."
    )


def _is_wrong(cell: Cell, item: Item) -> bool:
    variant = cell.variant
    texts = [item.source] if variant.source_language in (None, variant.language) else []
    texts += item.references if variant.output_language == variant.language else ()
    return in_another_script([_IN_NO_LANGUAGE.sub("", text) for text in texts], variant.language)
