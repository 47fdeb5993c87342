"""What a server shows of the model behind it. llama-server, vLLM and Ollama each show a part."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import date, timedelta
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from glotgate.errors import GlotgateError
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.clock import TODAY
from glotgate.models.declared import probes, settings
from glotgate.models.declared.declaration import Declaration, EndTokens, Settings
from glotgate.models.declared.elsewhere import elsewhere
from glotgate.models.endpoint.client import Body, Client
from glotgate.models.endpoint.failures import RefusedError
from glotgate.models.endpoint.replies import Listing, LlamaProperties, first_of
from glotgate.models.endpoint.served import ServedModel, listed
from glotgate.models.spec import ModelSpec

ResultT = TypeVar("ResultT")
Chats = dict[str, str | None]
# As chat templates print them.
DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%B %d, %Y", "%Y-%m-%d")
# A release of Ollama that does not know the first field writes one token, and shows nothing.
RENDER_ONLY = {"_debug_render_only": True, "stream": False, "options": {"num_predict": 1}}
SERVERS_NAMES = {"repeat_penalty": "repetition_penalty", "repeat_last_n": "penalty_last_n"}


class OllamaTensor(BaseModel):
    name: str


class OllamaShown(BaseModel):
    tensors: list[OllamaTensor] = []
    parameters: str = ""
    metadata: dict[str, Any] = first_of("model_info", default={})


class OllamaRendered(BaseModel):
    text: str | None = first_of("_debug_info.rendered_template", default=None)


async def read_served(spec: ModelSpec, languages: Collection[str]) -> Declaration:
    async with aclosing(Client(spec)) as client:
        by_name, name = await listed(client), spec.name
        # Ollama lists a name with its tag.
        listing = by_name.get(name) or by_name.get(f"{name}:latest") or Listing(id=name)
        served = ServedModel(client, listing, name)
        tokens = partial(_tokens, served, languages, spec.concurrency)
        window: Settings = {settings.WINDOW: listing.window} if listing.window else {}
        if served.owner == "llamacpp":
            fields = await _of_llama(served)
            return Declaration(config=window, **fields, **await tokens(fields["chats"]))
        if served.owner == "vllm":
            chats = await _plain_chats(served, _on_vllm)
            fields = await tokens(chats)
            # A server that tokenises texts, and no chat, has no template.
            known = chats if fields else None
            return Declaration(format="transformers", chats=known, config=window, **fields)
        if ":" in listing.id:
            # Only Ollama is expected to have the route, so others may answer anything.
            with suppress(GlotgateError):
                shown = await client.ask_once("/api/show", {"model": name}, OllamaShown)
                if shown.metadata:
                    return await _of_ollama(served, shown)
        return Declaration(format="transformers", config=window)


async def _of_llama(served: ServedModel) -> dict[str, Any]:
    told = await _unless_refused(served.ask("/props", None, LlamaProperties)) or LlamaProperties()
    chats = None
    if told.chat_template is not None:
        sources = {"default": told.chat_template, "tool_use": told.chat_template_tool_use}
        named = {"bos_token": told.bos_token, "eos_token": told.eos_token}
        rendered = elsewhere(partial(probes.rendered_chats, ChatTemplate.of_source(sources, named)))
        chats = {name: text and served.hide(text) for name, text in rendered.items()}
    ends = EndTokens(declared=(told.eos_token,), eos_token=told.eos_token, by_name=None)
    return {
        "format": "gguf",
        "chats": chats,
        "end_tokens": ends if told.eos_token else None,
        "decoding": told.decoding and _stated(told.decoding),
    }


async def _of_ollama(served: ServedModel, shown: OllamaShown) -> Declaration:
    numbers = re.findall(r"^(\w+) +(-?\d[\d.e+-]*)$", shown.parameters, re.MULTILINE)
    parameters = {key: float(value) for key, value in numbers}
    # It gives null for a long list.
    known = {key: value for key, value in shown.metadata.items() if value is not None}
    config = settings.gguf_config(known, tuple(each.name for each in shown.tensors))
    if "num_ctx" in parameters:
        config[settings.WINDOW] = int(parameters["num_ctx"])
    chats = await _plain_chats(served, _on_ollama) or None
    return Declaration(format="gguf", chats=chats, decoding=_stated(parameters), config=config)


async def _on_vllm(served: ServedModel, chat: Body) -> str:
    return await served.detokenize(await served.tokenize_chat(chat))


async def _on_ollama(served: ServedModel, chat: Body) -> str | None:
    return (await served.ask("/api/chat", {**chat, **RENDER_ONLY}, OllamaRendered)).text


async def _plain_chats(
    served: ServedModel, render: Callable[[ServedModel, Body], Awaitable[str | None]]
) -> Chats:
    """Empty if the server renders none."""
    chats: Chats = {}
    for name, chat in probes.PLAIN_CHATS.items():
        text = await _unless_refused(render(served, chat))
        chats[name] = _with_stopped_clock(served.hide(text)) if text else None
    return chats if any(chats.values()) else {}


async def _tokens(
    served: ServedModel, languages: Collection[str], concurrency: int, chats: Chats | None
) -> dict[str, Any]:
    """The declaration's fields about the tokenizer. A proxy may pass on /v1 alone."""
    turns = asyncio.Semaphore(concurrency)

    async def encode(text: str, special: bool = False) -> Sequence[int]:
        return await _unless_refused(served.tokenize(text, special=special)) or ()

    async def decode(tokens: Sequence[int]) -> str | None:
        text = await _unless_refused(served.detokenize(tokens)) if tokens else ""
        return text and served.hide(text)

    async def round_trip(text: str) -> probes.RoundTrip:
        async with turns:
            return (ids := await encode(text)), await decode(ids) or ""

    bare, framed = await encode("a"), await encode("a", special=True)
    if not bare or bare[0] not in framed or await decode(bare) is None:
        return {}
    start, texts = framed.index(bare[0]), probes.texts_for(languages, chats)
    return {
        "tokenizer": probes.tokenising(texts, await asyncio.gather(*map(round_trip, texts))),
        "added_before": await decode(framed[:start]),
        "added_after": await decode(framed[start + len(bare) :]),
    }


async def _unless_refused(asking: Awaitable[ResultT]) -> ResultT | None:
    with suppress(RefusedError):
        return await asking
    return None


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
