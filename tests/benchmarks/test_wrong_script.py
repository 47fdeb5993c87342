"""Published rows in another script than their language's."""

import json

import pytest

from glotgate.data.sources import DataFiles
from glotgate.golden.recorder import record_of
from glotgate.tasks.running import evaluate
from tests.benchmarks.running import cell_of, oracle, questions, run
from tests.support.scripted import ScriptedModel, models_of

ODIA = "xorqa_in/ory_Orya"


@pytest.mark.parametrize("cell_id", [ODIA, f"{ODIA}-eng_Latn"])
def test_real_romanised_rows_are_scored_and_counted(cell_id, shared_data):
    result = run(cell_of(cell_id), ScriptedModel(), shared_data)
    assert len(result.questions) == 100
    assert result.warnings[0].startswith("35 of 100 published items")


@pytest.mark.parametrize(
    "cell_id", ["xquad_in/hin_Deva", "xorqa_in/tam_Taml", "flores200/zho_Hans-eng_Latn"]
)
def test_real_names_in_latin_letters_are_no_wrong_script(cell_id, shared_data):
    assert run(cell_of(cell_id), ScriptedModel(), shared_data).warnings == ()


def test_a_romanised_row_has_no_symptom_of_language(shared_data):
    english = ScriptedModel(lambda request: "The answer to this question is not in the passage.")
    result = run(cell_of(ODIA), english, shared_data)
    record = record_of(result, store_outputs=True)
    drifted = ["wrong_language" in item["symptoms"] for item in record.items if "symptoms" in item]
    assert not any(
        "symptoms" in record.items[at] for at, item in enumerate(result.items) if item.wrong_script
    )
    assert sum(drifted) == 65


@pytest.fixture
def romanised_first(tmp_path):
    (tmp_path / "indicgenbench").mkdir()
    for split, summaries in (("train", ["aaj barish hui", "आज बारिश हुई"]), ("test", ["धूप निकली"])):
        rows = [{"text": f"{split} {at}", "summary": each} for at, each in enumerate(summaries)]
        path = tmp_path / f"indicgenbench/crosssum_english-hi_{split}.json"
        path.write_text(json.dumps({"examples": rows}))
    return tmp_path


def test_a_romanised_example_is_never_a_shot(romanised_first):
    cell = cell_of("crosssum_in/hin_Deva")
    result = evaluate(cell, DataFiles(romanised_first), models_of(oracle(cell, romanised_first)))
    assert result.questions[0].prompt.shots[0].answer == "आज बारिश हुई"


def test_shots_that_were_asked_for_in_another_language_stay():
    cell = cell_of("belebele/hin_Deva", {"shots_language": "eng_Latn"}, shots=1)
    assert questions(cell)[0].prompt.shots[0].question.isascii()
