"""A confidential record gives nothing away, and gates as a plain one does."""

import json
import random
import re
from dataclasses import asdict, replace

import pytest

from bench.synthetic import Synthetic, store
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.files import write_whole
from glotgate.golden.record import hash_output
from glotgate.golden.record_file import dumps, loads, opened, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.golden.sealing import key_of
from glotgate.hashing import fingerprint
from glotgate.report import results
from glotgate.tasks.base import Cell, Item, Settings, Variant
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.running import evaluate
from glotgate.verdict.cell import LEAKS
from glotgate.verdict.decision import RunFacts, decide
from tests.support.scripted import ScriptedModel, models_of
from tests.verdict.runs import decided, judge, policy_of

LABELS = ("benign", "malign")
TRUTH = random.Random(0).choices(range(2), k=200)
METRICS = ("macro_f1", "f1", "accuracy")


class Diagnoses(Synthetic, ChoiceBenchmark):
    """Its ids and inputs can be guessed, and its groups are its labels."""

    respond = ChoiceBenchmark.respond

    def __init__(self, metric, truth, positive):
        super().__init__("diagnoses")
        self.metrics = tuple(dict.fromkeys((metric, *METRICS)))
        self.truth, self.positive = truth, lambda cell: positive

    def items(self, files, cell):
        return [
            Item(f"case{at}", f"ward{at}", f"{at}?", (name,), f"{at}", LABELS, group=name)
            for at, name in enumerate(LABELS[label] for label in self.truth)
        ]


def chosen(wrong_in):
    return [label ^ (at % wrong_in == 0) for at, label in enumerate(TRUTH)]


def diagnosed(wrong_in=9, metric="macro_f1", truth=TRUTH, positive="malign", limit=None, **more):
    choices = chosen(wrong_in)
    model = ScriptedModel(choose=lambda request: choices[int(request.prompt.text[:-1])])
    variant = Variant("yor_Latn", "yor_Latn")
    cell = Cell(Diagnoses(metric, truth, positive), variant, Settings(**more))
    return evaluate(cell, DataFiles(), models_of(model), limit)


def unsealed(run):
    """As 88cbdec and 193d727 wrote it."""
    return replace(record_of(run, False), key=None)


def recovered(text):
    """How many choices and labels a reader gets right, who guesses where the file tells nothing."""
    hashes = set(re.findall("[0-9a-f]{12,16}", text))
    counts = {each["id"]: each["counts"] for each in (loads(text, "file").items if text else ())}
    choices = labels = by_counts = 0
    for at, (choice, label) in enumerate(zip(chosen(9), TRUTH, strict=True)):
        choices += choice == (hash_output(f"case{at}", 1) in hashes)
        labels += label == (fingerprint(f"{at}", LABELS[1:], LABELS, length=12) in hashes)
        by_counts += label == counts.get(f"case{at}", {"f1": [0, 0]})["f1"][1]
    return choices, labels, by_counts


def test_trying_each_choice_against_hashes_and_counts_does_no_better_than_chance(tmp_path):
    run = diagnosed()
    assert recovered(dumps(unsealed(run))) == (200, 200, 200)

    results.write_cell(tmp_path, record_of(run, False), run)
    [written] = tmp_path.rglob("*.jsonl")
    assert recovered(written.read_text()) == recovered("")
    assert max(recovered("")) < 115


def test_every_input_and_all_labels_but_one_do_not_open_it():
    run = diagnosed()
    stored = loads(dumps(record_of(run, False)), "golden")
    nearly = diagnosed(truth=[1 - TRUTH[0], *TRUTH[1:]])
    assert opened(stored, key_of(nearly.items)).items == []
    assert opened(stored, key_of(reversed(run.items))) == record_of(run, False)


def test_the_header_holds_no_label_no_option_and_no_hash_of_the_system_prompt():
    words = {"chat": True, "options": {"a": "benign"}, "template_kwargs": {"role": "malign"}}
    text = dumps(record_of(diagnosed(system="Be kind.", **words), False))
    assert not any(secret in text for secret in (*LABELS, fingerprint("Be kind."), "case", "ward"))


