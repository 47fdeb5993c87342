"""What goes wrong with a file, with llama.cpp, and with the options."""

import random
import struct
from contextlib import ExitStack, closing

import gguf
import psutil
import pytest
from numpy._core import _multiarray_umath

from glotgate.errors import GlotgateError
from glotgate.models.engine import EnginePlan, waiting_engine
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.gguf.file import read_gguf
from glotgate.models.gguf.library import require_context_settings, with_context_settings
from glotgate.models.gguf.model import gpu_names, where_it_runs
from glotgate.models.spec import ModelSpec
from tests.models.endpoint.asking import write
from tests.models.engine.helpers import eventually, is_running, running
from tests.support.tiny_gguf import needs_llama_server, tiny_pair

pytestmark = pytest.mark.xdist_group("gguf")


def llamas_under(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [each for each in children if "run_llama" in " ".join(each.cmdline())]


def opened(path, **settings):
    return closing(GgufBackend(ModelSpec(str(path), **settings)))


def refused(path, message, **settings):
    before = llamas_under()
    with pytest.raises(GlotgateError, match=message):
        GgufBackend(ModelSpec(str(path), **settings))
    assert llamas_under() == before


def test_the_header_reads_as_the_gguf_package_reads_it(pair):
    fields = gguf.GGUFReader(pair.gguf).fields
    expected = {name: field.contents() for name, field in fields.items() if "GGUF." not in name}
    metadata = read_gguf(str(pair.gguf)).metadata
    assert {k: list(v) if isinstance(v, tuple) else v for k, v in metadata.items()} == expected
    assert read_gguf(str(pair.gguf)).tensors == {
        each.name: (pair.gguf, each.data_offset, each.tensor_type, each.data.shape)
        for each in gguf.GGUFReader(pair.gguf).tensors
    }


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


def test_a_file_on_the_hub_comes_with_all_its_parts(hub, pair, tmp_path, monkeypatch):
    tiny_pair(tmp_path, split_max_tensors=12)
    parts = {f"F32/{part.name}": part.read_bytes() for part in sorted(tmp_path.glob("*.gguf"))}
    first = hub.publish("maker/tiny-GGUF", parts | {"m.gguf": pair.gguf.read_bytes()})
    hub.publish("maker/tiny-GGUF", parts | {"m.gguf": b"newer"})
    split = read_gguf(f"maker/tiny-GGUF/{min(parts)}")
    assert [part.read_bytes() for part in split.parts] == list(parts.values())
    assert read_gguf("maker/tiny-GGUF/m.gguf", first).digest() == read_gguf(str(pair.gguf)).digest()
    refused("maker/tiny-GGUF/m.gguf", "not a GGUF file")
    refused("maker/tiny-GGUF/m.gguf", "has no revision 'v9'", revision="v9")
    refused("maker/tiny-GGUF/other.gguf", "has no file other.gguf")
    refused("maker/none/m.gguf", "the Hub did not supply")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "maker").mkdir()
    refused("maker/tiny-GGUF/m.gguf", "no GGUF file at")


@pytest.mark.parametrize("option", [{"adapter": "a"}, {"revision": "v2"}, {"dtype": "float32"}])
def test_options_that_could_not_act(pair, option):
    refused(pair.gguf, f"--{next(iter(option))} does not apply", **option)


