import gc
import json
import shutil
import weakref

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers import (
    AutoModelForCausalLM,
    BertConfig,
    BertForMaskedLM,
    BitsAndBytesConfig,
)

from glotgate.errors import GlotgateError
from glotgate.models.interface import SimilarityRequest
from glotgate.models.local import loading
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.spec import ModelSpec
from tests.models.local.helpers import (
    ask,
    expected_logprobs,
    logprobs,
    multimodal_gemma,
    on_both_paths,
    opened,
    writing,
)
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

REMOTE_CODE = """
from pathlib import Path
from transformers import LlamaConfig, LlamaForCausalLM

Path({witness!r}).touch()

class OwnConfig(LlamaConfig):
    model_type = "own"

class OwnModel(LlamaForCausalLM):
    config_class = OwnConfig
"""


@pytest.fixture
def folder(tiny_checkpoint, tmp_path):
    return shutil.copytree(tiny_checkpoint, tmp_path / "model")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    """The Hub's cache as a download leaves it, holding two revisions of acme/tiny."""
    repository = tmp_path / "hub" / "models--acme--tiny"
    (repository / "refs").mkdir(parents=True)
    for seed, revision in enumerate(["main", "v2"]):
        commit = str(seed) * 40
        save_checkpoint(repository / "snapshots" / commit, tiny_model(seed=seed))
        (repository / "refs" / revision).write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def edit_config(folder, **changes):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def refusal(name, **options):
    with pytest.raises(GlotgateError) as raised:
        opened(name, **options)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_loading_and_running_print_nothing(folder, capfd, recwarn):
    edit_config(folder, architectures=["LlamaForCausalLM"], temperature=0.5)
    capfd.readouterr()
    ask(opened(folder), writing("Hi"))
    assert (capfd.readouterr(), list(recwarn)) == (("", ""), [])


def test_a_hub_revision_is_the_same_model_as_its_copy_in_a_folder(hub_cache, folder):
    main, second = opened("acme/tiny", plain=True), opened("acme/tiny", revision="v2", plain=True)
    assert main.info.name == "acme/tiny"
    assert main.info.cache_key == opened(folder, plain=True).info.cache_key
    assert logprobs(second) == pytest.approx(expected_logprobs(tiny_model(seed=1)), abs=1e-3)
    assert "no folder acme/tinny, and the Hub did not supply" in refusal("acme/tinny")


@pytest.mark.parametrize(
    ("typed", "dtype"), [("auto", "float32"), ("bfloat16", "bfloat16"), ("float16", "float16")]
)
def test_a_cpu_runs_float32_unless_told_otherwise(tmp_path, typed, dtype):
    folder = save_checkpoint(tmp_path, tiny_model().bfloat16())
    assert opened(folder, dtype=typed, plain=True).info.identity["dtype"] == dtype


def test_sharded_and_pickled_weights_load(tmp_path, folder):
    expected = pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)
    tiny_model().save_pretrained(tmp_path / "shards", max_shard_size="50KB")
    tiny_tokenizer().save_pretrained(tmp_path / "shards")
    assert logprobs(opened(tmp_path / "shards", plain=True)) == expected
    lost = max((tmp_path / "shards").glob("*.safetensors"))
    lost.unlink()
    assert f"lacks the weights file {lost.name}" in refusal(tmp_path / "shards")

    (folder / "model.safetensors").unlink()
    torch.save(tiny_model().state_dict(), folder / "pytorch_model.bin")
    assert logprobs(opened(folder)) == expected


