"""The request fields that switch a server's own decoding settings off.

Servers fill whatever a request leaves out from their command line or the checkpoint's generation
config, while hosted APIs refuse fields that they do not know. So dialects are tried in turn.
"""

import json
import re
from dataclasses import dataclass

from glotgate.errors import GlotgateError
from glotgate.models.interface import Decoding, Prompt
from glotgate.models.layout import as_messages, as_text, tool_fields
from glotgate.models.stopping import NO_ROOM_TO_THINK, THINKING_TAGS

STANDARD = {"top_p": 1.0, "frequency_penalty": 0.0, "presence_penalty": 0.0}
EXTENSIONS: dict[str, dict[str, object]] = {
    # For a server that does not say what it is: both spellings of the penalty.
    "extended": {"top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0},
    # SGLang has the same names, and takes only -1 for "no limit".
    "vllm": {"top_k": -1, "min_p": 0.0, "repetition_penalty": 1.0},
    # Every penalty and filter is a sampler, so none of them runs.
    "llama.cpp": {
        "samplers": ["temperature"],
        "dynatemp_range": 0.0,
        "mirostat": 0,
        "ignore_eos": False,
    },
    "ollama": {"top_k": 0, "min_p": 0.0, "typical_p": 1.0, "repeat_penalty": 1.0},
}
# llama-server parses even a plain completion, and answers 500 to one that is not valid UTF-8.
# This parser accepts any text.
LLAMA_UNPARSED = {
    "chat_parser": json.dumps({"parsers": [{"type": "epsilon"}], "rules": {}, "root": 0})
}
THINKING_TOKENS = re.findall(r"<[^>]+>|\[[^]]+]", "".join(map("".join, THINKING_TAGS.items())))
# By what /v1/models gives as `owned_by`.
BY_OWNER = {"vllm": "vllm", "sglang": "vllm", "llamacpp": "llama.cpp"}
TRANSFORMERS_CONFIG = {
    "num_beams": 1,
    "top_k": 0,
    "typical_p": 1.0,
    "min_p": None,
    "epsilon_cutoff": 0.0,
    "eta_cutoff": 0.0,
    "no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    "bad_words_ids": None,
    "sequence_bias": None,
    "suppress_tokens": None,
    "begin_suppress_tokens": None,
    "forced_eos_token_id": None,
    "exponential_decay_length_penalty": None,
}
# The template's values that Ollama has a field for, which is `think`.
OLLAMA_THINKING = {("enable_thinking", bool), ("reasoning_effort", str)}
# Tokens for thoughts that an API neither shows nor lets be turned off. Only those used are paid.
ROOM_TO_THINK = 8192
# For reasoning models that refuse every setting, even a temperature.
OWN_SAMPLING = "own-sampling"

Fields = dict[str, object]


@dataclass(frozen=True)
class Dialect:
    name: str
    budget_field: str = "max_tokens"
    always_thinks: bool = False

    def request(self, prompt: Prompt, decoding: Decoding, extra: Fields) -> tuple[str, Fields]:
        """The route, and the body without the model's name."""
        fields = self._truncated(self._sampling(decoding), dict(decoding.truncation)) | extra
        if self == OLLAMA:
            return _ollama_request(prompt, fields)
        # Special tokens may mark thinking, which looks an answer without them, or may have leaked.
        if self.name == "llama.cpp" and not prompt.chat:
            fields |= LLAMA_UNPARSED | {"preserved_tokens": THINKING_TOKENS}
        if self.name == "vllm":
            fields["skip_special_tokens"] = False
        if prompt.chat:
            return "chat/completions", chat_fields(prompt) | fields
        return "completions", {"prompt": as_text(prompt)} | fields

    def _sampling(self, decoding: Decoding) -> Fields:
        budget = decoding.max_new_tokens
        # So small a budget is meant for the answer alone.
        if self.always_thinks and budget <= NO_ROOM_TO_THINK:
            budget += ROOM_TO_THINK
        fields: Fields = {self.budget_field: budget}
        if self.name == OWN_SAMPLING:
            return fields
        if self.name != "minimal":
            fields["seed"] = decoding.seed
        if decoding.as_shipped:
            return fields
        fields["temperature"] = decoding.temperature
        if self.name == "minimal":
            return fields
        samples = decoding.temperature > 0
        if self.name == "transformers":
            fields["generation_config"] = json.dumps(TRANSFORMERS_CONFIG | {"do_sample": samples})
        return fields | STANDARD | EXTENSIONS.get(self.name, {})

    def _truncated(self, fields: Fields, truncation: dict[str, float]) -> Fields:
        """A server would pass over a setting that its dialect lacks, and sample otherwise."""
        if truncation and self.name == "llama.cpp":
            return fields | truncation | {"samplers": ["temperature", *truncation]}
        if lacking := sorted(truncation.keys() - fields.keys()):
            raise GlotgateError(
                f"This server takes no {lacking[0]}, with which the task samples. Gate the "
                "model's files instead."
            )
        return fields | truncation


# For its own routes. Its /v1/completions wraps the prompt in the chat template, and both /v1
# routes keep the model's repetition penalty and cut a long prompt, whatever the request says.
OLLAMA = Dialect("ollama", "num_predict")


def chat_fields(prompt: Prompt) -> Fields:
    fields: Fields = {"messages": as_messages(prompt, for_openai=True), **tool_fields(prompt)}
    if prompt.template_kwargs:
        fields["chat_template_kwargs"] = dict(prompt.template_kwargs)
    return fields


def _ollama_request(prompt: Prompt, options: Fields) -> tuple[str, Fields]:
    body: Fields = {"stream": False, "truncate": False, "shift": False, "options": options}
    if not prompt.chat:
        return "/api/generate", body | {"prompt": as_text(prompt), "raw": True}
    for name, value in prompt.template_kwargs:
        if "think" in body or (name, type(value)) not in OLLAMA_THINKING:
            raise GlotgateError(
                "Ollama passes no template_kwargs to a template, but for one of enable_thinking "
                "and reasoning_effort. Remove the others, or gate the GGUF file with --model."
            )
        body["think"] = value
    return "/api/chat", body | {"messages": as_messages(prompt), **tool_fields(prompt)}


def dialects_to_try(owner: str | None, *, chat: bool) -> list[Dialect]:
    """Fullest first. Servers that ignore unknown fields take any dialect, so names decide."""
    fullest = [BY_OWNER[owner]] if owner in BY_OWNER else ["extended", "vllm", "transformers"]
    dialects = [Dialect(name) for name in [*fullest, "standard"]]
    if not chat:
        return [*dialects, Dialect("minimal")]
    # OpenAI's newer models refuse max_tokens, while other servers ignore its successor.
    newer = [Dialect(name, "max_completion_tokens") for name in ("standard", "minimal")]
    # With room from the start, since OpenAI may refuse a greeting that ends inside a thought.
    budget_fields = ("max_tokens", "max_completion_tokens")
    sampled = [Dialect(OWN_SAMPLING, field, always_thinks=True) for field in budget_fields]
    return [*dialects, Dialect("minimal"), *newer, *sampled]
