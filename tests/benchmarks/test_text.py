"""The benchmark `text`, and the sentences that it shares with others."""

import pytest

from glotgate.data.sources import DataFiles
from glotgate.settings import load_project
from glotgate.tasks.running import questions_of
from tests.benchmarks.running import FIXTURES, cell_of, items


def shared(cell_id, data=FIXTURES):
    return {item.shared_sentence for item in items(cell_of(cell_id), data)}


def test_each_sentence_is_an_item_with_no_prompt():
    lines = (FIXTURES / "flores200/devtest/yor_Latn.devtest").read_text("utf-8").splitlines()
    read = items(cell_of("text/yor_Latn"))
    assert [(item.prompt, item.references) for item in read] == [("", (line,)) for line in lines]


def test_benchmarks_of_flores_text_name_the_sentence_in_the_language_under_test():
    yoruba = shared("text/yor_Latn")
    assert yoruba == shared("flores200/eng_Latn-yor_Latn") == shared("flores200/yor_Latn-eng_Latn")
    assert yoruba < shared("sib200/yor_Latn")
    into = items(cell_of("flores_in/eng_Latn-hin_Deva"))
    assert {item.references[0] for item in into} == shared("flores_in/hin_Deva-eng_Latn")
    assert shared("darija_translation/doda-eng_Latn-ary_Arab") == {None}


def test_darijabenchs_flores_part_names_its_darija_side(tmp_path):
    (tmp_path / "darija_bench").mkdir()
    rows = (FIXTURES / "darija_bench/data/doda-00000-of-00001.parquet").read_bytes()
    (tmp_path / "darija_bench/flores_plus-00000-of-00001.parquet").write_bytes(rows)
    into = items(cell_of("darija_translation/flores_plus-eng_Latn-ary_Arab"), tmp_path)
    darija = {item.references[0] for item in into}
    assert darija == {item.shared_sentence for item in into}
    assert darija == shared("darija_translation/flores_plus-ary_Arab-eng_Latn", tmp_path)


def test_real_topic_sentences_are_found_in_the_real_text(shared_data):
    topics = shared("sib200/swh_Latn", shared_data)
    assert len(topics & shared("text/swh_Latn", shared_data)) > len(topics) / 3


@pytest.mark.parametrize(
    ("name", "keys", "content"),
    [
        ("a.txt", "", '\ufeff"Habari", alisema.\r\n\r\n Ni\xa0sawa; asante \r\n'),
        ("a.sw", "", '"Habari", alisema.\nNi sawa; asante'),
        ("a.csv", 'input = "text"', 'n,Text\n1,"""Habari"", alisema."\n2,Ni sawa; asante'),
        ("a.jsonl", "", '{"input": "\\"Habari\\", alisema."}\n{"input": "Ni sawa; asante"}'),
    ],
)
def test_a_users_file_is_lines_or_a_table(tmp_path, name, keys, content):
    (tmp_path / name).write_bytes(content.encode())
    (tmp_path / "glotgate.toml").write_text(
        f'[benchmarks.mine]\nkind = "text"\nfile = "{name}"\nlanguage = "sw-KE"\n{keys}\n'
        '[suites.ours]\nbenchmarks = "mine"'
    )
    (cell,) = load_project(tmp_path / "glotgate.toml").suite("ours").cells
    texts = [each.item.references[0] for each in questions_of(cell, DataFiles())]
    assert (cell.id, texts) == ("mine/swh_Latn", ['"Habari", alisema.', "Ni sawa; asante"])
