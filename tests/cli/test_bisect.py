import json
import math
import shutil
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

import glotgate
from glotgate.cli import main
from glotgate.errors import GlotgateError
from glotgate.models.local import kept_base
from glotgate.pipeline.bisection import bisect, checkpoints_in
from tests.cli import commands
from tests.plugin.project import Project
from tests.report.outcomes import NOTICE, cell, check, failing, run
from tests.support.tiny import tiny_model, tiny_tokenizer


def searched(verdicts, hausa=None, part_passes="pass"):
    """The verdicts of each checkpoint in Yoruba, and in Hausa."""
    asked = []

    def trial(checkpoint, cells):
        asked.append(cells)
        at = int(checkpoint.name)
        found = {"a/hau_Latn": hausa[at] if hausa else "pass", "a/yor_Latn": verdicts[at]}
        outcome = run(*(cell(id_, verdict=found[id_]) for id_ in cells or found))
        return (
            replace(outcome, verdict=part_passes)
            if cells and outcome.verdict == "pass"
            else outcome
        )

    return bisect([Path(str(at)) for at in range(len(verdicts))], trial), asked


def ends_of(found):
    return int(found.last_good.name) if found.last_good else -1, int(found.first_bad.name)


@given(st.integers(0, 40), st.integers(1, 40), st.sampled_from(["pass", "incomplete"]))
def test_it_finds_the_break_in_about_log2_trials_on_the_failing_cells(good, bad, part_passes):
    found, asked = searched(["pass"] * good + ["fail"] * bad, part_passes=part_passes)
    assert (*ends_of(found), found.undecided) == (good - 1, good, [])
    assert asked.count(["a/yor_Latn"]) <= math.ceil(math.log2(good + bad))
    assert asked.count(None) == 1 + bool(good)


@given(st.integers(0, 29), st.integers(0, 29), st.integers(1, 30))
def test_the_answer_holds_for_the_whole_gate(yoruba_breaks, hausa_breaks, hausa_fails_for):
    yoruba = ["pass" if at < yoruba_breaks else "fail" for at in range(30)]
    hausa = ["fail" if 0 <= at - hausa_breaks < hausa_fails_for else "pass" for at in range(30)]
    good, bad = ends_of(searched(yoruba, hausa)[0])
    assert bad == good + 1
    assert "fail" in (yoruba[bad], hausa[bad])
    assert good == -1 or yoruba[good] == hausa[good] == "pass"


def test_an_average_that_fails_only_over_some_cells_is_no_break():
    def trial(checkpoint, cells):
        if checkpoint.name == "2":
            return run(failing("a/yor_Latn"), failing("a/hau_Latn"), cell("a/zul_Latn"))
        return replace(run(cell()), verdict="fail" if cells else "pass")

    assert ends_of(bisect([Path(name) for name in "012"], trial)) == (1, 2)


def test_a_checkpoint_that_cannot_be_judged_is_neither_good_nor_bad():
    found, _ = searched(["incomplete", "pass", "incomplete", "fail", "incomplete", "fail"])
    assert (found.last_good, found.undecided, found.first_bad) == (
        Path("1"),
        [Path("2")],
        Path("3"),
    )
    assert searched(["fail", "pass"])[0].first_bad is None
    with pytest.raises(GlotgateError, match="is incomplete"):
        searched(["fail", "incomplete"])


def test_a_failing_average_brings_all_its_cells():
    cells = [
        cell("a/yor_Latn"),
        cell("b/yor_Latn"),
        failing("a/hau_Latn"),
        cell("b/hau_Latn"),
        cell("a/zul_Latn"),
    ]
    pools = [check(code, 9, 7, "fail", kind="language") for code in ("yor_Latn", "hau_Latn")]
    found = bisect([Path("1")], lambda *_: run(*cells, checks=pools))
    assert found.cells == ["a/hau_Latn", "a/yor_Latn", "b/yor_Latn", "b/hau_Latn"]


