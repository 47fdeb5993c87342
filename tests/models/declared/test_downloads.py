"""What a checkpoint on the Hub must download before a declared difference refuses it."""

import shutil

import huggingface_hub
import pytest
from huggingface_hub.utils import filter_repo_objects

from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run
from tests.models.declared.copies import edited

HOT = {"generation_config": {"temperature": 2.5}}


@pytest.mark.parametrize(
    ("files", "options", "needs_weights"),
    [
        ({"generation_config": {"eos_token_id": 0}}, {}, False),
        (HOT | {"config": {"quantization_config": {"quant_method": "gptq"}}}, {}, False),
        (HOT, {"change": "conversion"}, False),
        (HOT, {}, True),
    ],
    ids=["broken", "quantised", "said to be converted", "known only by its weights"],
)
def test_weights_are_downloaded_only_if_they_decide(
    tiny_checkpoint, tmp_path, monkeypatch, files, options, needs_weights
):
    published = {"acme/old": tiny_checkpoint}
    published["acme/new"] = edited(tiny_checkpoint, tmp_path / "new", **files)

    def download(name, allow_patterns, **_):
        (folder := tmp_path / "cache" / name).mkdir(parents=True, exist_ok=True)
        for pattern in allow_patterns:
            for file in published[name].glob(pattern):
                if not (folder / file.name).exists():
                    shutil.copy(file, folder)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    options = RunOptions.of({"model": "acme/new", "baseline": "acme/old", **options})
    run = Run(Plan.of(options, tmp_path, tmp_path / "scratch"))
    run.prepare()
    assert run.decision().verdict == "fail"
    assert any((tmp_path / "cache").rglob("*.safetensors")) == needs_weights


def test_pickled_weights_are_downloaded_where_there_are_no_others(tmp_path, monkeypatch):
    published = {"config.json": "{}", "pytorch_model.bin": "weights", "optimizer.pt": "state"}

    def download(name, allow_patterns, **_):
        for file in filter_repo_objects(published, allow_patterns=allow_patterns):
            (tmp_path / file).write_text(published[file])
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    find_checkpoint(ModelSpec("acme/old"))
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "pytorch_model.bin"}
