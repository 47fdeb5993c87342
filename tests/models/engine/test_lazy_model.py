"""When a model is known from an earlier run, and when it must be loaded."""

import os
import shutil
from contextlib import closing
from dataclasses import replace
from unittest.mock import MagicMock

import pytest

from glotgate.errors import GlotgateError
from glotgate.models import remembered
from glotgate.models.declared import reading
from glotgate.models.engine import lazy_model
from glotgate.models.engine.lazy_model import LazyModel
from glotgate.models.engine.replicas import RemoteReplica
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.gguf.program import find_installation
from glotgate.models.interface import Capability, ModelInfo
from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.local.file_identity import file_identity
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import choices, eventually, running
from tests.support.tiny_gguf import needs_llama_server, tiny_pair


@pytest.fixture
def folder(tiny_checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_model, "in_background", lambda call, *arguments: call(*arguments))
    return shutil.copytree(tiny_checkpoint, tmp_path / "model")


def described(spec):
    identity = file_identity(find_checkpoint(spec))
    return ModelInfo("m", identity, {"device": "cpu"}, "key", frozenset({Capability.RANKS}))


def is_loaded_to_describe(folder, open_model=described, remembers=True, **settings):
    spec, opened = ModelSpec(str(folder), **settings), []

    def counting(spec):
        opened.append(spec)
        return open_model(spec)

    info = LazyModel(spec, counting, remembers=remembers).info()
    assert replace(info, warnings=()) == described(spec)
    return bool(opened)


def rewrite_end(file, end):
    """Keeping its size and its time, as `cp -p` and image builders do."""
    state = file.stat()
    file.write_bytes(file.read_bytes()[: -len(end)] + end)
    os.utime(file, ns=(state.st_atime_ns, state.st_mtime_ns))


def test_a_model_is_loaded_once_for_each_way_of_running_it(folder, monkeypatch):
    assert [is_loaded_to_describe(folder) for _ in range(2)] == [True, False]
    assert is_loaded_to_describe(folder, remembers=False)
    assert is_loaded_to_describe(folder, dtype="bfloat16")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    assert is_loaded_to_describe(folder)
    (folder.parent / "torch-99.dist-info").mkdir()
    monkeypatch.syspath_prepend(folder.parent)
    assert [is_loaded_to_describe(folder) for _ in range(2)] == [True, False]


def test_a_package_is_seen_however_it_was_installed_or_put_first(folder, monkeypatch):
    for name in ("a/torch-98.egg-info", "b/torch-99.dist-info"):
        (folder.parent / name).mkdir(parents=True)
    is_loaded_to_describe(folder)
    for first in "aba":
        monkeypatch.syspath_prepend(folder.parent / first)
        assert is_loaded_to_describe(folder)


@needs_llama_server
def test_other_kernels_under_the_same_libllama_share_no_note_or_answer(tmp_path, monkeypatch):
    spec, real = ModelSpec(str(tiny_pair(tmp_path).gguf)), find_installation()
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/llama-server").symlink_to(real.programs / "llama-server")
    (tmp_path / "lib").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    # Only a real process costs time, and it would describe itself alike each time.
    monkeypatch.setattr("glotgate.models.gguf.process.spawn", MagicMock())
    monkeypatch.setattr(RemoteReplica, "open", lambda *_: ModelInfo("m", {}, {}, "key"))

    def key_with(kernels, file="lib/libggml-cuda.so"):
        (tmp_path / file).write_text(kernels)
        note = remembered.Note(ModelInfo, spec)
        assert note.recall() is None
        with closing(GgufBackend(spec)) as backend:
            note.keep(backend.info)
            assert note.recall() == backend.info
            return backend.info.cache_key

    keys = {key_with("old"), key_with("new")}
    monkeypatch.setenv("GGML_VK_DISABLE_F16", "1")
    keys.add(key_with("new"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("GGML_BACKEND_PATH", str(tmp_path / "own.so"))
    for file in ("libggml-cpu.so", "own.so"):
        keys |= {key_with("old", file), key_with("new", file)}
    assert len(keys) == 7


@pytest.mark.parametrize("name", ["chat_template.jinja", "generation_config.json", "new.json"])
def test_any_change_to_its_folder_is_seen(folder, name):
    is_loaded_to_describe(folder)
    with (folder / name).open("a") as file:
        file.write(" ")
    assert is_loaded_to_describe(folder)


def test_other_weights_are_seen_even_where_the_file_system_tells_nothing(folder, monkeypatch):
    monkeypatch.setattr(remembered, "_files_of", lambda spec, weights: [])
    assert [is_loaded_to_describe(folder) for _ in range(2)] == [True, False]
    rewrite_end(folder / "model.safetensors", b"\0\0")
    assert is_loaded_to_describe(folder)


def test_what_may_not_hold_next_time_is_not_kept(folder):
    def warning(spec):
        return replace(described(spec), warnings=("It left the packed path.",))

    def edited_meanwhile(spec):
        (folder / "new.json").touch()
        return described(spec)

    for open_model in (warning, edited_meanwhile):
        is_loaded_to_describe(folder, open_model)
    is_loaded_to_describe(folder, trust_remote_code=True)
    assert not list(remembered.cache_folder().iterdir())


def test_a_damaged_note_is_not_read(folder):
    is_loaded_to_describe(folder)
    [note] = (remembered.cache_folder() / "models").iterdir()
    note.write_text(note.read_text().replace("cpu", "gpu"))
    assert is_loaded_to_describe(folder)


def test_cached_answers_never_stand_beside_those_of_a_model_that_loads_otherwise(folder):
    is_loaded_to_describe(folder)
    spec = ModelSpec(str(folder))
    model = LazyModel(spec, lambda spec: replace(described(spec), cache_key="new"), remembers=True)
    assert model.info().cache_key == "key"
    for _ in range(2):
        with pytest.raises(GlotgateError, match="no longer loads as it did"):
            model.require_loaded()
    assert is_loaded_to_describe(folder)


def test_a_declaration_is_read_again_only_when_its_files_or_languages_change(folder, monkeypatch):
    def declared(*languages):
        return reading.read_declarations([ModelSpec(str(folder))], languages, cache=True)[0]

    first = declared("yor_Latn")
    with monkeypatch.context() as patch:
        patch.setattr(reading, "elsewhere", None)
        assert declared("yor_Latn") == first
    assert declared("yor_Latn", "amh_Ethi").tokenizer != first.tokenizer
    (folder / "chat_template.jinja").unlink()
    assert declared("yor_Latn").chats == {}


@needs_llama_server
def test_the_engine_loads_a_known_model_for_the_first_answer_that_it_lacks(tmp_path):
    spec = ModelSpec(str(tiny_pair(tmp_path).gguf))
    with running(spec) as run:
        info, first = run.engine.wait_until_ready(), run.ask(choices(2))
        eventually(lambda: list(remembered.cache_folder().glob("models/[!.]*")))
    with running(spec) as run:
        assert run.engine.wait_until_ready() == info
        assert run.ask(choices(2)) == [replace(each, cached=True) for each in first]
        assert not run.process.children()
        before = run.engine.status().load_seconds
        assert [each.cached for each in run.ask(choices(3))] == [True, True, False]
        assert run.process.children()
        assert run.engine.status().load_seconds > before
