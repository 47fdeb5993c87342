from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM

from glotgate.errors import GlotgateError
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.devices import device_label, free_bytes, placements
from glotgate.models.local.failures import is_out_of_memory
from glotgate.models.local.loading import load
from glotgate.models.spec import ModelSpec
from tests.support.tiny import save_checkpoint, tiny_model


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Places a bfloat16 model on GPUs whose memory is given in multiples of its size."""
    save_checkpoint(tmp_path, tiny_model().bfloat16())
    size = (tmp_path / "model.safetensors").stat().st_size

    def on(gpus, *devices, **options):
        def properties(device):
            return SimpleNamespace(total_memory=gpus[torch.device(device).index] * size)

        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
        return placements(ModelSpec(str(tmp_path), devices=devices, **options))

    return on


def test_cpu_replicas(place):
    assert place([]) == [("cpu",)]
    assert place([2], "cpu", " CPU") == [("cpu",), ("cpu",)]


def test_a_replica_on_each_visible_or_named_gpu(place):
    assert place([2, 2]) == place([2, 2], "cuda") == [("cuda:0",), ("cuda:1",)]
    assert place([2, 2, 2], "cuda:2", "0") == [("cuda:2",), ("cuda:0",)]


def test_a_model_that_fits_on_no_gpu_is_sharded(place):
    assert place([1] * 5) == [("cuda:0", "cuda:1"), ("cuda:2", "cuda:3")]
    assert place([2, 2], dtype="float32") == [("cuda:0", "cuda:1")]
    # Loading then says how much memory is lacking.
    assert place([0.1, 0.1]) == [("cuda:0", "cuda:1")]


@pytest.mark.parametrize(
    ("gpus", "devices", "message"),
    [
        ([], ["cuda"], "torch sees no GPU"),
        ([2, 2], ["cuda:2"], "torch sees cuda:0, cuda:1. .*CUDA_VISIBLE_DEVICES"),
        ([], ["mps"], "torch sees no Apple GPU"),
        ([2], ["gpu0"], "Unknown device 'gpu0'"),
        ([2], ["cpu", "cuda:0"], "mixes the CPU with GPUs"),
    ],
)
def test_bad_devices_are_explained(place, gpus, devices, message, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(GlotgateError, match=message):
        place(gpus, *devices)


def test_an_apple_gpu_is_used_when_named_and_within_its_memory(place, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: None)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 2**30)
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 2**28)
    assert place([]) == [("cpu",)]
    assert place([], "mps") == place([], "MPS:0") == [("mps",)]
    assert device_label(torch.device("mps", 0)) == "mps"
    assert free_bytes(torch.device("mps", 0)) == 3 * 2**28
    assert is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"))

    from_pretrained, asked = AutoModelForCausalLM.from_pretrained, []

    def on_the_cpu(folder, device_map, **options):
        asked.append((device_map, options["dtype"]))
        return from_pretrained(folder, **options)

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", on_the_cpu)
    spec = ModelSpec(str(tmp_path))
    load(find_checkpoint(spec), spec, ("mps",))
    assert asked == [("mps", "auto")]
    monkeypatch.setattr(torch.mps, "current_allocated_memory", lambda: 2**30)
    with pytest.raises(GlotgateError, match="mps can spare 0"):
        load(find_checkpoint(spec), spec, ("mps",))
