import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from bench.synthetic import cell_of
from glotgate.errors import GlotgateError
from glotgate.golden.recorder import record_of
from glotgate.suites.catalog import BENCHMARKS
from glotgate.verdict.policy import PolicyTable
from tests.verdict.runs import QUIZ, REFERENCES, policy_of, quiz, translation

HEADER = record_of(quiz(2, 1), True).header
DISTANCE = record_of(translation(REFERENCES[:1], metrics=["levenshtein", "cer"]), True).header


def table_of(toml):
    return PolicyTable.model_validate(tomllib.loads(toml))


def test_the_narrowest_rule_wins_and_then_the_suites_own():
    scopes = ["", "benchmark.quiz.", "language.yor_Latn.", 'cell."quiz/yor_Latn".']
    keys = [f"{suite}{scope}margin" for scope in scopes for suite in ("", "suite.main.")]
    lines = ["suite.other.margin = 99", "language.hau_Latn.margin = 99"]
    for at, key in enumerate(keys):
        lines.append(f"{key} = {at}")
        assert policy_of("\n".join(lines)).for_cell(HEADER).margin == at


def test_false_alarm_is_set_for_all_suites_or_one():
    assert policy_of().false_alarm == 0.05
    assert policy_of("false_alarm = 0.1\nsuite.main.false_alarm = 0.01").false_alarm == 0.01


def test_wide_limits_pass_over_another_scale_and_say_so():
    rules = policy_of("margin = 3\nfloor = 20\nbenchmark.mt.max_drop = 2").for_cell(DISTANCE)
    assert (rules.margin, rules.floor, rules.max_drop) == (None, None, 2)
    assert len(rules.warnings) == 2


def test_a_limit_on_a_cell_that_is_advisory_by_default_is_a_mistake():
    header = replace(DISTANCE, advisory=True)
    assert "advisory = false" in policy_of("benchmark.mt.ceiling = 2").for_cell(header).mistakes[0]
    rules = policy_of("benchmark.mt = {ceiling = 2, advisory = false}").for_cell(header)
    assert (rules.advisory, rules.mistakes) == (False, [])


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("margn = 1", "Did you mean margin"),
        ("suite.a.language.yor_Latn.flor = 1", "Did you mean floor"),
        ("languages.yor_Latn.floor = 1", "Did you mean language"),
        ("language.yor_Latn.false_alarm = 0.1", "Unknown key 'false_alarm'"),
        ('cell."a/b".strict = true', "Unknown key 'strict'"),
        ("false_alarm = 5", "less than or equal to 0.5"),
        ("margin = -1", "greater than or equal to 0"),
        ("max_symptoms = { wrong_languge = 5 }", "Did you mean wrong_language"),
        ("floor = nan", "finite"),
        ("floor = true", "valid number"),
    ],
)
def test_a_wrong_key_or_value_is_an_error(toml, message):
    with pytest.raises(ValidationError, match=message):
        table_of(toml)


@pytest.mark.parametrize(
    ("toml", "suggestion"),
    [
        ("suite.afrcan.margin = 1", "african"),
        ("benchmark.belebel.margin = 1", "belebele"),
        ("language.yor_latn.margin = 1", "yor_Latn"),
        ("suite.african.language.Yoruba.margin = 1", "yor_Latn"),
        ("language.yorr_Latn.margin = 1", "yor_Latn"),
        ('cell."sib20/yor_Latn".margin = 1', "sib200"),
        ('cell."sib200/yor_Ltn@5shot".margin = 1', "yor_Latn"),
        ('benchmark.sib200.metric = "acuracy"', "accuracy"),
    ],
)
def test_a_mistyped_name_suggests_the_right_one(toml, suggestion):
    with pytest.raises(GlotgateError, match=f"Did you mean.* {suggestion}"):
        table_of(toml).check_names(BENCHMARKS, ["african"])


def test_rules_that_reach_no_cell_are_never_silent():
    cells = [replace(QUIZ, label="5shot"), cell_of("quiz", "hau_Latn")]

    def warnings(toml):
        return table_of(toml).check_cells("main", cells)

    assert warnings('cell."quiz/yor_Latn@5shot".floor = 1\nsuite.b.benchmark.mt.floor = 1') == []
    assert "language swh_Latn reach no cell" in warnings("language.swh_Latn.floor = 1")[0]
    with pytest.raises(GlotgateError, match="has quiz/yor_Latn@5shot"):
        warnings('cell."quiz/yor_Latn".floor = 1')
    with pytest.raises(GlotgateError, match="main suite: Unknown benchmark 'mt'"):
        warnings("suite.main.benchmark.mt.floor = 1")


def test_the_manuals_examples_are_valid():
    page = (Path(__file__).parents[2] / "docs" / "verdicts.md").read_text("utf-8")
    examples = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert examples
    for example in examples:
        table = PolicyTable.model_validate(tomllib.loads(example)["policy"])
        table.check_names(BENCHMARKS, ["release"])