def test_the_same_model_gives_the_same_bytes_with_or_without_the_key():
    text = dumps(record_of(diagnosed(), False))
    assert dumps(loads(text, "golden")) == text
    run = diagnosed()
    nudged = [
        replace(each, counts={**each.counts, "log_loss": (each.counts["log_loss"][0] + 0.0035, 1)})
        for each in run.responses.each
    ]
    again = replace(run, responses=replace(run.responses, each=nudged))
    assert dumps(record_of(again, False, loads(text, "golden"))) == text
    assert dumps(record_of(again, False)) != text


@pytest.mark.parametrize("limit", [None, 80])
@pytest.mark.parametrize("metric", METRICS)
def test_the_paired_test_is_that_of_a_plain_golden(tmp_path, metric, limit):
    old, new = diagnosed(metric=metric), diagnosed(2, metric, limit=limit)
    plain, sealed = (judge(tmp_path, old, new, store_outputs=kept) for kept in (True, False))
    assert (sealed.verdict, sealed.checks, sealed.agreed) == ("fail", plain.checks, plain.agreed)
    told = json.dumps(asdict(sealed))
    assert not any(secret in told for secret in (*LABELS, "case", "ward"))
    named = [f"no.{int(loss.id.removeprefix('case')) + 1}" for loss in plain.losses]
    assert [loss.id for loss in sealed.losses] == ([] if metric == "f1" else named)


@pytest.mark.parametrize(
    ("change", "mismatch"),
    [
        ({"truth": TRUTH[:-1]}, "other data: its items are not those"),
        ({"positive": "benign"}, "another metric: f1 has changed"),
        ({"options": {"a": "benign"}}, "other settings: a has changed"),
        ({"system": "Be brief."}, "other prompts: system has changed"),
    ],
)
def test_a_change_voids_the_comparison_and_is_not_quoted(tmp_path, change, mismatch):
    usual = {"metric": "f1", "chat": True, "system": "Be kind.", "options": {"a": "malign"}}
    outcome = judge(tmp_path, diagnosed(**usual), diagnosed(**usual | change), store_outputs=False)
    assert outcome.verdict == "incomplete"
    assert [each[: len(mismatch)] for each in outcome.mismatches] == [mismatch]
    assert not any(label in json.dumps(asdict(outcome)) for label in LABELS)


def test_a_sealed_golden_gates_a_run_that_now_stores_outputs(tmp_path):
    golden, new = store(tmp_path, [diagnosed()], False), diagnosed(2)
    records = RecordSet.of([record_of(new, True)])
    assert decide(records, golden, policy_of(), RunFacts(runs={new.cell.id: new})).verdict == "fail"


@pytest.mark.parametrize(("wrong_in", "verdict"), [(9, "pass"), (2, "fail")])
def test_an_unsealed_golden_still_gates_and_is_said_to_leak(tmp_path, wrong_in, verdict):
    old, new = diagnosed(metric="f1"), diagnosed(wrong_in, "f1")
    assert LEAKS not in decided(tmp_path, [old], [new], store_outputs=False).cells[0].warnings
    write_whole(record_path(tmp_path, old.cell.id), dumps(unsealed(old)))
    records = RecordSet.of([record_of(new, False)])
    [cell] = decide(records, RecordSet.open(tmp_path), policy_of(), RunFacts()).cells
    assert (cell.verdict, LEAKS in cell.warnings) == (verdict, True)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [(lambda t: t[:-9], "cut short"), (lambda t: t.replace('ed":"', 'ed":"AAAA'), "edited")],
)
def test_a_damaged_seal_is_an_error(spoil, message):
    with pytest.raises(GlotgateError, match=message):
        loads(spoil(dumps(record_of(diagnosed(), False))), "golden")
