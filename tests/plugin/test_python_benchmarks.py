"""Benchmarks and metrics from a user's own module."""

import re

import pytest

import glotgate
from glotgate.cli import main
from glotgate.errors import GlotgateError
from glotgate.golden.pairing import pair_up
from glotgate.golden.recorder import record_of
from glotgate.settings import load_project
from tests.benchmarks.running import run
from tests.support.scripted import ScriptedModel

MODULE = """
import glotgate


@glotgate.metric(version=1)
def same_digits(output, references):
    return "".join(filter(str.isdigit, output)) in references


@glotgate.benchmark(version=1, languages=["Swahili"], metrics=[same_digits], max_new_tokens=8)
def sums(language):
    for number in range(12):
        yield {"prompt": f"{number} jumlisha 7 ni", "answer": number + 7}


@glotgate.benchmark(version="a", languages="sw", kind="choice")
def even(language):
    for number in range(12):
        yield {"prompt": f"{number}?", "choices": ["ndiyo", "hapana"], "answer": "ndiyo"}
"""
SETTINGS = """
modules = ["checks.py"]
default_suite = "mine"
[suites.mine]
benchmarks = ["sums", "even"]
[policy.benchmark.sums]
metric = "same_digits"
"""


def adding(amount):
    return lambda prompt: f" ni {int(n[0]) + amount}." if (n := re.match(r"\d+", prompt)) else " ok"


@pytest.fixture
def own(new_project, server, monkeypatch):
    new_project.write("checks.py", MODULE)
    new_project.write("glotgate.toml", SETTINGS)
    monkeypatch.chdir(new_project.folder)
    server.write = adding(7)
    return new_project


def test_they_work_under_workers_and_in_the_commands(own, server, capsys):
    assert glotgate.evaluate(server.name, endpoint=server.url).record()
    server.write = adding(8)
    ran = own.run("-n", "1").ends("fail", "same_digits 100.00 -> 0.00")
    assert ran.verdicts == {"sums/swh_Latn": "fail", "even/swh_Latn": "pass"}

    own.write("out.txt", "ni 12.\nni 3\n")
    own.write("ref.txt", "12\n4\n")
    for command, printed in (
        ("compare golden/mine .glotgate/results", "-100.00"),
        ("list cells", "sums/swh_Latn"),
        ("show sums/swh_Latn", "jumlisha 7 ni"),
        ("score out.txt --ref ref.txt --metric same_digits", "same_digits 50.0000"),
    ):
        assert main(command.split()) == (1 if command.startswith("compare") else 0)
        assert printed in capsys.readouterr().out


def record_of_sums(folder, module):
    (folder / "checks.py").write_text(module)
    (folder / "glotgate.toml").write_text(SETTINGS)
    cell = load_project(folder / "glotgate.toml").suite().cells[0]
    return record_of(run(cell, ScriptedModel(lambda request: "7")), store_outputs=True)


@pytest.mark.parametrize(
    ("kind", "reason"), [("metric", "another metric"), ("benchmark", "other settings: version")]
)
def test_counts_of_another_version_are_not_compared(tmp_path, kind, reason):
    old = record_of_sums(tmp_path, MODULE)
    new = record_of_sums(tmp_path, MODULE.replace(f"{kind}(version=1", f"{kind}(version=2"))
    assert reason in pair_up(old, new, ["same_digits"]).mismatches[0]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("import glotgate", "import absent", "ModuleNotFoundError at checks.py, line 2"),
        ("return ", "raise SystemExit; ", "same_digits raised SystemExit"),
        ("max_new_tokens=8", 'stop=""', "not empty"),
        ("@glotgate.metric(version=1)", "", "marked with @glotgate.metric"),
        ("def even", "def Sums", "That name is taken"),
        ("max_new_tokens=8", "max_new_tokens=0", "sums, max_new_tokens: .*greater"),
        ('kind="choice"', 'kind="text"', "even, kind: .*'qa' or 'choice'"),
        ("same_digits", "chrf", "chrf is taken"),
        ('"answer": number', '"anwser": number', "item 1: .*Did you mean answer"),
        ("{number} jumlisha", "jumlisha", "item 2: an earlier item"),
        ("number + 7", '"7\\ufffd"', r"item 1, field 'answer': holds U\+FFFD"),
        ("number + 7", "number / 0", "sums raised ZeroDivisionError at checks.py, line 13"),
        (" in references", " and 100", "gave 100, and not a value from 0 to 1"),
        ('"answer": number', '"choices": ["a", "b"], "answer": number', 'kind="choice"'),
        ("metrics=[same_digits], max_new_tokens=8", 'kind="choice"', "needs two `choices` or more"),
        ('f"{number} jumlisha 7 ni"', '" "', "item 1 has an empty prompt"),
        (MODULE, "import glotgate", "has no @glotgate.benchmark"),
    ],
)
def test_a_mistake_in_the_module_is_named(tmp_path, old, new, message):
    assert old in MODULE
    with pytest.raises(GlotgateError, match=message):
        record_of_sums(tmp_path, MODULE.replace(old, new))


def test_a_missing_module_is_named(tmp_path):
    (tmp_path / "glotgate.toml").write_text(SETTINGS)
    with pytest.raises(GlotgateError, match=r"checks\.py is not a Python file"):
        load_project(tmp_path / "glotgate.toml")


def test_what_is_decorated_can_still_be_called_in_the_users_own_tests():
    exec(MODULE, module := {})
    assert module["same_digits"]("ni 7.", ["7"]) is True
    assert next(module["sums"]("swh_Latn"))["answer"] == 7


def test_two_modules_cannot_share_a_metrics_name(tmp_path):
    for name, module in {"one": MODULE, "two": MODULE.replace(" in references", " == '7'")}.items():
        (tmp_path / f"{name}.py").write_text(module)
    (tmp_path / "glotgate.toml").write_text('modules = ["one.py", "two.py"]')
    with pytest.raises(GlotgateError, match="Two metrics are named same_digits"):
        load_project(tmp_path / "glotgate.toml")
