"""The ways in which a request fails, told apart by what can be done next."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from glotgate.errors import GlotgateError

# Servers share no error code for a prompt past the window, only these words.
PAST_THE_WINDOW = re.compile(
    r"context[ _](length|size|window|limit)|max[-_]model[-_]len|(prompt|input) is too long"
    r"|maximum (model|prompt|allowed( input)?) length|maximum number of tokens allowed"
    # Text Generation Inference.
    r"|tokens \+ `?max_new_tokens`? must be <=|inputs`? must have less than \d+ tokens",
    re.IGNORECASE,
)


class TransientError(GlotgateError):
    """Asking again may work."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    def too_long_a_wait(self) -> GlotgateError:
        wait = f"It asks for a wait of {self.retry_after:.0f} seconds: run again later."
        return GlotgateError(f"{self} {wait}")


class RateLimitedError(TransientError):
    """The server takes no more requests for a while."""


class FaultError(TransientError):
    """The server is up, and failed on this request. Some answer so to what they cannot do."""


class TimedOutError(TransientError):
    """No whole reply came in time."""


class RefusedError(GlotgateError):
    """The server will not take this request, however often it is asked."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class TooLongError(RefusedError):
    """The prompt and its output do not fit the server's window. Fewer shots may."""


class BrokenTextError(RefusedError):
    """llama-server gives this in place of a chat reply that is not valid UTF-8."""


def failure(status: int, message: str, retry_after: str | None) -> GlotgateError:
    """The error for a reply that is no answer."""
    # llama-cpp-python answers 500 to a field that it refuses.
    if status == 500 and "validation error" in message:
        status = 422
    # Once a stream has begun, an error comes under the status of a success.
    if status < 300:
        status = 400 if PAST_THE_WINDOW.search(message) else 500
    # 529 is Anthropic's "overloaded".
    if status in (429, 529):
        return RateLimitedError(message, seconds_to_wait(retry_after))
    if status == 500:
        return FaultError(message, seconds_to_wait(retry_after))
    if status == 408 or status > 501:
        return TransientError(message, seconds_to_wait(retry_after))
    if status == 413 or PAST_THE_WINDOW.search(message):
        return TooLongError(message, status)
    return RefusedError(message, status)


def seconds_to_wait(retry_after: str | None) -> float | None:
    """A Retry-After header is either a number of seconds or a date (RFC 9110, section 10.2.3)."""
    if retry_after is None:
        return None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(retry_after)
        date = date.replace(tzinfo=date.tzinfo or UTC)
        return max(0.0, (date - datetime.now(UTC)).total_seconds())
    return None
