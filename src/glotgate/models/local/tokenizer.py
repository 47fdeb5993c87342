"""Loading a checkpoint's config and tokenizer, which need no torch."""

from typing import Any

import transformers
from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from glotgate.errors import GlotgateError
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.local.checkpoint import Checkpoint, ModelFiles
from glotgate.models.spec import ModelSpec

# Older processors saved their template here, where a tokenizer does not look.
PROCESSOR_TEMPLATE = "chat_template.json"
_QUESTION = "Glotgate"
# Put before a template, this turns each message's text into a list of one part.
_AS_PARTS = (
    "{% set parted = namespace(messages=[]) %}{% for message in messages %}"
    "{% set parts = [{'type': 'text', 'text': message['content']}] %}"
    "{% set parted.messages = parted.messages + [{'role': message['role'], 'content': parts}] %}"
    "{% endfor %}{% set messages = parted.messages %}{{ '' }}"
)


def config_of(base: ModelFiles, spec: ModelSpec) -> Any:
    # Left unsaid, this would make transformers ask at the terminal.
    trust = spec.trust_remote_code
    return transformers.AutoConfig.from_pretrained(base.folder, trust_remote_code=trust)


def tokenizer_of(
    checkpoint: Checkpoint, config: PreTrainedConfig, spec: ModelSpec
) -> PreTrainedTokenizerBase:
    source = checkpoint.tokenizer_files
    missing = GlotgateError(
        f"{source.name} has no tokenizer. Save it there with `tokenizer.save_pretrained`."
    )
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(
            source.folder, config=config, trust_remote_code=spec.trust_remote_code
        )
    except ValueError as error:
        if not source.has_tokenizer:
            raise missing from error
        # The parser's own message does not say which file is damaged.
        for file in source.folder.glob("tokenizer*.json"):
            source.read_json(file.name)
        raise
    # Given no files, transformers builds an empty tokenizer of the architecture's class.
    names = tokenizer.vocab_files_names.values()
    if names and not any(map(source.has, ["tokenizer.json", *names])):
        raise missing
    saved = source.read_json(PROCESSOR_TEMPLATE) if source.has(PROCESSOR_TEMPLATE) else {}
    fit_template(tokenizer, saved.get("chat_template"))
    return tokenizer


def fit_template(tokenizer: Any, processors_own: str | None) -> None:
    """Give the tokenizer a template that takes messages of plain text, where one can be had.

    LLaVA's and SmolVLM's look for parts in a message, and print an empty turn for a string.
    """
    template = tokenizer.chat_template = tokenizer.chat_template or processors_own
    if not isinstance(template, str) or _prints_question(tokenizer, template):
        return
    if _prints_question(tokenizer, _AS_PARTS + template):
        tokenizer.chat_template = _AS_PARTS + template


def _prints_question(tokenizer: Any, template: str) -> bool:
    asked = ChatTemplate(template, tokenizer.apply_chat_template)
    # A broken template matters only to chat prompts, and is reported there.
    return _QUESTION in (asked.attempt([{"role": "user", "content": _QUESTION}]) or "")
