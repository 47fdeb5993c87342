"""One served model: its name, its window, the dialect of each of its two routes, its tokens."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from glotgate.errors import GlotgateError, unknown
from glotgate.models.endpoint.client import Body, Client, ReplyT
from glotgate.models.endpoint.dialects import (
    BY_OWNER,
    OLLAMA,
    Dialect,
    chat_fields,
    dialects_to_try,
)
from glotgate.models.endpoint.failures import BrokenTextError, RefusedError, TooLongError
from glotgate.models.endpoint.replies import (
    BROKEN,
    Completion,
    Detokenised,
    Listing,
    Listings,
    Tokenised,
)
from glotgate.models.interface import Decoding, Prompt
from glotgate.models.local.jobs import Tokens
from glotgate.models.stopping import THINKING_OFF

GREETING = Prompt("Hello")
# Some APIs refuse a smaller budget.
GREETING_DECODING = Decoding(max_new_tokens=16)
TRIVIAL = Prompt("Reply with the word OK.", chat=True)
# Room for a reasoning model to think it over.
TRIVIAL_BUDGET = 1024
STREAMING = ({"stream": True, "stream_options": {"include_usage": True}}, {"stream": True})
UNSERVED_NAME = "glotgate-no-such-model"
ONE_TOKEN = "a"
NOT_RAW = "Ollama applies the chat template to a plain prompt on every route but /api/generate."
UNCOUNTABLE = (
    "The server has neither /tokenize nor a completions route that reports usage, so tokens "
    "cannot be counted. Leave fertility out of the suite, or measure it on the checkpoint."
)
IGNORES_VALUES = (
    "The suite sets template_kwargs, but a prompt is as long with them as without, so "
    "this server seems to ignore them. Set them in the server and not in the suite, "
    "or give --endpoint the address of the model's own server, not of a proxy."
)
DROPS_TOOLS = (
    "A prompt is as long with the tools as without, so the server or its chat "
    "template drops them, and the model would never see them."
)


class ServedModel:
    def __init__(self, client: Client, listing: Listing, name: str) -> None:
        self._client, self._name = client, name
        self.hide = client.address.hide_in_output
        self.listing, self.owner = listing, listing.owned_by
        # In tokens, where the server tells.
        self.window = listing.window
        # By whether the route is chat: its dialect, or why it cannot be used.
        self._routes: dict[bool, Dialect | RefusedError] = {}
        self._negotiating = asyncio.Lock()
        # The fields that ask for a chat's stream, and whether a stream counts its tokens.
        self._streaming: Mapping[str, object] = {}
        self._stream_counts = True
        self._thinking_off: tuple[tuple[str, bool | int], ...] = ()
        # Both by the values for the chat template.
        self._trivial_replies: dict[object, asyncio.Task[Completion]] = {}
        self._heeded: set[object] = {()}
        self._heeds_tools = False
        self._has_tokenize = self.owner in BY_OWNER
        self._special_tokens: int | None = None

    async def ask(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT:
        return await self._client.ask(route, body and {"model": self._name, **body}, kind)

    async def complete(self, prompt: Prompt, decoding: Decoding, **extra: object) -> Completion:
        dialect = await self.route(chat=prompt.chat)
        if isinstance(dialect, RefusedError):
            advice = "--no-chat" if prompt.chat else "--chat"
            raise RefusedError(f"{dialect} This route is not served: try {advice}.")
        await self._require_heeded(prompt, dialect)
        reply = await self._send(prompt, dialect, decoding, **extra)
        self._require_room(reply, decoding.max_new_tokens)
        return reply

    async def without_thinking(self, prompt: Prompt) -> Prompt:
        """With the template's switches for thinking turned off, unless the server refuses them."""
        if isinstance(dialect := await self.route(chat=True), RefusedError):
            return prompt
        await self._require_heeded(prompt, dialect)
        values = prompt.template_kwargs + self._thinking_off
        self._heeded.add(values)
        return replace(prompt, template_kwargs=values)

    async def trivial_reply(self, like: Prompt = TRIVIAL) -> Completion | None:
        """A whole chat reply, which shows how replies begin and end. Asked once."""
        values = like.template_kwargs
        budget = min(TRIVIAL_BUDGET, (self.window or 2 * TRIVIAL_BUDGET) // 2)
        if values not in self._trivial_replies:
            asking = self.complete(replace(TRIVIAL, template_kwargs=values), Decoding(budget))
            self._trivial_replies[values] = asyncio.create_task(asking)
        with suppress(RefusedError):
            return await asyncio.shield(self._trivial_replies[values])
        return None

    async def count(self, text: str) -> int:
        """The text's tokens, without the special ones that the server adds to a prompt."""
        if not text:
            return 0
        if self._has_tokenize:
            try:
                return len(await self.tokenize(text))
            except RefusedError:
                # A proxy may pass on /v1 alone.
                self._has_tokenize = False
        if self._special_tokens is None:
            self._special_tokens = await self.prompt_tokens(ONE_TOKEN) - 1
        return await self.prompt_tokens(text) - self._special_tokens

    async def tokenize(self, text: str, *, special: bool = False) -> Tokens:
        body = {"prompt": text, "add_special_tokens": special}
        if self.owner == "llamacpp":
            body = {"content": text, "add_special": special}
        return tuple((await self.ask("/tokenize", body, Tokenised)).tokens)

    async def tokenize_chat(self, chat: Body) -> Tokens:
        """On vLLM."""
        return tuple((await self.ask("/tokenize", chat, Tokenised)).tokens)

    async def detokenize(self, tokens: Sequence[int]) -> str:
        return (await self.ask("/detokenize", {"tokens": tokens}, Detokenised)).text

    async def apply_template(self, prompt: Prompt) -> str:
        """On llama-server."""
        return (await self.ask("/apply-template", chat_fields(prompt), Detokenised)).text

    async def prompt_tokens(self, text: str) -> int:
        if not self.takes_plain_prompts:
            raise GlotgateError(UNCOUNTABLE)
        reply = await self.complete(Prompt(text), Decoding(max_new_tokens=1))
        if not reply.prompt_tokens:
            raise GlotgateError(UNCOUNTABLE)
        return reply.prompt_tokens

    async def route(self, *, chat: bool) -> Dialect | RefusedError:
        async with self._negotiating:
            if chat not in self._routes:
                route = await self._negotiate(chat)
                if chat and isinstance(route, Dialect):
                    await self._find_thinking_switches(route)
                    await self._find_streaming(route)
                self._routes[chat] = route
        return self._routes[chat]

    @property
    def dialects(self) -> list[Dialect]:
        """Of the routes that have been tried, and work. Completions come first."""
        return [route for route in self._routes.values() if isinstance(route, Dialect)]

    @property
    def takes_plain_prompts(self) -> bool:
        return isinstance(self._routes[False], Dialect)

    async def _negotiate(self, chat: bool) -> Dialect | RefusedError:
        refusals = []
        for dialect in dialects_to_try(self.owner, chat=chat):
            try:
                reply = await self._send(replace(GREETING, chat=chat), dialect)
                if reply.system_fingerprint == "fp_ollama":
                    return await self._ollamas_own(chat, dialect)
                # An open server's thoughts count towards the budget, as a checkpoint's do.
                is_hosted_thinker = chat and reply.hides_thought and self.owner not in BY_OWNER
                return replace(dialect, always_thinks=True) if is_hosted_thinker else dialect
            except RefusedError as refusal:
                refusals.append(refusal)
                if refusal.status not in (400, 422):
                    break
        # The last refusal that is not about a field which was only tried.
        telling = [refusal for refusal in refusals if "max_completion_tokens" not in str(refusal)]
        return (telling or refusals)[-1]

    async def _find_thinking_switches(self, dialect: Dialect) -> None:
        off = (("enable_thinking", False),) if dialect == OLLAMA else tuple(THINKING_OFF.items())
        with suppress(RefusedError):
            await self._send(replace(TRIVIAL, template_kwargs=off), dialect)
            self._thinking_off = off

    async def _find_streaming(self, dialect: Dialect) -> None:
        for fields in STREAMING:
            self._streaming = fields
            try:
                reply = await self._send(replace(GREETING, chat=True), dialect)
                self._stream_counts = reply.counts_output
                return
            except RefusedError:
                self._streaming = {}
            except GlotgateError:
                # A stream that is offered and does not work fails the chats that must read it.
                self._stream_counts = False
                return

    async def _ollamas_own(self, chat: bool, fallback: Dialect) -> Dialect | RefusedError:
        try:
            await self._send(replace(GREETING, chat=chat), OLLAMA)
        except RefusedError as refusal:
            return fallback if chat else RefusedError(f"{NOT_RAW} {refusal}")
        return OLLAMA

    async def _require_heeded(self, prompt: Prompt, dialect: Dialect) -> None:
        """Many servers drop a field that they do not know, and would answer another prompt."""

        async def lengths(given: Prompt) -> set[int]:
            return {(await self._send(each, dialect)).prompt_tokens for each in (TRIVIAL, given)}

        values = prompt.template_kwargs
        is_known = self.owner in BY_OWNER or dialect.name in ("ollama", "transformers")
        async with self._negotiating:
            if prompt.chat and not is_known and values not in self._heeded:
                if len(await lengths(replace(TRIVIAL, template_kwargs=values))) == 1:
                    raise GlotgateError(IGNORES_VALUES)
                self._heeded.add(values)
            if prompt.tools and not self._heeds_tools:
                counted = await lengths(replace(TRIVIAL, tools=prompt.tools))
                if len(counted) == 1 and any(counted):
                    raise GlotgateError(DROPS_TOOLS)
                self._heeds_tools = True

    async def _send(
        self,
        prompt: Prompt,
        dialect: Dialect,
        decoding: Decoding = GREETING_DECODING,
        **extra: object,
    ) -> Completion:
        route, body = dialect.request(prompt, decoding, extra)
        # Users read a chat's stream. Without its counts, though, a cut prompt would not show.
        if prompt.chat and (self._stream_counts or decoding.as_shipped):
            body |= self._streaming
        try:
            return await self.ask(route, body, Completion)
        except BrokenTextError:
            if not prompt.chat:
                raise
        # The plain route gives the reply that the chat route could not parse.
        reply = await self._send(Prompt(await self.apply_template(prompt)), dialect, decoding)
        text = reply.text or ""
        return reply.model_copy(update={"text": text if BROKEN in text else text + BROKEN})

    def _require_room(self, reply: Completion, budget: int) -> None:
        """Some servers shorten the output, or the prompt, where others refuse."""
        if self.window and reply.prompt_tokens + budget > self.window:
            raise TooLongError(
                f"A prompt of {reply.prompt_tokens} tokens and {budget} for the output "
                f"exceed the server's window of {self.window}."
            )
        # Counts may leave out the last token.
        ended_early = reply.counts_output and reply.new_tokens + 1 < budget
        if reply.cut_off and ended_early:
            raise TooLongError(
                f"The server ended an output after {reply.new_tokens} of {budget} tokens: "
                "its window is full, or it has an output limit of its own."
            )


async def listed(client: Client) -> dict[str, Listing]:
    """The server's models, by each of their names."""
    with suppress(RefusedError):
        listings = (await client.ask("models", None, Listings)).data
        return {name: each for each in listings for name in [each.id, *(each.aliases or ())]}
    return {}


async def connect(client: Client, name: str) -> ServedModel:
    """Check that the server answers, and that it serves `name` on at least one route."""
    by_name = await listed(client)
    served = ServedModel(client, by_name.get(name, Listing(id=name)), name)
    refusal = await _refusal(served)
    if by_name and name not in by_name and (refusal or await _serves_any_name(client)):
        unlisted = client.address.hide_in_message(str(unknown("model", name, by_name)))
        # The name may be an alias that the server knows, and the cause another.
        raise GlotgateError(f"{unlisted}\n{refusal}" if refusal else unlisted)
    if refusal:
        raise GlotgateError(refusal)
    return served


async def _refusal(served: ServedModel) -> str | None:
    """Why neither route works, if so."""
    try:
        if isinstance(route := await served.route(chat=False), RefusedError):
            route = await served.route(chat=True)
    except GlotgateError as error:
        return str(error)
    if isinstance(route, Dialect):
        return None
    advice = " Check the model's name, and that the URL ends in /v1."
    return f"{route}{advice if route.status == 404 else ''}"


async def _serves_any_name(client: Client) -> bool:
    """Hosted APIs serve aliases that they do not list, but llama.cpp answers to every name."""
    return await _refusal(ServedModel(client, Listing(id=UNSERVED_NAME), UNSERVED_NAME)) is None
