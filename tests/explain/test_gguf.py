import re
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import gguf
import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from glotgate.errors import GlotgateError
from glotgate.explain.blend import Blend
from glotgate.explain.gguf_weights import GgufWeights
from glotgate.explain.shelf import Shelf
from glotgate.models.gguf.file import read_gguf
from tests.explain.models import QUERY, calm_model, names, rounded
from tests.support.tiny import shrunk_model
from tests.support.tiny_gguf import needs_llama_server, tiny_pair

pytestmark = pytest.mark.filterwarnings("ignore")


def calm(model):
    model.load_state_dict(calm_model().state_dict())


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return tiny_pair(tmp_path_factory.mktemp("pair"), edit=calm)


def written(path, architecture, tensors, layers):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_block_count(layers)
    for name, values in tensors.items():
        writer.add_tensor(name, values.detach().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return GgufWeights(read_gguf(str(path)))


def test_queries_and_keys_are_read_back_in_transformers_order(pair):
    model = calm_model()
    weights = GgufWeights(read_gguf(str(pair.gguf)))(model)

    assert len(weights.tensors) == len(list(model.parameters()))
    for each in weights.tensors:
        assert torch.equal(each.read(), model.get_parameter(each.parameter)), each.name


def test_experts_are_split_as_the_file_has_them(tmp_path):
    model = shrunk_model("qwen3_moe")
    experts = model.model.layers[1].mlp.experts
    gate, up = experts.gate_up_proj.chunk(2, dim=1)
    tensors = {"token_embd.weight": model.model.embed_tokens.weight}
    for part, values in {"gate": gate, "up": up, "down": experts.down_proj}.items():
        tensors[f"blk.1.ffn_{part}_exps.weight"] = values

    weights = written(tmp_path / "moe.gguf", "qwen3moe", tensors, 4)(model)

    assert {each.name for each in weights.tensors} == tensors.keys()
    for each in weights.tensors:
        assert torch.equal(each.read(), each.within(model.get_parameter(each.parameter)))


def test_gemmas_norms_lose_the_one_that_the_converter_added(tmp_path):
    model = shrunk_model("gemma3_text")
    tensors = {"token_embd.weight": model.model.embed_tokens.weight}
    tensors |= {f"blk.0.{name}_norm.weight": torch.ones(32) for name in ("ffn", "post_attention")}

    weights = written(tmp_path / "gemma.gguf", "gemma3", tensors, 4)(model)

    assert {each.parameter: each.read().any().item() for each in weights.tensors[1:]} == {
        "model.layers.0.post_attention_layernorm.weight": False,
        "model.layers.0.pre_feedforward_layernorm.weight": False,
    }


def test_gpt2s_matrices_are_turned_back(tmp_path):
    model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_embd=8, n_layer=1, n_head=1))
    square = model.transformer.h[0].attn.c_proj.weight
    tensors = {"token_embd.weight": model.transformer.wte.weight, "spare.weight": square}
    tensors["blk.0.attn_output.weight"] = square.T

    weights = written(tmp_path / "gpt2.gguf", "gpt2", tensors, 1)(model)

    assert torch.equal(weights.tensors[1].read(), square)
    assert weights.notes[-1] == "Not compared, since the approved model has none: spare.weight."


@pytest.mark.parametrize(("architecture", "layers"), [("llama", 1), ("kiboko", 2)])
def test_a_file_of_another_model_is_refused(tmp_path, architecture, layers):
    model = calm_model()
    tensors = {"token_embd.weight": model.model.embed_tokens.weight}
    with pytest.raises(GlotgateError, match="cannot be matched with a llama model's of 2"):
        written(tmp_path / "other.gguf", architecture, tensors, layers)(model)


def test_an_unknown_architectures_own_layout_is_not_blamed(tmp_path):
    model = calm_model()
    tensors = {"token_embd.weight": model.model.embed_tokens.weight * 1.01}
    for at, layer in enumerate(model.model.layers):
        tensors[f"blk.{at}.attn_q.weight"] = layer.self_attn.q_proj.weight.flip(0)

    with closing(Shelf(tmp_path)) as shelf:
        blend = Blend(model, written(tmp_path / "odd.gguf", "xverse", tensors, 2)(model), shelf)

    assert list(blend.changed) == ["token_embd.weight", "token_embd.weight as output"]
    assert blend.notes[-1].startswith("Not compared: blk.N.attn_q.weight.")


def test_two_files_are_compared_even_with_no_server(explain, pair, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    new = tiny_pair(tmp_path, edit=lambda model: (calm(model), rounded(model, {QUERY: 2})))

    found = explain(new.gguf, pair.gguf)

    assert (names(found)[0], found["unexplained"]) == ("blk.0.attn_q.weight", None)
    assert "unexplained could not be measured" in found["printed"]
    assert found["languages"][0]["kl"] > 0.001


def test_a_file_that_is_cut_short_is_refused(explain, pair):
    Path("cut.gguf").write_bytes(pair.gguf.read_bytes()[:-500])
    assert "cut.gguf is cut short" in explain("cut.gguf", pair.checkpoint, status=2)


@needs_llama_server
@pytest.mark.skipif(not shutil.which("llama-quantize"), reason="needs llama-quantize on PATH")
def test_llama_quantize_makes_the_file_that_the_recipe_describes(explain, pair):
    def quantised(name, *options):
        command = ["llama-quantize", *options, pair.gguf, name, "Q3_K_M"]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {each.name: each.tensor_type.name for each in gguf.GGUFReader(name).tensors}, said

    plain, said = quantised("plain.gguf")
    found = explain("plain.gguf", pair.checkpoint, "--recipe", "recipe.txt")
    repaired, _ = quantised("repaired.gguf", "--tensor-type-file", "recipe.txt")

    recipe, size = found["recipe"], Path("plain.gguf").stat().st_size
    assert repaired == plain | recipe["raised"] != plain
    added = Path("repaired.gguf").stat().st_size - size
    assert added == pytest.approx(recipe["added_bytes"], abs=64)
    assert 0.05 * size < added <= 0.1 * size
    assert re.search(r"\d+ of \d+ tensor", said)[0] in found["printed"]
    assert found["unexplained"] < 0.1
