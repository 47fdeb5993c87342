"""GGUF files and servers, against the checkpoint that they were made from."""

import gguf
import pytest

from glotgate.errors import GlotgateError
from glotgate.models.declared.comparing import not_compared
from glotgate.models.declared.declaration import Declaration
from glotgate.models.declared.reading import read_identity
from glotgate.models.declared.settings import gguf_config
from glotgate.models.spec import ModelSpec
from tests.models.declared.copies import between, declared, edited
from tests.support.fake_server import FakeServer, Reply, refusal
from tests.support.fake_vllm import FakeVllm
from tests.support.gguf_copy import copy_gguf
from tests.support.tiny_gguf import needs_llama_server, tiny_pair


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return tiny_pair(tmp_path_factory.mktemp("declared"))


@pytest.fixture(scope="module")
def approved(pair):
    return [declared(pair.checkpoint), declared(pair.gguf)]


@needs_llama_server
class TestFiles:
    def test_a_conversion_declares_what_its_checkpoint_does(self, approved):
        assert between(*approved) == between(*approved[::-1]) == []
        assert not_compared(*approved) == []

    @pytest.mark.parametrize(
        ("changes", "says"),
        [
            ({"tokenizer.chat_template": None}, "The chat template is lost"),
            ({"tokenizer.ggml.eos_token_id": 0}, 'now stops on "<s>"'),
            ({"tokenizer.ggml.add_bos_token": False}, 'no BOS, where it put the BOS "<s>"'),
            ({"tokenizer.ggml.add_eos_token": True}, 'ends every text with "</s>"'),
            ({"tokenizer.ggml.merges": ["h e"]}, "splits"),
            ({"llama.context_length": 256}, "(`context_length` in GGUF) was 512, and is now 256"),
            ({"llama.rope.freq_base": 1e6}, "was 10,000, and is now 1,000,000"),
            ({"llama.rope.scaling.factor": 2.0}, 'is now "linear"'),
            ({"general.sampling.mirostat": 2}, "and is now 2."),
            ({"general.sampling.temp": 1.7}, "(`general.sampling.temp` in GGUF)"),
        ],
    )
    def test_a_fault_shows_against_either_format(self, pair, approved, tmp_path, changes, says):
        new = declared(copy_gguf(pair.gguf, tmp_path / "new.gguf", changes))
        for old in approved:
            assert says in between(old, new)[0].sentence

    def test_control_tokens_that_lost_their_type(self, pair, tmp_path):
        template = "{% for message in messages %}<s>{{ message.content }}{% endfor %}"
        changes = {
            "tokenizer.chat_template": template,
            "tokenizer.ggml.token_type": [int(gguf.TokenType.NORMAL)] * 272,
        }
        old = edited(pair.checkpoint, tmp_path / "old", template=template)
        [found] = between(old, copy_gguf(pair.gguf, tmp_path / "new.gguf", changes))
        assert '"<s>" was 1 token [0], and is now 3 tokens' in found.sentence

    def test_only_what_conversion_carries_is_compared(self, pair, approved, tmp_path):
        stated = {"do_sample": True, "temperature": 0.6, "repetition_penalty": 1.1}
        stated["eos_token_id"] = [0, 1]
        old = edited(pair.checkpoint, tmp_path / "old", generation_config=stated)
        new = copy_gguf(pair.gguf, tmp_path / "new.gguf", {"general.sampling.temp": 0.6})
        assert between(old, new) == []
        [lost] = between(old, approved[1])
        assert "was 0.6, and is now 0.8 (unset)" in lost.sentence
        as_by_default = approved[0].model_copy(update={"decoding": {"temperature": 0.8}})
        assert between(as_by_default, approved[1]) == []

    def test_a_file_that_llama_cpp_cannot_read_is_named(self, pair, tmp_path):
        newer = copy_gguf(pair.gguf, tmp_path / "new.gguf", {"tokenizer.ggml.pre": "kiboko"})
        with pytest.raises(GlotgateError, match=r"cannot read new\.gguf.*kiboko") as caught:
            declared(newer)
        assert str(tmp_path) not in str(caught.value)

    def test_without_llama_tokenize_the_rest_is_compared(self, pair, approved, monkeypatch):
        monkeypatch.setenv("PATH", "")
        new = declared(pair.gguf)
        assert between(approved[0], new) == []
        assert not_compared(approved[0], new) == ["tokenizer"]


def test_a_files_type_and_a_servers_named_weights_are_known_before_they_load(pair):
    file = read_identity(ModelSpec(str(pair.gguf)), weights=True)
    assert file == {"backend": "llama.cpp", "quantization": "F32"}
    with FakeServer() as server:
        spec = ModelSpec(server.name, endpoint=server.url, identity="run-7")
        assert read_identity(spec, weights=True) == {"backend": "endpoint", "weights": "run-7"}


def test_llama_3s_scaling_is_a_tensor():
    metadata = {"general.architecture": "llama"}
    assert gguf_config(metadata, ("rope_freqs.weight",))["rope_type"] == "llama3"
    assert gguf_config(metadata, ("output.weight",))["rope_type"] == "default"
    assert gguf_config(metadata | {"llama.rope.scaling.type": "yarn"})["rope_type"] == "yarn"


@pytest.mark.parametrize(("rope_type", "differs"), [("yarn", True), ("dynamic", False)])
def test_only_a_scaling_that_conversion_carries_can_be_lost(rope_type, differs):
    old = Declaration(format="transformers", config={"rope_type": rope_type})
    new = Declaration(format="gguf", config=gguf_config({"general.architecture": "llama"}))
    assert bool(between(old, new)) == differs


def served(server):
    return declared(ModelSpec(server.name, endpoint=server.url))


def test_any_server_may_show_its_window():
    with FakeServer(window=8192) as server:
        old, server.window = served(server), 2048
        new = served(server)
    assert "was 8,192, and is now 2,048" in between(old, new)[0].sentence
    assert between(new, old) == []
    assert len(not_compared(old, new)) == 4


def test_vllm_shows_its_tokens_and_chats_and_no_secret_is_kept(monkeypatch):
    monkeypatch.setenv("GLOTGATE_API_KEY", key := "a-key-of-some-length")
    with FakeVllm(key=key) as server:
        old = served(server)
        assert between(old, served(server)) == []
        server.render = lambda messages: f"{key} {messages[-1]['content']}"
        server.tokenize = list
        new = served(server)
        server.intercept = lambda call: None if call.path.startswith("/v1/") else refusal(404)
        behind_a_proxy = served(server)
    assert {"template", "tokenizer.yor_Latn"} <= {each.id for each in between(old, new)}
    assert between(old, behind_a_proxy) == []
    assert "tokenizer" in not_compared(old, behind_a_proxy)
    assert key not in new.model_dump_json()


def test_the_window_of_ollama_is_the_one_that_its_modelfile_sets():
    metadata = {"general.architecture": "llama", "llama.context_length": 8192}
    shown = Reply(body={"model_info": metadata, "parameters": "num_ctx    2048"})
    with FakeServer(name="kiboko:7b") as server:
        server.intercept = lambda call: shown if call.path == "/api/show" else None
        assert served(server).config["max_position_embeddings"] == 2048
