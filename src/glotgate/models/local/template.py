"""A prompt as the text that a model is sent: laid out plainly, or by its chat template."""

import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateError, meta

from glotgate.errors import GlotgateError
from glotgate.models import layout
from glotgate.models.chat_tuning import tuned_for_chat
from glotgate.models.interface import Prompt
from glotgate.models.local.failures import first_line
from glotgate.models.local.vocabulary import Vocabulary

# Templates that print today's date get this one, or a golden would change overnight.
TODAY = date(2024, 7, 26)
# transformers lets no function into a template, so a macro stands in for its clock.
_CLOCK = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f"|replace('%{code}', '{TODAY.strftime(f'%{code}')}')" for code in "aAbBdHIjmMpSyY")
    + f"|replace('%-d', '{TODAY.day}')|replace('%-m', '{TODAY.month}')"
    + " }}{% endmacro %}{{ '' }}"
)
_REPLY = "Glotgate"
# transformers' own tag, which marks what is trained on and prints nothing.
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*(?:end)?generation\s*[-+]?%\}")
# What transformers hands to a template itself, beside the arguments of `apply_chat_template`.
_PROVIDED = frozenset({"conversations", "messages", "raise_exception", "strftime_now"})


def render(vocabulary: Vocabulary, prompt: Prompt) -> str:
    if not prompt.chat:
        if prompt.has_chat_parts:
            raise GlotgateError(
                "A system prompt, earlier messages and template_kwargs need a chat template, but "
                "this cell is asked in plain text. Set chat = true, or leave them out."
            )
        return layout.as_text(prompt)
    if not vocabulary.tokenizer.chat_template:
        raise GlotgateError(
            "This cell is asked as a chat, but the model has no chat template. Pass --no-chat, "
            "or save the template with the tokenizer."
        )
    messages, values = layout.as_messages(prompt), dict(prompt.template_kwargs)
    _require_read(vocabulary.tokenizer, values)
    text = apply(vocabulary, messages, values)
    if prompt.system is not None or prompt.history:
        _require_printed(vocabulary, [message["role"] for message in messages], values)
    return text


def apply(
    vocabulary: Vocabulary,
    messages: Sequence[Mapping[str, Any]],
    values: Mapping[str, Any] | None = None,
) -> str:
    """The conversation, up to where the model's reply begins."""
    try:
        return _apply(vocabulary, messages, add_generation_prompt=True, **values or {})
    except (TemplateError, TypeError, ValueError) as error:
        has_system = any(message["role"] == "system" for message in messages)
        given = " on a conversation with a system prompt" if has_system else ""
        raise GlotgateError(
            f"The model's chat template failed{given}: {first_line(error)}"
        ) from error


def end_of_turn(vocabulary: Vocabulary) -> int | None:
    """The added token with which the template closes an assistant's turn, if it uses one."""
    _, found, after = _sample_chat(vocabulary).rpartition(_REPLY)
    [tokens] = vocabulary.encode([after.strip() if found else ""])
    # SentencePiece may put a space before it.
    first = next((token for token in tokens if vocabulary.decode([token]).strip()), None)
    return first if first in vocabulary.added else None


def start_of_reply(vocabulary: Vocabulary) -> str:
    """The special token, if any, that the template leaves to the model to open its reply with."""
    before, found, _ = _sample_chat(vocabulary).rpartition(_REPLY)
    [tokens] = vocabulary.encode([before if found else ""])
    return vocabulary.added.get(tokens[-1], "") if tokens else ""


def is_tuned_for_chat(vocabulary: Vocabulary, end_tokens: Collection[int]) -> bool:
    tokenizer = vocabulary.tokenizer
    if not tokenizer.chat_template:
        return False
    # GLM's turn ends on the next one's role, whose token the template puts together.
    _, found, after = _sample_chat(vocabulary, "user").rpartition(_REPLY)
    written = f"{tokenizer.chat_template}{after if found else ''}"
    ends = [vocabulary.added[token] for token in end_tokens if token in vocabulary.added]
    return tuned_for_chat(written, ends, tokenizer.eos_token)


def bos_origin(vocabulary: Vocabulary) -> str:
    """What opens a prompt with BOS. A prompt never gets more than one."""
    bos = vocabulary.tokenizer.bos_token
    adds = {
        "tokenizer": bool(vocabulary.opening),
        "template": bool(bos) and _sample_chat(vocabulary).startswith(bos),
    }
    return " and ".join(origin for origin, does in adds.items() if does) or "none"


def _require_read(tokenizer: Any, values: Mapping[str, Any]) -> None:
    """A value that the template never reads would leave a setting without effect."""
    if not values:
        return
    reserved = _PROVIDED | set(inspect.signature(tokenizer.apply_chat_template).parameters)
    read = _variables(tokenizer.get_chat_template()) - reserved
    for name in values:
        if name in reserved:
            raise GlotgateError(
                f"template_kwargs sets {name}, which is not a setting of the chat template but "
                "an argument of transformers' own. Leave it out."
            )
        if name not in read:
            raise GlotgateError(
                f"template_kwargs sets {name}, which the model's chat template never reads. "
                f"Leave it out. The template reads: {', '.join(sorted(read)) or 'nothing else'}."
            )


@lru_cache
def _variables(source: str) -> frozenset[str]:
    environment = Environment(extensions=["jinja2.ext.loopcontrols"])
    try:
        parsed = environment.parse(_GENERATION_TAG.sub("", source))
        return frozenset(meta.find_undeclared_variables(parsed))
    except TemplateError as error:
        raise GlotgateError(f"The model's chat template failed: {first_line(error)}") from error


def _require_printed(vocabulary: Vocabulary, roles: list[str], values: Mapping[str, Any]) -> None:
    """Tried with stand-ins, since templates may trim or rewrite the messages that they print."""
    messages = [{"role": role, "content": f"{_REPLY}{at}x"} for at, role in enumerate(roles)]
    text = apply(vocabulary, messages, values)
    for message in messages:
        if message["content"] not in text:
            raise GlotgateError(
                f"The model's chat template drops a {message['role']} message, so the model would "
                "never see it. Leave it out, or save a template that prints it."
            )


def _sample_chat(vocabulary: Vocabulary, *later_roles: str) -> str:
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": _REPLY}]
    messages += [{"role": role, "content": "Hi"} for role in later_roles]
    try:
        return _apply(vocabulary, messages, add_generation_prompt=False)
    except (TemplateError, TypeError, ValueError):
        # A missing or broken template matters only to chat prompts, where `render` reports it.
        return ""


def _apply(vocabulary: Vocabulary, messages: Sequence[Mapping[str, Any]], /, **values: Any) -> str:
    text = vocabulary.tokenizer.apply_chat_template(
        messages,
        tokenize=False,
        chat_template=_CLOCK + vocabulary.tokenizer.get_chat_template(),
        **values,
    )
    return str(text)
