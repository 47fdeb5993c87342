"""Declarations through whole runs: read, stored, compared again, and accepted."""

import json
import shutil

import pytest

import glotgate
from glotgate.cli import main
from glotgate.models import engine
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import gated
from tests.models.declared.copies import edited
from tests.plugin.project import Project
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

HOT = {"generation_config": {"temperature": 2.5}}


@pytest.fixture
def no_loading(monkeypatch):
    monkeypatch.setattr(engine.EngineProcess, "load", None)
    monkeypatch.setattr("glotgate.pipeline.run.head_start", lambda *_: None)


def test_pytest_refuses_before_the_baseline_loads(tmp_path, tiny_checkpoint):
    copy = edited(tiny_checkpoint, tmp_path / "copy", generation_config={"eos_token_id": 0})
    project = Project(tmp_path / "project", ["--model", copy, "--baseline", tiny_checkpoint])
    run = project.create().run("-n", "1").ends("fail")
    assert 'The end token "</s>" is lost' in run.results["causes"][0]
    assert run.results["cells"] == []
    assert str(tmp_path) not in json.dumps(run.results)


@pytest.mark.parametrize("is_conversion", [False, True])
def test_other_weights_are_refused_early_only_in_a_conversion(
    tmp_path, tiny_checkpoint, no_loading, is_conversion
):
    trained = save_checkpoint(tmp_path / "trained", tiny_model(seed=1))
    config = {"quantization_config": {"quant_method": "gptq"}} if is_conversion else {}
    copy = edited(trained, tmp_path / "copy", config=config, **HOT)
    folder = Project(tmp_path / "project", []).create().folder
    options = {"model": str(copy), "baseline": str(tiny_checkpoint), "data": folder / "data"}
    plan = Plan.of(RunOptions.of(options), folder, tmp_path / "scratch")
    if is_conversion:
        assert gated(plan).verdict == "fail"
    else:
        with pytest.raises(TypeError, match="not callable"):
            gated(plan)


def test_a_model_in_memory_is_compared_with_its_stored_self(new_project, monkeypatch):
    monkeypatch.chdir(new_project.folder)
    model, tokenizer = tiny_model(), tiny_tokenizer()
    options = {"tokenizer": tokenizer, "data": "data", "cells": ["sib200/yor_Latn"], "limit": 4}
    glotgate.evaluate(model, **options).record()
    model.generation_config.repetition_penalty = 1.5
    decision = glotgate.gate(glotgate.evaluate(model, **options))
    assert decision.verdict == "fail"
    assert "`repetition_penalty` was 1 (unset), and is now 1.5" in decision.outcome.causes[0]


def test_a_stored_run_is_gated_again_and_its_difference_accepted(
    served, server, new_project, capsys
):
    served().record()
    server.window = 4096
    results = new_project.folder / ".glotgate/results"
    glotgate.gate(served()).write(results)
    again = glotgate.gate(results)
    assert again.verdict == "incomplete"
    assert again.outcome.causes == ["`max_position_embeddings` was 1,000,000, and is now 4,096."]

    assert main(["accept", "--reason", "It saves memory."]) == 0
    assert "and is now 4,096" in capsys.readouterr().out
    assert glotgate.gate(results).verdict == "pass"
    server.window = 2048
    assert glotgate.gate(served()).verdict == "incomplete"


def test_a_damaged_or_stale_declaration_is_never_trusted(served, new_project):
    evaluation = served()
    evaluation.record()
    file = new_project.golden / "declared.json"
    shutil.copy(file, kept := new_project.folder / "kept.json")
    file.write_text("<<<<<<< HEAD")
    assert "declared.json is damaged" in glotgate.gate(evaluation).reasons[0]
    file.write_text(json.dumps(json.loads(kept.read_text()) | {"model": "another"}))
    assert "the golden does not hold" in glotgate.gate(evaluation).outcome.untested[-1]


def test_a_setting_that_is_lost_in_saving_again_fails(tmp_path, tiny_checkpoint, no_loading):
    tiny_model(rms_norm_eps=1e-3).save_pretrained(tmp_path / "copy", max_shard_size="20KB")
    tiny_tokenizer().save_pretrained(tmp_path / "copy")
    folder = Project(tmp_path / "project", []).create().folder
    options = {"model": str(tmp_path / "copy"), "baseline": str(tiny_checkpoint)}
    plan = Plan.of(RunOptions.of(options | {"data": folder / "data"}), folder, tmp_path / "scratch")
    assert gated(plan).verdict == "fail"
