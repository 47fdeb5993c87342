"""HTTP requests with a time limit, a size limit and bounded retries."""

import asyncio
import json
import random
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from textwrap import shorten
from typing import TYPE_CHECKING, TypeVar

import pydantic
import tenacity

from glotgate.errors import GlotgateError, quoted
from glotgate.models.endpoint.address import Address
from glotgate.models.endpoint.failures import (
    BrokenTextError,
    TimedOutError,
    TransientError,
    failure,
)
from glotgate.models.endpoint.rate_limit import RateLimit
from glotgate.models.endpoint.replies import BROKEN, Complaint, Completion
from glotgate.models.spec import ModelSpec

if TYPE_CHECKING:
    import httpx

ATTEMPTS = 6
# A time-out has already cost minutes.
ATTEMPTS_AFTER_TIME_OUT = 2
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 300
LARGEST_REPLY_BYTES = 32 * 2**20
LONGEST_MESSAGE = 600

ReplyT = TypeVar("ReplyT", bound=pydantic.BaseModel)
Body = Mapping[str, object]


class Client:
    def __init__(self, spec: ModelSpec) -> None:
        import httpx

        self.address = Address(spec.endpoint or "", spec.key_variable)
        self._timeout_seconds = spec.timeout_seconds
        self._has_answered = False
        self._rate_limit = RateLimit()
        is_secure = self.address.origin.startswith("https:")
        self._http = httpx.AsyncClient(
            # Certificates are slow to load, so plain HTTP gets a context that trusts nobody.
            verify=is_secure or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            headers={**self.address.headers, "Content-Type": "application/json"},
            # httpx's own time-outs start again with each byte, so ours is around the request.
            timeout=None,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
        )

    async def ask(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT:
        """POST the body, or GET without one, until a well-formed reply comes."""
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TransientError), wait=_wait_or_give_up
        )
        return await retrying(self._rate_limit.wait_out, partial(self.ask_once, route, body, kind))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def ask_once(self, route: str, body: Body | None, kind: type[ReplyT]) -> ReplyT:
        response, content = await self._exchange(route, body)
        status, retry_after = response.status_code, response.headers.get("Retry-After")
        # As a user's client would, so that broken characters show in the output.
        text = content.decode(errors="replace")
        is_stream = re.search("event-stream|ndjson", response.headers.get("Content-Type", ""))
        events = _events(text) if is_stream else [text]
        said = next(filter(None, map(_complaint, events)), "")
        if response.is_success:
            try:
                if not (is_stream and issubclass(kind, Completion)):
                    return kind.model_validate_json(text)
                if not said:
                    return kind.of_stream(events)
            except pydantic.ValidationError as error:
                # The reply is not quoted, since it may hold confidential text.
                said = said or _flaw(error)
            message = self._message(f"gave no usable answer at {route}", said)
        else:
            said = said or text or "(no message)"
            message = self._message(f"answered {status} at {route}", said)
        if status in (401, 403):
            message += f" The key is read from {self.address.key_variable}."
        if response.is_redirect:
            message += " Redirects are not followed: give the final URL."
        if "Failed to parse input" in said and BROKEN in said:
            raise BrokenTextError(message, status)
        # OpenAI answers 429 to an account with no credit too, which no wait will mend.
        if '"insufficient_quota"' in text:
            raise GlotgateError(message)
        raise failure(status, message, retry_after)

    async def _exchange(self, route: str, body: Body | None) -> tuple["httpx.Response", bytes]:
        import httpx

        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        problem: GlotgateError
        try:
            async with (
                asyncio.timeout(self._timeout_seconds),
                self._http.stream(method, self.address.url(route), content=content) as response,
            ):
                self._has_answered = True
                return response, await self._read(response)
        except TimeoutError:
            advice = "Raise --request-timeout or lower --concurrency."
            what = f"gave no reply within {self._timeout_seconds:g} seconds. {advice}"
            problem = TimedOutError(self._message(what))
        except (httpx.ConnectError, httpx.InvalidURL) as error:
            what = f"cannot be reached ({error}). Check the URL, and that the server is running."
            problem = (TransientError if self._has_answered else GlotgateError)(self._message(what))
        except httpx.RequestError as error:
            problem = TransientError(self._message(f"dropped the connection: {error!r}"))
        # Raised out here so that it is not chained to an error that may quote a secret.
        raise problem

    async def _read(self, response: "httpx.Response") -> bytes:
        content = bytearray()
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > LARGEST_REPLY_BYTES:
                what = f"sent more than {LARGEST_REPLY_BYTES // 2**20} MiB, the limit for a reply."
                raise GlotgateError(self._message(what))
        return bytes(content)

    def _message(self, what: str, said: str = "") -> str:
        """What the server `said` may repeat a prompt."""
        quote = f": {quoted(self._line(said), LONGEST_MESSAGE)}" if said else ""
        return f"The server at {self.address.origin} {self._line(what)}{quote}."

    def _line(self, what: str) -> str:
        """One printable line. Secrets go first, since shortening could leave half of one."""
        what = self.address.hide_in_message(what)[: 2 * LONGEST_MESSAGE]
        printable = "".join(character if character.isprintable() else " " for character in what)
        return shorten(printable, LONGEST_MESSAGE).removesuffix(".")


def _events(stream: str) -> list[str]:
    """Each event's JSON, from server-sent events or from Ollama's bare lines."""
    return re.findall(r"^(?:data: ?)?(\{.*)", stream, re.MULTILINE)


def _complaint(content: str) -> str | None:
    with suppress(pydantic.ValidationError):
        return Complaint.model_validate_json(content).text
    return None


def _flaw(error: pydantic.ValidationError) -> str:
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"]))
    return first["msg"].removeprefix("Value error, ") + (f" ({field})" if field else "")


def _wait_or_give_up(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    wait = error.retry_after
    if wait is None:
        wait = FIRST_WAIT_SECONDS * (2 ** (state.attempt_number - 1) + random.random())
    if wait > LONGEST_WAIT_SECONDS:
        raise error.too_long_a_wait()
    attempts = ATTEMPTS_AFTER_TIME_OUT if isinstance(error, TimedOutError) else ATTEMPTS
    if state.attempt_number >= attempts:
        raise type(error)(f"{error} Gave up after {state.attempt_number} attempts.")
    return wait
