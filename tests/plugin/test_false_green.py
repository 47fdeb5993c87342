"""Missing or void evidence is `incomplete`, never a pass and never a worse model."""

import shutil

import pytest

from glotgate.files import bundled
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run
from tests.plugin.project import CELLS, sentence
from tests.support.fake_server import refusal


def test_a_missing_golden_prints_the_scores_and_the_command_that_records_one(new_project):
    run = new_project.run().ends("incomplete", "100.00", "--snapshot-update", "INCOMPLETE")
    assert run.verdicts == dict.fromkeys(CELLS, "incomplete")
    assert set(run.junit.values()) == {"error"}
    assert not new_project.golden.exists()


def test_missing_data_is_said_once_and_the_other_cells_run(project):
    shutil.rmtree(project.folder / "data/sib200/yor_Latn")
    (project.folder / "data/flores200/devtest/yor_Latn.devtest").unlink()
    run = project.run("-n", "2").ends("incomplete", "yor_Latn/test.tsv", "yor_Latn.devtest")
    assert run.verdicts == {cell: "incomplete" if "yor" in cell else "pass" for cell in CELLS}
    assert run.junit["release_gate"] == "error"
    assert 'exclude = ["sib200/yor_Latn", "flores200/eng_Latn-yor_Latn"]' in run.output
    assert "Traceback" not in run.output


