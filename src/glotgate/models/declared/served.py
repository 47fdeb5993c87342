"""What a server shows of the model behind it. llama-server, vLLM and Ollama each show a part."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from glotgate.errors import GlotgateError
from glotgate.models.clock import TODAY
from glotgate.models.declared import probes, settings
from glotgate.models.declared.declaration import Declaration, EndTokens, Settings, Tokenising
from glotgate.models.declared.elsewhere import elsewhere
from glotgate.models.endpoint.address import Address
from glotgate.models.endpoint.client import Body, Client
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.replies import Detokenised, Listing, Listings, Tokenised, first_of
from glotgate.models.spec import ModelSpec

ReplyT = TypeVar("ReplyT", bound=BaseModel)
# As chat templates print them.
DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%B %d, %Y", "%Y-%m-%d")
ONE_TOKEN = {"num_predict": 1}
SERVERS_NAMES = {"repeat_penalty": "repetition_penalty", "repeat_last_n": "penalty_last_n"}


class LlamaDeclared(BaseModel):
    chat_template: str | None = None
    chat_template_tool_use: str | None = None
    bos_token: str = ""
    eos_token: str = ""
    decoding: dict[str, Any] | None = first_of("default_generation_settings.params", default=None)


class OllamaTensor(BaseModel):
    name: str


class OllamaShown(BaseModel):
    tensors: list[OllamaTensor] = []
    parameters: str = ""
    metadata: dict[str, Any] = first_of("model_info", default={})


class OllamaRendered(BaseModel):
    text: str | None = first_of("_debug_info.rendered_template", default=None)


async def read_served(spec: ModelSpec, languages: Collection[str]) -> Declaration:
    client = Client(Address(spec.endpoint or "", spec.key_variable), spec.timeout_seconds)
    try:
        return await _Server(client, spec, languages).read()
    finally:
        await client.close()


class _Server:
    def __init__(self, client: Client, spec: ModelSpec, languages: Collection[str]) -> None:
        self._client, self._name, self._languages = client, spec.name, languages
        self._turns = asyncio.Semaphore(max(1, spec.concurrency))

    async def read(self) -> Declaration:
        listings = (await self._ask("models", None, Listings) or Listings(data=[])).data
        # Ollama lists a name with its tag.
        names = {self._name, f"{self._name}:latest"}
        named = (each for each in listings if names & {each.id, *(each.aliases or ())})
        listing = next(named, Listing(id=self._name))
        window: Settings = {settings.WINDOW: listing.window} if listing.window else {}
        if listing.owned_by == "llamacpp":
            return await self._llama(window)
        if listing.owned_by == "vllm":
            return await self._vllm(window)
        if ":" in listing.id:
            # Only Ollama is expected to have the route, so others may answer anything.
            with suppress(GlotgateError):
                shown = await self._client.ask_once("/api/show", {"model": self._name}, OllamaShown)
                if shown.metadata:
                    return await self._ollama(shown)
        return Declaration(format="transformers", config=window)

    async def _llama(self, window: Settings) -> Declaration:
        shown = await self._ask("/props", None, LlamaDeclared) or LlamaDeclared()
        templates = {"default": shown.chat_template, "tool_use": shown.chat_template_tool_use}
        named = {"bos_token": shown.bos_token, "eos_token": shown.eos_token}
        render = partial(probes.rendered_chats, templates, named)
        chats = None if shown.chat_template is None else elsewhere(render)
        ends = EndTokens(declared=(shown.eos_token,), eos_token=shown.eos_token, by_name=None)
        return Declaration(
            format="gguf",
            chats=self._hidden(chats),
            end_tokens=ends if shown.eos_token else None,
            decoding=shown.decoding and _stated(shown.decoding),
            config=window,
            **await self._tokens(chats, "content", "add_special"),
        )

    async def _vllm(self, window: Settings) -> Declaration:
        chats: dict[str, str | None] = {}
        for name, chat in probes.PLAIN_CHATS.items():
            found = await self._ask("/tokenize", chat, Tokenised)
            text = await self._decode(found.tokens) if found else None
            chats[name] = text and _with_stopped_clock(text)
        tokens = await self._tokens(chats, "prompt", "add_special_tokens")
        # A server that tokenises texts, and no chat, has no template.
        known = self._hidden(chats if any(chats.values()) else {}) if tokens else None
        return Declaration(format="transformers", chats=known, config=window, **tokens)

    async def _ollama(self, shown: OllamaShown) -> Declaration:
        numbers = re.findall(r"^(\w+) +(-?\d[\d.e+-]*)$", shown.parameters, re.MULTILINE)
        parameters = {key: float(value) for key, value in numbers}
        # It gives null for a long list.
        known = {key: value for key, value in shown.metadata.items() if value is not None}
        config = settings.gguf_config(known, tuple(each.name for each in shown.tensors))
        if "num_ctx" in parameters:
            config[settings.WINDOW] = int(parameters["num_ctx"])
        chats: dict[str, str | None] = {}
        for name, chat in probes.PLAIN_CHATS.items():
            # A release that does not know the field writes one token, and shows nothing.
            body = chat | {"_debug_render_only": True, "stream": False}
            found = await self._ask("/api/chat", body | {"options": ONE_TOKEN}, OllamaRendered)
            chats[name] = _with_stopped_clock(found.text) if found and found.text else None
        seen = self._hidden(chats) if any(chats.values()) else None
        return Declaration(format="gguf", chats=seen, decoding=_stated(parameters), config=config)

    async def _tokens(
        self, chats: Mapping[str, str | None] | None, text_field: str, special_field: str
    ) -> dict[str, Any]:
        """The declaration's fields about the tokenizer. A proxy may pass on /v1 alone."""

        async def encode(text: str, special: bool = False) -> list[int]:
            body = {text_field: text, special_field: special}
            return found.tokens if (found := await self._ask("/tokenize", body, Tokenised)) else []

        async def round_trip(text: str) -> tuple[list[int], str]:
            return (ids := await encode(text)), await self._decode(ids) or ""

        bare, framed = await encode("a"), await encode("a", True)
        if not bare or bare[0] not in framed or await self._decode(bare) is None:
            return {}
        start = framed.index(bare[0])
        texts = probes.texts_for(self._languages, chats)
        found = await asyncio.gather(*map(round_trip, texts))
        tokenizer: Tokenising = probes.tokenising(texts, lambda _: found)
        return {
            "tokenizer": tokenizer,
            "added_before": await self._decode(framed[:start]),
            "added_after": await self._decode(framed[start + len(bare) :]),
        }

    async def _decode(self, tokens: Sequence[int]) -> str | None:
        if not tokens:
            return ""
        found = await self._ask("/detokenize", {"tokens": tokens}, Detokenised)
        return self._client.address.hide_in_output(found.text) if found else None

    async def _ask(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT | None:
        with suppress(RefusedError):
            async with self._turns:
                return await self._client.ask(route, body and {"model": self._name, **body}, kind)
        return None

    def _hidden(self, chats: dict[str, str | None] | None) -> dict[str, str | None] | None:
        hide = self._client.address.hide_in_output
        return chats and {name: text and hide(text) for name, text in chats.items()}


def _stated(parameters: Mapping[str, Any]) -> Settings:
    """A server gives llama.cpp's own default for whatever nobody has set."""
    defaults = settings.DECODING_DEFAULTS["gguf"]
    given = {SERVERS_NAMES.get(key, key): settings.plain(each) for key, each in parameters.items()}
    return {key: given[key] for key in defaults if given.get(key, defaults[key]) != defaults[key]}


def _with_stopped_clock(text: str) -> str:
    """The server's day may be the one before or after ours."""
    for days in (-1, 0, 1):
        day = date.today() + timedelta(days)
        for layout in DATE_FORMATS:
            text = text.replace(day.strftime(layout), TODAY.strftime(layout))
    return text
