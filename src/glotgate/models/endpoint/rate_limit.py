"""Waiting out a rate limit. The limit is on the account, so all requests wait together."""

import asyncio
import random
from asyncio import sleep
from collections.abc import Awaitable, Callable
from typing import TypeVar

from glotgate.errors import GlotgateError
from glotgate.models.endpoint.failures import RateLimitedError

FIRST_PAUSE_SECONDS = 1.0
# Most limits are for a minute.
LONGEST_PAUSE_SECONDS = 60.0
# For all the pauses since the last answer, so that a run which is only slow goes on.
BUDGET_SECONDS = 600.0

ReplyT = TypeVar("ReplyT")


class RateLimit:
    def __init__(self) -> None:
        self._pause: asyncio.Task[None] | None = None
        self._waited = 0.0

    async def wait_out(self, ask: Callable[[], Awaitable[ReplyT]]) -> ReplyT:
        while True:
            while self._pause and not self._pause.done():
                await asyncio.shield(self._pause)
                # So that the requests do not all come back in one instant.
                await sleep(random.uniform(0, FIRST_PAUSE_SECONDS))
            try:
                reply = await ask()
            except RateLimitedError as error:
                self._pause_after(error)
            else:
                self._waited = 0.0
                return reply

    def _pause_after(self, error: RateLimitedError) -> None:
        # Requests that were in flight together are refused together, and count once.
        if self._pause and not self._pause.done():
            return
        asked = error.retry_after or 0.0
        if asked > BUDGET_SECONDS:
            raise error.too_long_a_wait()
        doubled = min(FIRST_PAUSE_SECONDS + self._waited, LONGEST_PAUSE_SECONDS)
        seconds = max(asked, doubled * random.uniform(0.75, 1.25))
        if self._waited >= BUDGET_SECONDS:
            raise GlotgateError(
                f"{error} Gave up after {BUDGET_SECONDS / 60:g} minutes without an answer. "
                "Check the account's limits, or lower --concurrency."
            )
        self._waited += seconds
        self._pause = asyncio.create_task(sleep(seconds))
