"""`system` and `template_kwargs`, from glotgate.toml to the prompts."""

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.layout import as_messages
from glotgate.settings import load_project
from tests.benchmarks.running import questions, run
from tests.benchmarks.test_judged import candidate, fair_judge

TOPICS = 'benchmarks = ["sib200", "fertility"]\nlanguages = ["yo", "en"]\n'


@pytest.fixture
def suite(tmp_path):
    def load(text, name="ours"):
        (tmp_path / "glotgate.toml").write_text(f"[suites.ours]\n{text}", encoding="utf-8")
        return load_project(tmp_path / "glotgate.toml").suite(name)

    return load


def systems(suite):
    """What each cell really sends, by its name."""
    cells = [cell for cell in suite.cells if cell.benchmark.id != "fertility"]
    return {cell.name: questions(cell)[0].prompt.system for cell in cells}


def test_a_system_prompt_may_differ_by_language(suite):
    ours = suite(TOPICS + 'chat = true\nsystem = { default = "Help.", yo-NG = "Ran." }')
    assert systems(ours.overridden()) == {"eng_Latn": "Help.", "yor_Latn": "Ran."}
    yoruba = next(cell for cell in ours.cells if cell.id == "sib200/yor_Latn")
    assert as_messages(questions(yoruba)[0].prompt)[0] == {"role": "system", "content": "Ran."}


def test_a_run_outranks_its_suite_and_adds_to_its_template_values(suite):
    ours = suite(
        TOPICS + 'chat = true\nsystem = "Help."\ntemplate_kwargs = { think = false, effort = 1 }\n'
        '[[suites.ours.run]]\nbenchmark = "sib200"\nlabel = "b"\n'
        "system = { English = false }\ntemplate_kwargs = { effort = 2 }"
    )
    assert [systems(ours)[name] for name in ("eng_Latn@b", "yor_Latn@b")] == [None, "Help."]
    assert questions(ours.cells[-1])[0].prompt.template_kwargs == (("effort", 2), ("think", False))


@pytest.mark.parametrize("line", ['system = "Help."', "template_kwargs = { think = false }"])
def test_they_imply_a_chat_unless_the_command_line_says_otherwise(suite, line):
    ours, key = suite(TOPICS + line), line.split()[0]
    prompt = questions(ours.cells[0])[0].prompt
    assert prompt.chat
    assert prompt.system or prompt.template_kwargs
    plain = ours.overridden(chat=False)
    assert plain.cells == suite(TOPICS).cells
    assert plain.warnings == (f"With --no-chat, the suite's `{key}` is not used.",)


def test_a_suite_may_leave_the_chat_mode_that_it_inherits(suite):
    text = TOPICS + 'chat = true\nsystem = "Help."\n[suites.raw]\nextends = "ours"\nchat = false'
    assert suite(text, "raw").overridden().cells == suite(TOPICS).cells


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('benchmarks = "text"\nsystem = "Help."', "`system` does not apply to text"),
        (TOPICS + 'system = { Hausa = "x" }', "In `system`: There is nothing in hau_Latn"),
        (TOPICS + 'system = { yo = "x", Yoruba = "y" }', "names yor_Latn twice"),
        (TOPICS + "system = 3", "should be a text"),
        (TOPICS + "template_kwargs = { tokenize = true }", "cannot be passed"),
        (TOPICS + "template_kwargs = { names = [1] }", "should be a text, a number"),
    ],
)
def test_mistakes_are_named(suite, text, said):
    with pytest.raises(GlotgateError, match=said):
        suite(text)


def test_a_judge_gets_neither(suite):
    (cell,) = suite(
        'benchmarks = "darija_summary_judged"\nchat = true\nsystem = "Help."\n'
        "template_kwargs = { think = false }"
    ).cells
    model, judge = candidate(), fair_judge()
    run(cell, model, judge=judge)
    assert {each.prompt.system for each in model.requests} == {"Help."}
    assert {(each.prompt.system, each.prompt.template_kwargs) for each in judge.requests} == {
        (None, ())
    }
