from types import SimpleNamespace

import pytest
import torch
from transformers import AutoModelForCausalLM, LlamaConfig
from transformers.integrations.accelerate import _get_device_map

from glotgate.errors import GlotgateError
from glotgate.models.local import devices, loading
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.devices import device_label, free_bytes, placements
from glotgate.models.local.failures import is_out_of_memory
from glotgate.models.local.loading import load
from glotgate.models.spec import ModelSpec
from tests.support.tiny import save_checkpoint, tiny_model


@pytest.fixture
def place(tmp_path, monkeypatch):
    """Places a bfloat16 model on GPUs whose memory is given in multiples of its size."""
    save_checkpoint(tmp_path, tiny_model(num_hidden_layers=16).bfloat16())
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


def test_the_user_can_choose_each_replicas_gpus(place):
    assert place([2] * 4, "cuda:0+cuda:1", "3 + 2") == [("cuda:0", "cuda:1"), ("cuda:3", "cuda:2")]


# Layers, width, feed-forward width and vocabulary, as in Llama 3.
LLAMA_8B, LLAMA_70B = (32, 4096, 14336, 128256), (80, 8192, 28672, 128256)


@pytest.mark.parametrize(
    ("shape", "machines"),
    [
        (LLAMA_70B, {(79.6,) * 4: [3], (44.4,) * 8: [4, 4], (140, 44.4): [2]}),
        (LLAMA_8B, {(22.5,) * 2: [1, 1], (17.7,) * 2: [2], (9.5,) * 4: [3], (7.6,) * 4: [4]}),
    ],
)
def test_transformers_planner_puts_a_replica_on_its_gpus_alone(
    shape, machines, tiny_checkpoint, monkeypatch
):
    """Each machine is its GPUs' GiB, with how many of them each replica should take."""
    names = ("num_hidden_layers", "hidden_size", "intermediate_size", "vocab_size")
    sizes = dict(zip(names, shape, strict=True))
    config = LlamaConfig(
        **sizes, num_attention_heads=shape[1] // 128, num_key_value_heads=8, dtype="bfloat16"
    )
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    for module in (devices, loading):
        monkeypatch.setattr(module, "weight_bytes", lambda *_: 2 * model.num_parameters())
    monkeypatch.setattr(devices, "config_of", lambda *_: config)
    spec = ModelSpec(str(tiny_checkpoint))

    for gibs, expected in machines.items():
        total = {f"cuda:{at}": int(each * 2**30) for at, each in enumerate(gibs)}
        # A CUDA context takes some.
        free = {torch.device(name): size - 2**29 for name, size in total.items()}
        monkeypatch.setattr(torch.cuda, "device_count", total.__len__)
        monkeypatch.setattr(devices, "total_bytes", total.get)
        monkeypatch.setattr(devices, "_unclaimed_bytes", free.get)
        replicas = placements(spec)
        asked = loading._placement(find_checkpoint(spec).base, config, None, replicas[0])
        if "max_memory" in asked:
            places = _get_device_map(model, **asked, hf_quantizer=None)
            assert not {"cpu", "disk"} & set(places.values()), gibs
        assert list(map(len, replicas)) == expected, gibs


@pytest.mark.parametrize("place", ["disk", "cpu", None])
def test_a_model_that_spills_or_runs_out_of_memory_is_refused(place, tiny_checkpoint, monkeypatch):
    def spilling(*_, **__):
        if place is None:
            raise torch.OutOfMemoryError
        return SimpleNamespace(hf_device_map={"model": 0, "lm_head": place}), {}

    monkeypatch.setattr(devices, "_unclaimed_bytes", lambda _: 2**30)
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", spilling)
    spec = ModelSpec(str(tiny_checkpoint))
    with pytest.raises(GlotgateError, match=r"do not fit on cuda:0\+cuda:1.*--devices 0\+1\+2\+3;"):
        load(find_checkpoint(spec), spec, ("cuda:0", "cuda:1"))


@pytest.mark.parametrize(
    ("stored", "dtype", "device", "advice"),
    [
        (torch.bfloat16, None, "cuda:0", {"--devices"}),
        (torch.float32, None, "cuda:0", {"--devices", "--dtype"}),
        (torch.float32, torch.float16, "mps", set()),
        (torch.bfloat16, torch.float32, "cpu", {"--dtype"}),
    ],
)
def test_a_model_that_is_too_large_gets_advice_that_applies(
    tmp_path, stored, dtype, device, advice
):
    spec = ModelSpec(str(save_checkpoint(tmp_path, tiny_model().to(stored))))
    said = str(devices.too_large(find_checkpoint(spec).base, dtype, [device]))
    assert {"--devices", "--dtype"} & set(said.split()) == advice


@pytest.mark.parametrize(
    ("gpus", "devices", "message"),
    [
        ([], ["cuda"], "torch sees no GPU"),
        ([2, 2], ["cuda:2"], "torch sees cuda:0, cuda:1. .*CUDA_VISIBLE_DEVICES"),
        ([], ["mps"], "torch sees no Apple GPU"),
        ([2], ["gpu0"], "Unknown device 'gpu0'"),
        ([2], ["cpu", "cuda:0"], "mixes the CPU with GPUs"),
        ([2, 2], ["0+1", "1"], "Name each only once"),
        ([], ["cpu+cpu"], "joins GPUs"),
        ([2], ["0+"], "Unknown device ''"),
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
    with pytest.raises(GlotgateError, match="mps, which can spare 0"):
        load(find_checkpoint(spec), spec, ("mps",))
