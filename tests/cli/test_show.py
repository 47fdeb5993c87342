import json
import re
import shutil

import pytest
from safetensors.numpy import save_file

from glotgate.data.sources import DataFiles
from glotgate.files import bundled
from glotgate.settings import load_project
from glotgate.tasks.running import evaluate
from tests.cli.commands import glotgate
from tests.support.scripted import ScriptedModel, models_of

DATA = ("--data", bundled("fixtures"))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def weightless(tiny_checkpoint, tmp_path):
    ignored = shutil.ignore_patterns("*.safetensors")
    return shutil.copytree(tiny_checkpoint, tmp_path / "tokenizer", ignore=ignored)


def prompt_in(text):
    return re.findall(r"----- prompt -----\n(.*)\n-----\n", text, re.DOTALL)[0]


def first_response(suite, cell_id, model):
    [cell] = [cell for cell in load_project(None).suite(suite).cells if cell.id == cell_id]
    return evaluate(cell, DataFiles(bundled("fixtures")), models_of(model), 1).responses.each[0]


@pytest.mark.parametrize("cell", ["sib200/yor_Latn", "flores200/eng_Latn-yor_Latn"])
def test_the_prompt_is_the_one_that_a_run_sends(cell):
    text = glotgate("show", cell, "--suite", "african-0shot", *DATA)
    assert prompt_in(text) == first_response("african-0shot", cell, ScriptedModel()).prompt


def test_scored_tokens_need_no_weights_and_spell_the_choices(weightless):
    from transformers import AutoTokenizer

    text = glotgate("show", "belebele/English", "--model", weightless)
    scored = re.findall(r"Scores '(.*)' as (.*)", text)
    decode = AutoTokenizer.from_pretrained(weightless).decode

    assert "approves nothing" in text
    assert [choice for choice, _ in scored] == [" A", " B", " C", " D"]
    for choice, tokens in scored:
        assert decode([int(token.partition(":")[0]) for token in tokens.split()]) == choice


def test_chat_mode_shows_the_models_template(weightless):
    text = glotgate("show", "flores200/eng_Latn-yor_Latn", "--chat", "--model", weightless)

    assert prompt_in(text).endswith("<|end|>\nassistant:\n")
    assert "Generates up to 32 tokens" in text


def test_the_mode_is_the_goldens_and_otherwise_the_models(weightless):
    def is_chat(*options):
        cell = "flores200/eng_Latn-yor_Latn"
        text = glotgate("show", cell, "--suite", "african", *DATA, "--model", weightless, *options)
        return "Translate this text" in prompt_in(text)

    assert not is_chat()
    (weightless / "generation_config.json").write_text('{"eos_token_id": [1, 2]}')
    assert is_chat()
    assert not is_chat("--golden", bundled("golden") / "sample")


def test_a_text_that_is_scored_after_a_prompt_is_shown_with_it():
    text = glotgate("show", "long_recall/eng_Latn", *DATA)
    [code] = re.findall(r"Scores ' (\d+)'", text)
    assert code in prompt_in(text)


def test_a_text_that_is_scored_by_itself_is_shown_alone(tmp_path):
    (tmp_path / "news.txt").write_text("Habari za leo.\n")
    table = '[benchmarks.news]\nkind = "text"\nfile = "news.txt"\nlanguage = "sw"'
    (tmp_path / "glotgate.toml").write_text(table)
    assert "----- text -----\nHabari za leo.\n-----\n" in glotgate("show", "news/swh_Latn")


def test_without_a_model_a_chat_is_shown_by_turns_with_its_tools_and_calls(tmp_path):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Mvua?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Jua"},
        {"role": "user", "content": "Na kesho?"},
    ]
    tools = [{"type": "function", "function": {"name": "weather"}}]
    row = {"messages": messages, "tools": tools, "answer": {"name": "weather", "arguments": {}}}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    table = '[benchmarks.bot]\nkind = "tool_call"\nfile = "rows.jsonl"\nlanguage = "sw"'
    (tmp_path / "glotgate.toml").write_text(table)

    blocks = re.findall(r"----- (\w+) -----\n(.*)\n", glotgate("show", "bot/swh_Latn"))

    assert [title for title, _ in blocks] == ["tools", "user", "assistant", "tool", "user"]
    assert [text for _, text in blocks if "weather" not in text] == ["Mvua?", "Jua", "Na kesho?"]


def test_an_adapters_own_tokenizer_is_the_one_shown(weightless, tmp_path):
    from tests.support.tiny import tiny_tokenizer

    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens([f"<new{number}>" for number in range(20)] + ["Answer"])
    tokenizer.save_pretrained(tmp_path / "lora")
    config = {"peft_type": "LORA", "base_model_name_or_path": str(weightless)}
    (tmp_path / "lora/adapter_config.json").write_text(json.dumps(config))
    save_file({}, tmp_path / "lora/adapter_model.safetensors")
    assert f"{len(tokenizer) - 1}:Answer" in glotgate("show", "belebele/en", "--model", "./lora")


def test_every_cell_of_the_sample_can_be_shown(weightless):
    firsts = {cell.benchmark: cell.id for cell in load_project(None).suite("sample").cells}
    for cell in firsts.values():
        assert prompt_in(glotgate("show", cell, "--model", weightless)).strip()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["belebel/yor_Latn"], "Did you mean belebele"),
        (["belebele"], "such as belebele/"),
        (["sib200/tha_Thai", "--suite", "african"], "cell of the suite african"),
        (["sib200/eng_Latn", "--item", "none"], "Unknown item"),
        (["sib200/eng_Latn", "--model", "./absent/model"], "no such folder"),
        (["sib200/eng_Latn", "--golden", "absent"], "--golden takes a folder"),
    ],
)
def test_mistakes_are_named(arguments, message):
    assert message in glotgate("show", *arguments, status=2)
