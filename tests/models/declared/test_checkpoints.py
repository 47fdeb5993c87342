import json
import subprocess
import sys

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.declared import probes
from tests.models.declared.copies import LANGUAGES, between, declared, edited

TURNS = (
    "{% for message in messages %}{{ message.role }}:\n{{ message.content }}<|end|>\n{% endfor %}"
)
PROMPT = "{% if add_generation_prompt %}assistant:\n{% endif %}"
TOOLS = "{% if tools %}{{ tools | tojson }}{% endif %}"
WORDS = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
NO_MARKS = {"type": "Sequence", "normalizers": [{"type": "NFD"}, {"type": "StripAccents"}]}
NO_JOINERS = {"type": "Replace", "pattern": {"String": "\u200d"}, "content": ""}
CUT = {"direction": "Right", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}


def framing(*parts):
    single = [
        {"Sequence" if part == "A" else "SpecialToken": {"id": part, "type_id": 0}}
        for part in parts
    ]
    named = {
        name: {"id": name, "ids": [at], "tokens": [name]} for at, name in enumerate(["<s>", "</s>"])
    }
    return {"type": "TemplateProcessing", "single": single, "pair": single, "special_tokens": named}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

    model = tiny_model(eos_token_id=[1, 2], rope_theta=500_000.0)
    # Each merge crosses the edge of a word.
    tokenizer = tiny_tokenizer([("n", "Ġ"), ("e", "-"), ("©", "-")])
    tokenizer.chat_template = TOOLS + TURNS + PROMPT
    return save_checkpoint(tmp_path_factory.mktemp("declared") / "tiny", model, tokenizer)


@pytest.fixture(scope="module")
def approved(original):
    return declared(original)


@pytest.fixture
def changed(original, approved, tmp_path):
    return lambda **files: between(approved, edited(original, tmp_path / "copy", **files))


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"generation_config": {"eos_token_id": 1}}, 'The end token "<|end|>" is lost'),
        ({"generation_config": {"eos_token_id": ...}}, "and now stops on no token"),
        ({"generation_config": {"eos_token_id": 9999}}, 'now stops on "token 9999"'),
        ({"template": None}, "The chat template is lost"),
        ({"template": "{% broken"}, "and it now fails"),
        ({"template": "chatml"}, 'and it renders "chatml"'),
        ({"template": TOOLS + TURNS.replace("<|end|>", "<s>") + PROMPT}, '"<s>", which is no end'),
        ({"tokenizer": {"truncation": CUT}}, "`truncation.max_length` in tokenizer.json was unset"),
        ({"tokenizer": {"normalizer": NO_MARKS}}, "no longer gives"),
        ({"tokenizer": {"normalizer": {"type": "Lowercase"}}}, 'read as "the"'),
        ({"tokenizer": {"normalizer": NO_JOINERS}}, "no longer gives text back"),
        ({"tokenizer": {"decoder": None}}, "is split as before"),
    ],
)
def test_what_no_release_can_mean(changed, files, says):
    first = changed(**files)[0]
    assert first.breaks
    assert says in first.sentence


