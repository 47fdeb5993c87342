import pytest

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.settings import load_project
from glotgate.tasks.running import evaluate, questions_of
from tests.benchmarks.cells import cell_of, run_perfectly, scores
from tests.support.scripted import ScriptedModel, models_of

SAMPLE = DataFiles(bundled("fixtures"))
HEADER = "Record ID,Title,Author,Year,OCR text,Retention\n"


def records(folder, text, name="records.csv"):
    path = folder / "amble" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEADER + text, encoding="utf-8")
    return DataFiles(folder)


@pytest.mark.parametrize(
    ("positive", "expected"), [("A", (100 / 3, 100, 50)), ("不涉密", (0, 0, 0))]
)
def test_the_positive_label_is_explicit(positive, expected):
    cell = cell_of("amble_confidentiality", "zho_Hans", {"positive": positive})
    result = scores(evaluate(cell, SAMPLE, models_of(ScriptedModel(choose=lambda request: 0))))
    assert (result["precision"], result["recall"], result["f1"]) == pytest.approx(expected)
    assert result["macro_f1"] == pytest.approx(25)


def test_a_positive_label_that_is_no_option_is_refused():
    cell = cell_of("amble_confidentiality", "zho_Hans", {"positive": "C"})
    with pytest.raises(GlotgateError, match="Make it A or B"):
        evaluate(cell, SAMPLE, models_of(ScriptedModel(choose=lambda request: 0)))


def test_shots_cover_both_labels(tmp_path):
    rows = "".join(f"{at},t,a,1901,text {at},{label}\n" for at, label in enumerate("AAAAABB"))
    cell = cell_of("amble_retention", "en", shots=3)
    for question in questions_of(cell, records(tmp_path, rows)):
        assert {shot.answer for shot in question.prompt.shots} == {"A", "B"}


def test_correction_is_reported_beside_the_uncorrected_input():
    result = scores(run_perfectly(cell_of("amble_ocr", "zho_Hans", shots=2), SAMPLE))
    assert (result["levenshtein"], result["cer"], result["input_levenshtein"]) == (0, 0, 1)
    assert 0 < result["input_cer"] < 20


def test_records_in_another_language_get_the_english_wording(tmp_path):
    files = records(tmp_path, 'F/7,Acte,,1901.0,"\xa0Un\n\nacte",Permanent\n', "retention.csv")
    (question,) = questions_of(cell_of("amble_retention", "French"), files)
    assert question.prompt.text == (
        "Title: Acte\nAuthor: \nYear: 1901\nRecord ID: F/7\nText: Un\nacte\n"
        "Question: What is this record's retention period?\nA. permanent\nB. temporary\nAnswer:"
    )
    assert question.item.references == ("A",)
    assert "F/7" not in question.item.id + question.item.cluster


def test_one_file_is_not_scored_as_several_languages(tmp_path):
    files = records(tmp_path, "1,t,a,1901,x,A\n")
    records(tmp_path, "1,t,a,1901,y,B\n", "zho_Hans/records.csv")
    settings = tmp_path / "glotgate.toml"
    settings.write_text('[suites.two]\nbenchmarks = "amble_retention"\nlanguages = ["zh", "fr"]')
    chinese, french = load_project(settings).suite("two").cells
    assert questions_of(chinese, files)[0].item.source == "y"
    with pytest.raises(GlotgateError, match=r"Not found.*\(fra_Latn/records\.csv"):
        questions_of(french, files)


def test_reworded_options_are_the_labels(tmp_path):
    cell = cell_of("amble_retention", "en", {"a": "30 years", "b": "permanent"})
    (question,) = questions_of(cell, records(tmp_path, "1,t,a,1901,text,permanent\n"))
    assert question.prompt.text.endswith("A. 30 years\nB. permanent\nAnswer:")
    assert question.item.references == ("B",)


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ("1,t,a,1901,x,forever\n", "records.csv", "line 2, field 'retention': “forever” is not"),
        ("1,t,a,1901,x,A\n1,t,a,1902,y,B\n", "records.csv", "line 3.*repeats the id on line 2"),
        ("1,t,a,1901,x,A\n", "fra_Latn/records.csv", "no records in zho_Hans"),
        ("1,t,a,1901,x,A\n", "other.csv", r"Not found.*\(records\.csv"),
    ],
)
def test_bad_records_are_explained(tmp_path, text, name, said):
    with pytest.raises(GlotgateError, match=said):
        questions_of(cell_of("amble_retention", "zho_Hans"), records(tmp_path, text, name))


@pytest.mark.parametrize(
    ("cell_id", "name", "header"),
    [
        ("amble_ocr/zho_Hans", "amble/records.csv", "record_id,ocr_text,corrected_text"),
        ("gsm8k_ntl/asm_Beng", "gsm8k_ntl/asm_Beng.csv", "answer,question,note"),
    ],
)
def test_a_file_whose_letters_were_saved_as_question_marks_is_refused(
    tmp_path, cell_id, name, header
):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).write_text(f"{header}\n1,???? ???,???? ???\n")
    with pytest.raises(GlotgateError, match="letters were lost"):
        questions_of(cell_of(*cell_id.split("/")), DataFiles(tmp_path))
