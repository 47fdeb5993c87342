"""From a cell to its questions, and from those to the model's responses."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from glotgate.data.missing import read_each
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, quoted
from glotgate.models.interface import Decoding, Models, Prompt, Shot
from glotgate.models.stopping import read_answer
from glotgate.tasks.base import Cell, CellRun, Item, Question, Responses, Settings
from glotgate.tasks.choice import with_decoding
from glotgate.tasks.likelihood import likelihoods_alone, with_likelihood_counts
from glotgate.tasks.selection import ShotPool, limited
from glotgate.tasks.wrong_script import own_script_first, script_warning, with_wrong_scripts_marked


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
    drafts: Mapping[str, str] | None = None,
    *,
    recorded: Collection[str] = (),
    only_likelihood: bool = False,
) -> CellRun:
    """Run one cell. `drafts` holds the golden's outputs by item id, and `recorded` its ids."""
    if cell.settings.answers == "generated":
        cell = replace(cell, settings=with_decoding(cell.settings))
    material = _material(cell, files, recorded)
    questions = _questions(cell, material, limited(material.items, limit, recorded), drafts or {})
    respond = likelihoods_alone if only_likelihood else cell.benchmark.respond
    responses = with_likelihood_counts(cell, questions, respond(cell, questions, models))
    return CellRun(
        cell=cell.benchmark.as_run(cell),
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
    cell: Cell, files: DataFiles, limit: int | None = None, *, recorded: Collection[str] = ()
) -> list[Question]:
    """What `evaluate` would ask. It reads, and so downloads, every file that the cell needs."""
    material = _material(cell, files, recorded)
    return _questions(cell, material, limited(material.items, limit, recorded), {})


def items_of(cell: Cell, files: DataFiles) -> list[Item]:
    """All the cell's items, as a run of it has them."""
    return _material(replace(cell, settings=replace(cell.settings, shots=0)), files, ()).items


def _material(cell: Cell, files: DataFiles, recorded: Collection[str]) -> _Material:
    def read(own: DataFiles) -> _Material:
        items, examples = read_each(lambda part: part(cell, own), (_items, _examples))
        items = _with_samples(cell, limited(items, cell.settings.limit, recorded))
        return _Material(_prepared(cell, items), own_script_first(_prepared(cell, examples)), own)

    return files.for_cell(cell.id, cell.benchmark.dataset, read)


def _with_samples(cell: Cell, items: list[Item]) -> list[Item]:
    """Each has its own id, and so its own seed, and stays in its prompt's cluster."""
    if cell.settings.samples > 1 and not cell.settings.temperature:
        raise GlotgateError(
            f"{cell.id}: `samples` would all be alike. Set a `temperature` above 0."
        )
    endings = ["", *(f"~{number}" for number in range(2, cell.settings.samples + 1))]
    return [
        replace(item, id=item.id + each) if each else item for item in items for each in endings
    ]


def _prepared(cell: Cell, items: list[Item]) -> list[Item]:
    read = list(map(_past_thinking, items)) if cell.benchmark.writes_text else items
    return with_wrong_scripts_marked(cell, read)


def _past_thinking(item: Item) -> Item:
    """A reference is read as an output is, or the very same answer would score nothing."""
    answers = tuple(read_answer("", text, Decoding()).answer or text for text in item.references)
    return item if answers == item.references else replace(item, references=answers)


def _examples(cell: Cell, files: DataFiles) -> list[Item]:
    return cell.benchmark.examples(files, cell) if cell.settings.shots else []


def _items(cell: Cell, files: DataFiles) -> list[Item]:
    items = cell.benchmark.items(files, cell)
    if not items:
        raise GlotgateError(f"{cell.id} has no items. Check its data files.")
    commonest, count = Counter(item.id for item in items).most_common(1)[0]
    if count > 1:
        raise GlotgateError(
            f"{cell.id} has {count} items with the id {quoted(commonest, 80)}. "
            "Remove the repeated rows, or give each its own id."
        )
    return items


def _questions(
    cell: Cell, material: _Material, items: list[Item], drafts: Mapping[str, str]
) -> list[Question]:
    settings = cell.settings
    pool = ShotPool(material.examples, 0 if cell.benchmark.picks_own_shots else settings.shots)
    try:
        return [
            Question(item, _prompt(item, pool.shots_for(item), settings), drafts.get(item.id))
            for item in items
        ]
    except GlotgateError as error:
        raise GlotgateError(f"{cell.id}: {error}") from error


def _prompt(item: Item, shots: tuple[Shot, ...], settings: Settings) -> Prompt:
    if not settings.chat:
        return Prompt(item.prompt, shots)
    values = tuple(sorted(settings.template_kwargs.items()))
    return Prompt(
        item.prompt, shots, True, settings.system, item.history, values, item.tools, item.tool_turns
    )


def _warnings(cell: Cell, material: _Material, responses: Responses) -> tuple[str, ...]:
    odd_rows, scripts = material.files.odd_rows.warning, script_warning(cell, material.items)
    warnings = list(filter(None, (cell.benchmark.warning, odd_rows, scripts)))
    warnings += dict.fromkeys(each for item in material.items for each in item.warnings)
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
