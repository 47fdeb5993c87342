import json
from dataclasses import replace
from functools import cache

import pytest

from bench.synthetic import cell_of
from glotgate.errors import GlotgateError
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.waivers import Waiver, add_waiver, basis_of, drops_in, read_waivers
from tests.verdict.runs import REFERENCES, policy_of, quiz, translation

OTHER = cell_of("quiz", "swh_Latn")


@cache
def recorded(empty, lost, model):
    """Swahili has a translation, of which some outputs may be empty, and a quiz."""
    outputs = [""] * empty + REFERENCES[empty:]
    runs = [translation(outputs, model=model), quiz(cell=OTHER, lost=lost, model=model)]
    return [record_of(run, True) for run in runs]


def gated(empty=0, lost=0, model="next", waivers=(), toml="", golden="approved", edit=None):
    def records(*case):
        translated, quizzed = recorded(*case)
        first, *rest = translated.items
        return RecordSet.of([replace(translated, items=[first | (edit or {}), *rest]), quizzed])

    policy = replace(policy_of(toml), waivers=waivers)
    new, old = records(empty, lost, model), records(0, 0, golden)
    return decide(new, old, policy, RunFacts(release=True))


def waiver_for(outcome):
    cell, model = outcome.cells[0], outcome.model
    fields = {"bounds": {cell.id: drops_in(cell)}, "basis": {cell.id: cell.basis}}
    return [Waiver(reason="Known", model=model.name, identity=model.identity, **fields)]


def test_it_covers_the_score_the_hard_limit_the_symptoms_and_the_pool():
    refused = gated(empty=16, toml="max_drop = 3")
    failed = {c.kind for c in [*refused.cells[0].checks, *refused.checks] if c.verdict == "fail"}
    assert failed == {"cell", "max_drop", "health", "language"}
    for empty in (16, 15):
        waived = gated(empty=empty, waivers=waiver_for(refused), toml="max_drop = 3")
        assert (waived.verdict, waived.cells[0].waiver) == ("pass", "Known")


@pytest.mark.parametrize(
    ("changes", "warning"),
    [
        ({"empty": 17}, "The waiver is void: chrf is worse by"),
        ({"model": "later"}, "The waiver for next is void"),
        ({"golden": "another"}, "written for other items or another golden"),
        ({"edit": {"data": "another"}}, "written for other items or another golden"),
        ({"lost": 30}, ""),
        ({"toml": "benchmark.mt.floor = 90"}, ""),
    ],
    ids=[
        "a larger drop",
        "another model",
        "another golden",
        "other items",
        "another cell",
        "a floor",
    ],
)
def test_what_it_does_not_cover(changes, warning):
    outcome = gated(**{"empty": 16} | changes, waivers=waiver_for(gated(empty=16)))
    assert outcome.verdict == "fail"
    assert warning in " ".join(outcome.cells[0].warnings)


def test_an_earlier_releases_waiver_opens_covers_nothing_and_says_how_to_renew_it(tmp_path):
    [waiver] = waiver_for(gated(16))
    stored = waiver.model_dump(include={"reason", "model", "identity", "bounds"})
    (tmp_path / "waivers.json").write_text(json.dumps({"format": 1, "waivers": [stored]}))
    outcome = gated(16, waivers=read_waivers(tmp_path))
    assert outcome.verdict == "fail"
    renewal = f"glotgate accept --cells {outcome.cells[0].id} --reason Known"
    assert renewal in " ".join(outcome.cells[0].warnings)
    add_waiver(tmp_path, *waiver_for(outcome))
    assert read_waivers(tmp_path) == (waiver,)


@pytest.mark.parametrize(
    ("identity", "stored", "same"),
    [({"weights": "a"}, True, True), ({}, True, False), ({"weights": "a"}, False, False)],
    ids=["known weights", "an unnamed server", "confidential"],
)
def test_a_golden_with_other_answers_is_the_same_only_by_its_weights(identity, stored, same):
    def basis(right):
        run = quiz(10, right)
        return basis_of(
            record_of(replace(run, model=replace(run.model, identity=identity)), stored)
        )

    assert basis(6) == basis(6)
    assert (basis(6) == basis(7)) == same


def test_a_later_waiver_replaces_only_the_same_models(tmp_path):
    [first], [other], [again] = map(waiver_for, (gated(16), gated(16, model="b"), gated(20)))
    for waiver in (first, other, again):
        add_waiver(tmp_path, waiver)
    assert read_waivers(tmp_path) == (other, again)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Known"', '" "', "reason"),
        ('"bounds"', '"bonds"', "Did you mean bounds"),
        ("[", "", "JSON"),
    ],
)
def test_a_damaged_file_is_a_clear_error(tmp_path, old, new, message):
    path = add_waiver(tmp_path, *waiver_for(gated(16)))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(GlotgateError, match=message):
        read_waivers(tmp_path)


def test_a_file_in_another_encoding_is_a_clear_error(tmp_path):
    (tmp_path / "waivers.json").write_text('{"waivers": []}', encoding="utf-16")
    with pytest.raises(GlotgateError, match=r"Cannot read .*waivers\.json"):
        read_waivers(tmp_path)