def test_checkpoints_are_ordered_by_number(tmp_path):
    for name in ("checkpoint-1000", "checkpoint-900", "runs", "checkpoint-90"):
        (tmp_path / name).mkdir()
    assert [path.name[11:] for path in checkpoints_in(tmp_path)] == ["90", "900", "1000"]
    with pytest.raises(GlotgateError, match="no numbered checkpoint"):
        checkpoints_in(tmp_path / "runs")
    with pytest.raises(GlotgateError, match="is not a folder"):
        checkpoints_in(tmp_path / "absent")
    for name in ("step-10.gguf", "epoch-2.gguf"):
        (tmp_path / "runs" / name).touch()
    with pytest.raises(GlotgateError, match=r"order of epoch-2\.gguf.* is unclear"):
        checkpoints_in(tmp_path / "runs")


@pytest.mark.parametrize(
    ("verdicts", "said", "ending"),
    [
        (
            ["fail", "pass"],
            "Warning: Few items.\nNot tested: bits.",
            "passes, so there is no break to find.\n",
        ),
        (["fail", "fail"], "chrf fell", "Last good: the baseline\nFirst bad: checkpoint-0\n"),
        (
            ["pass", "incomplete", "fail"],
            "checkpoint-2/report.html\nThe break may be as early as checkpoint-1,",
            "Last good: checkpoint-0\nFirst bad: checkpoint-2\n",
        ),
    ],
)
def test_the_text_ends_with_the_answer(tmp_path, monkeypatch, verdicts, said, ending):
    def gated(model, name, cells):
        found = cell(new=30.0, verdict=verdicts[int(name[-1])])
        return run(found, notice=NOTICE, warnings=["Few items."], untested=["bits"])

    models = nullcontext(SimpleNamespace(gated=gated))
    monkeypatch.setattr("glotgate.cli.bisect.series", lambda *_, **__: models)
    monkeypatch.chdir(tmp_path)
    for step in range(len(verdicts)):
        Path(f"checkpoint-{step}").mkdir()

    printed = commands.glotgate("bisect", ".")

    assert said in printed
    assert printed.count(NOTICE) == 1
    assert printed.endswith(ending)


def test_adapters_are_tried_on_one_loaded_base(tmp_path, tiny_checkpoint, monkeypatch, capsys):
    monkeypatch.chdir(Project(tmp_path, []).create().folder)
    options = {"cells": ["flores200/*yor_Latn"], "data": "data"}
    glotgate.evaluate(tiny_model(), tokenizer=tiny_tokenizer(), **options).record()
    model = get_peft_model(tiny_model(), LoraConfig(target_modules=["lm_head"], r=32))
    model.peft_config["default"].base_model_name_or_path = str(tiny_checkpoint)
    for step in (800, 900, 1000, 1100, 1200):
        if step in (800, 1000):
            std = 5 if step == 1000 else 1e-6
            torch.nn.init.normal_(model.lm_head.lora_B["default"].weight, std=std)
        model.save_pretrained(f"out/checkpoint-{step}", save_embedding_layers=False)
    Project(tmp_path, []).write("out/checkpoint-950/adapter_config.json", "{")
    earlier = Path(".glotgate/bisect/checkpoint-5")
    shutil.copytree(Path(__file__).parents[1] / "report/stored/193d727", earlier)
    loads, load = [], kept_base.load
    monkeypatch.setattr(kept_base, "load", lambda *given: loads.append(given) or load(*given))

    command = "bisect out --data data --cells flores200/*yor_Latn --change conversion --json"
    assert main(command.split()) == 0

    found = json.loads(capsys.readouterr().out)
    assert (found["last_good"], found["first_bad"]) == ("out/checkpoint-900", "out/checkpoint-1000")
    assert found["undecided"] == ["out/checkpoint-950"]
    assert (len(found["evaluated"]), len(loads)) == (4, 1)
    assert "single break" in found["assumption"]
    assert not earlier.exists()
