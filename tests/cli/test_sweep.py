import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import glotgate
from bench.screenshot import chromium, find_chromium
from glotgate.cli import main
from glotgate.cli.sweep_output import print_sweep
from glotgate.models.engine.backends import open_on_devices
from glotgate.report.page import render_sweep
from glotgate.report.reading import read
from glotgate.report.sweep import Candidate, Sweep
from tests.plugin.project import PERFECT, Project, translate
from tests.report.outcomes import cell, failing, run
from tests.support.direct import opening_here
from tests.support.fake_server import FakeServer
from tests.support.tiny import save_checkpoint, tiny_model

HOSTILE = "=1+1 <img src=x>"
MEASURE = """<pre id="measured"></pre><script>
const frame = document.querySelector(".scatter").getBoundingClientRect();
const boxes = name => [...document.querySelectorAll(name)].map(n => n.getBoundingClientRect());
measured.textContent = JSON.stringify({
  dots: boxes(".point .dot").map(box => [box.left, box.top]),
  outside: boxes(".point > *").filter(b => b.right > frame.right || b.top < frame.top).length,
  overflow: document.documentElement.scrollWidth - innerWidth,
  injected: document.images.length,
});
</script>"""
SWEEP = Sweep(
    "old",
    [
        Candidate("large", run(cell(new=40.0), model_bytes=900_000_000)),
        Candidate("small", run(cell(new=39.5), model_bytes=400_000_000)),
        Candidate(HOSTILE * 9, run(failing(), model_bytes=200_000_000)),
    ],
)


@pytest.fixture
def _checkpoints_in_this_process():
    """An engine would import torch again for each. The killed sweep, below, has real engines."""

    def open_checkpoint(spec):
        return None if spec.is_gguf else open_on_devices(replace(spec, devices=("cpu",)))

    with opening_here(open_checkpoint):
        yield


@pytest.mark.usefixtures("_checkpoints_in_this_process")
def test_a_candidate_that_cannot_load_is_one_column(tmp_path, tiny_checkpoint, monkeypatch, capsys):
    monkeypatch.chdir(Project(tmp_path, []).create().folder)
    worse = tiny_model()
    worse.model.norm.weight.data *= 2
    save_checkpoint(tmp_path / "worse", worse.half())
    save_checkpoint(tmp_path / "half", tiny_model().half())
    command = "sweep worse ./absent.gguf half --data data --cells flores200/*yor_Latn --format json"
    shared = ["--change", "conversion", "--fail-fast", "--baseline", str(tiny_checkpoint)]
    assert main([*command.split(), *shared]) == 0

    found = json.loads(capsys.readouterr().out)
    worse, absent, half = found["candidates"]
    assert [each["verdict"] for each in (worse, absent, half)] == ["fail", "incomplete", "pass"]
    assert found["smallest_passing"] == "half"
    assert half["bytes"] == (tmp_path / "half/model.safetensors").stat().st_size
    assert worse["damage"] > 10 > 1 > half["damage"]

    runs = [f".glotgate/sweep/{each['results']}" for each in (half, absent, half)]
    assert main(["compare", *runs, "--format", "json", "--results", "again"]) == 0
    again = json.loads(capsys.readouterr().out)["candidates"]
    assert [(each["verdict"], each["bytes"]) for each in again] == [
        ("incomplete", None),
        ("pass", half["bytes"]),
    ]

    with pytest.raises(SystemExit):
        main(["sweep", "half", "--results", "again", "--golden", ""])
    assert not (tmp_path / "again/sweep.json").exists()
    assert verdicts_in(tmp_path / ".glotgate/sweep")["3-half"] == "pass"
    assert main(["compare", runs[0], "absent", "--results", runs[2]]) == 2
    assert verdicts_in(tmp_path / ".glotgate/sweep")["3-half"] == "pass"
    assert main(["sweep", "half", "--data", "data"]) == 2
    assert "There is no golden" in capsys.readouterr().err
    assert "has not finished" in (tmp_path / ".glotgate/sweep/sweep.html").read_text()
    assert set(verdicts_in(tmp_path / ".glotgate/sweep").values()) == {"incomplete"}


def verdicts_in(folder):
    return {path.parent.name: read(path.parent).verdict for path in folder.glob("*/results.json")}


