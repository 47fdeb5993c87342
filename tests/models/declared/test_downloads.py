"""What a checkpoint on the Hub must download before a declared difference refuses it."""

import shutil

import huggingface_hub
import pytest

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
