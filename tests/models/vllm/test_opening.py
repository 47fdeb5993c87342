"""What vLLM is started with, and what is refused before it could give a meaningless score."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

from glotgate.errors import GlotgateError
from glotgate.models.engine.backends import placements
from glotgate.models.spec import ModelSpec
from tests.models.local.helpers import logprobs, multimodal_gemma, opened
from tests.models.local.test_adapters import trained
from tests.models.vllm.helpers import answered_alike, on_vllm
from tests.support.tiny import save_checkpoint, tiny_model

pytestmark = [pytest.mark.usefixtures("vllm"), pytest.mark.filterwarnings("ignore")]


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "model")


@pytest.fixture
def gpus(vllm, monkeypatch):
    """Makes up four GPUs, each with this much memory."""

    def install(memory):
        properties = SimpleNamespace(total_memory=memory, name="Fake")
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
        vllm.platforms.current_platform.device_type = "cuda"

    return install


def test_an_adapter_is_applied(folder, tmp_path):
    trained(tiny_model(), tmp_path / "lora", r=20)
    backend = on_vllm(folder, adapter=tmp_path / "lora")
    reference = opened(folder, adapter=tmp_path / "lora", plain=True)
    answered_alike(backend, reference)
    assert backend.info.identity == {**reference.info.identity, "backend": "vllm"}
    assert logprobs(backend) != pytest.approx(logprobs(on_vllm(folder)), abs=0.01)


@pytest.mark.parametrize(
    "lora",
    [
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"modules_to_save": ["norm"]},
        {"save_embedding_layers": True},
        {"use_dora": True},
    ],
)
def test_an_adapter_that_vllm_would_apply_in_part_is_refused(folder, tmp_path, lora):
    trained(tiny_model(), tmp_path / "lora", **lora)
    with pytest.raises(GlotgateError, match="vLLM would not apply"):
        on_vllm(folder, adapter=tmp_path / "lora")


@pytest.mark.parametrize("other", [{"num_hidden_layers": 3}, {"hidden_size": 16}])
def test_an_adapter_of_another_model_is_refused(folder, tmp_path, other):
    trained(tiny_model(**other), tmp_path / "lora")
    with pytest.raises(GlotgateError, match="does not fit this model"):
        on_vllm(folder, adapter=tmp_path / "lora")


def test_an_adapter_of_a_multimodal_models_text_side_is_refused(tmp_path):
    trained(tiny_model("gemma3_text", head_dim=8), tmp_path / "lora")
    with pytest.raises(GlotgateError, match="language model alone"):
        on_vllm(save_checkpoint(tmp_path / "whole", multimodal_gemma()), adapter=tmp_path / "lora")


def test_an_adapter_that_vllm_passes_over_is_refused(vllm, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(vllm.LLMEngine, "_model_with", lambda self, lora: self._models[None])
    trained(tiny_model(), tmp_path / "lora")
    with pytest.raises(GlotgateError, match="lora has no effect on vLLM"):
        on_vllm(folder, adapter=tmp_path / "lora")
    get_peft_model(tiny_model(), LoraConfig()).save_pretrained(tmp_path / "untrained")
    assert on_vllm(folder, adapter=tmp_path / "untrained").info.name == "model + untrained"


def test_missing_weights_are_refused(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(GlotgateError, match=r"up_proj\.weight would be left random"):
        on_vllm(folder)


def test_the_shards_of_an_earlier_save_are_not_read_in_place_of_the_model(folder, tmp_path):
    shards = save_checkpoint(tmp_path / "shards")
    tiny_model(seed=1).save_pretrained(shards, max_shard_size="80KB")
    (shards / "model.safetensors").unlink(missing_ok=True)
    assert logprobs(on_vllm(shards)) == pytest.approx(logprobs(opened(shards)), abs=1e-3)
    shutil.copy(folder / "model.safetensors", shards)
    with pytest.raises(GlotgateError, match="would also read weights from model-00001"):
        on_vllm(shards)


def test_an_encoder_decoder_is_refused(folder):
    (folder / "config.json").write_text('{"model_type": "t5"}')
    with pytest.raises(GlotgateError, match="encoder-decoder"):
        on_vllm(folder)


def test_a_quantised_checkpoint_needs_no_quantiser_of_transformers(vllm, folder, monkeypatch):
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "awq", "bits": 4}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "generation_config.json").write_text('{"eos_token_id": [1, 0]}')
    engine = SimpleNamespace(model_config=SimpleNamespace(quantization="awq_marlin"))
    monkeypatch.setattr(vllm, "_engine", lambda folder, **arguments: engine)
    info = on_vllm(folder).info
    assert (info.identity["quantization"], info.runtime["kernels"]) == ("awq", "awq_marlin")
    assert (info.identity["end_tokens"], info.warnings) == ("<s> </s> <|end|>", ())


@pytest.mark.parametrize("build", [tiny_model, multimodal_gemma])
def test_the_head_computes_in_float32(vllm, tmp_path, build):
    on_vllm(save_checkpoint(tmp_path, build()), dtype="bfloat16")
    [launched] = vllm.LLM.launched
    assert launched.engine._models[None].lm_head.weight.dtype == torch.float32
    # The workers of a split model are sent it.
    assert pickle.loads(pickle.dumps(launched.arguments)) == launched.arguments


@pytest.mark.parametrize(
    ("kind", "dtype", "lora", "is_t4", "message"),
    [
        ("llama", "bfloat16", False, True, "bfloat16 on this device. Use --dtype float16 or"),
        ("gemma2", "bfloat16", False, True, "bfloat16 on this device. Use --dtype float32 or"),
        ("gemma2", "float16", False, False, "float16 for gemma2 models. Use --dtype bfloat16 or"),
        ("llama", "auto", True, False, "float32 with an adapter. Use --dtype bfloat16 or"),
        ("gemma2", "float32", True, True, "float32 with an adapter. Use --backend transformers"),
    ],
)
def test_a_precision_that_vllm_refuses_is_explained_before_loading(
    vllm, gpus, tmp_path, kind, dtype, lora, is_t4, message
):
    gpus(2**30)
    if is_t4:
        vllm.platforms.current_platform.supported_dtypes.remove(torch.bfloat16)
    model = tiny_model(kind, head_dim=8)
    folder, adapter = save_checkpoint(tmp_path / "model", model), tmp_path / "lora"
    trained(model, adapter)
    with pytest.raises(GlotgateError, match=message):
        on_vllm(folder, adapter if lora else None, ("cuda:0",), dtype=dtype)
    assert vllm.LLM.launched == []


@pytest.mark.parametrize(
    ("stored", "memory", "message"),
    [
        ({"quant_method": "bitsandbytes"}, 2**30, "does not run bitsandbytes"),
        ({"quant_method": "gptq", "lm_head": True}, 2**30, "output layer of model is quantised"),
        ({"quant_method": "gptq", "lm_head": False}, 2**10, "do not fit on cuda:0"),
    ],
)
def test_weights_that_vllm_cannot_take_are_explained(vllm, gpus, folder, stored, memory, message):
    gpus(memory)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": stored}))
    with pytest.raises(GlotgateError, match=message):
        on_vllm(folder, devices=("cuda:0",))
    assert vllm.LLM.launched == []


def test_vllms_version_and_variables_are_in_the_cache_key_alone(vllm, folder, monkeypatch):
    first, again = on_vllm(folder).info, on_vllm(folder).info
    monkeypatch.setenv("VLLM_API_KEY", "hush")
    with_variable = on_vllm(folder).info
    vllm.installed.write_text("Name: vllm\nVersion: 0.37.0rc1\n")
    newer = on_vllm(folder).info
    assert first == again
    assert len({each.cache_key for each in (first, with_variable, newer)}) == 3
    assert first.identity == with_variable.identity == newer.identity
    assert "hush" not in repr(with_variable)


def test_vllm_reports_no_usage_and_runs_no_remote_code_unasked(vllm, folder):
    on_vllm(folder), on_vllm(folder, trust_remote_code=True)
    assert [each.arguments["trust_remote_code"] for each in vllm.LLM.launched] == [False, True]
    assert os.environ["VLLM_NO_USAGE_STATS"] == "1"


def test_an_old_vllm_is_refused(vllm, folder):
    vllm.installed.write_text("Name: vllm\nVersion: 0.9.2\n")
    with pytest.raises(GlotgateError, match=r"0\.36 or later, not 0\.9\.2"):
        on_vllm(folder)


@pytest.mark.parametrize(("built", "message"), [("", "finds no device"), ("cuda", "runs on cuda")])
def test_vllm_never_runs_on_another_device_than_the_runs(vllm, folder, built, message):
    vllm.platforms.current_platform.device_type = built
    with pytest.raises(GlotgateError, match=message):
        on_vllm(folder)


@pytest.mark.parametrize(
    ("room", "devices", "expected"),
    [
        (2, "0,1,2", ["0", "1", "2"]),
        (1, "0,1,2,3", ["01", "23"]),
        # Three would hold it, but four heads cannot be split three ways.
        (0.5, "0,1,2,3", ["0123"]),
        (0.1, "1,2,3", ["12"]),
    ],
)
def test_a_replica_takes_the_fewest_gpus_that_hold_it(gpus, folder, room, devices, expected):
    gpus(room * (folder / "model.safetensors").stat().st_size)
    spec = ModelSpec(str(folder), devices=tuple(devices.split(",")), backend="vllm")
    assert placements(spec) == [tuple(f"cuda:{at}" for at in each) for each in expected]
    with pytest.raises(GlotgateError, match="name each only once"):
        placements(replace(spec, devices=("0", "0")))


def test_the_user_can_join_gpus_over_which_the_heads_divide(gpus, folder):
    gpus(2**30)
    spec = ModelSpec(str(folder), devices=("0+1", "2"), backend="vllm")
    assert placements(spec) == [("cuda:0", "cuda:1"), ("cuda:2",)]
    with pytest.raises(GlotgateError, match=r"over 3 GPUs.* 1 or 2\."):
        placements(replace(spec, devices=("0+1+2",)))


def test_a_split_model_leaves_its_gpus_to_a_judge_and_comes_back(vllm, gpus, folder):
    gpus(2**30)
    backend = on_vllm(folder, devices=("cuda:1", "cuda:2", "cuda:3"))
    [launched] = vllm.LLM.launched
    given = [launched.arguments[key] for key in ("device_ids", "tensor_parallel_size", "dtype")]
    assert given == [[1, 2], 2, "float32"]
    before = logprobs(backend)
    backend.rest()
    assert launched.engine.state == "asleep"
    assert logprobs(backend) == before
    backend.close()
    assert launched.engine.state == "shut down"
