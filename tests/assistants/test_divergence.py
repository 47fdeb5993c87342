"""A conversion's divergence on the approved model's replies to the user's own prompts."""

from dataclasses import replace

import pytest

from glotgate.models.interface import LikelihoodRequest, TextAnswer, TextRequest
from glotgate.pipeline.stored import StoredRun, compare
from tests.assistants.texts import PROMPTS, ROWS, SOUND
from tests.pipeline.test_divergence import Talker, gate, losing

CELL = "divergence/swh_Latn@mine"


class Trained(Talker):
    """Its greedy replies are sound, and its bits for the approved model's are `times` as many."""

    def __init__(self, times=1):
        super().__init__(weights=str(times), quantization="none")
        self.times = times

    def answer(self, request):
        if isinstance(request, TextRequest) and not request.decoding.temperature:
            return TextAnswer("", SOUND(request.prompt.text))
        answer = super().answer(request)
        if isinstance(request, LikelihoodRequest) and request.prompt.chat:
            return replace(answer, bits=tuple(self.times * bits for bits in answer.bits))
        return answer


def test_a_conversion_is_held_to_replies_sampled_in_the_products_own_chat(assistant):
    project = assistant(PROMPTS, ROWS, 'system = "Saidia."\ntemperature = 0.3')
    approved, sound = Talker(quantization="none"), losing(0.05)
    assert gate(project.folder, approved, CELL, recording=True, suite="ours")
    written = [each for each in approved.requests if isinstance(each, TextRequest)]
    assert {(each.prompt.system, each.decoding.temperature) for each in written} == {("Saidia.", 1)}
    assert {each.prompt.text for each in written} == {row["input"] for row in ROWS}

    assert gate(project.folder, sound, CELL, suite="ours").verdict == "pass"
    assert all(type(each) is LikelihoodRequest and each.prompt.chat for each in sound.requests)
    assert gate(project.folder, losing(5), CELL, suite="ours").verdict == "fail"


def test_after_training_the_verdict_says_that_likelihood_was_not_tested(assistant):
    project = assistant(PROMPTS, ROWS)
    assert "likelihood in swh_Latn" in project.gate(SOUND, SOUND).untested
    gate(project.folder, Talker(), CELL, recording=True, suite="ours", limit=12)
    shown = gate(project.folder, Talker(5.0), CELL, suite="ours", limit=12)
    assert "likelihood in swh_Latn" in shown.outcome.untested


@pytest.mark.parametrize(
    ("times", "runs", "verdict"),
    [
        (1.5, "", "pass"),
        (3, "", "incomplete"),
        (3, '{ benchmark = "preflight_text", languages = "sw" }', "pass"),
    ],
)
def test_after_training_tripled_bits_need_a_text_to_tell_wording_from_damage(
    assistant, times, runs, verdict
):
    folder = assistant(PROMPTS, ROWS, f"run = [{runs}]").folder
    gate(folder, Trained(), "*", recording=True, suite="ours")
    outcome = gate(folder, Trained(times), "*", suite="ours").outcome
    assert (outcome.change, outcome.verdict) == ("training", verdict)
    assert any("over twice the bits" in each for each in outcome.reasons) == (verdict != "pass")


def test_a_server_that_cannot_rate_a_reply_is_not_asked(assistant):
    project, model = assistant(PROMPTS, ROWS), Talker()
    model.info = replace(model.info, capabilities=frozenset())
    decision = gate(project.folder, model, CELL, recording=True, suite="ours")
    assert (model.requests, decision.cells[CELL].primary) == ([], "not_asked")


def test_the_cell_comes_and_goes_with_its_benchmark(assistant):
    def cells(suite):
        return [cell.id for cell in assistant(PROMPTS, ROWS, suite).suite.cells]

    assert cells("") == ["mine/swh_Latn", CELL]
    assert cells('exclude = "divergence"') == ["mine/swh_Latn"]
    again = 'exclude = "mine"\nrun = [{ benchmark = "text", languages = "sw" }]'
    assert cells(again) == ["text/swh_Latn"]


def test_no_reply_to_a_confidential_prompt_is_sampled_or_stored(assistant):
    project, model = assistant(f"{PROMPTS}\nconfidential = true", ROWS), Talker()
    decision = gate(project.folder, model, CELL, recording=True, suite="ours")
    assert (model.requests, decision.cells[CELL].primary) == ([], "not_asked")


def test_compare_passes_over_a_cell_that_was_not_asked(assistant):
    project = assistant(f"{PROMPTS}\nconfidential = true", ROWS)
    records = gate(project.folder, Talker(), CELL, recording=True, suite="ours").new
    found = compare(StoredRun(records), StoredRun(records), project.policy)
    assert list(found.not_comparable) == [CELL]