@pytest.mark.parametrize(
    ("files", "says", "exercised_by"),
    [
        (
            {"template": TOOLS + TURNS},
            'after "r:\\nOù est Ọ̀yọ́?<|end|>\\n" came "assistant:\\n", and now comes nothing',
            "chat",
        ),
        ({"template": TURNS + PROMPT}, "leaves the tools out of a chat with tools", "lost_tools"),
        (
            {
                "template": TOOLS
                + TURNS.replace("messages", "messages if message.role != 'system'")
                + PROMPT
            },
            "leaves the system prompt out",
            "none",
        ),
        (
            {"template": TOOLS.replace("tojson", "tojson(indent=2)") + TURNS + PROMPT},
            "renders a chat with tools differently",
            "tools",
        ),
        (
            {"generation_config": {"temperature": 2.5}},
            "`temperature` was 1 (unset), and is now 2.5",
            "chat",
        ),
        *(
            ({"template": TOOLS + TURNS.replace(*edit) + PROMPT}, "out of a long chat", "none")
            for edit in [
                ("content", "content | e"),
                ("content", "content[:1000]"),
                ("messages", "messages[-10:]"),
            ]
        ),
        ({"generation_config": {"guidance_scale": 3}}, "was 1 (unset), and is now 3", "none"),
        ({"generation_config": {"presence_penalty": 2}}, "was 0 (unset), and is now 2", "none"),
        ({"generation_config": {"max_new_tokens": 8}}, "was unset, and is now 8", "none"),
        ({"generation_config": {"eos_token_id": [0, 1, 2]}}, 'now stops on "<s>" and', "chat"),
        ({"tokenizer_config": {"eos_token": "<s>"}}, '`eos_token`, was "</s>"', "chat"),
        (
            {"config": {"rope_parameters": ...}},
            "`rope_theta` was 500,000, and is now 10,000",
            "long",
        ),
        ({"config": {"max_position_embeddings": 2048}}, "was 8,192, and is now 2,048", "long"),
        (
            {"config": {"model_type": "mistral", "sliding_window": 1024}},
            "`sliding_window` was unset, and is now 1,024",
            "long",
        ),
        ({"config": {"rope_parameters": YARN | {"rope_theta": 5e5}}}, 'is now "yarn"', "long"),
        ({"config": {"rms_norm_eps": 1e-5}}, "was 1e-06, and is now 1e-05", "any"),
        ({"config": {"hidden_act": "gelu"}}, '`hidden_act` was "silu"', "any"),
        ({"config": {"tie_word_embeddings": True}}, "was false, and is now true", "any"),
        (
            {"tokenizer": {"post_processor": framing("<s>", "A")}},
            'begins every text with "<s>"',
            "any",
        ),
        (
            {"tokenizer": {"post_processor": framing("A", "</s>")}},
            'ends every text with "</s>"',
            "any",
        ),
    ],
)
def test_what_may_be_meant(changed, files, says, exercised_by):
    [found] = changed(**files)
    assert says in found.sentence
    assert (found.breaks, found.exercised_by) == (False, exercised_by)


@pytest.mark.parametrize(
    "files",
    [
        {"config": {"rope_parameters": ..., "rope_theta": 500_000, "rope_scaling": None}},
        {"config": {"hidden_act": ..., "dtype": "bfloat16", "use_cache": False, "note": "ours"}},
        {"config": {"attention_dropout": 0.1, "pad_token_id": 1, "vocab_size": 320}},
        {"config": {"model_type": "mistral", "sliding_window": None}},
        {"config": {"quantization_config": {"quant_method": "bitsandbytes"}}},
        {"generation_config": {"eos_token_id": [2, 1], "temperature": 1.0, "do_sample": False}},
        {"template": "{# ours #}" + TOOLS + TURNS.replace(".role", "['role']") + PROMPT},
        {"tokenizer": {"normalizer": {"type": "Sequence", "normalizers": []}}},
        {"tokenizer_config": {"padding_side": "left", "pad_token": "</s>"}},
    ],
)
def test_files_that_are_written_otherwise_and_behave_the_same(changed, files):
    assert changed(**files) == []


