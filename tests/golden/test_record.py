import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.synthetic import store
from glotgate.errors import GlotgateError
from glotgate.golden.pieces import aligned, read_pieces, spell_pieces
from glotgate.golden.record_file import dumps, loads, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.models.interface import Prompt, Shot
from glotgate.tasks.base import Settings
from tests.verdict.runs import (
    QUIZ,
    REFERENCES,
    SOURCES,
    TRANSLATION,
    counting,
    quiz,
    translation,
    with_first_question,
)

FORMAT_1 = Path(__file__).with_name("format_1.jsonl")


def format_1_run():
    run = translation([REFERENCES[0], "", "Ẹ káàárọ̀"], metrics=["chrf"])
    return with_first_question(run, prompt=Prompt("Translate:", (Shot("Yes", "Ndiyo"),)))


def test_format_1_is_still_read_and_its_fingerprints_still_match():
    stored = loads(FORMAT_1.read_text("utf-8"), FORMAT_1)
    today = record_of(format_1_run(), store_outputs=True)
    assert stored.items == today.items
    assert stored.header.health.items() <= today.header.health.items()
    assert stored.header == replace(
        today.header, health=stored.header.health, symptom_signatures={}, same_answer=None
    )


@given(st.text())
def test_any_output_survives_on_one_line(output):
    record = record_of(translation([output, "\u2028\x85\r\n"], metrics=["exact_match"]), True)
    text = dumps(record)
    assert text.count("\n") == 3
    assert loads(text, "file") == record
    assert dumps(loads(text, "file")) == text
    assert record.drafts["s0"] == output


@given(st.lists(st.tuples(st.text("ab ", max_size=9), st.booleans()), min_size=1, max_size=3))
def test_rows_lose_nothing(answers):
    run = translation([text for text, _ in answers], metrics=["chrf++", "chrf", "bleu"])
    record = record_of(run, True)
    for item, (_, is_odd) in zip(record.items, answers, strict=True):
        if is_odd:
            item |= {"cluster": "one", "drifted_to": "eng_Latn", "sentence": "0" * 12}
            item["counts"]["chrf"][0] += 1
            del item["counts"]["bleu"], item["output"]
    assert loads(dumps(record), "file") == record


def test_a_row_starts_with_what_a_reader_of_the_diff_looks_for():
    record = record_of(translation(["Habari ya leo"], metrics=["chrf++", "chrf"]), True)
    record.items[0]["counts"] = {"chrf++": [9, 7, 5, 8, 6, 4, 3, 2, 1], "chrf": [9, 7, 5]}
    row = json.loads(dumps(record).splitlines()[1])
    assert row[:2] == ["s0", "Habari ya leo"]
    assert row[-2:] == [[[9, 7, 5, 4], [3, 2, 1]], [[9, 7, 5]]]


def test_pieces_are_read_in_either_spelling():
    pieces = [(1, 0.0), (3, 9.5), (12, 25.5), (1, 26.0), (1, 1e-07), (2, 2.0), (1, 1.25)]
    assert spell_pieces(pieces) == "a3t12Z1:26 1:1e-07 2e1:1.25"
    assert read_pieces(spell_pieces(pieces)) == pieces
    assert read_pieces("1:0 3:9.5 12:25.5 1:26 1:1e-07 2:2 1:1.25") == pieces


def test_a_text_is_cut_only_where_every_tokenizer_cuts_it():
    cuts = [
        [(2, 1.0), (1, 2.0), (3, 4.0)],
        [(3, 5.0), (1, 0.5), (0, 1.0), (2, 0.5)],
        [(3, 6.0)] * 2,
    ]
    assert list(aligned(cuts)) == [(slice(0, 3), [3, 5, 6]), (slice(3, 6), [4, 2, 6])]


def test_half_a_surrogate_pair_can_be_written():
    assert (
        "a\ufffd".encode()
        in dumps(record_of(translation(["a\ud83d"], metrics=["cer"]), True)).encode()
    )


def test_bytes_ignore_how_the_model_ran():
    run = quiz(5, 3)
    each = [
        replace(response, cached=True, logprobs=(-1.5, -2), prompt="<chat>", shots_dropped=1)
        for response in run.responses.each
    ]
    again = replace(
        run,
        responses=replace(run.responses, each=each),
        model=replace(run.model, runtime={"device": "cuda:0"}, cache_key="key"),
    )
    assert dumps(record_of(again, True)) == dumps(record_of(run, True))


def test_a_record_holds_no_benchmark_text_and_no_path(tmp_path):
    cell = replace(TRANSLATION, settings=Settings(options={"opponent": str(tmp_path / "a.jsonl")}))
    text = dumps(record_of(translation(["Habari"], cell), True))
    assert "Habari" in text
    assert not any(secret in text for secret in (SOURCES[0], REFERENCES[0], str(tmp_path)))