def test_wrong_names_are_explained(folder, tmp_path):
    (tmp_path / "quantised").mkdir()
    (tmp_path / "quantised" / "q4.gguf").touch()
    assert "no such folder" in refusal(tmp_path / "absent")
    assert "Pass the folder" in refusal(folder / "model.safetensors")
    assert "Did you mean its folder model?" in refusal(tmp_path)
    assert "is a GGUF file" in refusal(tmp_path / "quantised" / "q4.gguf")
    assert "give --model one file" in refusal(tmp_path / "quantised")
    assert "is a folder" in refusal(folder, revision="v2")
    assert "Did you mean bfloat16" in refusal(folder, dtype="bfloat")
    assert "is not an adapter" in refusal(folder, adapter=folder)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_truncated_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-100])
    assert name in refusal(folder)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_a_checkpoint_with_no_tokenizer_is_refused(tmp_path, model_type):
    tiny_model(model_type).save_pretrained(tmp_path)
    assert "has no tokenizer" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 3}, "would be left random"),
        ({"intermediate_size": 48}, "would be left random"),
        ({"num_hidden_layers": 1}, "would go unused"),
        ({"model_type": "unheard_of"}, "unheard_of"),
        ({"quantization_config": {"quant_method": "hqq", "quant_config": {}}}, "hqq"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "not installed"),
    ],
)
def test_weights_that_cannot_all_be_used_are_refused(folder, changes, message):
    edit_config(folder, **changes)
    assert message in refusal(folder).lower()


def test_a_folder_with_no_config_is_refused(folder):
    (folder / "config.json").unlink()
    assert "has no config.json" in refusal(folder)


def test_a_value_head_left_from_training_does_no_harm(folder):
    weights = load_file(folder / "model.safetensors") | {"v_head.summary.weight": torch.ones(1)}
    save_file({key: each.clone() for key, each in weights.items()}, folder / "model.safetensors")
    found = logprobs(opened(folder, plain=True))
    assert found == pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)


def test_a_model_answers_only_what_its_kind_can(folder, tmp_path):
    config = BertConfig(vocab_size=272, hidden_size=12, num_hidden_layers=1, intermediate_size=8)
    assert "is an encoder" in refusal(save_checkpoint(tmp_path / "bert", BertForMaskedLM(config)))
    with pytest.raises(GlotgateError, match="opened as a language model"):
        ask(opened(folder, plain=True), SimilarityRequest("a", "b", 1))


def test_a_token_with_no_embedding_is_an_error(tmp_path):
    backend = opened(save_checkpoint(tmp_path, tiny_model(vocab_size=100)))
    with pytest.raises(GlotgateError, match="has only 100 embeddings"):
        logprobs(backend)


def test_remote_code_runs_only_on_request(folder, tmp_path, monkeypatch):
    modules = str(tmp_path / "modules")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", modules)
    monkeypatch.syspath_prepend(modules)
    monkeypatch.setattr("builtins.input", lambda *_: "y")
    witness = tmp_path / "ran"
    (folder / "own.py").write_text(REMOTE_CODE.format(witness=str(witness)))
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    edit_config(folder, model_type="own", auto_map=classes)
    assert "--trust-remote-code" in refusal(folder)
    assert not witness.exists()

    backend = opened(folder, trust_remote_code=True)
    assert witness.exists()
    assert backend.info.runtime["path"] == "plain"
    assert logprobs(backend) == pytest.approx(expected_logprobs(tiny_model()), abs=1e-3)
    (folder / "own.py").write_text(REMOTE_CODE.format(witness=str(witness)) + "EDITED = True\n")
    edited = opened(folder, trust_remote_code=True)
    assert edited.info.identity["code"] != backend.info.identity["code"]


@on_both_paths
def test_multimodal_gemma_runs_as_a_text_model(backend_of):
    expected = expected_logprobs(multimodal_gemma())
    assert logprobs(backend_of(multimodal_gemma())) == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore")
