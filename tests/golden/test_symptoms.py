import pytest

from bench.synthetic import cell_of, run_of
from glotgate.golden.symptoms import SymptomFinder
from glotgate.tasks.base import Item, Response

SOURCE = "The farmers carried their maize to the market by the river."


def symptoms(
    output, language="hin_Deva", reference="किसान मक्का बाज़ार ले गए।", cell=None, cut_off=False
):
    item = Item("1", "1", "", (reference,), SOURCE)
    record = {}
    finder_of(cell or cell_of("mt", language), item).note(record, item, output, cut_off)
    return [name for name in record.get("symptoms", []) if name != "wrong_language"]


def finder_of(cell, item):
    return SymptomFinder(run_of(cell, [item], [Response("", {})]))


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("किसान NASA के साथ नदी के पास बाज़ार गए।", []),
        (" \n", ["empty"]),
        ("...", ["empty"]),
        ("किसान " + "और किसान " * 9, ["looping"]),
        ("कककककककककककक", ["looping"]),
        ("Farmers went to town.", ["wrong_script"]),
        (SOURCE.upper(), ["copied", "wrong_script"]),
        (SOURCE[:30], ["copied", "wrong_script"]),
    ],
)
def test_symptoms(output, expected):
    assert symptoms(output) == expected


def test_cut_off_is_what_the_model_reported():
    assert symptoms("किसान", cut_off=True) == ["cut_off"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("jpn_Jpan", "農家はトウモロコシを運んだ"),
        ("zho_Hant", "農民"),
        ("kor_Hang", "농부"),
        ("sat_Olck", "ᱚᱞ"),
    ],
)
def test_scripts_that_unicode_names_otherwise(language, text):
    assert symptoms(text, language, reference=text[:1]) == []
    assert symptoms("Farmers", language, reference=text) == ["wrong_script"]


@pytest.mark.parametrize(
    ("language", "text"), [("hin_Deva", "ने यह कहा।"), ("zho_Hans", "昨天说了这句话。")]
)
def test_a_name_in_latin_letters_does_not_outweigh_a_short_sentence(language, text):
    def is_flagged(output):
        return "wrong_script" in symptoms(output, language, reference=text)

    assert not is_flagged(f"Nelson Mandela {text}")
    assert is_flagged(f"Nelson Mandela said something about {text}")
    assert is_flagged("Nelson Mandela")


def test_what_the_reference_does_too_is_no_symptom():
    assert symptoms("NASA", reference="NASA") == []
    assert symptoms(SOURCE, reference=SOURCE) == []
    assert symptoms("", reference="") == []


def test_tests_that_make_no_sense_for_a_cell_are_left_out():
    cell = cell_of("ocr", "und_Qaaa")
    cell.benchmark.output_resembles_source = True
    item = Item("1", "1", "", ("text",), SOURCE)
    assert not {"copied", "wrong_script"} & set(finder_of(cell, item).symptoms)


def test_real_translations_are_healthy_in_every_script(shared_data):
    files = sorted(shared_data.glob("flores200/**/devtest/*.devtest"))
    assert files
    for path in files:
        lines = path.read_text("utf-8").split("\n")[:100]
        item = Item("1", "1", "", ("1",), SOURCE)
        finder, records = finder_of(cell_of("mt", path.stem), item), [{} for _ in lines]
        for record, line in zip(records, lines, strict=True):
            finder.note(record, item, line, cut_off=False)
        found = [set(record.get("symptoms", ())) - {"wrong_language"} for record in records]
        # The published Indonesian really has UTF-8 that was read as Windows-1252.
        sound = [{"broken_characters"}] if path.stem == "ind_Latn" else []
        assert sum(bool(each) and each not in sound for each in found) <= 1, path.stem
