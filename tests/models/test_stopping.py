import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glotgate.models.interface import Decoding
from glotgate.models.stopping import THINKING_TAGS, past_thinking, read_answer

ONE_LINE = Decoding(stop=("\n",))


def without_thinking(text):
    return read_answer("", text, Decoding()).answer


def test_the_earliest_stop_string_ends_the_answer():
    reading = read_answer("Q:", " one. two\nthree", Decoding(stop=("\n", ".")))
    assert reading == (" one", True, False)


def test_leading_line_breaks_are_passed_over_only_on_request():
    assert read_answer("Q:", "\n\nyes\nno", ONE_LINE) == ("", True, False)
    skipping = Decoding(stop=("\n",), skip_leading_space=True)
    assert read_answer("Q:", "\n\nyes\nno", skipping) == ("\n\nyes", True, False)


@pytest.mark.parametrize(("opening", "closing"), THINKING_TAGS.items())
def test_stop_strings_apply_to_the_answer_and_not_to_the_thinking(opening, closing):
    generated = f"\n{opening}first\n\nsecond{closing}\n\n18\nmore"
    assert read_answer("Q:", generated, ONE_LINE) == ("18", True, False)


@pytest.mark.parametrize("opening", THINKING_TAGS)
def test_thinking_that_never_closes_is_no_answer(opening):
    assert read_answer("Q:", f"{opening}it is 18\n\n", ONE_LINE) == ("", False, True)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<x:think>", "</x:think>"),
        ("<Thought>", "</Thought>"),
        ("<reasoning>", "</reasoning>"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
    ],
)
def test_a_thought_in_tags_that_no_table_holds_is_not_the_answer(opening, closing):
    assert read_answer("Q:", f"{opening}17\n{closing}\n18\n", ONE_LINE) == ("18", True, False)
    assert read_answer(f"Q:{opening}\n", f"17\n{closing}18", ONE_LINE).answer == "18"
    assert read_answer("Q:", f"{opening}17\n", ONE_LINE) == ("", False, True)
    assert past_thinking(f"Q:{opening}") == closing
    assert past_thinking(f"Q:{opening}{closing}") == ""


def test_a_template_may_open_the_block_itself():
    prompt = "assistant:\n<think>\n"
    assert read_answer(prompt, "it is 17\n</think>\n18", ONE_LINE).answer == "18"
    assert read_answer(prompt, "it is 17\n", ONE_LINE) == ("", False, True)


def test_a_template_that_closes_the_block_leaves_a_plain_answer():
    assert read_answer("assistant:\n<think>\n\n</think>\n\n", "18", ONE_LINE).answer == "18"


def test_a_tag_in_the_middle_of_an_answer_is_text():
    assert read_answer("Q:", "write <think> here", ONE_LINE).answer == "write <think> here"


ANALYSIS = "<|channel|>analysis<|message|>Option B\nlooks wrong.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"
HARMONY_PROMPT = "<|start|>user<|message|>Which?<|end|><|start|>assistant"


@pytest.mark.parametrize(
    "generated",
    [
        f"{ANALYSIS}{FINAL}C",
        f"{ANALYSIS}{FINAL}C<|return|>",
        f"{ANALYSIS}{FINAL}C<|end|><|start|>assistant{ANALYSIS}",
        f"{ANALYSIS}<|channel|>commentary<|message|>B<|end|><|start|>assistant{FINAL}C",
        f"{ANALYSIS}<|channel|>final <|constrain|>json<|message|>C",
        f"{FINAL}C",
        "analysisOption B looks wrong.assistantfinalC",
        "analysisالخيار B\nخطأ.assistantfinal C",
        "<|channel>thought\nOption B looks wrong.<channel|>C",
        "<|channel>thought\n<channel|>C",
        "<think></think>\n<think>B</think>C",
    ],
)
def test_channels_of_thought_are_no_part_of_the_answer(generated):
    assert read_answer(HARMONY_PROMPT, generated, ONE_LINE) == ("C", False, False)
    assert without_thinking(generated) == "C"


@pytest.mark.parametrize(
    "generated",
    [ANALYSIS, "<|channel|>", "analysisOption B", "<|channel>thought\nB", "thought\nNot B.C"],
)
def test_a_thought_with_no_end_in_sight_is_no_answer(generated):
    assert read_answer(HARMONY_PROMPT, generated, ONE_LINE) == ("", False, True)
    assert without_thinking(generated) == ""


@pytest.mark.parametrize(
    "text",
    ["analysis of blood", " thought\nmore", "thought\n", "finally", " a<|end|>b", "<b>a", ""],
)
def test_ordinary_words_are_not_taken_for_markers(text):
    assert without_thinking(text) == text


def test_a_stray_closing_tag_is_part_of_the_answer():
    assert without_thinking("it is 17</think>18") == "it is 17</think>18"


def test_the_shared_cases_with_thinking_leave_their_bare_answer(shared_data):
    cases = shared_data.parent / "cases" / "answers.jsonl"
    if not cases.is_file():
        pytest.skip("the cases are not in ../shared/cases")
    rows = map(json.loads, cases.read_text(encoding="utf-8").splitlines())
    thoughts = [row for row in rows if "looks wrong" in row.get("output", "")]
    assert {without_thinking(row["output"]) == row["right"] for row in thoughts} == {True}


@pytest.mark.parametrize(
    ("prompt", "added"),
    [
        ("assistant\n<think>\n", "\n</think>\n\n"),
        ("<|assistant|><think>", "</think>"),
        ("<|turn>model\n<|channel>thought\n", "<channel|>"),
        (HARMONY_PROMPT, FINAL),
        ("assistant\n<think>\n\n</think>\n\n", ""),
        ("<|turn>model\n<|channel>thought\n<channel|>", ""),
        ("Is <think> a tag?\nassistant\n", ""),
    ],
)
def test_what_takes_a_prompt_to_where_its_answer_begins(prompt, added):
    assert past_thinking(prompt) == added
    assert read_answer(prompt + added, "C", ONE_LINE).answer == "C"


PIECES = ["<think>", "</think>", "\n", " ", "ab", "STOP", "<|channel|>", FINAL, "<|end|>"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_stopping_early_gives_the_answer_that_the_whole_text_gives(generated):
    decoding = Decoding(stop=("\n", "STOP"), skip_leading_space=True)
    readings = [read_answer("Q:", generated[:end], decoding) for end in range(len(generated) + 1)]
    assert all(reading == readings[-1] for reading in readings if reading.stopped)
