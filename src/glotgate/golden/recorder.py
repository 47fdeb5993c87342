"""Turning a cell's run into its record."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, Literal

from glotgate.errors import GlotgateError
from glotgate.golden.model import ModelSummary
from glotgate.golden.pieces import read_pieces, spell_pieces
from glotgate.golden.record import (
    DECIMALS,
    CellRecord,
    Header,
    ItemRecord,
    hash_output,
    rate_of_symptom,
    score_of,
    share_of_commonest,
)
from glotgate.golden.record_file import opened
from glotgate.golden.sealing import key_of
from glotgate.golden.symptoms import Reply, SymptomFinder
from glotgate.hashing import fingerprint
from glotgate.models.interface import Likelihood, Prompt, Shot
from glotgate.models.layout import as_messages
from glotgate.tasks.base import Cell, CellRun, Question, Response
from glotgate.tasks.judged import JUDGE_OPTIONS
from glotgate.tasks.likelihood import BITS_PER_BYTE, LOG_RANK, scored_text
from glotgate.tasks.replies import SOUND_REPLIES

# Counts in bits are rounded to these decimals, so that a golden's diff stays quiet.
_COARSE = {BITS_PER_BYTE: 1, LOG_RANK: 1, "log_loss": 2}
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def record_of(run: CellRun, store_outputs: bool, old: CellRecord | None = None) -> CellRecord:
    """`old` is the golden's record. Its rounding is kept where the same model gives it again."""
    cell, signatures = run.cell, run.responses.signatures
    pairs = list(zip(run.questions, run.responses.each, strict=True))
    items = [
        _item_of(question, response, signatures, store_outputs) for question, response in pairs
    ]
    if not items or len({item["id"] for item in items}) < len(items):
        raise GlotgateError(f"{cell.id} has no items, or two with the same id. Check its data.")
    key = None if store_outputs else key_of(run.items)
    if key:
        numbers = {item.id: number for number, item in enumerate(run.items, start=1)}
        for item in items:
            item["number"] = numbers[item["id"]]
    if old and old.header.model.identity == run.model.identity:
        _keep_rounding(items, run.responses.each, opened(old, key))
    finder = None
    if all(reply.output is not None and not asked.item.choices for asked, reply in pairs):
        finder = SymptomFinder(run)
        replies = [Reply(asked.item, each.output or "", each.cut_off) for asked, each in pairs]
        signatures = {**signatures, **finder.note_all(items, replies)}
    header = Header(
        id=cell.id,
        benchmark=cell.benchmark.id,
        variant=cell.variant.name,
        language=cell.variant.language,
        source_language=cell.variant.source_language,
        output_language=cell.variant.output_language,
        corpus=cell.benchmark.corpus or cell.benchmark.id,
        n=len(items),
        total_items=run.total_items,
        clusters=len({item["cluster"] for item in items}),
        primary=next(iter(signatures)),
        scores={name: score_of(cell.id, items, name) for name in signatures},
        signatures=dict(signatures),
        chance=None if run.responses.chance is None else round(run.responses.chance, DECIMALS),
        advisory=cell.benchmark.advisory,
        health={name: rate_of_symptom(items, name) for name in finder.symptoms} if finder else {},
        settings=_plain_settings(cell),
        model=ModelSummary(name=run.model.name, identity=dict(sorted(run.model.identity.items()))),
        revisions=dict(sorted(run.revisions.items())),
        store_outputs=store_outputs,
        same_answer=_same_answer(pairs),
        symptom_signatures=finder.signatures if finder else {},
        likelihood=_likelihood_state(run),
        left_out=list(run.left_out),
        also_gated=list(run.responses.also_gated),
        unreduced=list(run.responses.unreduced),
    )
    return CellRecord(header, items, key)


def rounded(metric: str, counts: Sequence[float], *, exact: bool = False) -> list[float]:
    """Another tool's counts are `exact`, so that they give that tool's own score."""
    if set(map(type, counts)) == {int}:
        return list(counts)
    decimals = DECIMALS if exact else _COARSE.get(metric, DECIMALS)
    values = (count if type(count) is int else round(float(count), decimals) for count in counts)
    return [int(value) if value % 1 == 0 else value for value in values]


