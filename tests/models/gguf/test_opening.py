"""What goes wrong with a file, with llama-server, and with the options."""

import random
from contextlib import closing
from pathlib import Path

import gguf
import psutil
import pytest

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.backend import open_endpoint
from glotgate.models.gguf.file import read_gguf
from glotgate.models.gguf.program import find_program
from glotgate.models.spec import ModelSpec
from tests.models.endpoint.asking import write
from tests.models.engine.helpers import eventually, is_running, running
from tests.support.tiny_gguf import needs_llama_server, tiny_pair

pytestmark = pytest.mark.xdist_group("gguf")


def servers_under(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [each for each in children if "--cache-ram" in each.cmdline()]


def opened(path, **settings):
    return closing(open_endpoint(ModelSpec(str(path), **settings)))


def refused(path, message, **settings):
    before = servers_under()
    with pytest.raises(GlotgateError, match=message):
        open_endpoint(ModelSpec(str(path), **settings))
    assert servers_under() == before


def stand_in(monkeypatch, folder, script):
    program = folder / "llama-server"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def test_the_header_reads_as_the_gguf_package_reads_it(pair):
    fields = gguf.GGUFReader(pair.gguf).fields
    expected = {name: field.contents() for name, field in fields.items() if "GGUF." not in name}
    metadata = read_gguf(str(pair.gguf)).metadata
    assert {k: list(v) if isinstance(v, tuple) else v for k, v in metadata.items()} == expected
    names = tuple(tensor.name for tensor in gguf.GGUFReader(pair.gguf).tensors)
    assert read_gguf(str(pair.gguf)).tensor_names == names


@pytest.mark.parametrize(
    ("changes", "tuned"),
    [
        ({}, False),
        ({"tokenizer.ggml.eot_token_id": "<|end|>"}, True),
        ({"tokenizer.chat_template": "{{ messages[-1].content + eos_token }}"}, True),
        ({"tokenizer.ggml.eot_token_id": "<|end|>", "tokenizer.chat_template": ""}, False),
    ],
)
def test_it_is_tuned_for_chat_if_it_stops_on_its_templates_end_of_turn(pair, changes, tuned):
    file = read_gguf(str(pair.gguf))
    ids = {text: at for at, text in enumerate(file.metadata["tokenizer.ggml.tokens"])}
    file.metadata.update({key: ids.get(value, value) for key, value in changes.items()})
    assert file.tuned_for_chat is tuned


def test_a_damaged_header_is_read_or_refused(pair, tmp_path):
    content, path, rng = pair.gguf.read_bytes()[:8000], tmp_path / "m.gguf", random.Random(0)
    messages = set()
    for _ in range(300):
        at = rng.randrange(4, 900)
        path.write_bytes(content[:at] + rng.randbytes(4) + content[at + 4 :])
        try:
            read_gguf(str(path))
        except GlotgateError as error:
            messages.add(str(error))
    assert messages == {"m.gguf is cut short or corrupt. Download or convert it again."}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no GGUF file at"),
        (b"", "not a GGUF file"),
        (b"<!DOCTYPE html>", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"GGUF\x03\x00", "cut short"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, message):
    if content is not None:
        (tmp_path / "model.GGUF").write_bytes(content)
    refused(tmp_path / "model.GGUF", message)


@pytest.mark.parametrize(
    ("architecture", "kind", "message"),
    [("t5", "model", "t5 model"), ("clip", "mmproj", "clip model"), ("llama", "adapter", "Merge")],
)
def test_a_model_that_does_not_continue_text(tmp_path, architecture, kind, message):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", architecture)
    writer.add_type(kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    refused(tmp_path / "m.gguf", message)


def test_the_parts_of_a_split_file(tmp_path):
    tiny_pair(tmp_path, split_max_tensors=12)
    first, second = sorted(tmp_path.glob("*.gguf"))
    refused(second, f"Give --model {first.name}")
    second.unlink()
    refused(first, f"{second.name} is missing")
    refused(first.rename(tmp_path / "m.gguf"), "must end in -00001-of-00002.gguf")


@pytest.mark.parametrize("option", [{"adapter": "a"}, {"revision": "v2"}, {"dtype": "float32"}])
def test_options_that_could_not_act(pair, option):
    refused(pair.gguf, f"--{next(iter(option))} does not apply", **option)


def test_a_missing_or_old_llama_server(pair, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused(pair.gguf, r"was not found.*conda install")
    stand_in(monkeypatch, tmp_path, "echo 'error: invalid argument: --cache-ram' >&2; exit 1")
    refused(pair.gguf, r"too old.*--cache-ram.*conda install")


def test_devices(tmp_path, monkeypatch):
    listing = (
        "Available devices:\n  CUDA0: Small (8 MiB, 7 MiB free)\n  CUDA1: Big (80 MiB, 1 MiB free)"
    )
    stand_in(monkeypatch, tmp_path, f"echo '{listing}'")
    for devices, argument, words in [(("cpu",), "none", "cpu"), (("cuda:1",), "CUDA1", "Big")]:
        program = find_program(devices)
        assert program.command[program.command.index("--device") + 1] == argument
        assert program.device == words
    assert find_program(()).device == "Small, Big"
    with pytest.raises(GlotgateError, match="no device CUDA2"):
        find_program(("cuda:2",))
    for devices in [("cpu", "cpu"), ("cuda", "cuda:0"), ("cpu", "cuda:0"), ("mps",)]:
        with pytest.raises(GlotgateError, match="runs in one server"):
            find_program(devices)


@needs_llama_server
class TestTheServer:
    def test_weights_that_are_cut_short(self, pair, tmp_path):
        (tmp_path / "m.gguf").write_bytes(pair.gguf.read_bytes()[:-9000])
        refused(tmp_path / "m.gguf", r"while loading m.gguf.*not within the file bounds.*corrupt")

    def test_it_is_private_ignores_the_users_settings_and_ends_with_the_run(
        self, pair, monkeypatch
    ):
        monkeypatch.setenv("LLAMA_ARG_API_PREFIX", "/elsewhere")
        monkeypatch.setenv("HTTP_PROXY", "unusable://127.0.0.1")
        before = servers_under()
        with opened(pair.gguf):
            server, watcher = (each for each in servers_under() if each not in before)
            assert not server.net_connections("inet")
            folder = Path(server.cmdline()[-1]).parent
            assert folder.stat().st_mode & 0o777 == 0o700
        assert not server.is_running()
        eventually(lambda: not is_running(watcher))
        assert not folder.exists()

    def test_it_dies(self, pair):
        before = servers_under()
        with opened(pair.gguf) as backend:
            next(each for each in servers_under() if each not in before).kill()
            with pytest.raises(GlotgateError, match=r"killed by SIGKILL.* while running.*Memory"):
                write(backend)

    def test_it_does_not_outlive_the_engine_which_is_killed(self, pair):
        with running(ModelSpec(str(pair.gguf), concurrency=1)) as run:
            run.engine.wait_until_ready()
            started = servers_under(run.process.pid)
        assert len(started) == 2
        eventually(lambda: not any(map(is_running, started)))
