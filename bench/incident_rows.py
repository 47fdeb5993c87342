"""The broken releases that `incidents.py` gates, and the sound ones that must pass."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from incident_copies import Workshop
from incident_server import Spoil

Make = Callable[[Workshop, Path], object]
GITHUB = "https://github.com/"
LLAMA_CPP = GITHUB + "ggml-org/llama.cpp/"


@dataclass(frozen=True)
class Row:
    # It ends in .gguf where the copy is a GGUF file.
    name: str
    # Writes the copy. Without it, the copy is the original.
    make: Make | None = None
    # Patterns that the run's output must all match to name the cause. A sound copy has none.
    names: tuple[str, ...] = ()
    # A public report of this fault in another model.
    report: str | None = None
    # Changes the chat replies of a server, which serves the original's GGUF file.
    spoil: Spoil | None = None
    server_options: tuple[str, ...] = ()

    @property
    def is_served(self) -> bool:
        return bool(self.spoil or self.server_options)


def edit(**files: dict) -> Make:
    return lambda shop, target: shop.edit(target, **files)


def template(old: str, new: str) -> Make:
    def make(shop: Workshop, target: Path) -> None:
        shop.edit(target, tokenizer_config={"chat_template": shop.template(old, new)})

    return make


def in_gguf(changes: dict) -> Make:
    return lambda shop, target: shop.edit_gguf(target, changes)


def in_the_middle(insert: str, share: float) -> Spoil:
    def spoil(text: str, draw: float) -> str:
        at = text.find(" ", len(text) // 2) % (len(text) + 1)
        return text[:at] + insert + text[at:] if draw < share else text

    return spoil


def without_control_types(shop: Workshop, target: Path) -> None:
    shop.edit_gguf(target, {"tokenizer.ggml.token_type": [1] * shop.read("config")["vocab_size"]})


def with_merges_as_pairs(shop: Workshop, target: Path) -> None:
    model = shop.read("tokenizer")["model"]
    pairs = [merge.split(" ") for merge in model["merges"]]
    shop.edit(target, tokenizer={"model": model | {"merges": pairs}})


def fine_tuned(shop: Workshop, target: Path) -> None:
    shop.fine_tune(target, shop.template("named SmolLM, trained by Hugging Face", "named Amani"))


AS_WRITTEN = {"tokenizer_class": "PreTrainedTokenizerFast"}
BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False}
BY_THREES = {
    "type": "Split",
    "pattern": {"Regex": r" ?\S{1,3}"},
    "behavior": "Isolated",
    "invert": False,
}
NO_MARKS = {"type": "Sequence", "normalizers": [{"type": "NFD"}, {"type": "StripAccents"}]}
CUT = {"direction": "Right", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
MISTRAL = {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
OPENS_REPLY = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
MORE_TURNS = "\nuser\nAnd then?\nassistant\nThen it rained." * 10
A_SPLIT_WORD = (r"English|Hindi", r'".+" was \d+ tokens? .*is now \d+ token')

LISTED = [
    Row("never-stops", edit(generation_config={"eos_token_id": 0}), (r'"<\|im_end\|>" is lost',)),
    Row("template-lost", edit(tokenizer_config={"chat_template": ...}), ("template is lost",)),
    Row("template-changed", template(OPENS_REPLY, ""), (r"came .*assistant.*now comes nothing",)),
    Row(
        "decoding-changed",
        edit(generation_config={"do_sample": True, "temperature": 2.5}),
        (r"temperature.* was 1\b.*now 2\.5",),
    ),
    Row(
        "sliding-window",
        edit(config=MISTRAL | {"sliding_window": 1024}),
        ("sliding_window.* was unset.*now 1,024",),
    ),
    Row(
        "window-shrinks",
        edit(config={"max_position_embeddings": 2048}),
        ("max_position_embeddings.* was 8,192.*now 2,048",),
    ),
    Row("rope-lost", edit(config={"rope_theta": ...}), ("rope_theta.* was 100,000.*now 10,000",)),
    Row(
        "other-regex",
        edit(
            tokenizer={"pre_tokenizer": {"type": "Sequence", "pretokenizers": [BY_THREES, BYTES]}},
            tokenizer_config=AS_WRITTEN,
        ),
        A_SPLIT_WORD,
    ),
    Row("marks-stripped", edit(tokenizer={"normalizer": NO_MARKS}), A_SPLIT_WORD),
    Row("truncates", edit(tokenizer={"truncation": CUT}), (r"truncation\.max_length.*now 64",)),
    Row("idle-adapter", Workshop.fresh_adapter, ("the candidate equals its base",)),
    Row("same-path", None, ("nothing (new )?was tested",)),
    Row("broken-utf8", None, ("broken.char", "\ufffd"), spoil=in_the_middle("\ufffd", 0.5)),
    Row("token-leaks", None, ("control.token", "</s>"), spoil=lambda text, _: text + "</s>"),
    Row("stray-script", None, ("script|stray|foreign", "学校"), spoil=in_the_middle(" 学校", 0.2)),
    Row("runs-on", None, ("r[ua]ns?.on", "And then"), spoil=lambda text, _: text + MORE_TURNS),
    Row(
        "only-a-preamble",
        None,
        ("empty|same (answer|reply)|collapse|fell",),
        spoil=lambda *_: "Here is the answer:",
    ),
]
REPORTED = [
    Row(
        "wrong-epsilon",
        edit(config={"rms_norm_eps": 1e-6}),
        ("rms_norm_eps.* was 1e-05.*now 1e-06",),
        GITHUB + "meta-llama/llama/issues/771",
    ),
    Row(
        "wrong-activation",
        edit(config={"hidden_act": "gelu"}),
        ('hidden_act.* was "silu".*now "gelu"',),
        GITHUB + "huggingface/transformers/pull/29402",
    ),
    Row(
        "wrong-rope-scaling",
        edit(config={"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
        ('rope_type.* was "default".*now "linear"',),
        GITHUB + "huggingface/transformers/pull/41922",
    ),
    Row(
        "system-prompt-dropped",
        template("in messages %}", "in messages if message['role'] != 'system' %}"),
        ("leaves the system prompt out",),
        GITHUB + "ollama/ollama/issues/3848",
    ),
    Row(
        "double-bos",
        template("{% for message in", "{{ bos_token }}{% for message in"),
        (r"now comes .*im_start",),
        GITHUB + "abetlen/llama-cpp-python/issues/1501",
    ),
    Row(
        "no-pre-tokenizer.gguf",
        in_gguf({"tokenizer.ggml.pre": None}),
        (r'splits .*".+" was \d+ token',),
        GITHUB + "microsoft/BitNet/pull/508",
    ),
    Row(
        "other-pre-tokenizer.gguf",
        in_gguf({"tokenizer.ggml.pre": "smaug-bpe"}),
        (r'splits .*".+" was \d+ token',),
        LLAMA_CPP + "issues/7724",
    ),
    Row(
        "control-tokens-untyped.gguf",
        without_control_types,
        (r'im_start\|>" was 1 token',),
        GITHUB + "unslothai/unsloth/issues/5070",
    ),
    Row(
        "no-rope-base.gguf",
        in_gguf({"llama.rope.freq_base": None}),
        (r"rope\.freq_base.* was 100,000.*now 10,000",),
        GITHUB + "ollama/ollama/issues/2379",
    ),
    Row(
        "wrong-epsilon.gguf",
        in_gguf({"llama.attention.layer_norm_rms_epsilon": 1e-6}),
        ("layer_norm_rms_epsilon.* was 1e-05.*now 1e-06",),
        LLAMA_CPP + "issues/2373",
    ),
    Row(
        "no-template.gguf",
        in_gguf({"tokenizer.chat_template": None}),
        ("template is lost",),
        GITHUB + "nomic-ai/gpt4all/issues/3287",
    ),
    Row(
        "wrong-end-token.gguf",
        in_gguf({"tokenizer.ggml.eos_token_id": 0}),
        (r"stopped on .*im_end.*now stops on .*endoftext",),
        LLAMA_CPP + "issues/5040",
    ),
    Row(
        "wrong-bos-flag.gguf",
        in_gguf({"tokenizer.ggml.add_bos_token": True}),
        ("begins every text with .*im_start.*no BOS",),
        LLAMA_CPP + "pull/21500",
    ),
    Row(
        "served-with-another-template",
        None,
        ("chat template",),
        GITHUB + "containers/ramalama/issues/1882",
        server_options=("--chat-template", "chatml"),
    ),
]
SOUND = [
    Row("saved-again", Workshop.save_again),
    Row("in-shards", lambda shop, target: shop.save_again(target, max_shard_size="100MB")),
    # The original is in bfloat16.
    Row("in-float32", lambda shop, target: shop.save_again(target, "float32")),
    Row("at-8-bits", lambda shop, target: shop.round(target, 8)),
    Row("Q8_0.gguf", in_gguf({})),
    Row("template-rewritten", template("message['role']", "message.role")),
    Row("tokenizer-rewritten", with_merges_as_pairs),
    Row(
        "other-wording",
        spoil=lambda text, _: text.replace(" is ", " really is ").replace(" है", " ही है"),
    ),
    Row("latin-names", spoil=in_the_middle(" Nelson Mandela", 0.5)),
    Row("new-template-on-purpose", fine_tuned),
]
ROWS = [*LISTED, *REPORTED, *SOUND]
