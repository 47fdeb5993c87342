"""Whole runs on real transformers models."""

import json
import shutil
from functools import partial

import pytest

import glotgate
from tests.plugin.project import Project, snapshot_of
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.xdist_group("local_model")

# Each process that has imported torch leaves a mark.
WATCH_IMPORTS = """
import os, sys

def pytest_sessionfinish():
    open(f"{'heavy' if 'torch' in sys.modules else 'light'}-{os.getpid()}", "w").close()
"""


@pytest.fixture
def local(tmp_path, tiny_checkpoint):
    return Project(tmp_path / "project", ["--model", tiny_checkpoint]).create()


def options_of(project):
    return {"settings": project.folder / "glotgate.toml", "data": project.folder / "data"}


@pytest.fixture(scope="module")
def recording(tmp_path_factory, tiny_checkpoint):
    """A project that Python has recorded, with that run's cache and results in it."""
    project = Project(tmp_path_factory.mktemp("local"), []).create()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOTGATE_CACHE", str(project.folder / "cache"))
        evaluation = glotgate.evaluate(tiny_checkpoint, **options_of(project))
    evaluation.record()
    glotgate.gate(evaluation).write(project.folder / "serial")
    return project.folder


@pytest.fixture
def recorded(recording, tiny_checkpoint, tmp_path, monkeypatch):
    folder = shutil.copytree(recording, tmp_path / "project")
    monkeypatch.setenv("GLOTGATE_CACHE", str(folder / "cache"))
    return Project(folder, ["--model", tiny_checkpoint])


def test_workers_give_the_bytes_of_a_serial_run_in_python_and_none_imports_torch(recorded):
    recorded.write("evals/conftest.py", WATCH_IMPORTS)
    run = recorded.record("-n", "8", "--no-cache", "--golden", "eight")
    assert run.ends("pass", "packed").results["model"]["runtime"]["path"] == "packed"
    assert snapshot_of(recorded.folder / "eight") == snapshot_of(recorded.golden)
    items = snapshot_of(recorded.folder / ".glotgate/results/items")
    assert items == snapshot_of(recorded.folder / "serial/items")
    # The controller, and a worker for each core but the model's.
    assert len(list(recorded.folder.glob("light-*"))) == 3
    assert not list(recorded.folder.glob("heavy-*"))
    assert "snapshot report" not in run.output


def test_a_model_in_memory_gives_the_answers_of_its_files(recorded):
    borrowed = glotgate.evaluate(tiny_model(), tokenizer=tiny_tokenizer(), **options_of(recorded))
    cells = glotgate.gate(borrowed, change="conversion").cells
    from_files = json.loads((recorded.folder / "serial/results.json").read_bytes())["cells"]
    assert len(cells) == len(from_files) == 4
    for theirs in from_files:
        ours = cells[theirs["id"]]
        assert (ours.verdict, ours.agreed) == ("pass", 24)
        assert ours.metrics == pytest.approx(theirs["metrics"], rel=1e-3)


def test_a_run_that_takes_drafts_from_its_golden_gives_the_same_records(local):
    evaluate = partial(glotgate.evaluate, tiny_model(), tokenizer=tiny_tokenizer())
    evaluate(**options_of(local)).record()
    glotgate.gate(evaluate(**options_of(local))).write(local.folder / "again")
    assert snapshot_of(local.folder / "again/records") == snapshot_of(local.golden)


def test_the_cache_follows_the_weights_and_no_code_in_their_folder_runs(recorded, tmp_path):
    folder = shutil.copytree(recorded.model_options[1], tmp_path / "candidate")
    (folder / "conftest.py").write_text("raise SystemExit('code in the model folder ran')")
    recorded.model_options = ["--model", folder]
    copied = recorded.run().ends("pass").results["cells"]
    assert [cell["cached"] for cell in copied] == [24] * 4
    save_checkpoint(folder, tiny_model(seed=1))
    overwritten = recorded.decide().results["cells"]
    assert [cell["cached"] for cell in overwritten] == [0] * 4
    assert all("weights" in " ".join(cell["differences"]) for cell in overwritten)


def test_logits_that_are_not_numbers_are_an_error(local, tmp_path):
    model = tiny_model()
    model.model.norm.weight.data[0] = float("nan")
    for cells in ("sib200", "flores200"):
        with pytest.raises(glotgate.GlotgateError, match="NaN"):
            glotgate.evaluate(model, tokenizer=tiny_tokenizer(), cells=cells, **options_of(local))
    local.model_options = ["--model", save_checkpoint(tmp_path / "broken", model)]
    local.record().ends("incomplete", "NaN")
    assert not snapshot_of(local.golden)


def test_a_wrong_path_is_one_line_before_any_cell(local):
    run = local.run("--model", "./checkpoints/absent", "-n", "2").ends("incomplete")
    [reason] = run.results["reasons"]
    assert "checkpoints/absent" in reason
    assert run.junit == {"release_gate": "error"}
    assert "Traceback" not in run.output


def test_a_baseline_takes_the_place_of_a_golden(local, tiny_checkpoint, tmp_path):
    local.model_options = ["--model", save_checkpoint(tmp_path / "new", tiny_model(seed=1))]
    options = ("--baseline", tiny_checkpoint, "--change", "conversion", "-k", "flores200 and yor")
    local.run(*options, "--golden", "x").ends("incomplete", "takes the place of a golden")
    run = local.run(*options, "-n", "2")
    [cell] = run.results["cells"]
    assert (run.results["golden_model"]["name"], cell["compared"]) == ("tiny", 24)
    assert cell["agreed"] < 24
    assert "In the baseline: 100% of the outputs are cut off" in run.output
    assert not (local.folder / "golden").exists()


@pytest.mark.gpu
def test_a_golden_from_a_cpu_is_matched_on_a_gpu(local):
    local.record("--devices", "cpu").ends("pass")
    run = local.run("-n", "2", "--dtype", "float32").ends("pass")
    assert "cuda" in run.results["model"]["runtime"]["device"]
    assert all(cell["agreed"] == cell["n"] for cell in run.results["cells"])
