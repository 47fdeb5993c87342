"""Declarations through whole runs: read, stored, compared again, and accepted."""

import json
import shutil
from dataclasses import replace

import pytest

import glotgate
from glotgate.cli import main
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.models import engine
from glotgate.models.engine.backends import open_on_devices
from glotgate.pipeline.declarations import check_declared
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run, gated
from tests.cli import commands
from tests.models.declared.copies import edited
from tests.plugin.project import Project
from tests.support.direct import opening_here
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

HOT = {"generation_config": {"temperature": 2.5}}


@pytest.fixture
def no_loading(monkeypatch):
    monkeypatch.setattr(engine.EngineProcess, "load", None)
    monkeypatch.setattr("glotgate.pipeline.run.head_start", lambda *_: None)


@pytest.fixture
def plan_of(tmp_path, no_loading):
    """Plans of a few items. Their checkpoints load in this process."""
    folder = Project(tmp_path / "project", []).create().folder
    few = {"data": folder / "data", "cells": "sib200/yor_Latn", "limit": 2, "plain": True}

    def plan(model, **options):
        return Plan.of(RunOptions.of(few | options | {"model": model}), folder, tmp_path / "kept")

    with opening_here(lambda spec: open_on_devices(replace(spec, devices=("cpu",)))):
        yield plan


def test_pytest_refuses_before_the_baseline_loads(tmp_path, tiny_checkpoint, monkeypatch):
    copy = edited(tiny_checkpoint, tmp_path / "copy", generation_config={"eos_token_id": 0})
    project = Project(tmp_path / "project", ["--model", copy, "--baseline", tiny_checkpoint])
    run = project.create().run("-n", "2").ends("fail")
    assert 'The end token "</s>" is lost' in run.results["causes"][0]
    assert run.results["cells"] == []
    assert str(tmp_path) not in json.dumps(run.results)
    monkeypatch.chdir(project.folder)
    assert "only mended" in commands.glotgate("accept", "--reason", "Meant.", status=2)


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


def test_against_a_golden_only_its_own_weights_or_a_conversion_are_refused_early(
    tmp_path, tiny_checkpoint, plan_of
):
    def refused(source, **files):
        plan = plan_of(edited(source, tmp_path / "copy", **HOT, **files))
        return [each.status for each in check_declared(plan, plan.cells, None, None)[2]]

    def record(**identity):
        model = replace(approved.model, identity=approved.model.identity | identity)
        shutil.rmtree(plan.golden_folder, ignore_errors=True)
        records = map(approved.read, approved.cells)
        renamed = RecordSet.of(replace(r, header=replace(r.header, model=model)) for r in records)
        update.commit(plan.golden_folder, renamed.declaring(approved.declaration), approved.cells)

    plan = plan_of(tiny_checkpoint)
    approved = Run(plan).answer().records
    trained = save_checkpoint(tmp_path / "trained", tiny_model(seed=1))
    record()
    assert refused(tiny_checkpoint) == ["fail"]
    assert refused(trained) == []
    assert refused(trained, config={"quantization_config": {"quant_method": "gptq"}}) == ["fail"]
    # Some files show that they are quantised only once they are loaded.
    record(quantization="bitsandbytes")
    assert refused(trained, config={"quantization_config": {"load_in_4bit": True}}) == []


def test_a_baseline_that_is_a_copy_or_cannot_run_is_said_to_be(tmp_path, tiny_checkpoint, plan_of):
    absent = gated(plan_of(tiny_checkpoint, baseline=tmp_path / "absent"))
    assert absent.verdict == "incomplete"
    assert "absent could not be run" in absent.reasons[0]
    same = gated(plan_of(tiny_checkpoint, baseline=edited(tiny_checkpoint, tmp_path / "copy")))
    assert "a copy of the baseline" in " ".join(same.warnings)


def test_a_model_that_loads_but_declares_nonsense_is_not_gated(tmp_path, tiny_checkpoint, plan_of):
    copy = edited(tiny_checkpoint, tmp_path / "copy")
    (copy / "generation_config.json").write_text('{"eos_token_id": 1,}')
    decision = gated(plan_of(copy))
    assert decision.verdict == "incomplete"
    assert "What the model declares cannot be read" in decision.reasons[0]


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
    glotgate.gate(served()).write(results)
    assert "Name what to accept" in commands.glotgate("accept", "--reason", "Again.", status=2)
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


@pytest.mark.parametrize(("size", "change"), [(4_900, "conversion"), (8_500, "training")])
def test_a_server_that_shows_fewer_bits_holds_a_conversion(served, server, size, change):
    server.listing = {"meta": {"size": 8_500, "n_params": 8_000}}
    served().record()
    server.listing = {"meta": {"size": size, "n_params": 8_000}}
    server.bits_times = {"": 1.05}
    decision = glotgate.gate(served())
    assert decision.outcome.change == change
    assert decision.verdict == ("fail" if change == "conversion" else "pass")


def test_a_quantised_server_is_not_refused_early_as_a_conversion_of_itself(
    served, server, new_project, tmp_path
):
    server.listing = {"meta": {"size": 8_500, "n_params": 8_000}}
    served().record()
    server.window = 4096
    options = {"model": server.name, "endpoint": server.url, "data": new_project.folder / "data"}
    plan = Plan.of(RunOptions.of(options), new_project.folder, tmp_path / "scratch")
    assert check_declared(plan, plan.suite.cells, None, None)[2] == []