def test_a_killed_sweep_leaves_a_page_that_chooses_none_and_no_earlier_pass(tmp_path):
    project, folder = Project(tmp_path, []).create(), tmp_path / "kept"
    # As a release from before manifests left it, beside results of the user's.
    for name in ("2-old", "3-old", "1-mine"):
        shutil.copytree(Path(__file__).parents[1] / "report/stored/193d727", folder / name)
    earlier = [{"results": name} for name in ("2-old", "3-old", "../data")]
    project.write("kept/sweep.json", json.dumps({"smallest_passing": "a", "candidates": earlier}))
    project.write("kept/3-old/notes.txt", "mine")

    def write(prompt):
        if (folder / "1-fake/results.json").exists() and "1-fake" in page.read_text():
            sweep.kill()
        return translate(prompt)

    page, options = folder / "sweep.html", {"data": tmp_path / "data", "cells": ["flores200"]}
    with FakeServer(**PERFECT) as server:
        settings = tmp_path / "glotgate.toml"
        glotgate.evaluate(server.name, endpoint=server.url, settings=settings, **options).record()
        server.write = write
        command = "-m glotgate.cli sweep fake fake --data data --cells flores200 --results kept"
        command += f" --endpoint {server.url}"
        with subprocess.Popen([sys.executable, *command.split()], cwd=tmp_path) as sweep:
            assert sweep.wait(120) == -signal.SIGKILL

    found = json.loads((folder / "sweep.json").read_text())
    assert (found["smallest_passing"], found["waiting"]) == (None, ["fake"])
    assert "has not finished" in page.read_text()
    assert verdicts_in(folder) == {"1-fake": "pass", "1-mine": "pass"}
    assert [path.name for path in folder.glob("*-old/*")] == ["notes.txt"]


def test_the_choice_is_the_smallest_that_passes():
    assert SWEEP.smallest_passing.name == "small"
    assert replace(SWEEP, candidates=SWEEP.candidates[2:]).conclusion == "No candidate passes."


def test_the_text_is_a_table_and_then_the_choice_with_its_terms(tmp_path, capsys):
    print_sweep(SWEEP, "table", tmp_path)
    header, *_, ending = capsys.readouterr().out.splitlines()
    assert {"large", "small"} <= set(header.split())
    assert ending == "The smallest candidate that passes is small (400 MB)."
    served = Sweep("old", [Candidate("served", run(cell(), max_loss=3.0))])
    assert served.conclusion == (
        "The least damaged candidate that passes, with a loss of up to 3% accepted, is served. "
        "Sizes are unknown."
    )


def test_a_warning_names_its_candidates_unless_it_holds_for_all():
    warned = {"a": ["Void.", "Few items."], "b": ["Few items."], "c": ["Void.", "Few items."]}
    candidates = [Candidate(name, run(cell(), warnings=said)) for name, said in warned.items()]
    assert Sweep("old", candidates).warnings == ["a, c: Void.", "Few items."]


@pytest.mark.parametrize(("form", "inert"), [("csv", ",'=1+1"), ("markdown", "`=1+1 <img src=x>")])
def test_names_stay_text(form, inert, tmp_path, capsys):
    print_sweep(SWEEP, form, tmp_path)
    assert inert in capsys.readouterr().out.splitlines()[0]


@pytest.mark.skipif(not find_chromium(), reason="Chromium is not on PATH")
def test_the_plot_is_laid_out_rightly_in_a_browser(tmp_path):
    page = re.sub('<meta http-equiv="Content-Security-Policy".*>', "", render_sweep(SWEEP))
    (tmp_path / "probe.html").write_text(page + MEASURE, encoding="utf-8")
    dom = chromium(tmp_path / "probe.html", "--dump-dom", "--window-size=1200,900")
    found = json.loads(re.findall('<pre id="measured">(.*?)</pre>', dom)[0])

    # Each candidate is smaller than the one before, and more damaged.
    for positions in zip(*found["dots"], strict=True):
        assert list(positions) == sorted(set(positions), reverse=True)
    assert (len(found["dots"]), found["outside"], found["injected"]) == (3, 0, 0)
    assert found["overflow"] <= 0


def test_a_candidate_that_passes_says_what_was_not_tested():
    untested = ["the quantised arithmetic"]
    both = {"fp8": cell(), "fp4": failing()}
    sweep = Sweep("old", [Candidate(name, run(both[name], untested=untested)) for name in both])
    said = [note for note in sweep.notes if "Not tested" in note]
    assert said == ["fp8: Not tested: the quantised arithmetic."]
