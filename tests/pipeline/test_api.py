import json
import subprocess
import sys

import pytest
import torch

import glotgate
from glotgate import GlotgateError
from tests.plugin.project import CELLS, translate
from tests.support.tiny import tiny_model, tiny_tokenizer

YORUBA = "flores200/eng_Latn-yor_Latn"


def forgets_yoruba(prompt):
    return " no" if prompt.endswith("Yoruba:") else translate(prompt)


def test_a_worse_model_fails_against_an_evaluation_a_golden_or_results(served, server, tmp_path):
    old = served()
    assert old.cells["sib200/yor_Latn"].metrics["accuracy"] == 100
    assert not glotgate.gate(old)
    assert old.record()
    same = glotgate.gate(old, release=True)
    assert (same.verdict, bool(same)) == ("pass", True)
    same.write(tmp_path / "old")

    server.write = forgets_yoruba
    new = served()
    decisions = [glotgate.gate(new, each) for each in (None, old, "golden/mine", tmp_path / "old")]
    for decision in decisions:
        assert (decision.verdict, bool(decision)) == ("fail", False)
        assert decision.cells == decisions[0].cells
    assert [id_ for id_, cell in decision.cells.items() if cell.verdict == "fail"] == [YORUBA]
    assert YORUBA in decision._repr_html_()
    assert repr(decision).startswith("<Decision: fail, ")
    assert {"evaluate", "gate"} <= set(dir(glotgate))
    assert str(decision).splitlines()[-1].startswith("FAIL")

    decision.write(tmp_path / "new")
    assert json.loads((tmp_path / "new/results.json").read_bytes())["verdict"] == "fail"
    assert glotgate.gate(tmp_path / "new", tmp_path / "old").checks == decision.checks


def test_part_of_a_suite_is_no_release_even_from_its_results(served, tmp_path):
    served().record()
    part = served(cells=["sib200"])
    assert list(part.cells) == CELLS[:2]
    assert glotgate.gate(part).verdict == "pass"
    glotgate.gate(part).write(tmp_path / "part")
    for new in (part, tmp_path / "part"):
        assert glotgate.gate(new, release=True).verdict == "incomplete"


def test_cells_need_no_settings_file(served, new_project):
    (new_project.folder / "glotgate.toml").unlink()
    run = served(cells=["sib200/yor_Latn"], shots=0)
    assert glotgate.gate(run, against=run).cells["sib200/yor_Latn"].compared == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limt": 3}, "Did you mean limit"),
        ({"limit": 0}, "limit is wrong"),
        ({"limit": 2.5}, "limit is wrong"),
        ({"concurrency": 0}, "concurrency is wrong"),
        ({"request_timeout": float("nan")}, "request_timeout is wrong"),
        ({"lang": []}, "empty"),
        ({"suite": 3}, "takes a text"),
        ({"trust_remote_code": "false"}, "takes True or False"),
        ({"suite": ""}, "empty"),
        ({"cells": ["sib20/*"]}, "Unknown cell"),
        ({"release": True}, "Give it to glotgate.gate"),
        ({"tokenizer": object()}, "goes with a model in memory"),
        ({"settings": "absent.toml"}, "absent.toml"),
    ],
)
def test_bad_input_raises_the_one_error(served, options, message):
    with pytest.raises(GlotgateError, match=message):
        served(**options)


def test_a_cell_without_its_data_is_not_left_out(served, new_project):
    (new_project.folder / "data/sib200/yor_Latn/test.tsv").unlink()
    with pytest.raises(GlotgateError, match=r"yor_Latn/test\.tsv"):
        served()


def test_gate_refuses_what_is_no_run(tmp_path):
    for new in (3, "", tmp_path / "absent", tmp_path):
        with pytest.raises(GlotgateError):
            glotgate.gate(new)
    with pytest.raises(GlotgateError, match="change"):
        glotgate.gate(tmp_path, change="quantised")


def test_a_model_in_memory_is_left_alone_and_its_new_weights_are_seen(new_project):
    model = tiny_model().train()
    model(torch.tensor([[3, 4]]), labels=torch.tensor([[3, 4]])).loss.backward()
    before = [(each.clone(), each.grad.clone()) for each in model.parameters()]
    options = {"settings": new_project.folder / "glotgate.toml", "cells": [YORUBA]}
    options |= {"data": new_project.folder / "data", "tokenizer": tiny_tokenizer()}

    old = glotgate.evaluate(model, **options)
    assert (model.training, model.config._attn_implementation) == (True, "eager")
    for (weight, gradient), now in zip(before, model.parameters(), strict=True):
        assert torch.equal(weight, now)
        assert torch.equal(gradient, now.grad)

    model.model.norm.weight.data *= 1.9
    new = glotgate.evaluate(model, **options)
    assert glotgate.gate(new, old, change="conversion").verdict == "fail"
    # Sharper logits reorder no tokens, which is no damage after training.
    excused = glotgate.gate(new, old, change="training")
    assert excused.verdict == "pass"
    assert "kept their ranks" in " ".join(excused.warnings)
    model.model.norm.weight.data *= 10
    assert (
        glotgate.gate(glotgate.evaluate(model, **options), old, change="training").verdict == "fail"
    )


def test_gating_imports_neither_torch_nor_pytest():
    script = """
import sys, glotgate
from glotgate.files import bundled
golden = bundled("golden") / "sample"
assert glotgate.gate(golden, golden).verdict == "pass"
assert glotgate.gate(golden, golden, release=True).verdict == "incomplete"
assert not {"torch", "pytest"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_stored_results_keep_their_change_and_what_they_left_out(served, server, tmp_path):
    old = served(lang="hau", cells=["flores200"])
    glotgate.gate(old, old).write(tmp_path / "part")
    assert glotgate.gate(tmp_path / "part", old, release=True).verdict == "incomplete"
    server.bits_times = {"": 1.1}
    new = served(lang="hau", cells=["flores200"])
    glotgate.gate(new, old, change="conversion").write(tmp_path / "worse")
    assert glotgate.gate(tmp_path / "worse", old).verdict == "fail"
    assert glotgate.gate(tmp_path / "worse", old, change="training").verdict == "pass"


def test_an_interrupted_update_gates_nothing_and_can_be_finished(served, new_project):
    served().record()
    (new_project.golden / "unfinished-update.txt").touch()
    evaluation = served()
    with pytest.raises(GlotgateError, match="was interrupted"):
        glotgate.gate(evaluation)
    assert evaluation.record()


def test_the_samples_golden_is_recorded_in_the_project(served, new_project):
    served(suite="sample", cells=["sib200/yor_Latn"], limit=4).record()
    assert list((new_project.folder / "golden/sample").glob("*/*.jsonl"))