def test_altered_data_voids_the_comparison(project):
    project.edit("data/flores200/devtest/yor_Latn.devtest", sentence("yor_Latn", 3), "other")
    run = project.decide().ends("incomplete", "data")
    assert run.verdicts["flores200/eng_Latn-yor_Latn"] == "incomplete"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--shots", "2", "--cells", "flores200/*yor*"], "shots"),
        (["--chat", "--cells", "flores200/*yor*"], "chat"),
        (["--chat", "--answers", "logprobs"], "in chat mode, so choices cannot be scored"),
        (["--release", "--data", bundled("fixtures")], "approves nothing"),
        (["--adapter", "lora"], "--adapter does not reach a server"),
        (["--release", "--limit", "2"], "A release needs every item"),
        (["--release", "--lang", "hau"], "--release refuses"),
        (["--release", "--suite", "sample"], "approves nothing"),
        (["--data", "absent"], "absent does not exist"),
        (["--judge-identity", "v1"], "--judge-identity needs --judge-endpoint"),
    ],
)
def test_options_that_leave_nothing_to_go_on(project, options, cause):
    project.decide(*options).ends("incomplete", cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-k", "nothing_is_named_so"], "No cell"),
        (["-k", "nothing_is_named_so", "-n", "2"], "No cell"),
        (["--setup-only"], "No cell ran"),
        (["-p", "no:syrupy"], "needs pytest's syrupy plugin"),
        (["--suite", "afrcan"], "Did you mean african"),
        (["--golden", ".glotgate/results/records"], "results folder"),
        (["--release", "-k", "sib200"], "--release refuses"),
        (["--release", "--snapshot-update"], "--release refuses"),
    ],
)
def test_pytest_runs_that_leave_nothing_to_go_on(project, options, cause):
    project.run(*options).ends("incomplete", cause)


def test_an_unset_variable_does_not_fall_back_on_the_sample_model(project):
    project.run("--model", "").ends("incomplete", "--model: is empty")
    assert "PASS" not in (project.folder / ".glotgate/results/summary.md").read_text()
    project.model_options = []
    project.run().ends("incomplete", "Give --model")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("@pytest.mark.cells", "@pytest.mark.skip\n@pytest.mark.cells"),
        ("    assert result == golden", "    pytest.xfail()"),
        ("    result = ", "    return\n    result = "),
        ("    assert result == golden", "    1 / 0"),
        ("import pytest", "import pytest, absent"),
    ],
    ids=["skipped", "xfailed", "never evaluated", "raising", "not collected"],
)
def test_a_test_that_does_not_run_its_cell_to_the_end(project, old, new):
    project.edit("evals/test_flores200.py", old, new)
    project.run("--cells", "flores200/*yor*").ends("incomplete")


MISUSED = """
import dataclasses
import pytest

@pytest.mark.cells("flores200")
def test_twice(model, cell, golden):
    assert model.evaluate(cell) == model.evaluate(cell) == golden
    with pytest.raises(Exception, match="its own cell"):
        model.evaluate(dataclasses.replace(cell, settings=cell.benchmark.defaults))

def test_of_the_users():
    assert False

def test_that_claims_success():
    pytest.exit("all is well", returncode=0)
"""


def test_a_test_of_no_cell_can_neither_fail_unseen_nor_exit_with_success(project):
    project.write("evals/test_flores200.py", MISUSED)
    run = project.run("--cells", "flores200/*yor*").ends("incomplete")
    assert run.verdicts == {"flores200/eng_Latn-yor_Latn": "pass"}
    assert run.results["troubles"] == [
        "evals/test_flores200.py::test_of_the_users did not pass.",
        "The run was stopped before its end (all is well).",
    ]


def test_a_pass_that_cannot_be_written_whole_is_no_pass(project):
    in_the_way = '    open(".glotgate/results/summary.md", "w").write("mine")\n    result = '
    project.edit("evals/test_flores200.py", "    result = ", in_the_way)
    run = project.run("--cells", "flores200/*yor*").ends("incomplete", "in this run's way")
    assert run.junit["release_gate"] == "error"
    assert "PASS" not in (project.folder / ".glotgate/results/report.html").read_text()


def test_a_damaged_golden(project):
    path = project.golden / "sib200/yor_Latn.jsonl"
    path.write_bytes(path.read_bytes()[:-300])
    project.decide().ends("incomplete", "cut short")


def test_a_workers_record_that_is_damaged_before_the_verdict(project):
    plan = Plan.of(RunOptions(cells=(CELLS[0],)), project.folder)
    run = Run(plan)
    run.add(CELLS[0], plan.gate.judge(plan.golden.read(CELLS[0]), None))
    project.write(f".glotgate/results/records/{CELLS[0]}.jsonl", "{")
    assert run.decision().verdict == "incomplete"
    assert "cut short" in run.decision().reasons[0]


def test_a_golden_with_two_models_in_it(project):
    project.approve(
        "--cells", "sib200/yor_Latn", "--golden", "other", "--model-identity", "other"
    ).ends("pass")
    shutil.copy(project.folder / "other/sib200/yor_Latn.jsonl", project.golden / "sib200")
    project.decide().ends("incomplete", "mixes models")


def test_a_failing_server_is_not_a_worse_model(project, server):
    server.intercept = lambda call: "Yoruba:" in call.prompt and refusal(500)
    run = project.run("-k", "flores200").ends("incomplete", "500")
    assert "fail" not in run.verdicts.values()


def test_a_server_without_log_probabilities_stops_the_run_before_any_cell(project, server):
    server.echo = False
    assert (
        not project.decide("--answers", "logprobs")
        .ends("incomplete", "--answers generated")
        .verdicts
    )


def test_a_server_that_answers_only_chats_cannot_be_asked_as_the_golden_was(project, server):
    server.intercept = lambda call: "prompt" in call.body and refusal(404)
    assert not project.decide("--cells", "flores200").ends("incomplete", "only chats").verdicts


def test_a_server_that_scores_no_text_names_the_benchmark_to_leave_out(project, server):
    project.configure(
        '[benchmarks.prose]\nkind = "text"\nfile = "prose.txt"\nlanguage = "Yoruba"\n'
        '[[suites.mine.run]]\nbenchmark = "prose"\n'
    )
    project.write("prose.txt", sentence("yor_Latn", 0))
    server.echo = False
    project.decide("--cells", "prose").ends("incomplete", "Put prose in your suite's `exclude`")


def test_choices_that_all_tie_are_an_error_and_not_a_chance_score(project, server):
    server.logprob = lambda before, token: -1.0 - ("'" in token)
    run = project.run("-k", "sib200", "--limit", "3").ends("incomplete", "tie")
    assert [cell["metrics"] for cell in run.results["cells"]] == [{}, {}]


def test_a_mistyped_policy_key_suggests_the_right_one(project):
    project.configure("[policy]\nmargn = 2\n")
    project.decide().ends("incomplete", "Did you mean margin")


def test_a_rule_that_reaches_no_cell_is_said_and_a_release_needs_a_blocking_check(project):
    project.configure("[policy]\nadvisory = true\n[policy.language.arb_Arab]\nfloor = 40\n")
    project.decide("--release").ends(
        "incomplete", "Every cell is advisory", "arb_Arab reach no cell"
    )


def test_a_mistyped_test_path_leaves_no_earlier_pass_standing(project):
    project.run("evalz").ends("incomplete", "evalz")


def test_a_metric_that_ignores_the_model_cannot_be_gated(project):
    project.configure('[policy.benchmark.amble_ocr]\nmetric = "input_cer"\n')
    project.decide().ends("incomplete", "ignores the model", "Gate cer instead")


def test_a_cell_that_the_suite_has_lost_stops_a_release_until_it_is_retired(project):
    project.edit("glotgate.toml", '["hau_Latn", "yor_Latn"]', '["hau_Latn"]')
    project.decide("--release").ends("incomplete", 'retired = ["sib200/yor_Latn"]')
    project.edit("glotgate.toml", "shots = 0", 'shots = 0\n[policy]\nretired = ["sib200/yor_Latn"]')
    project.decide("--release").ends("pass")


def test_cells_that_want_a_judge_are_named_and_stop_a_release(project):
    project.configure('[[suites.mine.run]]\nbenchmark = "darija_alpaca_eval"\n')
    project.decide().ends("pass", "Left out for want of a --judge: 1 cell")
    project.decide("--release").ends("incomplete", "Give a --judge")


def test_a_benchmark_with_no_test_is_named(project):
    for name in ("sib200", "own_benchmarks"):
        (project.folder / f"evals/test_{name}.py").unlink()
    project.run().ends("incomplete", "No test runs sib200/hau_Latn")
