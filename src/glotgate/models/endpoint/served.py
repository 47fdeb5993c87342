"""One served model: its name, its window, the dialect of each of its two routes, its tokens."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from glotgate.errors import GlotgateError, unknown
from glotgate.models.endpoint.client import Client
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


class ServedModel:
    def __init__(self, client: Client, listing: Listing, name: str) -> None:
        self.client = client
        self.name = name
        self.owner = listing.owned_by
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

    async def complete(self, prompt: Prompt, decoding: Decoding, **extra: object) -> Completion:
        dialect = await self.route(chat=prompt.chat)
        if isinstance(dialect, RefusedError):
            advice = "--no-chat" if prompt.chat else "--chat"
            raise RefusedError(f"{dialect} This route is not served: try {advice}.")
        await self._require_heeded(prompt, dialect)
        await self._require_tools_heeded(prompt.tools, dialect)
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

    async def tokenize(self, text: str, *, special: bool = False) -> tuple[int, ...]:
        body: dict[str, object] = {"model": self.name}
        if self.owner == "llamacpp":
            body |= {"content": text, "add_special": special}
        else:
            body |= {"prompt": text, "add_special_tokens": special}
        return tuple((await self.client.ask("/tokenize", body, Tokenised)).tokens)

    async def prompt_tokens(self, text: str) -> int:
        if isinstance(await self.route(chat=False), RefusedError):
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
        """Of the routes that have been tried, and work."""
        return [route for route in self._routes.values() if isinstance(route, Dialect)]

    async def first_route(self) -> Dialect | RefusedError:
        """Completions where they are served, and else chat."""
        route = await self.route(chat=False)
        return route if isinstance(route, Dialect) else await self.route(chat=True)

    async def _negotiate(self, chat: bool) -> Dialect | RefusedError:
        refusals = []
        for dialect in dialects_to_try(self.owner, chat=chat):
            try:
                reply = await self._send(replace(GREETING, chat=chat), dialect, GREETING_DECODING)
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
            await self._send(replace(TRIVIAL, template_kwargs=off), dialect, GREETING_DECODING)
            self._thinking_off = off

    async def _find_streaming(self, dialect: Dialect) -> None:
        for fields in STREAMING:
            self._streaming = fields
            try:
                reply = await self._send(replace(GREETING, chat=True), dialect, GREETING_DECODING)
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
            await self._send(replace(GREETING, chat=chat), OLLAMA, GREETING_DECODING)
        except RefusedError as refusal:
            return fallback if chat else RefusedError(f"{NOT_RAW} {refusal}")
        return OLLAMA

    async def _require_heeded(self, prompt: Prompt, dialect: Dialect) -> None:
        """Many servers drop a field that they do not know, and would answer another prompt."""
        is_known = self.owner in BY_OWNER or dialect.name in ("ollama", "transformers")
        if is_known or not prompt.chat or prompt.template_kwargs in self._heeded:
            return
        given = replace(TRIVIAL, template_kwargs=prompt.template_kwargs)
        replies = [await self._send(each, dialect, GREETING_DECODING) for each in (TRIVIAL, given)]
        if replies[0].prompt_tokens == replies[1].prompt_tokens:
            raise GlotgateError(
                "The suite sets template_kwargs, but a prompt is as long with them as without, so "
                "this server seems to ignore them. Set them in the server and not in the suite, "
                "or give --endpoint the address of the model's own server, not of a proxy."
            )
        self._heeded.add(prompt.template_kwargs)

    async def _require_tools_heeded(self, tools: str, dialect: Dialect) -> None:
        if not tools or self._heeds_tools:
            return
        async with self._negotiating:
            offers = () if self._heeds_tools else (TRIVIAL, replace(TRIVIAL, tools=tools))
            replies = [await self._send(each, dialect, GREETING_DECODING) for each in offers]
            if replies and 0 < replies[0].prompt_tokens == replies[1].prompt_tokens:
                raise GlotgateError(
                    "A prompt is as long with the tools as without, so the server or its chat "
                    "template drops them, and the model would never see them."
                )
            self._heeds_tools = True

    async def _send(
        self, prompt: Prompt, dialect: Dialect, decoding: Decoding, **extra: object
    ) -> Completion:
        route, body = dialect.request(prompt, decoding, extra)
        # Users read a chat's stream. Without its counts, though, a cut prompt would not show.
        if prompt.chat and (self._stream_counts or decoding.as_shipped):
            body |= self._streaming
        try:
            return await self.client.ask(route, {"model": self.name} | body, Completion)
        except BrokenTextError:
            if not prompt.chat:
                raise
        # The plain route gives the reply that the chat route could not parse.
        body = {"model": self.name} | chat_fields(prompt)
        rendered = await self.client.ask("/apply-template", body, Detokenised)
        reply = await self._send(Prompt(rendered.text), dialect, decoding)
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


async def connect(client: Client, name: str) -> ServedModel:
    """Check that the server answers, and that it serves `name` on at least one route."""
    listings: list[Listing] = []
    with suppress(RefusedError):
        listings = (await client.ask("models", None, Listings)).data
    by_name = {known: each for each in listings for known in [each.id, *(each.aliases or ())]}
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
        route = await served.first_route()
    except GlotgateError as error:
        return str(error)
    if isinstance(route, Dialect):
        return None
    advice = " Check the model's name, and that the URL ends in /v1."
    return f"{route}{advice if route.status == 404 else ''}"


async def _serves_any_name(client: Client) -> bool:
    """Hosted APIs serve aliases that they do not list, but llama.cpp answers to every name."""
    return await _refusal(ServedModel(client, Listing(id=UNSERVED_NAME), UNSERVED_NAME)) is None