def _item_of(
    question: Question, response: Response, signatures: Mapping[str, str], store_outputs: bool
) -> ItemRecord:
    item = question.item
    record: ItemRecord = {
        "id": item.id,
        "cluster": item.cluster,
        "data": item.digest or fingerprint(item.source, item.references, item.choices, length=12),
        "prompt": _hash_prompt(question.prompt),
        "counts": {
            name: rounded(name, response.counts[name], exact="|by:" in signature)
            for name, signature in signatures.items()
            if name != SOUND_REPLIES
        },
    }
    if item.shared_sentence:
        record["sentence"] = fingerprint(" ".join(item.shared_sentence.split()), length=12)
    # A server can send half of a surrogate pair, which UTF-8 cannot hold.
    text = response.output and _LONE_SURROGATE.sub("\ufffd", response.output)
    output = response.choice if text is None else text
    if output is not None and store_outputs:
        record["output"] = output
    elif output is not None:
        record["output_hash"] = hash_output(item.id, output)
    if response.likelihood and store_outputs:
        record["pieces"] = _pieces(response.likelihood, whole=response.sampled is not None)
    if response.sampled is not None and store_outputs:
        record["sampled"] = response.sampled
    return record


def _pieces(likelihood: Likelihood, *, whole: bool) -> str:
    """Unless kept `whole`, to half a bit, which is enough to show where a sentence lost."""
    bits = [each if whole else round(2 * each) / 2 for each in likelihood.bits]
    return spell_pieces(zip(likelihood.lengths, bits, strict=True))


def _keep_rounding(
    items: Sequence[ItemRecord], responses: Sequence[Response], old: CellRecord
) -> None:
    """Other batches move the last digits, which could tip a count over a rounding boundary."""
    recorded = {item["id"]: item for item in old.items}
    for item, response in zip(items, responses, strict=True):
        was = recorded.get(item["id"])
        coarse = _COARSE.keys() & item["counts"].keys()
        if not was or was["data"] != item["data"] or not coarse <= was["counts"].keys():
            continue
        if was.get("sampled") == item.get("sampled") and all(
            abs(now - then) <= 0.6 * 10 ** -_COARSE[name]
            for name in coarse
            for now, then in zip(response.counts[name], was["counts"][name], strict=True)
        ):
            item["counts"].update((name, was["counts"][name]) for name in coarse)
            if "pieces" in item and "pieces" in was:
                item["pieces"] = spell_pieces(read_pieces(was["pieces"]))


def _same_answer(pairs: Sequence[tuple[Question, Response]]) -> float | None:
    if all(reply.output is None and reply.choice is None for _, reply in pairs):
        return None
    return share_of_commonest(
        [
            reply.choice if asked.item.choices else (reply.output or "").strip()
            for asked, reply in pairs
        ]
    )


def _likelihood_state(run: CellRun) -> Literal["scored", "unavailable"] | None:
    if BITS_PER_BYTE in run.responses.signatures:
        return "scored"
    has_text = any(scored_text(question.item) for question in run.questions)
    benchmark = run.cell.benchmark
    return (
        "unavailable" if benchmark.writes_text and has_text and not benchmark.is_assistant else None
    )


def _hash_prompt(prompt: Prompt) -> str:
    history: list[object] = [(turn.role, turn.content) for turn in prompt.history]
    history += [prompt.tools, as_messages(prompt)] if prompt.tools else []
    return fingerprint(prompt.text, _hash_shots(prompt.shots), *history, length=12)


@lru_cache(maxsize=16)
def _hash_shots(shots: tuple[Shot, ...]) -> str:
    return fingerprint([(shot.question, shot.answer) for shot in shots])


def _plain_settings(cell: Cell) -> dict[str, Any]:
    """As JSON holds them. An option that names a file keeps the name and not the machine's path."""
    settings = cell.settings
    options = {
        key: PurePath(value).name if isinstance(value, str) and Path(value).is_absolute() else value
        for key, value in sorted(settings.options.items())
        # A judge that compares with the golden has no part in making it.
        if not (cell.benchmark.takes_judge and key in JUDGE_OPTIONS)
    }
    plain = {**vars(settings), "stop": list(settings.stop), "options": options}
    # Records of the first release lack these keys, so they are written only when set.
    del plain["system"], plain["template_kwargs"]
    if settings.samples == 1:
        del plain["samples"]
    if settings.chat and settings.system is not None:
        # It may be confidential, and a golden is committed.
        plain["system"] = fingerprint(settings.system)
    if settings.chat and settings.template_kwargs:
        plain["template_kwargs"] = dict(sorted(settings.template_kwargs.items()))
    return plain
