"""A golden with no outputs, whose counts an older version of its metric made."""

from dataclasses import replace

import pytest

from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.verdict.decision import RunFacts, decide
from tests.verdict.runs import REFERENCES, plain_text, policy_of, translation, with_bits


def gated(old, new, signature="{}|v:1"):
    def signed(run, form):
        record = record_of(run, store_outputs=False)
        name = record.header.primary
        signatures = record.header.signatures | {name: form.format(name)}
        return replace(record, header=replace(record.header, signatures=signatures))

    records = (
        RecordSet.of([each]) for each in (signed(new, "{}|preamble:1|v:2"), signed(old, signature))
    )
    [cell] = decide(*records, policy_of(), RunFacts()).cells
    return cell.verdict, [check.kind for check in cell.checks if check.blocks]


def shortened(words, metrics):
    return translation([" ".join(text.split()[:words]) for text in REFERENCES], metrics=metrics)


@pytest.mark.parametrize("metrics", [("chrf",), ("levenshtein", "cer")])
def test_it_fails_a_ruined_score_and_approves_nothing(metrics):
    old = translation(metrics=metrics)
    assert gated(old, old) == gated(old, shortened(7, metrics)) == ("incomplete", [])
    verdict, blocking = gated(old, shortened(3, metrics))
    assert (verdict, blocking[0]) == ("fail", "cell")
    assert gated(old, shortened(3, metrics), "{}|case:folded|v:1") == ("incomplete", [])


def test_the_same_outputs_never_fail_however_they_were_counted():
    new = shortened(3, ["chrf"])
    pairs = zip(new.responses.each, translation(metrics=["chrf"]).responses.each, strict=True)
    flattered = [replace(each, counts=best.counts) for each, best in pairs]
    old = replace(new, responses=replace(new.responses, each=flattered))
    assert gated(old, new) == ("incomplete", [])


def test_its_likelihoods_and_symptoms_are_gated_in_full():
    old = with_bits(translation())
    assert gated(old, with_bits(translation(), 1.4)) == ("fail", ["likelihood"])
    assert gated(translation(), translation([""] * 16 + REFERENCES[16:])) == ("fail", ["health"])


def test_bits_of_an_older_version_prove_nothing():
    assert gated(plain_text(), plain_text(times=3)) == ("incomplete", [])
