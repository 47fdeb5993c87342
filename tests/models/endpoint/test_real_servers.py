"""Real servers on loopback, against the same weights run locally."""

import os
import shutil
import socket
import string
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.backend import open_endpoint
from glotgate.models.interface import (
    Capability,
    ChoiceRequest,
    Decoding,
    Prompt,
    Shot,
    TextRequest,
    TokenCountRequest,
)
from glotgate.models.spec import ModelSpec
from tests.models.declared.copies import between
from tests.models.endpoint.asking import ask, choose, write
from tests.models.endpoint.parity import (
    CHATS,
    PLAIN,
    assert_as_local,
    choices_after,
    locally,
    texts_after,
)
from tests.support.tiny_gguf import TEMPLATE, needs_llama_server, tiny_pair
from tests.support.tiny_gguf import WINDOW as GGUF_WINDOW

# One worker runs these, so that each server is started once.
pytestmark = pytest.mark.xdist_group("servers")
START_SECONDS = 300
WINDOW = 256
LOOPBACK = ["--host", "127.0.0.1", "--port", "{port}"]
COUNTS = [TokenCountRequest(text) for text in ("The cat sat.", "ሰላም ለዓለም", " واش كاين؟ 2,125")]
SHOTS = (Shot("English: cat\nFrench:", "chat"), Shot("English: dog\nFrench:", "chien"))