@on_both_paths
def test_a_quantised_checkpoint_runs_quantised(backend_of, tmp_path):
    pytest.importorskip("bitsandbytes")
    whole = tiny_model(hidden_size=64)
    quantised = AutoModelForCausalLM.from_pretrained(
        save_checkpoint(tmp_path / "whole", whole),
        quantization_config=BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4"),
        device_map="cpu",
    )
    backend = backend_of(quantised)
    assert backend.info.identity["quantization"] == "bitsandbytes"
    assert "bitsandbytes" in backend.info.runtime
    assert logprobs(backend) == pytest.approx(expected_logprobs(quantised), rel=0.01)
    assert logprobs(backend) != pytest.approx(expected_logprobs(whole), rel=0.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU may compute in FP8")
@pytest.mark.parametrize("build", [tiny_model, multimodal_gemma])
def test_an_fp8_checkpoint_that_is_dequantised_says_so(tmp_path, build):
    model = build()
    folder = save_checkpoint(tmp_path / "model", model)
    unquantised = opened(folder, plain=True).info
    assert (unquantised.untested, unquantised.identity.get("quantization")) == ((), None)

    weights = load_file(folder / "model.safetensors")
    for name in [
        name for name in weights if name.endswith("_proj.weight") and "vision" not in name
    ]:
        weights[name] = (weights[name] * 4).to(torch.float8_e4m3fn)
        weights[f"{name}_scale_inv"] = torch.full([n // 8 for n in weights[name].shape], 0.25)
    save_file(weights, folder / "model.safetensors")
    edit_config(folder, quantization_config={"quant_method": "fp8", "weight_block_size": [8, 8]})
    for name, weight in model.named_parameters():
        if name.endswith("_proj.weight"):
            weight.data = (weight.data * 4).to(torch.float8_e4m3fn).float() / 4

    backend = opened(folder)
    assert backend.info.identity["quantization"] == "fp8, dequantised"
    untested = "the quantised arithmetic (fp8 weights were dequantised to float32)"
    assert (backend.info.untested, backend.info.warnings) == ((untested,), ())
    assert logprobs(backend) == pytest.approx(expected_logprobs(model), abs=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_compressed_tensors_checkpoint_says_that_it_is_dequantised(folder):
    weights = load_file(folder / "model.safetensors")
    for name in [name for name in weights if name.endswith("_proj.weight")]:
        weights[f"{name}_scale"] = torch.ones(len(weights[name]), 1)
        weights[name] = weights[name].to(torch.float8_e4m3fn)
    save_file(weights, folder / "model.safetensors")
    fp8 = {"targets": ["Linear"], "weights": {"type": "float", "strategy": "channel"}}
    config = {"quant_method": "compressed-tensors", "format": "float-quantized"}
    config |= {"quantization_status": "compressed", "ignore": ["lm_head"]}
    edit_config(folder, quantization_config=config | {"config_groups": {"fp8": fp8}})
    info = opened(folder).info
    assert info.identity["quantization"] == "compressed-tensors, dequantised"
    assert "compressed-tensors weights" in info.untested[0]


@on_both_paths
def test_resting_changes_nothing_on_a_cpu_and_closing_frees_the_weights(backend_of):
    backend, seen = backend_of(), []

    def note_embeddings(module, *_):
        if isinstance(module, torch.nn.Embedding):
            seen.append(weakref.ref(module))

    with torch.nn.modules.module.register_module_forward_hook(note_embeddings):
        before = logprobs(backend)
    backend.rest()
    assert logprobs(backend) == before
    backend.close()
    gc.collect()
    assert [module() for module in seen] == [None]


def test_no_kernel_is_downloaded_unless_the_user_trusts_remote_code(folder, monkeypatch):
    def download(name, **_):
        raise GlotgateError(f"downloads {name}")

    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", download)
    edit_config(folder, attn_implementation="someone/attention")
    assert not getattr(opened(folder, plain=True)._loaded.model, "use_kernels", False)
    if transformers.utils.is_kernels_available():
        with pytest.raises(GlotgateError, match="downloads someone/attention"):
            opened(folder, plain=True, trust_remote_code=True)


def test_a_quantiser_that_would_download_kernels_for_a_gpu_needs_trust(folder, monkeypatch):
    monkeypatch.setattr(loading, "_placement", lambda *_: {})
    edit_config(folder, quantization_config={"quant_method": "mxfp4"})
    spec = ModelSpec(str(folder))
    with pytest.raises(GlotgateError, match=r"stored as mxfp4.*--trust-remote-code"):
        loading.load(find_checkpoint(spec), spec, ["cuda:0"])
