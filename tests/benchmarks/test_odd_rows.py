"""A publisher's file with a few rows that cannot be used."""

import json
import shutil

import pyarrow
import pytest
from pyarrow import parquet

from glotgate.errors import GlotgateError
from glotgate.golden.pairing import pair_up
from glotgate.golden.record_file import dumps, loads
from glotgate.golden.recorder import record_of
from tests.benchmarks.running import FIXTURES, cell_of, items, questions, run
from tests.support.scripted import ScriptedModel

TOPICS = cell_of("sib200/yor_Latn")
ODD = ["200\tweather\tno such label", "201\thealth\t", "202\thealth\ta\tb", "1\thealth\tagain"]


def topics(folder, *odd, sound=99):
    rows = ["index_id\tcategory\ttext", *(f"{at}\thealth\ttext {at}" for at in range(sound)), *odd]
    (folder / "sib200/yor_Latn").mkdir(parents=True, exist_ok=True)
    (folder / "sib200/yor_Latn/test.tsv").write_text("\n".join(rows))
    return folder


def copied(folder, name):
    shutil.copytree(FIXTURES / name.partition("/")[0], folder / name.partition("/")[0])
    return folder / name


def change_second_row(path, **changes):
    def changed(rows):
        return [rows[0], rows[1] | changes, *rows[2:]]

    if path.suffix == ".parquet":
        rows = changed(parquet.read_table(path).to_pylist())
        parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".json":
        path.write_text(json.dumps(changed(json.loads(path.read_bytes())["examples"])))
    else:
        rows = changed([json.loads(line) for line in path.read_bytes().splitlines()])
        path.write_text("\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("odd", ODD)
def test_an_odd_row_is_left_out_counted_and_named(tmp_path, odd):
    result = run(TOPICS, ScriptedModel(), topics(tmp_path, odd))
    assert (result.total_items, len(result.left_out)) == (99, 1)
    assert "left out: 1. The first is in test.tsv, line 101" in result.warnings[0]


def test_a_golden_notices_other_odd_rows_even_under_a_limit(tmp_path):
    def recorded(odd):
        result = run(TOPICS, ScriptedModel(), topics(tmp_path, odd), limit=5)
        return loads(dumps(record_of(result, store_outputs=True)), "golden")

    golden = recorded(ODD[0])
    assert "label" not in golden.header.left_out[0]
    assert pair_up(golden, recorded(ODD[0]), []).mismatches == []
    assert "cannot be used" in pair_up(golden, recorded(ODD[1]), []).mismatches[0]


def test_no_more_than_two_in_a_hundred_are_left_out(tmp_path):
    assert len(items(TOPICS, topics(tmp_path, *ODD[:2], sound=98))) == 98
    with pytest.raises(GlotgateError, match=r"line 99.*2 of its 99 rows.*at most 2%"):
        items(TOPICS, topics(tmp_path, *ODD[:2], sound=97))


@pytest.mark.parametrize(
    ("cell_id", "name", "change"),
    [
        ("belebele/eng_Latn", "belebele/data/eng_Latn.jsonl", {"correct_answer_num": "5"}),
        ("mgsm/swh_Latn", "mgsm/sw/test-00000-of-00001.parquet", {"question": ""}),
        ("xquad_in/hin_Deva", "indicgenbench/xquad_in/xquad_hi_test.json", {"answers": []}),
        ("xorqa_in/hin_Deva", "indicgenbench/xorqa_in/xorqa_hi_test.json", {"question": ""}),
        (
            "crosssum_in/hin_Deva",
            "indicgenbench/crosssum_in/crosssum_english-hi_test.json",
            {"summary": None},
        ),
        (
            "flores_in/hin_Deva-eng_Latn",
            "indicgenbench/flores_in/flores_hi_en_test.json",
            {"target": " "},
        ),
        ("smolsent/eng_Latn-swh_Latn", "smol/smolsent/en_sw.jsonl", {"trg": ""}),
        (
            "darija_hellaswag/ary_Arab",
            "darija_hellaswag/data/validation-00000-of-00001.parquet",
            {"endings": []},
        ),
        (
            "darija_sentiment/mac-ary_Arab",
            "darija_bench/data/mac-00000-of-00001.parquet",
            {"messages": []},
        ),
    ],
)
def test_the_other_rows_keep_their_ids_and_prompts(tmp_path, cell_id, name, change):
    change_second_row(copied(tmp_path, name), **change)
    result = run(cell_of(cell_id), ScriptedModel(), tmp_path)
    first, _, *rest = [(item.id, item.prompt) for item in items(cell_of(cell_id))]
    assert [(item.id, item.prompt) for item in result.items] == [first, *rest]
    assert len(result.left_out) == 1


def test_an_empty_flores_sentence_takes_its_translation_with_it(tmp_path):
    path = copied(tmp_path, "flores200/devtest/yor_Latn.devtest")
    first, _, *rest = path.read_bytes().splitlines()
    path.write_bytes(b"\n".join([first, b"", *rest]))
    cell = cell_of("flores200/eng_Latn-yor_Latn")
    assert items(cell, tmp_path) == [item for item in items(cell) if item.id != "devtest-2"]


def test_afrimgsm_shots_with_no_worked_solution_give_the_number(tmp_path):
    copied(tmp_path, "afrimgsm/data/hau/dev.tsv").write_text(
        "question\tanswer\tanswer_number\tequation_solution\nNawa?\t\t11\t5 + 6 = 11.\n"
    )
    [shot] = questions(cell_of("afrimgsm/hau_Latn", shots=1), tmp_path)[0].prompt.shots
    assert (shot.question, shot.answer) == ("Question: Nawa?\nStep-by-Step Answer:", "11")


def test_hellaswag_has_a_spare_when_every_training_row_is_asked_for(tmp_path):
    cell = cell_of("darija_hellaswag/ary_Arab", shots=3)
    before = questions(cell)
    train = copied(tmp_path, "darija_hellaswag/data/train-00000-of-00001.parquet")
    change_second_row(train, ctx=before[0].item.source)
    leaking, *others = questions(cell, tmp_path)
    first, _, third = (shot.question for shot in before[0].prompt.shots)
    assert [shot.question for shot in leaking.prompt.shots] == [first, third, others[0].item.prompt]
    assert all(before[0].item.source in each.prompt.shots[1].question for each in others)


def test_exemplars_of_another_shape_are_refused(tmp_path):
    copied(tmp_path, "mgsm/sw/train-00000-of-00001.parquet").unlink()
    (tmp_path / "mgsm/exemplars.json").write_text("[]")
    with pytest.raises(GlotgateError, match="MGSM_EXEMPLARS with an entry for 'sw'"):
        questions(cell_of("mgsm/swh_Latn", shots=1), tmp_path)


def test_a_row_with_no_direction_is_counted_as_left_out(tmp_path):
    path = copied(tmp_path, "darija_bench/data/doda-00000-of-00001.parquet")
    change_second_row(path, direction="")
    result = run(cell_of("darija_translation/doda-eng_Latn-ary_Arab"), ScriptedModel(), tmp_path)
    assert len(result.left_out) == 1