def test_a_model_that_is_saved_again_or_held_in_memory_is_the_same(original, approved, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from glotgate.models.declared.checkpoint import read_in_memory

    model = AutoModelForCausalLM.from_pretrained(original, dtype="bfloat16")
    tokenizer = AutoTokenizer.from_pretrained(original)
    model.save_pretrained(tmp_path, max_shard_size="20KB")
    tokenizer.save_pretrained(tmp_path)
    assert between(approved, tmp_path) == []
    (tmp_path / "generation_config.json").unlink()
    assert between(approved, tmp_path) == []

    tokenizer("As in training", truncation=True, max_length=3)
    in_memory = read_in_memory(model, tokenizer, LANGUAGES)
    assert between(approved, in_memory) == between(in_memory, approved) == []
    assert tokenizer.backend_tokenizer.truncation["max_length"] == 3


def test_another_split_names_the_language_and_a_word(changed):
    found = {each.id: each for each in changed(tokenizer={"pre_tokenizer": WORDS})}
    yoruba = found["tokenizer.yor_Latn"]
    assert 'splits Yoruba (yor_Latn) differently: "ilé-ẹ̀kọ́" was 15 tokens' in yoruba.sentence
    assert (yoruba.breaks, yoruba.exercised_by, yoruba.language) == (
        False,
        "likelihood",
        "yor_Latn",
    )


def test_tokens_that_no_probe_holds_may_not_change_places(original, changed):
    model = json.loads((original / "tokenizer.json").read_text())["model"]
    model["vocab"] |= {"~": model["vocab"]["^"], "^": model["vocab"]["~"]}
    [found] = changed(tokenizer={"model": model})
    assert "vocabulary has other tokens or ids" in found.sentence


def test_a_file_that_transformers_passes_over_is_compared_too(original, tmp_path):
    """This class builds its own pipeline, where other programs follow tokenizer.json."""
    by_class = {"tokenizer_class": "GPT2Tokenizer"}
    old = edited(
        original, tmp_path / "old", tokenizer_config=by_class, tokenizer={"pre_tokenizer": WORDS}
    )
    new = edited(original, tmp_path / "new", tokenizer_config=by_class)
    found = between(old, new)
    assert {each.exercised_by for each in found} == {"none"}
    assert found[0].sentence.startswith("tokenizer.json splits")
    # Saving again writes the class's pipeline into the file.
    assert between(new, old) == []


def test_a_template_that_is_new_is_a_difference(approved):
    [found] = between(approved.model_copy(update={"chats": {}}), approved)
    assert (found.breaks, found.exercised_by) == (False, "chat")
    assert "There was no chat template" in found.sentence


def test_each_kind_of_layer_has_its_own_rope(original, tmp_path):
    def with_thetas(full, sliding):
        thetas = {"full_attention": full, "sliding_attention": sliding}
        rope = {kind: {"rope_type": "default", "rope_theta": each} for kind, each in thetas.items()}
        config = {"model_type": "gemma3_text", "rope_parameters": rope}
        return declared(edited(original, tmp_path, config=config))

    found = between(with_thetas(1e6, 1e4), with_thetas(1e4, 1e6))
    assert {each.id for each in found} == {
        "config.rope_theta",
        "config.sliding_attention.rope_theta",
    }


def test_an_end_token_may_be_replaced_together_with_the_template(changed):
    template = TOOLS + TURNS.replace("<|end|>", "<s>") + PROMPT
    found = changed(template=template, generation_config={"eos_token_id": 0})
    assert [(each.id, each.breaks) for each in found] == [
        ("end_tokens", False),
        ("template", False),
    ]


@pytest.mark.parametrize(
    ("config", "beyond"),
    [
        ({"rope_parameters": ...}, 4096),
        ({"max_position_embeddings": 6000}, 6000),
        ({"max_position_embeddings": 32768}, 16384),
        ({"model_type": "mistral", "sliding_window": 1024}, 2048),
    ],
)
def test_how_long_an_input_must_be_to_show_a_change(changed, config, beyond):
    assert [each.beyond for each in changed(config=config)] == [beyond]


@pytest.mark.parametrize("safe", [True, False])
def test_an_adapter_that_does_nothing(original, approved, tmp_path, safe):
    import peft
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from glotgate.models.declared.checkpoint import read_in_memory

    base = AutoModelForCausalLM.from_pretrained(original)
    model = peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"]))

    def sentences():
        model.save_pretrained(tmp_path, safe_serialization=safe)
        held = read_in_memory(model, AutoTokenizer.from_pretrained(original), LANGUAGES)
        assert between(approved, held) == between(approved, tmp_path)
        return [each.sentence for each in between(approved, held)]

    assert "the candidate equals its base" in sentences()[0]
    base.model.layers[1].self_attn.q_proj.lora_B["default"].weight.data[0, 0] = 2.0
    assert sentences() == []


def test_an_adapter_with_a_whole_layer_of_its_own_is_not_idle(original, approved, tmp_path):
    import peft
    from transformers import AutoModelForCausalLM

    from glotgate.models.declared.adapter import is_idle_in_memory

    config = peft.LoraConfig(target_modules=["q_proj"], modules_to_save=["lm_head"])
    model = peft.get_peft_model(AutoModelForCausalLM.from_pretrained(original), config)
    model.save_pretrained(tmp_path)
    assert (between(approved, tmp_path), is_idle_in_memory(model)) == ([], False)


def test_code_of_the_checkpoints_own_is_not_run(original, tmp_path):
    own = {"model_type": "ours", "auto_map": {"AutoConfig": "ours.Config"}}
    folder = edited(original, tmp_path / "copy", config=own)
    (folder / "ours.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(GlotgateError, match="--trust-remote-code"):
        declared(folder)
    assert not (tmp_path / "ran").exists()


def test_it_is_read_in_a_child_and_holds_no_path(original, approved):
    code = (
        "import sys; from tests.models.declared.copies import declared\n"
        "print(declared(sys.argv[1]).model_dump_json())\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code, original], capture_output=True, check=True)
    assert result.stdout.decode().strip() == approved.model_dump_json()
    assert original.parent.name not in approved.model_dump_json()


@pytest.mark.parametrize("code", ["sat_Olck", "nqo_Nkoo", "zho_Hant", "kmb_Latn", "xyz_Adlm"])
def test_every_script_has_probes(code):
    assert len(probes.texts_in(code)) > 4