@pytest.mark.parametrize("run", [translation(["Habari"]), quiz(1, 1)])
def test_outputs_can_be_kept_out(run):
    record = record_of(run, store_outputs=False)
    assert set(record.items[0]) == {
        "id",
        "cluster",
        "data",
        "prompt",
        "counts",
        "output_hash",
        "number",
    }
    assert "Habari" not in dumps(record)
    assert record.drafts == {}


def test_a_choice_is_stored_as_its_position_and_is_no_draft():
    record = record_of(quiz(2, 2), True)
    assert [item["output"] for item in record.items] == [0, 1]
    assert record.drafts == {}


@pytest.mark.parametrize(
    "resave",
    [lambda t: t.replace("\n", "\r\n"), lambda t: "\ufeff" + t, str.rstrip, lambda t: t + "\n"],
)
def test_a_checkout_may_change_line_ends(tmp_path, resave):
    expected = store(tmp_path, [quiz(5, 3)]).read(QUIZ.id)
    path = record_path(tmp_path, QUIZ.id)
    path.write_bytes(resave(path.read_text()).encode())
    assert RecordSet.open(tmp_path).read(QUIZ.id) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: "", "cut short"),
        (lambda t: t[:100], "cut short"),
        (lambda t: t[:-9], "cut short"),
        (lambda t: "".join(t.splitlines(True)[:-1]), "cut short"),
        (lambda t: t.replace("[1,1]", "[0,1]", 1), "edited"),
        (lambda t: t.replace('"accuracy":60.0', '"accuracy":10.0'), "edited"),
        (lambda t: t.replace('"n":5,', ""), "edited"),
        (lambda t: t.replace('"accuracy":60.0', '"accuracy":NaN'), "cut short|edited"),
        (lambda t: f"<<<<<<< HEAD\n{t}=======\n{t}>>>>>>> theirs\n", "merge conflict"),
        (lambda t: t.replace('["q2"', '<<<<<<< HEAD\n["q2"'), "merge conflict"),
        (lambda t: t.replace('"format":2', '"format":3'), "format 3.*Upgrade"),
        (lambda t: "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda t: '{"id": "q0", "prompt": "an items file"}\n', "no glotgate record"),
        (lambda t: '{"doc_id": 0, "doc": {}}\n', "a log of lm-eval"),
    ],
)
def test_a_damaged_file_is_an_error_that_names_it(tmp_path, spoil, message):
    store(tmp_path, [quiz(5, 3)])
    path = record_path(tmp_path, QUIZ.id)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(GlotgateError, match=f"yor_Latn.jsonl.*({message})"):
        RecordSet.open(tmp_path).read(QUIZ.id)


def test_items_with_one_id_or_counts_that_are_no_numbers_make_no_record():
    run = quiz(5, 3)
    with pytest.raises(GlotgateError, match="two with the same id"):
        record_of(with_first_question(run, item=run.questions[1].item), True)
    with pytest.raises(GlotgateError, match="not finite"):
        record_of(counting(run, accuracy=lambda at: (float("nan"), 1)), True)


def test_a_copied_file_does_not_stand_in_for_another_cell(tmp_path):
    store(tmp_path, [quiz(5, 3)])
    record_path(tmp_path, QUIZ.id).rename(record_path(tmp_path, "quiz/hau_Latn"))
    with pytest.raises(GlotgateError, match="holds the cell quiz/yor_Latn"):
        RecordSet.open(tmp_path)


@pytest.mark.parametrize(
    "name", ["a@5shot", "arabic_(grammar)", "../../up", "a:b*", ".hidden", "يور"]
)
def test_any_cell_name_stays_inside_the_folder_and_is_found(tmp_path, name):
    cell = replace(QUIZ, variant=replace(QUIZ.variant, name=name))
    assert record_path(tmp_path, cell.id).parent == tmp_path / "quiz"
    assert list(store(tmp_path, [quiz(2, 1, cell=cell)]).cells) == [cell.id]


def test_a_golden_gives_its_model_and_revisions(tmp_path):
    assert RecordSet.open(tmp_path / "absent").model is None
    golden = store(tmp_path, [replace(quiz(5, 3), revisions={"org/data": "abc"}), translation()])
    assert (golden.model.name, golden.revisions) == ("approved", {"org/data": "abc"})
    assert golden.read("quiz/hau_Latn") is None
    header = json.loads(record_path(tmp_path, QUIZ.id).read_text().splitlines()[0])
    assert (header["format"], header["n"], header["scores"]) == (2, 5, {"accuracy": 60})