def test_a_llama_cpp_that_is_missing_or_has_no_usable_library(pair, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    refused(pair.gguf, r"was not found.*conda install")
    (tmp_path / "llama-server").touch(mode=0o755)
    refused(pair.gguf, r"has no shared library.*--endpoint")
    (tmp_path / "libllama.so").write_text("no library")
    refused(pair.gguf, r"libllama.so cannot be loaded.*conda install")
    (tmp_path / "libllama.so").unlink()
    (tmp_path / "libllama.so").symlink_to(_multiarray_umath.__file__)
    refused(pair.gguf, r"cannot use this build.*it has no ggml_")


def context_settings(counts, flash=-1, cache=1, unified=False, sizes=(512, 2048, 512, 1)):
    """As llama.h lays them out, with the counts that builds have put before the threads."""
    return struct.pack(
        f"4I{counts}I2i4i6fIf2P2i2P6?2P",
        *(*sizes, *[0] * counts, 4, 4, -1, -1, -1, flash, 0, 0, -1, -1, -1, -1, 0, -1),
        *(0, 0, cache, cache, 0, 0, False, True, True, True, True, unified, 0, 0),
    )


@pytest.mark.parametrize("counts", range(4))
def test_settings_are_found_wherever_a_build_has_them(counts):
    asked = context_settings(counts, flash=0, cache=0, unified=True, sizes=(4096, 64, 64, 8))
    assert with_context_settings(context_settings(counts), 4096, 64, 8) == asked


@pytest.mark.parametrize("default", [{"flash": 1}, {"cache": 8}, {"unified": True}])
def test_settings_that_cannot_be_recognised_are_not_guessed(default):
    with pytest.raises(GlotgateError, match="not where glotgate expects them"):
        with_context_settings(context_settings(1, **default), 4096, 64, 8)


@pytest.mark.parametrize(
    ("right", "wrong"), [("4096", "40960"), ("disabled", "auto"), ("true", "false"), ("f32", "f16")]
)
def test_the_library_must_confirm_its_settings(right, wrong):
    log = "n_seq_max = 8\nn_ctx = 4096\nn_batch = 64\nn_ubatch = 64\nflash_attn = disabled\n"
    log += "kv_unified = true\nK (f32): 1 MiB, V (f32): 1 MiB\n"
    require_context_settings(log, 4096, 64, 8)
    with pytest.raises(GlotgateError, match="cannot use this build"):
        require_context_settings(log.replace(right, wrong), 4096, 64, 8)


def test_devices():
    assert (gpu_names(["cpu"]), gpu_names(["cuda", "cuda:2"])) == ([], ["CUDA0", "CUDA2"])
    for devices in [("cpu", "cpu"), ("cuda", "cuda:0"), ("cpu", "cuda:0"), ("mps",)]:
        with pytest.raises(GlotgateError, match="is loaded once"):
            gpu_names(devices)


@pytest.mark.parametrize(
    ("layers", "device"),
    [(33, "Small, Big (R)"), (20, "Small, Big (R) (20 of 33 layers), cpu"), (0, "cpu")],
)
def test_the_device_is_where_the_layers_went(layers, device):
    log = "load: using device CUDA0 (Small) (0000:01:00.0) - 7 MiB free\n"
    log += "load: using device CUDA1 (Big (R)) (unknown id) - 70 MiB free\n"
    assert where_it_runs(f"{log}load_tensors: offloaded {layers}/33 layers to GPU\n") == device


@needs_llama_server
class TestTheProcess:
    def test_weights_that_are_cut_short(self, pair, tmp_path):
        (tmp_path / "m.gguf").write_bytes(pair.gguf.read_bytes()[:-9000])
        refused(tmp_path / "m.gguf", r"not load m.gguf.*not within the file bounds.*corrupt")

    def test_a_device_that_is_not_there(self, pair):
        refused(pair.gguf, "has no device CUDA99", devices=("cuda:99",))

    def test_it_ignores_the_users_settings_and_says_when_it_dies(self, pair, monkeypatch):
        monkeypatch.setenv("LLAMA_GRAPH_REUSE_DISABLE", "1")
        before = llamas_under()
        with opened(pair.gguf, devices=("cpu",)) as backend:
            assert backend.info.runtime["device"] == "cpu"
            [process] = (each for each in llamas_under() if each not in before)
            assert "LLAMA_GRAPH_REUSE_DISABLE" not in process.environ()
            process.kill()
            for _ in range(2):
                with pytest.raises(GlotgateError, match=r"by SIGKILL.* while running.*Memory"):
                    write(backend)

    def test_it_starts_ahead_of_the_word_to_load_and_the_plan_may_still_change(self, pair):
        before = llamas_under()
        with ExitStack() as stack:
            engine = waiting_engine(EnginePlan(ModelSpec("another.gguf")), stack)
            (started,) = eventually(lambda: set(llamas_under()) - set(before))
            engine.load(EnginePlan(ModelSpec(str(pair.gguf))))
            assert engine.wait_until_ready().name == pair.gguf.name
            assert set(llamas_under()) - set(before) == {started}

    def test_it_does_not_outlive_the_engine_which_is_killed(self, pair):
        with running(ModelSpec(str(pair.gguf))) as run:
            run.engine.wait_until_ready()
            [started] = llamas_under(run.process.pid)
        eventually(lambda: not is_running(started))
