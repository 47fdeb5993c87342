import json
import shutil
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, BitsAndBytesConfig, T5Config

from glotgate.explain.passages import Passages
from tests.cli.commands import glotgate
from tests.explain.models import DOWN, QUERY, calm_model, names, rounded
from tests.support.tiny import VOCABULARY, save_checkpoint, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return save_checkpoint(tmp_path_factory.mktemp("models") / "old", calm_model())


@pytest.fixture(scope="module")
def damaged(old):
    return save_checkpoint(old.with_name("<b>new"), rounded(calm_model(), {DOWN: 2, QUERY: 3}))


def edit_config(folder, **changes):
    path = Path(folder, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_damaged_tensor_is_first_in_each_language_and_its_swap_agrees(explain, old, damaged):
    found = explain(damaged, old, "--lang", "Swahili", "--json")

    first, second, *_ = found["tensors"]
    assert (first["name"], second["name"]) == (DOWN, QUERY)
    assert list(first["by_language"]) == ["eng_Latn", "hin_Deva", "swh_Latn"]
    assert min(first["by_language"].values()) > 0.6
    assert first["swapped"] == pytest.approx(first["share"], abs=0.05)
    assert sum(each["share"] for each in found["tensors"]) == pytest.approx(1)
    for each in found["languages"]:
        assert each["estimated_kl"] == pytest.approx(each["kl"], rel=0.05)
    assert (found["unexplained"], found["unchanged_tensors"]) == (0, 5)
    assert Path("out/explain.json").read_text() in found["printed"]
    page = Path("out/explain.html").read_text()
    assert ("<b>new" in page, "&lt;b&gt;new" in page) == (False, True)
    assert "<th>mlp.down_proj</th>" in page
    assert f'rgba(181,71,11,1.0)">{first["share"]:.1%}' in page


def test_the_divergence_is_the_exact_one(explain, old, damaged):
    Path("data/text").mkdir()
    # They differ only beyond the part that is read.
    Path("data/text/eng_Latn.txt").write_text("".join(f"{'ab ' * 40}{n}\n" for n in range(12)))
    [found] = explain(damaged, old, "--suite", "preflight", "--cells", "*/eng_Latn")["languages"]

    unrated = len(tiny_tokenizer().encode("ab ab ab ab ab")) - 1
    ids = torch.tensor([tiny_tokenizer().encode("ab " * 40)[: unrated + found["tokens"] // 2]])
    p, q = (
        AutoModelForCausalLM.from_pretrained(each)(ids).logits[:, unrated:].log_softmax(-1).detach()
        for each in (old, damaged)
    )
    assert found["source"] == "own"
    assert found["kl"] == pytest.approx(float((p.exp() * (p - q)).sum(-1).mean()), rel=0.01)


def test_a_change_that_is_not_in_the_weights_is_unexplained(explain, old):
    edit_config(shutil.copytree(old, "new"), rms_norm_eps=0.1)

    found = explain("new", old)

    assert (found["tensors"], found["unexplained"]) == ([], 1)
    assert "same weights. Yet new predicts otherwise" in found["printed"]


def test_no_layers_gradients_or_activations_are_kept(explain, old, damaged, monkeypatch):
    backward, held, widths = Passages.backward, [], set()

    def saved(tensor):
        widths.add(tensor.shape[-1:])
        return tensor

    def watched(self, model):
        def count(_):
            held.append(sum(each.grad is not None for each in model.parameters()))

        saving = torch.autograd.graph.saved_tensors_hooks(saved, lambda tensor: tensor)
        with model.get_parameter(QUERY).register_hook(count), saving:
            backward(self, model)

    monkeypatch.setattr(Passages, "backward", watched)
    explain(damaged, old)
    assert set(held) == {0}
    assert (VOCABULARY,) in widths
    assert (calm_model().config.intermediate_size,) not in widths


def test_with_no_room_for_gradients_every_tensor_is_swapped(explain, old, damaged, monkeypatch):
    def backward(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Passages, "backward", backward)
    found = explain(damaged, old, "--suite", "preflight", "--cells", "*/eng_Latn")

    assert names(found)[0] == DOWN
    assert None not in [each["swapped"] for each in found["tensors"]]


def test_an_adapter_is_blamed_under_its_base_names_on_either_side(explain, old):
    import peft

    adapted = {"target_modules": ["v_proj", "embed_tokens"], "modules_to_save": ["lm_head"]}
    config = peft.LoraConfig(r=2, init_lora_weights=False, use_dora=True, **adapted)
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(old), config)
    model.lm_head.modules_to_save["default"].weight.data *= 1.2
    model.save_pretrained("lora")
    values = [f"model.layers.{n}.self_attn.v_proj.weight" for n in (0, 1)]

    for found in (explain(old, old, "--adapter", "lora"), explain(old, "lora")):
        assert sorted(names(found)) == ["lm_head.weight", "model.embed_tokens.weight", *values]
        assert found["unexplained"] == 0
    assert "not quantised" in explain("lora", old, "--recipe", "recipe.json", status=2)


def test_a_head_that_was_untied_is_blamed_apart_from_the_embeddings(explain):
    tied, untied = calm_model(tie_word_embeddings=True), calm_model()
    untied.load_state_dict(tied.state_dict())
    untied.lm_head.weight.data *= 1.2
    untied.resize_token_embeddings(VOCABULARY + 1, mean_resizing=False)

    found = explain(save_checkpoint("new", untied), save_checkpoint("old", tied))

    assert names(found) == ["lm_head.weight"]
    assert "Only those that both have were compared" in found["printed"]


def test_an_encoder_decoder_is_explained(explain):
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    torch.manual_seed(0)
    config = T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    model, name = (
        AutoModelForSeq2SeqLM.from_config(config),
        "encoder.block.0.layer.1.DenseReluDense",
    )
    save_checkpoint("old", model)

    found = explain(save_checkpoint("new", rounded(model, {f"{name}.wo.weight": 2})), "old")

    assert (names(found)[0], found["unexplained"]) == (f"{name}.wo.weight", 0)


def test_bitsandbytes_takes_the_recipe_and_loses_less(explain):
    pytest.importorskip("bitsandbytes")
    old = save_checkpoint("old", calm_model(hidden_size=64))

    def quantised(name, config):
        model = AutoModelForCausalLM.from_pretrained(
            old, quantization_config=config, device_map="cpu"
        )
        return save_checkpoint(name, model)

    plain = quantised("nf4", BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4"))
    found = explain(plain, old, "--recipe", "recipe.json", "--budget", 15)
    recipe = BitsAndBytesConfig.from_dict(json.loads(Path("recipe.json").read_text()))
    repaired = explain(quantised("repaired", recipe), old)

    assert {each["type"] for each in found["tensors"]} == {"nf4"}
    assert found["unexplained"] < 0.05
    assert set(names(found)) - set(names(repaired)) == set(found["recipe"]["raised"]) != set()
    assert "The quantiser left unquantised" in repaired["printed"]
    assert repaired["languages"][0]["kl"] < 0.8 * found["languages"][0]["kl"]


@torch.no_grad()
def test_scales_that_awq_moves_between_tensors_are_not_blamed(explain, old):
    pytest.importorskip("bitsandbytes")
    model = calm_model()
    for layer in model.model.layers:
        mlp, outer, inner = layer.mlp, torch.rand(32) + 1.5, torch.rand(64) + 0.3
        layer.post_attention_layernorm.weight /= outer
        mlp.gate_proj.weight *= outer
        mlp.up_proj.weight *= outer / inner[:, None]
        mlp.down_proj.weight *= inner
    smoothed = save_checkpoint("smoothed", rounded(model, {DOWN: 3}))
    config = BitsAndBytesConfig(load_in_8bit=True)
    save_checkpoint(
        "new",
        AutoModelForCausalLM.from_pretrained(
            smoothed, quantization_config=config, device_map="cpu"
        ),
    )

    found = explain("new", old)

    assert (names(found)[0], "moved scales" in found["printed"]) == (DOWN, True)
    assert found["tensors"][0]["swapped"] > 0.9
    assert found["unexplained"] < 0.2
    assert "offset each other" in explain(smoothed, old)["printed"]


@pytest.mark.parametrize("rounds_activations", [False, True])
def test_compressed_tensors_are_unpacked(explain, old, rounds_activations):
    pytest.importorskip("compressed_tensors")
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    group = {"targets": ["Linear"], "weights": {"num_bits": 4, "strategy": "channel"}}
    if rounds_activations:
        group["weights"]["num_bits"] = 8
        group["input_activations"] = {"num_bits": 4, "strategy": "token", "dynamic": True}
    model = calm_model()
    apply_quantization_config(
        model, QuantizationConfig(config_groups={"all": group}, ignore=["lm_head"])
    )
    for layer in (each for each in model.modules() if hasattr(each, "weight_scale")):
        top = 2 ** (group["weights"]["num_bits"] - 1) - 1
        layer.weight_scale.data = layer.weight.detach().abs().amax(1, keepdim=True) / top
        layer.weight_zero_point.data.zero_()
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    compressor.update_config(save_checkpoint("new", model))

    found = explain("new", old, "--recipe", "recipe.yaml")

    assert len(found["tensors"]) == 14
    assert found["unexplained"] == pytest.approx(int(rounds_activations), abs=0.1)
    [modifier] = json.loads(Path("recipe.yaml").read_text())["quant_stage"][
        "quant_modifiers"
    ].values()
    apply_quantization_config(model := calm_model(), QuantizationConfig(**modifier))
    assert found["recipe"]["raised"]
    for name, kind in found["recipe"]["raised"].items():
        scheme = getattr(model.get_submodule(name[:-7]), "quantization_scheme", None)
        assert (f"int{scheme.weights.num_bits}" if scheme else "unquantised") == kind


@pytest.mark.parametrize(
    ("sizes", "why"),
    [
        ({"num_hidden_layers": 1}, "it lacks model.layers.1."),
        ({"num_hidden_layers": 3}, "it also has model.layers.2."),
        ({"intermediate_size": 32}, "has the shape [32, 32]"),
    ],
)
def test_another_architecture_is_refused(explain, old, sizes, why):
    assert why in explain(save_checkpoint("new", calm_model(**sizes)), old, status=2)


def test_a_tensor_that_is_not_numbers_is_named(explain, old):
    model = calm_model()
    model.get_parameter(DOWN).data[0, 0] = torch.nan
    assert f"not numbers, in {DOWN}." in explain(save_checkpoint("new", model), old, status=2)


def test_a_refusal_leaves_no_earlier_result_and_harms_no_file(explain, old, damaged):
    explain(damaged, old)
    Path("out/mine.txt").write_text("mine")

    assert "Nothing was tested" in explain(old, old, status=2)
    assert [path.name for path in Path("out").iterdir()] == ["mine.txt"]
    assert "write over" in explain(damaged, old, "--recipe", old / "model.safetensors", status=2)
    assert "needs --recipe" in explain(damaged, old, "--budget", 5, status=2)
    assert "Give --model and --baseline" in glotgate("explain", "--model", damaged, status=2)
    Path("out/calibration.txt").write_text("mine")
    assert "in this run's way" in explain(damaged, old, "--recipe", "recipe.json", status=2)


def test_a_recipe_replaces_only_the_last_runs(explain, old, damaged):
    recipe, config = Path("recipe.yaml"), (old / "config.json").read_text()
    assert "write over" in explain(damaged, old, "--recipe", old / "config.json", status=2)
    assert (old / "config.json").read_text() == config

    explain(damaged, old, "--recipe", recipe)
    text = explain(damaged, old, "--recipe", recipe, "--budget", 30)["recipe"]["text"]
    assert recipe.read_text() == text
    recipe.write_text(f"# Tuned by hand.\n{text}")
    assert "write over" in explain(damaged, old, "--recipe", recipe, status=2)


def test_confidential_text_reaches_no_calibration_file_or_message(explain, old, damaged):
    Path("data/text").mkdir()
    Path("data/text/wol_Latn.txt").write_text("".join(f"Zebrafish {n}\n" for n in range(12)))
    Path("rows.csv").write_text("input,answer\nNdax?,zebrafish\n")
    settings = """
        default_suite = "mine"
        suites.mine = { benchmarks = ["preflight_text"], languages = "wo", store_outputs = false }
        [benchmarks.sort]
        kind = "classification"
        file = "rows.csv"
        language = "wo"
        labels = ["waaw", "deedeet"]
    """
    Path("glotgate.toml").write_text(settings)
    assert "is confidential" in explain(damaged, old, "--recipe", "recipe.json", status=2)

    Path("glotgate.toml").write_text(settings.replace('["pre', '["sort", "pre'))
    printed = explain(damaged, old, "--recipe", "recipe.json", status=2)
    assert "line 2" in printed
    assert "zebrafish" not in printed
