"""A prompt as the text that a model is sent: laid out plainly, or by its chat template."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from jinja2 import Environment, TemplateError, meta

from glotgate.errors import GlotgateError, quoted
from glotgate.models import layout
from glotgate.models.clock import with_stopped_clock
from glotgate.models.interface import Prompt
from glotgate.models.stopping import THINKING_OFF, empty_thought_for, past_thinking

Messages = Sequence[Mapping[str, Any]]

_STAND_IN = "Glotgate"
# transformers' own tag, which marks what is trained on and prints nothing.
_GENERATION_TAG = re.compile(r"\{%[-+]?\s*(?:end)?generation\s*[-+]?%\}")
# What transformers hands to a template itself, or takes as an argument of its own.
_RESERVED = re.compile(
    "add_generation_prompt|chat_template|continue_final_message|conversations?|documents|"
    "max_length|messages|padding|raise_exception|return_.+|strftime_now|tokenize|tools|truncation"
)
# Gemma 1 and 2 write this and then the end token that they declare. Their bases have no template.
_ALWAYS_TUNED = "<end_of_turn>"


def tuned_for_chat(template: str, end_tokens: Collection[str], eos_token: str | None) -> bool:
    """Whether the template writes a token on which the model declares that it stops.

    `template` is its source, in which the variable `eos_token` stands for the tokenizer's.
    """
    if eos_token in end_tokens and re.search(r"\beos_token\b", template):
        return True
    return any(token and token in template for token in (*end_tokens, _ALWAYS_TUNED))


class ChatTemplate:
    def __init__(self, source: str | None, apply: Callable[..., Any]) -> None:
        """`apply` takes the arguments of a tokenizer's `apply_chat_template`, and gives text."""
        self.source, self._apply = source or "", apply

    @classmethod
    def of_tokenizer(cls, tokenizer: Any) -> "ChatTemplate":
        source = tokenizer.chat_template
        named = source if isinstance(source, dict) else {"default": source}
        return cls(named.get("default"), tokenizer.apply_chat_template)

    @classmethod
    def of_source(cls, source: str | None, special_tokens: Mapping[str, str]) -> "ChatTemplate":
        """`special_tokens` are by the names that templates use, such as `eos_token`."""

        def apply(messages: Any, tokenize: bool, **values: Any) -> str:
            from transformers.utils.chat_template_utils import render_jinja_template

            return render_jinja_template([messages], **{**special_tokens, **values})[0][0]

        return cls(source, apply)

    def render(self, prompt: Prompt, *, scoring: bool = False) -> str:
        """For `scoring`, the text ends where the answer begins, and never where a thought would."""
        if not prompt.chat:
            if prompt.has_chat_parts:
                raise GlotgateError(
                    "A system prompt, earlier messages and template_kwargs need a chat template, "
                    "but this cell is asked in plain text. Set chat = true, or leave them out."
                )
            return layout.as_text(prompt)
        if not self.source:
            raise GlotgateError(
                "This cell is asked as a chat, but the model has no chat template. Pass --no-chat, "
                "or save the template with the tokenizer."
            )
        messages, values = layout.as_messages(prompt), dict(prompt.template_kwargs)
        for name in values:
            self._require_read(name)
        if prompt.system is not None or prompt.history:
            self._require_printed([message["role"] for message in messages], values)
        if not scoring:
            return self.apply(messages, values)
        switches = {name: off for name, off in THINKING_OFF.items() if name in self._settings}
        text = self.apply(messages, values | switches)
        return text + (past_thinking(text) or ("" if switches else self._empty_thought))

    def apply(self, messages: Messages, values: Mapping[str, Any] | None = None) -> str:
        """The conversation, up to where the model's reply begins."""
        try:
            return self._text(messages, add_generation_prompt=True, **values or {})
        except (TemplateError, TypeError, ValueError) as error:
            has_system = any(message["role"] == "system" for message in messages)
            given = " on a conversation with a system prompt" if has_system else ""
            said = quoted(" ".join(str(error).split()), 300)
            raise GlotgateError(f"The model's chat template failed{given}: {said}") from error

    def around_reply(self, *later_roles: str) -> tuple[str, str]:
        """A short chat's text before the assistant's words, and after them."""
        roles = ("user", "assistant", *later_roles)
        messages = [{"role": r, "content": _STAND_IN if r == "assistant" else "Hi"} for r in roles]
        try:
            before, found, after = self._text(messages).rpartition(_STAND_IN)
        except (TemplateError, TypeError, ValueError):
            # A broken template matters only to chat prompts, where `render` reports it.
            return "", ""
        return before, after if found else ""

    def is_tuned_for_chat(self, end_tokens: Collection[str], eos_token: str | None) -> bool:
        # GLM's turn ends on the next one's role, whose token the template puts together.
        return tuned_for_chat(self.source + self.around_reply("user")[1], end_tokens, eos_token)

    @cached_property
    def _empty_thought(self) -> str:
        """For a model that opens its own thought, and has no switch to stop it."""
        asked = self.apply([{"role": "user", "content": _STAND_IN}])
        return empty_thought_for(self.source, asked.rpartition(_STAND_IN)[2])

    @cached_property
    def _settings(self) -> frozenset[str]:
        environment = Environment(extensions=["jinja2.ext.loopcontrols"])
        try:
            parsed = environment.parse(_GENERATION_TAG.sub("", self.source))
            names = meta.find_undeclared_variables(parsed)
        except TemplateError as error:
            raise GlotgateError(f"The model's chat template failed: {error}") from error
        return frozenset(name for name in names if not _RESERVED.fullmatch(name))

    def _require_read(self, name: str) -> None:
        """A value that the template never reads would leave a setting without effect."""
        if _RESERVED.fullmatch(name):
            raise GlotgateError(
                f"template_kwargs sets {name}, which is not a setting of the chat template but "
                "an argument of transformers' own. Leave it out."
            )
        if name not in self._settings:
            read = ", ".join(sorted(self._settings)) or "nothing else"
            raise GlotgateError(
                f"template_kwargs sets {name}, which the model's chat template never reads. Leave "
                f"it out. The template reads: {read}."
            )

    def _require_printed(self, roles: list[str], values: Mapping[str, Any]) -> None:
        """Tried with stand-ins, since templates may trim or rewrite what they print."""
        messages = [{"role": role, "content": f"{_STAND_IN}{at}x"} for at, role in enumerate(roles)]
        text = self.apply(messages, values)
        if lost := [message["role"] for message in messages if message["content"] not in text]:
            raise GlotgateError(
                f"The model's chat template drops a {lost[0]} message, so the model would never "
                "see it. Leave it out, or save a template that prints it."
            )

    def _text(self, messages: Messages, /, **values: Any) -> str:
        source = with_stopped_clock(self.source)
        return str(self._apply(messages, tokenize=False, chat_template=source, **values))
