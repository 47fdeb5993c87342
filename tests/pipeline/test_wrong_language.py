"""A drift into a neighbouring language, from real sentences to the verdict."""

from dataclasses import replace

import pytest

import glotgate
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from tests.support.direct import without_engine
from tests.support.fake_server import FakeServer

CELL = "flores200/eng_Latn-ary_Arab"


@pytest.fixture(scope="module")
def evaluations(shared_data):
    """Of a model that writes Darija, and of one that drifts."""

    def lines(code):
        [path] = shared_data.glob(f"flores200/**/devtest/{code}.devtest")
        return path.read_text("utf-8").splitlines()

    darija, arabic = (
        dict(zip(lines("eng_Latn"), lines(code), strict=True)) for code in ("ary_Arab", "arb_Arab")
    )

    def evaluated(drifting):
        def write(prompt):
            source = prompt.partition(": ")[2].rpartition(" \n")[0]
            return " " + (arabic if source in drifting else darija).get(source, "ok")

        options = {"cells": [CELL], "shots": 0, "limit": 240, "data": shared_data}
        with FakeServer(write=write) as server, without_engine(server):
            return glotgate.evaluate(server.name, endpoint=server.url, **options)

    return evaluated(set()), evaluated(set(list(darija)[::6]))


@pytest.mark.xdist_group("wrong_language")
@pytest.mark.parametrize("stored_rate", [True, False], ids=["recorded", "recomputed"])
def test_a_sixth_of_the_outputs_in_standard_arabic_fails(evaluations, tmp_path, stored_rate):
    approved, drifting = evaluations
    approved.record(tmp_path / "golden")
    if not stored_rate:
        without_the_symptom(tmp_path / "golden")
    decision = glotgate.gate(drifting, tmp_path / "golden")

    [check] = (check for check in decision.cells[CELL].checks if check.metric == "wrong_language")
    assert check.verdict == decision.verdict == "fail"
    assert "Standard Arabic (arb_Arab)" in str(decision)


def without_the_symptom(folder):
    record = RecordSet.open(folder).read(CELL)
    health = {name: rate for name, rate in record.header.health.items() if name != "wrong_language"}
    header = replace(record.header, health=health, symptom_signatures={})
    record_path(folder, CELL).write_text(dumps(replace(record, header=header)), "utf-8")