@contextmanager
def serving(command, name, log, *, health="/health", env=None):
    """`command` and `env` may name the {port}."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [str(each).replace("{port}", str(port)) for each in command]
    env = os.environ | {key: str(value).format(port=port) for key, value in (env or {}).items()}
    with log.open("w") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, env=env)
    try:
        wait_until_healthy(f"http://127.0.0.1:{port}{health}", process, log)
        yield ModelSpec(name, endpoint=f"http://127.0.0.1:{port}/v1", concurrency=2)
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                each.kill()
        process.wait()


def wait_until_healthy(url, process, log):
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client() as client:
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.1)
    pytest.fail(f"The server did not start:\n{log.read_text()}")


@pytest.fixture(scope="class")
def backend(spec):
    with closing(open_endpoint(spec)) as backend:
        yield backend


def outputs(answers):
    return [(answer.output, answer.cut_off) for answer in answers]


class TestTransformersServe:
    @pytest.fixture(scope="class")
    @staticmethod
    def spec(tmp_path_factory):
        """A tiny checkpoint whose own generation config samples, with penalties."""
        from tests.support.tiny import save_checkpoint, tiny_model

        model = tiny_model(max_position_embeddings=WINDOW)
        model.generation_config.update(
            do_sample=True, temperature=3.0, top_k=1, repetition_penalty=5.0, no_repeat_ngram_size=1
        )
        folder = save_checkpoint(tmp_path_factory.mktemp("served") / "tiny", model)
        command = [Path(sys.executable).with_name("transformers"), "serve", folder, *LOOPBACK]
        with serving([*command, "--device", "cpu"], str(folder), folder.parent / "log") as spec:
            yield spec

    def test_outputs_equal_a_local_runs(self, spec, backend):
        stops = [(), tuple("aeiou"), ("\n\n",)]
        requests = [
            TextRequest(Prompt(text, SHOTS, chat), Decoding(24, stop))
            for text in ("English: bird\nFrench:", "ሰላም")
            for chat in (False, True)
            for stop in stops
        ]
        local = locally(spec.name, requests)
        assert {answer.cut_off for answer in local} == {False, True}
        # This server shows no special tokens, and streams no character that the budget cut.
        for served, own in zip(ask(backend, requests), local, strict=True):
            assert served.output.rstrip("\ufffd") == own.output.replace("<s>", "").rstrip("\ufffd")
            assert served.cut_off == own.cut_off

    def test_sampling_follows_the_seed_and_not_the_checkpoints_top_k(self, backend):
        first, again, other = (
            write(backend, max_new_tokens=12, temperature=1.0, seed=seed) for seed in (1, 1, 2)
        )
        assert first == again != other

    def test_token_counts_equal_a_local_runs(self, spec, backend):
        assert ask(backend, COUNTS) == locally(spec.name, COUNTS)

    def test_the_probe_finds_that_echo_is_ignored(self, backend):
        assert backend.info.runtime["scores_choices"] == "no"
        with pytest.raises(GlotgateError, match=r"ignores `echo`.*--answers generated"):
            choose(backend)

    def test_shots_past_the_window_are_dropped(self, spec, backend):
        request = TextRequest(Prompt("ሰላም", (Shot("ሰላም" * 12, "a"),) * 5), Decoding(4))
        [served], [local] = ask(backend, [request]), locally(spec.name, [request])
        assert served == local
        assert served.shots_dropped == 3


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """Its template has no date, which a server would take from its own clock."""
    return tiny_pair(tmp_path_factory.mktemp("gguf"), template=TEMPLATE.partition("\n")[2])


@needs_llama_server
class TestLlamaServer:
    @pytest.fixture(scope="class")
    @staticmethod
    def spec(pair):
        """Started with defaults that would spoil every output and score if they applied."""
        command = ["llama-server", "-m", pair.gguf, "--alias", "tiny", "-t", 1, *LOOPBACK]
        command += ["--repeat-penalty", 5, "--dry-multiplier", 5, "--top-k", 1, "--no-warmup"]
        command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
        with serving(command, "tiny", pair.gguf.with_name("llama.log")) as spec:
            yield spec

    def test_it_declares_its_checkpoint_and_its_own_decoding(self, pair, spec):
        settings = ["top_k", "repetition_penalty", "dry_multiplier"]
        found = between(pair.checkpoint, spec)
        assert [each.id for each in found] == [f"decoding.{key}" for key in settings]

    def test_outputs_and_token_counts_equal_a_local_runs(self, pair, backend):
        requests = [TextRequest(each, Decoding(12, ("e",)), reference="a he") for each in PLAIN]
        assert_as_local(backend, pair.checkpoint, requests)
        assert_as_local(backend, pair.checkpoint, COUNTS)

    def test_choices_and_likelihoods_equal_a_local_runs(self, pair, backend):
        assert backend.info.capabilities == set(Capability) - {Capability.RANKS}
        assert_as_local(backend, pair.checkpoint, choices_after(PLAIN + CHATS))
        assert_as_local(backend, pair.checkpoint, texts_after([None, *CHATS]))

    def test_a_chat_reply_that_is_no_text_shows_its_broken_characters(self, pair, backend):
        requests = [TextRequest(each, Decoding(8)) for each in CHATS]
        served = ask(backend, requests)
        assert outputs(served) == outputs(locally(pair.checkpoint, requests))
        assert "\ufffd" in served[0].output

    def test_as_shipped_the_servers_top_k_applies(self, backend):
        first, other = (
            write(backend, chat=True, max_new_tokens=6, as_shipped=True, seed=s) for s in (1, 2)
        )
        assert first == other

    def test_its_template_and_tokens_are_read(self, backend):
        assert (backend.info.tuned_for_chat, backend.info.control_tokens) == (
            False,
            ("<s>", "</s>"),
        )

    def test_its_size_shows_its_quantisation(self, backend):
        assert backend.info.identity["quantization"] == "32.0 bits a weight"

    def test_values_reach_the_template(self, backend):
        prompt = Prompt("Why?", chat=True, template_kwargs=(("thinks", True),))
        [answer] = ask(backend, [ChoiceRequest(prompt, ("A", "B"))])
        assert answer.prompt.endswith("<think>\n\n</think>\n\n")

    def test_sampling_ignores_the_servers_top_k(self, backend):
        first, again, other = (
            write(backend, max_new_tokens=6, temperature=1.0, seed=seed) for seed in (1, 1, 2)
        )
        assert first == again != other

    def test_the_window_holds_prompt_and_output(self, backend):
        # The prompt fits, but not with its output.
        shots = (Shot("x" * (GGUF_WINDOW - 16), "b"), Shot("b", "c"))
        assert write(backend, "b", shots=shots, max_new_tokens=1).shots_dropped == 0
        assert write(backend, "b", shots=shots, max_new_tokens=8).shots_dropped == 1
        with pytest.raises(GlotgateError, match=r"even without shots.*context size"):
            write(backend, "x" * GGUF_WINDOW, max_new_tokens=1)

    def test_a_name_that_is_not_served(self, spec):
        with pytest.raises(GlotgateError, match="Did you mean tiny"):
            open_endpoint(ModelSpec("tinny", endpoint=spec.endpoint))


def writing_ascii(model):
    """Ollama drops bytes that are no text."""
    from tests.support.tiny import tiny_tokenizer

    kept = tiny_tokenizer().convert_tokens_to_ids(list(string.ascii_letters))
    weights = model.lm_head.weight.data
    weights[[at for at in range(len(weights)) if at not in kept]] = 0


@pytest.mark.skipif(not shutil.which("ollama"), reason="needs ollama on PATH")
class TestOllama:
    @pytest.fixture(scope="class")
    @staticmethod
    def pair(tmp_path_factory):
        return tiny_pair(tmp_path_factory.mktemp("ollama"), edit=writing_ascii)

    @pytest.fixture(scope="class")
    @staticmethod
    def spec(pair):
        """The model has a template and a penalty, neither of which may touch a plain prompt."""
        home = pair.gguf.parent
        (home / "Modelfile").write_text(
            f"FROM {pair.gguf}\nPARAMETER repeat_penalty 5\nPARAMETER num_thread 1\n"
            'TEMPLATE """{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}assistant:"""'
        )
        env = {"HOME": home, "OLLAMA_MODELS": home / "models", "OLLAMA_NO_CLOUD": 1}
        env["OLLAMA_HOST"] = "127.0.0.1:{port}"
        with serving(["ollama", "serve"], "tiny", home / "log", health="/", env=env) as spec:
            env = os.environ | {"HOME": str(home), "OLLAMA_HOST": spec.endpoint.removesuffix("/v1")}
            subprocess.run(["ollama", "create", "tiny"], cwd=home, env=env, check=True)
            yield spec

    def test_it_declares_its_file_and_its_own_template_and_penalty(self, pair, spec):
        found = between(pair.gguf, spec)
        assert [each.id for each in found] == ["template", "decoding.repetition_penalty"]

    def test_a_plain_prompt_is_sent_raw_and_decoded_as_in_a_local_run(self, pair, backend):
        requests = [
            TextRequest(each, Decoding(12, stop)) for each in PLAIN for stop in [(), ("e",)]
        ]
        assert_as_local(backend, pair.checkpoint, requests)
        assert_as_local(backend, pair.checkpoint, COUNTS)
        assert backend.info.capabilities == {Capability.PLAIN_PROMPTS}

    def test_its_own_word_for_its_quantisation_is_taken(self, backend):
        # Ollama 0.24 takes float32's file type, 0, for a missing one.
        assert backend.info.identity["quantization"] in ("F32", "unknown")

    def test_as_shipped_the_models_own_penalty_applies(self, backend):
        shipped = write(backend, chat=True, max_new_tokens=12, as_shipped=True)
        assert shipped == write(backend, chat=True, max_new_tokens=12, as_shipped=True)
        assert shipped != write(backend, chat=True, max_new_tokens=12)

    def test_a_chat_with_its_system_prompt(self, pair, backend):
        prompt = Prompt("Hi", chat=True, system="Be brief.")
        laid_out = Prompt("system: Be brief.\nuser: Hi\nassistant:")
        # The eleventh token is a near tie, which Ollama's half-precision cache breaks otherwise.
        local = locally(pair.checkpoint, [TextRequest(laid_out, Decoding(8))])
        assert outputs(ask(backend, [TextRequest(prompt, Decoding(8))])) == outputs(local)

    @pytest.mark.parametrize("chat", [False, True])
    def test_a_long_prompt_loses_shots_and_is_not_cut(self, backend, chat):
        shots = (Shot("x" * 300, "b"),) * 3
        assert write(backend, shots=shots, chat=chat, max_new_tokens=4).shots_dropped == 2

    def test_values_for_the_template_act_or_are_refused(self, backend):
        for values, message in [
            ((("enable_thinking", True),), "does not support thinking"),
            ((("style", "short"),), "passes no template_kwargs"),
        ]:
            with pytest.raises(GlotgateError, match=message):
                ask(
                    backend,
                    [TextRequest(Prompt("Hi", chat=True, template_kwargs=values), Decoding(4))],
                )
