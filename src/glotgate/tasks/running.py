"""From a cell to its questions, and from those to the model's responses."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

from glotgate.data.missing import read_each
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.models.interface import Models, Prompt, Shot
from glotgate.tasks.base import Cell, CellRun, Item, Question, Responses, Settings
from glotgate.tasks.choice import with_decoding
from glotgate.tasks.likelihood import likelihoods_alone, with_likelihood_counts
from glotgate.tasks.selection import ShotPool, limited
from glotgate.tasks.wrong_script import marked, script_warning, sound_first

NO_DRAFTS: Mapping[str, str] = MappingProxyType({})


class _Material(NamedTuple):
    items: list[Item]
    examples: list[Item]
    # As this cell alone read them.
    files: DataFiles


def evaluate(
    cell: Cell,
    files: DataFiles,
    models: Models,
    limit: int | None = None,
    drafts: Mapping[str, str] = NO_DRAFTS,
    *,
    only_likelihood: bool = False,
) -> CellRun:
    """Run one cell. `drafts` holds the golden's outputs, by item id."""
    if cell.settings.answers == "generated":
        cell = replace(cell, settings=with_decoding(cell.settings))
    material = _material(cell, files)
    questions = _questions(cell, material, limit, drafts)
    respond = likelihoods_alone if only_likelihood else cell.benchmark.respond
    responses = with_likelihood_counts(cell, questions, respond(cell, questions, models))
    return CellRun(
        cell=cell,
        model=models.candidate.info,
        questions=questions,
        responses=responses,
        total_items=len(material.items),
        revisions=material.files.revisions,
        warnings=_warnings(cell, material, responses),
        all_items=material.items,
        left_out=material.files.odd_rows.fingerprints,
    )


def questions_of(
    cell: Cell, files: DataFiles, limit: int | None = None, drafts: Mapping[str, str] = NO_DRAFTS
) -> list[Question]:
    """What `evaluate` would ask. It reads, and so downloads, every file that the cell needs."""
    return _questions(cell, _material(cell, files), limit, drafts)


def _material(cell: Cell, files: DataFiles) -> _Material:
    def read(own: DataFiles) -> _Material:
        items, examples = read_each(lambda part: marked(cell, part(cell, own)), (_items, _examples))
        return _Material(items, sound_first(examples), own)

    return files.for_cell(cell.id, cell.benchmark.dataset, read)


def _examples(cell: Cell, files: DataFiles) -> list[Item]:
    return cell.benchmark.examples(files, cell) if cell.settings.shots else []


def _items(cell: Cell, files: DataFiles) -> list[Item]:
    items = cell.benchmark.items(files, cell)
    if not items:
        raise GlotgateError(f"{cell.id} has no items. Check its data files.")
    commonest, count = Counter(item.id for item in items).most_common(1)[0]
    if count > 1:
        raise GlotgateError(
            f"{cell.id} has {count} items with the id {commonest!r}. "
            "Remove the repeated rows, or give each its own id."
        )
    return limited(items, cell.settings.limit)


def _questions(
    cell: Cell, material: _Material, limit: int | None, drafts: Mapping[str, str]
) -> list[Question]:
    settings, items = cell.settings, limited(material.items, limit)
    pool = ShotPool(material.examples, settings.shots)
    try:
        prompts = [_prompt(item, pool.shots_for(item), settings) for item in items]
    except GlotgateError as error:
        raise GlotgateError(f"{cell.id}: {error}") from error
    return [
        Question(item, prompt, drafts.get(item.id))
        for item, prompt in zip(items, prompts, strict=True)
    ]


def _prompt(item: Item, shots: tuple[Shot, ...], settings: Settings) -> Prompt:
    if not settings.chat:
        return Prompt(item.prompt, shots)
    values = tuple(sorted(settings.template_kwargs.items()))
    return Prompt(item.prompt, shots, True, settings.system, item.history, values)


def _warnings(cell: Cell, material: _Material, responses: Responses) -> tuple[str, ...]:
    odd_rows, scripts = material.files.odd_rows.warning, script_warning(cell, material.items)
    warnings = list(filter(None, (cell.benchmark.warning, odd_rows, scripts)))
    if recorded := material.files.recorded.get(cell.id):
        warnings += [
            f"The golden's commit of {repo} is not in the cache, so {commit} was read instead. "
            "Its items must still match the golden's."
            for repo, commit in material.files.revisions.items()
            if recorded.revisions.get(repo, commit) != commit
        ]
    if shortened := sum(response.shots_dropped > 0 for response in responses.each):
        warnings.append(f"Shots were dropped from {shortened} prompts to fit the model's window.")
    return tuple(warnings)
