import shutil
from functools import partial

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.models.local import helpers
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

opened = partial(helpers.opened, plain=True)


@pytest.fixture(scope="module")
def original(tiny_checkpoint):
    return opened(tiny_checkpoint).info


def test_a_copy_is_the_same_model_whatever_its_folder_is_called(
    original, tiny_checkpoint, tmp_path
):
    copy = shutil.copytree(tiny_checkpoint, tmp_path / "gemma-chat")
    (copy / "README.md").write_text("notes")
    info = opened(copy).info
    assert (info.name, info.identity) == ("gemma-chat", original.identity)
    assert info.cache_key == original.cache_key
    assert str(tmp_path) not in repr(info)


def test_loading_and_saving_again_changes_nothing(original, tiny_checkpoint, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(tiny_checkpoint)
    tokenizer("training leaves this behind")
    save_checkpoint(tmp_path, AutoModelForCausalLM.from_pretrained(tiny_checkpoint), tokenizer)
    assert opened(tmp_path).info.identity == original.identity


def other_template():
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "Be brief.\n" + tokenizer.chat_template
    return {"tokenizer": tokenizer}


def truncating():
    tokenizer = tiny_tokenizer()
    tokenizer("training leaves this behind", truncation=True, max_length=4)
    return {"tokenizer": tokenizer}


def other_end_tokens():
    model = tiny_model()
    model.generation_config.eos_token_id = [1, 70]
    return {"model": model}


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("weights", lambda: {"model": tiny_model(seed=1)}),
        ("config", lambda: {"model": tiny_model(rms_norm_eps=0.1)}),
        ("tokenizer", lambda: {"tokenizer": tiny_tokenizer([("a", "b")])}),
        ("template", other_template),
        ("truncation", truncating),
        ("end_tokens", other_end_tokens),
    ],
)
def test_files_written_over_the_old_change_that_part_and_the_key(original, tmp_path, part, change):
    opened(save_checkpoint(tmp_path))
    info = opened(save_checkpoint(tmp_path, **change())).info
    assert [key for key in info.identity if info.identity[key] != original.identity.get(key)] == [
        part
    ]
    assert info.cache_key != original.cache_key


def test_the_key_follows_the_response_template(original, tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.response_template = {"start_anchor": "assistant:", "fields": {"content": {}}}
    assert (
        opened(save_checkpoint(tmp_path, tokenizer=tokenizer)).info.cache_key != original.cache_key
    )


def test_the_key_follows_the_path_and_the_dtype(original, tiny_checkpoint):
    packed = opened(tiny_checkpoint, plain=False).info
    rounded = opened(tiny_checkpoint, dtype="bfloat16").info
    assert packed.identity == original.identity
    assert len({original.cache_key, packed.cache_key, rounded.cache_key}) == 3
