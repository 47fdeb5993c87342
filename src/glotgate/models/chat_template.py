"""A prompt as the text that a model is sent: laid out plainly, or by its chat template."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from jinja2 import Environment, TemplateError, meta
from rapidfuzz.distance import Prefix

from glotgate.data.json_values import parsed, written
from glotgate.errors import GlotgateError, quoted
from glotgate.models import layout
from glotgate.models.call_formats import CALLS, KNOWN, CallFormat
from glotgate.models.calls import Call, with_calls
from glotgate.models.clock import with_stopped_clock
from glotgate.models.interface import Prompt, Turn
from glotgate.models.stopping import THINKING_OFF, empty_thought_for, past_thinking

Messages = Sequence[Mapping[str, Any]]
# One template, or several by name: "default", and perhaps "tool_use" for chats with tools.
Sources = str | Mapping[str, str | None] | None

# What a template that is broken, or that refuses a chat, raises.
_FAILURES = (TemplateError, TypeError, ValueError, LookupError, ArithmeticError)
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
# Whichever format reads this call back, once the template has written it, is the model's.
_CALL = Call("find_town", {"town": "Oyo"})
_TOWN = {"type": "object", "properties": {"town": {"type": "string", "description": "Its name."}}}
_TOOL = {"name": _CALL.name, "description": "Finds a town.", "parameters": _TOWN}
_ASKING = Prompt(_STAND_IN, chat=True, tools=written([{"type": "function", "function": _TOOL}]))
_CALLING = Turn("assistant", "", written([{"id": "call00001", **_CALL._asdict()}]))


def tuned_for_chat(template: str, end_tokens: Collection[str], eos_token: str | None) -> bool:
    """Whether the template writes a token on which the model declares that it stops.

    `template` is its source, in which the variable `eos_token` stands for the tokenizer's.
    """
    if eos_token in end_tokens and re.search(r"\beos_token\b", template):
        return True
    return any(token and token in template for token in (*end_tokens, _ALWAYS_TUNED))


class ChatTemplate:
    def __init__(
        self, sources: Sources, apply: Callable[..., Any], response_template: Any = None
    ) -> None:
        """`apply` takes the arguments of a tokenizer's `apply_chat_template`, and gives text."""
        named = sources if isinstance(sources, Mapping) else {"default": sources}
        self.source, self._tool_use = named.get("default") or "", named.get("tool_use")
        self._apply, self._response_template = apply, response_template or {}

    @classmethod
    def of_tokenizer(cls, tokenizer: Any) -> "ChatTemplate":
        for_replies = getattr(tokenizer, "response_template", None)
        return cls(tokenizer.chat_template, tokenizer.apply_chat_template, for_replies)

    @classmethod
    def of_source(cls, sources: Sources, special_tokens: Mapping[str, Any]) -> "ChatTemplate":
        """`special_tokens` are by the names that templates use, such as `eos_token`."""
        return cls(sources, partial(_rendered, **special_tokens))

    def render(self, prompt: Prompt, *, scoring: bool = False) -> str:
        """For `scoring`, the text ends where the answer begins, and never where a thought would."""
        layout.require_chat_for_its_parts(prompt)
        if not prompt.chat:
            return layout.as_text(prompt)
        if not self.source:
            raise GlotgateError(
                "This cell is asked as a chat, but the model has no chat template. Pass --no-chat, "
                "or save the template with the tokenizer."
            )
        messages = layout.as_messages(replace(prompt, reply_opening=""))
        values = dict[str, Any](prompt.template_kwargs)
        for name in values:
            self._require_read(name)
        values |= layout.tool_fields(prompt)
        if prompt.tools:
            self._require_tools_printed(prompt)
        if prompt.system is not None or prompt.history or prompt.tool_turns:
            self._require_printed(messages, values)
        if prompt.reply_opening:
            begun = [*messages, {"role": "assistant", "content": prompt.reply_opening}]
            going_on = {"add_generation_prompt": False, "continue_final_message": True}
            return self.apply(begun, values | going_on)
        if not scoring:
            return self.apply(messages, values)
        switches = {name: off for name, off in THINKING_OFF.items() if name in self._settings}
        text = self.apply(messages, values | switches)
        return text + (past_thinking(text) or ("" if switches else self._empty_thought))

    def apply(self, messages: Messages, values: Mapping[str, Any] | None = None) -> str:
        """The conversation, up to where the model's reply begins."""
        try:
            return self._text(messages, **{"add_generation_prompt": True, **(values or {})})
        except _FAILURES as error:
            has_system = any(message["role"] == "system" for message in messages)
            given = " on a conversation with a system prompt" if has_system else ""
            said = quoted(" ".join(str(error).split()), 300)
            raise GlotgateError(f"The model's chat template failed{given}: {said}") from error

    def attempt(self, messages: Messages, **values: Any) -> str | None:
        """None where the template fails."""
        with suppress(*_FAILURES):
            return self._text(messages, **values)
        return None

    def with_calls(self, prompt: Prompt, answer: str, sent: str = "", generated: str = "") -> str:
        """An answer as an output holds it. A response template reads all that was `generated`."""
        if not prompt.tools:
            return answer
        is_own = self._call_format not in KNOWN
        text, calls = self._call_format.read(
            generated if is_own else answer, prompt.tools, sent if is_own else ""
        )
        return with_calls(text if calls or (is_own and text == generated) else answer, calls)

    def around_reply(self, *later_roles: str) -> tuple[str, str]:
        """A short chat's text before the assistant's words, and after them."""
        roles = ("user", "assistant", *later_roles)
        messages = [{"role": r, "content": _STAND_IN if r == "assistant" else "Hi"} for r in roles]
        # A broken template matters only to chat prompts, where `render` reports it.
        before, found, after = (self.attempt(messages) or "").rpartition(_STAND_IN)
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
    def _call_format(self) -> CallFormat:
        if CALLS in self._response_template.get("fields", {}):
            return CallFormat("its own", self._response_template)
        messages = layout.as_messages(replace(_ASKING, tool_turns=(_CALLING,)))
        answered = [messages[0], {"role": "assistant", "content": _STAND_IN.upper()}]
        call = ""
        with suppress(*_FAILURES):
            tools = layout.tool_fields(_ASKING)
            before, _, after = self._text(answered, **tools).partition(_STAND_IN.upper())
            call = self._text(messages, **tools).removesuffix(after)
            # From where it parts from a reply in words, or from the tag in which it does.
            shared = call[: Prefix.similarity(before, call)]
            call = call[len(re.sub(r"<[^<>\s]*$", "", shared)) :]
        for each in KNOWN:
            if each.read(call, _ASKING.tools)[1] == [_CALL]:
                return each
        how = (
            f"writes a call as {call.strip()[:200]!r}" if _CALL.name in call else "writes no calls"
        )
        raise GlotgateError(
            f"The model's chat template {how}, so its calls cannot be read. These formats can: "
            f"{', '.join(each.name for each in KNOWN)}, and any for which the tokenizer has a "
            "response_template. For another, serve the model and gate it with --endpoint."
        )

    @cached_property
    def _settings(self) -> frozenset[str]:
        environment = Environment(extensions=["jinja2.ext.loopcontrols"])
        try:
            tree = environment.parse(_GENERATION_TAG.sub("", self.source))
            names = meta.find_undeclared_variables(tree)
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

    def _require_tools_printed(self, prompt: Prompt) -> None:
        text = self.apply(layout.as_messages(_ASKING), layout.tool_fields(prompt))
        if any(tool["function"]["name"] not in text for tool in parsed(prompt.tools)):
            raise GlotgateError(
                "The model's chat template drops the tools, so the model would never see them. "
                "Save a template that prints them."
            )
        # Now, and not once the replies are written.
        _ = self._call_format

    def _require_printed(self, given: Messages, values: Mapping[str, Any]) -> None:
        """Tried with stand-ins, since templates may trim or rewrite what they print."""
        messages = [
            {**message, "content": "" if "tool_calls" in message else f"{_STAND_IN}{at}x"}
            for at, message in enumerate(given)
        ]
        text = self.apply(messages, values)
        if lost := [message["role"] for message in messages if message["content"] not in text]:
            raise GlotgateError(
                f"The model's chat template drops a {lost[0]} message, so the model would never "
                "see it. Leave it out, or save a template that prints it."
            )

    def _text(self, messages: Messages, /, **values: Any) -> str:
        source = with_stopped_clock(("tools" in values and self._tool_use) or self.source)
        return str(self._apply(messages, tokenize=False, chat_template=source, **values))


def _rendered(messages: Any, tokenize: bool, **values: Any) -> str:
    from transformers.utils.chat_template_utils import render_jinja_template

    return render_jinja_template([messages], **values)[0][0]
