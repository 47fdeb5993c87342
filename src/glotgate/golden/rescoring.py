"""Scoring a golden's stored outputs again, by the code that has just scored the candidate's."""

from copy import deepcopy
from dataclasses import replace

from glotgate.golden.record import CellRecord, ItemRecord, rate_of_symptom
from glotgate.golden.record_file import opened
from glotgate.golden.recorder import rounded
from glotgate.golden.sealing import key_of
from glotgate.golden.symptoms import CUT_OFF, Reply, SymptomFinder
from glotgate.models.interface import Decoding
from glotgate.models.stopping import read_answer
from glotgate.tasks.base import CellRun


def rescored(old: CellRecord, new: CellRecord, run: CellRun | None) -> CellRecord:
    """`old` on the terms of `new`: opened if it is sealed, or with its outputs counted again."""
    if old.sealed:
        return opened(old, new.key or (key_of(run.items) if run else None))
    items = {item.id: item for item in run.items} if run else {}
    if run is None or len(old.drafts) < len(old.items) or not old.drafts.keys() <= items.keys():
        return old
    outputs = {id_: read_answer("", text, Decoding()).answer for id_, text in old.drafts.items()}
    unchanged = outputs == old.drafts
    recounters = {
        name: recounter
        for name, signature in new.header.signatures.items()
        # A user's own function may have been edited, with no change to its version.
        if not unchanged or "|python:" in signature or not old.header.counts_like(new.header, name)
        if (recounter := run.cell.benchmark.recounter(run.cell, name))
    }
    symptoms = [name for name in new.header.health if name != CUT_OFF or name in old.header.health]
    examine = bool(symptoms) and (not unchanged or symptoms != shared_symptoms(old, new))
    if not recounters and not examine:
        return old

    records: list[ItemRecord] = deepcopy(list(old.items))
    finder, replies = SymptomFinder(run) if examine else None, []
    for record in records:
        item, output = items[record["id"]], outputs[record["id"]]
        record["output"] = output
        for name, recounter in recounters.items():
            record["counts"][name] = rounded(name, recounter.count(item, output))
        replies.append(Reply(item, output, CUT_OFF in record.get("symptoms", ())))
    signatures = {name: each.signature for name, each in recounters.items()}
    old = old.recounted(records, signatures | (finder.note_all(records, replies) if finder else {}))
    if not finder:
        return old
    health = {name: rate_of_symptom(records, name) for name in symptoms}
    header = replace(old.header, health=health, symptom_signatures=finder.signatures)
    return CellRecord(header, records)


def shared_symptoms(old: CellRecord, new: CellRecord) -> list[str]:
    """Those that both runs looked for in the same way."""
    was, now = old.header.symptom_signatures, new.header.symptom_signatures
    return [
        name
        for name in new.header.health
        if name in old.header.health and was.get(name) == now.get(name)
    ]
