"""AfriMMLU, AfriXNLI, Global PIQA, Global-MMLU and INCLUDE, beyond their prompts."""

import shutil
from collections import Counter

import pytest

from glotgate.data.languages import language, resolve
from glotgate.errors import GlotgateError
from glotgate.suites.catalog import BENCHMARKS
from tests.benchmarks.cells import scores
from tests.benchmarks.running import FIXTURES, cell_of, items, oracle, questions, run

CELLS = [
    "afrimmlu/swh_Latn",
    "afrixnli/swh_Latn",
    "global_piqa/swh_Latn",
    "global_mmlu/swh_Latn",
    "global_mmlu_lite/swh_Latn",
    "include/ind_Latn",
]


@pytest.mark.parametrize("cell_id", CELLS)
def test_a_model_that_writes_the_right_answer_scores_100(cell_id):
    cell = cell_of(cell_id, answers="generated")
    result = scores(run(cell, oracle(cell, template="The best answer is: {}")))
    assert (result["accuracy"], result["unparsed"]) == (100, 0)


def test_afrimmlu_asks_for_a_letter_where_the_answer_is_generated():
    assert items(cell_of("afrimmlu/swh_Latn", answers="generated"))[0].references == ("C",)


def test_afrimmlu_takes_shots_from_the_items_subject():
    asked = questions(cell_of("afrimmlu/swh_Latn", shots=1))
    assert [each.prompt.shots[0].answer for each in asked] == ["12", "12", "Kampala", "Kampala"]


def test_global_mmlu_gives_both_its_parts_the_same_shots_across_subjects():
    asked = questions(cell_of("global_mmlu/swh_Latn", shots=2))
    parts = ["culturally agnostic", None, "culturally sensitive", "culturally sensitive"]
    assert [each.item.group for each in asked] == parts
    assert {tuple(shot.answer for shot in each.prompt.shots) for each in asked} == {("B", "C")}


def test_include_never_shows_an_item_that_its_other_split_repeats():
    first, repeated, *_ = questions(cell_of("include/ind_Latn", shots=1))
    assert first.prompt.shots[0].question == repeated.item.prompt
    assert repeated.prompt.shots[0].question != repeated.item.prompt


def test_global_piqa_counts_a_variety_as_its_language():
    languages = {each.name: each.language for each in BENCHMARKS["global_piqa"].variants()}
    assert (languages["spa_Latn_peru"], languages["zho_Hans"]) == ("spa_Latn", "zho_Hans")


def test_a_newly_listed_language_changes_no_prompt_and_no_short_code():
    """A user's own prompts called it by its code before the table had it."""
    assert language(resolve("Hawaiian")).prompt_name == "haw_Latn"
    assert [resolve(code)[4:] for code in ("tam", "tel", "kan", "srp", "khk")] == [
        "Taml",
        "Telu",
        "Knda",
        "Cyrl",
        "Cyrl",
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("afrimmlu", "']", "', 'x']", "options, not 4"),
        ("afrixnli", "\t2\n", "\t3\n", "is not one of “0, entailment"),
        ("global_piqa", "\t1\n", "\t-1\n", "-1 is none of its 2 choices, counted from 0"),
    ],
)
def test_a_file_with_wrong_answers_is_refused(tmp_path, name, old, new, said):
    for path in shutil.copytree(FIXTURES / name, tmp_path / name).rglob("*.tsv"):
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(GlotgateError, match=said):
        items(cell_of(f"{name}/swh_Latn"), tmp_path)


def test_one_odd_row_is_left_out_and_the_others_keep_their_ids(tmp_path):
    path = shutil.copytree(FIXTURES / "afrimmlu", tmp_path / "afrimmlu") / "data/swa/test.tsv"
    path.write_text(path.read_text("utf-8").replace(", '13']", "]"), "utf-8")
    cell = cell_of("afrimmlu/swh_Latn")
    assert items(cell, tmp_path) == items(cell)[1:]


def test_real_afrimmlu_rows_have_the_same_ids_in_each_language(shared_data):
    cells = [cell_of(f"afrimmlu/{code}", answers="generated") for code in ("swh_Latn", "amh_Ethi")]
    swahili, amharic = ({i.id: i.references for i in items(cell, shared_data)} for cell in cells)
    assert len(swahili) == 500
    assert swahili == amharic
    assert len(questions(cell_of("afrimmlu/swh_Latn", shots=5), shared_data)[0].prompt.shots) == 5


def test_real_afrixnli_has_three_items_on_each_premise(shared_data):
    cells = [cell_of(f"afrixnli/{code}", shots=3) for code in ("yor_Latn", "amh_Ethi")]
    yoruba, amharic = (
        [(i.id, i.cluster, i.references) for i in items(cell, shared_data)] for cell in cells
    )
    assert yoruba == amharic
    assert Counter(Counter(cluster for _, cluster, _ in yoruba).values()) == {3: 200}
