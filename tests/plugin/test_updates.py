"""Recording a golden: the same bytes however it is run, and nothing deleted."""

import stat

from tests.plugin.project import sentence, snapshot_of, translate
from tests.support.fake_server import refusal

NEXT_MODEL = ["--model-identity", "next"]


def test_eight_workers_record_the_bytes_of_a_serial_run(new_project, recorded_folder):
    new_project.record("-n", "8").ends("pass", "8 workers")
    assert snapshot_of(new_project.golden) == snapshot_of(recorded_folder / "golden/mine")


def test_filtered_updates_add_up_to_the_bytes_of_a_whole_one(new_project):
    new_project.approve(*NEXT_MODEL, "--golden", "whole").ends("pass")
    new_project.record(*NEXT_MODEL, "-k", "flores200").ends("pass")
    new_project.approve(*NEXT_MODEL, "--lang", "hau").ends("pass")
    new_project.approve(*NEXT_MODEL, "--cells", "sib200/yor_Latn").ends("pass")
    assert snapshot_of(new_project.golden) == snapshot_of(new_project.folder / "whole")


def test_a_golden_holds_no_prompt_or_path_and_is_readable_by_others(project):
    ordinary = stat.S_IMODE((project.folder / "pytest.ini").stat().st_mode)
    for name, content in snapshot_of(project.golden).items():
        assert sentence("eng_Latn", 0).encode() not in content
        assert b"/tmp" not in content
        assert b"127.0.0.1" not in content
        assert stat.S_IMODE((project.golden / name).stat().st_mode) == ordinary


def test_a_failing_cell_deletes_and_changes_nothing(project, server):
    before = snapshot_of(project.golden)
    server.intercept = lambda call: "Hausa:" in call.prompt and refusal(500)
    project.record("-x").ends("incomplete")
    assert snapshot_of(project.golden) == before
    project.record("-n", "2", *NEXT_MODEL).ends("incomplete", "The golden is unchanged")
    assert snapshot_of(project.golden) == before


def test_a_filtered_or_shrinking_update_is_refused_before_any_cell_runs(project):
    before = snapshot_of(project.golden)
    assert (
        not project.approve("--lang", "yor", *NEXT_MODEL).ends("incomplete", "one model").verdicts
    )
    assert not project.approve("--lang", "yor").ends("incomplete", "--model-identity").verdicts
    assert not project.approve("--limit", "5").ends("incomplete", "shrink").verdicts
    assert not project.approve("--fail-fast").ends("incomplete", "needs every cell").verdicts
    assert snapshot_of(project.golden) == before


def test_a_change_within_the_margin_is_still_written(project, server):
    before = snapshot_of(project.golden)
    server.write = lambda prompt: translate(prompt).replace(" yor3 ", " yor33 ")
    project.decide().ends("pass")
    assert snapshot_of(project.golden) == before
    project.record().ends("pass")
    changed = [
        name for name, content in snapshot_of(project.golden).items() if content != before[name]
    ]
    assert changed == ["flores200/eng_Latn-yor_Latn.jsonl"]


def test_floors_hold_while_recording(new_project, server):
    server.write = lambda prompt: " ko"
    new_project.configure("[policy.benchmark.flores200]\nfloor = 20\n")
    new_project.approve("--cells", "flores200/*yor*").ends("fail", "floor")
    assert not new_project.golden.exists()
    new_project.approve().ends("fail", "floor")
    assert [name for name in snapshot_of(new_project.golden) if name.endswith(".jsonl")] == [
        "sib200/hau_Latn.jsonl",
        "sib200/yor_Latn.jsonl",
    ]


def test_a_test_that_never_meets_the_golden_records_nothing_and_says_so(new_project):
    new_project.edit("evals/test_flores200.py", "    assert result == golden", "")
    new_project.record("-k", "flores200 and yor").ends("incomplete", "was not recorded")


def test_accepting_a_run_or_changing_the_policy_answers_from_the_cache(project, server):
    server.write = lambda prompt: " ko"
    project.decide(*NEXT_MODEL, engine=True).ends("fail")
    project.approve(*NEXT_MODEL, engine=True).ends("pass")
    project.configure('[policy.benchmark.flores200]\nmetric = "bleu"\n')
    run = project.decide(*NEXT_MODEL, engine=True).ends("pass")
    assert all(cell["cached"] == cell["n"] for cell in run.results["cells"])


def test_without_stored_outputs_no_text_leaves_the_run(new_project, server):
    new_project.edit("glotgate.toml", '"mine"\n', '"mine"\n[suites.mine]\nstore_outputs = false\n')
    new_project.record().ends("pass")
    server.write = lambda prompt: " confidential"
    server.intercept = lambda call: "Hausa:" in call.prompt and refusal(400, call.prompt)
    run = new_project.run().ends("fail", "400 at completions: [text withheld]")
    written = snapshot_of(new_project.golden) | snapshot_of(new_project.folder / ".glotgate")
    everything = run.output.encode() + b"".join(written.values())
    for text in ("confidential", sentence("yor_Latn", 3), sentence("eng_Latn", 3), "English: eng"):
        assert text.encode() not in everything
