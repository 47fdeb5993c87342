"""Whole runs on real transformers models."""

import shutil

import pytest

from tests.plugin.project import Project, snapshot_of
from tests.support.tiny import save_checkpoint, tiny_model

# Each process that has imported torch leaves a mark.
WATCH_IMPORTS = """
import os, sys

def pytest_sessionfinish():
    open(f"{'heavy' if 'torch' in sys.modules else 'light'}-{os.getpid()}", "w").close()
"""


@pytest.fixture
def local(tmp_path, tiny_checkpoint):
    return Project(tmp_path / "project", ["--model", tiny_checkpoint]).create()


def test_any_number_of_workers_gives_the_same_bytes_and_none_imports_torch(local):
    serial = local.record("--no-cache").ends("pass", "packed")
    items = snapshot_of(local.folder / ".glotgate/results/items")
    local.write("evals/conftest.py", WATCH_IMPORTS)
    local.record("--no-cache", "-n", "8", "--golden", "eight").ends("pass")
    assert snapshot_of(local.folder / "eight") == snapshot_of(local.golden)
    assert snapshot_of(local.folder / ".glotgate/results/items") == items
    assert len(list(local.folder.glob("light-*"))) == 9
    assert not list(local.folder.glob("heavy-*"))
    assert serial.results["model"]["runtime"]["path"] == "packed"


def test_the_cache_follows_the_weights_and_no_code_in_their_folder_runs(local, tmp_path):
    folder = shutil.copytree(local.model_options[1], tmp_path / "candidate")
    (folder / "conftest.py").write_text("raise SystemExit('code in the model folder ran')")
    local.record().ends("pass")
    local.model_options = ["--model", folder]
    copied = local.run().ends("pass").results["cells"]
    assert all(cell["cached"] == cell["n"] for cell in copied)
    save_checkpoint(folder, tiny_model(seed=1))
    overwritten = local.run().results["cells"]
    assert [cell["cached"] for cell in overwritten] == [0] * 4
    assert all("weights" in " ".join(cell["differences"]) for cell in overwritten)


def test_logits_that_are_not_numbers_are_an_error(local, tmp_path):
    model = tiny_model()
    model.model.norm.weight.data[0] = float("nan")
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
