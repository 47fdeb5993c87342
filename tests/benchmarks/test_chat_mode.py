"""When a cell is asked as a chat, and how a chat's reply is read."""

from dataclasses import replace

import pytest

from glotgate.models.interface import Capability, ModelInfo
from glotgate.suites.chat_mode import settled
from glotgate.suites.overrides import overridden
from glotgate.suites.suite_table import SettingsTable
from glotgate.tasks.preamble import without_preamble
from tests.benchmarks.cells import scores
from tests.benchmarks.running import cell_of, oracle, questions, run
from tests.support.scripted import ScriptedModel

BASE = ModelInfo("base", {})
TUNED = replace(BASE, tuned_for_chat=True)
FLORES = cell_of("flores200/eng_Latn-yor_Latn")
IN_CHAT = settled(FLORES, None, TUNED)


@pytest.mark.parametrize(
    ("chosen", "recorded", "model", "chat"),
    [
        (None, None, TUNED, True),
        (None, None, BASE, False),
        (None, False, TUNED, False),
        (None, True, BASE, True),
        (False, True, TUNED, False),
        (True, False, BASE, True),
        (None, None, replace(BASE, capabilities=frozenset()), True),
    ],
)
def test_the_user_decides_then_the_golden_and_then_the_model(chosen, recorded, model, chat):
    cell = settled(overridden(FLORES, SettingsTable(chat=chosen)), recorded, model)
    assert (cell.settings.chat, cell.settings.stop) == (chat, () if chat else ("\n",))


@pytest.mark.parametrize(
    ("capabilities", "chosen", "asked"),
    [
        (TUNED.capabilities, None, (True, "logprobs")),
        ({Capability.CHOICES}, None, (False, "logprobs")),
        ({Capability.PLAIN_PROMPTS}, None, (True, "generated")),
        (set(), "logprobs", (True, "logprobs")),
    ],
)
def test_choices_are_asked_for_in_a_way_that_a_server_can_answer(capabilities, chosen, asked):
    cell = overridden(cell_of("sib200/yor_Latn"), SettingsTable(answers=chosen))
    settings = settled(cell, None, replace(TUNED, capabilities=capabilities)).settings
    assert (settings.chat, settings.answers) == asked


@pytest.mark.parametrize("cell_id", ["darija_hellaswag/ary_Arab", "text/yor_Latn"])
def test_a_text_to_continue_is_no_chat(cell_id):
    assert settled(cell_of(cell_id), None, TUNED) == cell_of(cell_id)


def test_decoding_suits_a_chat_unless_it_was_chosen():
    maths = cell_of("mgsm/swh_Latn")
    usual = settled(maths, None, TUNED)
    assert (usual.settings.stop, usual.settings.max_new_tokens) == ((), 1024)
    assert overridden(usual, SettingsTable(chat=False)) == maths
    chosen = overridden(FLORES, SettingsTable(stop="\n", max_new_tokens=9))
    assert settled(chosen, None, TUNED).settings == replace(chosen.settings, chat=True)


@pytest.mark.parametrize(
    "cell_id",
    [
        "flores200/eng_Latn-yor_Latn",
        "flores_plus/eng_Latn-zho_Hans",
        "smolsent/eng_Latn-swh_Latn",
        "xquad_in/hin_Deva",
        "xorqa_in/hin_Deva",
        "amble_ocr/zho_Hans",
    ],
)
def test_a_chat_and_its_shots_get_an_instruction_in_place_of_a_stub(cell_id):
    cell = settled(cell_of(cell_id, {"held_out": 100}, shots=1), None, TUNED)
    prompt = questions(cell)[0].prompt
    for text in (prompt.text, prompt.shots[0].question):
        assert "Reply with only" in text or "只回复" in text
        assert not text.endswith((":", "："))


@pytest.mark.parametrize(
    "cell_id", ["belebele/hin_Deva", "darija_translation/doda-eng_Latn-ary_Arab"]
)
def test_a_prompt_that_suits_a_chat_is_asked_as_published(cell_id):
    cell = cell_of(cell_id)
    in_chat = settled(cell, None, TUNED)
    assert in_chat.settings == replace(cell.settings, chat=True)
    assert questions(in_chat)[0].item == questions(cell)[0].item


def test_a_reply_that_runs_on_is_stored_and_scored_whole():
    ran_on = run(IN_CHAT, oracle(IN_CHAT, template="{}" + "\nuser: And?\nassistant: No." * 20))
    assert ran_on.responses.each[0].output.count("user:") == 20
    assert scores(ran_on)["chrf++"] < 60


def test_the_translation_is_scored_and_not_the_line_that_announces_it():
    opening = "Here is the Yoruba translation:"
    whole = run(IN_CHAT, oracle(IN_CHAT, template=opening + "\n\n{}"))
    assert scores(whole)["chrf++"] == 100
    assert scores(run(IN_CHAT, ScriptedModel(lambda request: opening)))["chrf++"] < 10
    response, recounter = whole.responses.each[0], IN_CHAT.benchmark.recounter(IN_CHAT, "chrf++")
    assert response.output.startswith(opening)
    assert recounter.count(whole.items[0], response.output) == response.counts["chrf++"]
    assert recounter.signature != FLORES.benchmark.recounter(FLORES, "chrf++").signature


@pytest.mark.parametrize(
    "opening",
    ["**Tafsiri:**", "译文：", "Sure!\nThe translation is:", "Sure! Here's the translation."],
)
def test_an_announcement_is_passed_over(opening):
    assert without_preamble(f"\n{opening}\n\nMoja.\nMbili.", ["Moja."]) == "Moja.\nMbili."


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        ("Viungo:\nunga", "Viungo:\nsukari"),
        ("Alisema hivi:\ntwende", "Alisema hivi: twende"),
        ("Moja.\nMbili.", "Tatu."),
        ("word " * 50 + ":\nMoja.", "Moja."),
    ],
)
def test_a_line_of_the_answer_stays(reply, reference):
    assert without_preamble(reply, [reference]) == reply
