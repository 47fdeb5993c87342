"""A run that fails before it has a record, and what its results folder is then good for."""

import shutil

import pytest

import glotgate
from bench.synthetic import cell_of
from glotgate.errors import GlotgateError
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.models.interface import Prompt
from glotgate.pipeline.decision import Decision
from glotgate.verdict.cell import Gate
from glotgate.verdict.decision import RunFacts
from glotgate.verdict.early_look import early_failure
from glotgate.verdict.outcomes import DeclaredDifference
from tests.cli import commands
from tests.verdict.runs import (
    REFERENCES,
    limited,
    policy_of,
    quiz,
    translation,
    with_first_question,
)

YORUBA = ("--cells", "flores200/eng_Latn-yor_Latn")
RESULTS = ".glotgate/results"


def test_a_few_outputs_prove_a_ruined_score_unless_they_answer_other_prompts():
    gate = Gate(RecordSet.of([record_of(translation(), True)]), policy_of())

    def look(run):
        return early_failure(gate, record_of(limited(run, 20), True), None)

    ruined = translation([text[:12] for text in REFERENCES])
    assert [check.metric for check in look(ruined).outcome.checks if check.blocks] == ["chrf"]
    assert look(translation()) is None
    assert look(with_first_question(ruined, prompt=Prompt("Reworded?"))) is None


def test_an_early_failure_stands_unless_it_is_gated_on_other_terms(served, server, new_project):
    new_project.approve(*YORUBA).ends("pass")
    server.bits_times = {"": 3}
    stopped = new_project.decide(*YORUBA, "--fail-fast", "--results", "scratch")
    stopped.ends("fail", "--fail-fast ended the run")
    again = glotgate.gate(RESULTS)
    assert again.verdict == "fail"
    assert "more bits" in str(again)

    other = served(cells=YORUBA[1], model_identity="another")
    for terms in ({"against": other}, {"change": "conversion"}, {"max_loss": 4}):
        decision = glotgate.gate(RESULTS, **terms)
        assert decision.verdict == "incomplete"
        assert "Run the model again" in decision.reasons[0]

    assert "failed before any cell" in commands.glotgate(
        "compare", "golden/mine", RESULTS, status=2
    )
    with pytest.raises(GlotgateError, match="failed before any cell"):
        glotgate.gate(other, against=RESULTS)


def test_a_refusal_for_what_the_model_declares_stands(served, new_project):
    new_project.approve(*YORUBA, "--limit", "2")
    lost = DeclaredDifference("template", "The chat template is lost.", "key", "broken")
    facts = RunFacts(suite="mine", refused=[lost])
    Decision(RecordSet(), RecordSet(), policy_of(), facts).write(RESULTS)
    again = glotgate.gate(RESULTS)
    assert (again.verdict, again.outcome.causes) == ("fail", [lost.sentence])


def test_a_failure_whose_records_are_lost_is_not_taken_for_an_early_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = [cell_of("quiz", code) for code in ("hau_Latn", "swh_Latn", "yor_Latn")]
    olds = [quiz(cell=cell) for cell in cells]
    news = [quiz(cell=cell, lost=4, skip=4 * at, model="new") for at, cell in enumerate(cells)]
    new, old = (RecordSet.of(record_of(run, True) for run in runs) for runs in (news, olds))
    on_average = Decision(new, old, policy_of(), RunFacts(suite="mine"))
    assert on_average.verdict == "fail"
    assert {cell.verdict for cell in on_average.cells.values()} == {"pass"}
    on_average.write(RESULTS)
    shutil.rmtree(f"{RESULTS}/records")
    with pytest.raises(GlotgateError, match="holds no recorded cell"):
        glotgate.gate(RESULTS)
