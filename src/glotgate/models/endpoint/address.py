"""Where a server is, how to be let in, and what must never be shown."""

import base64
import json
import os
import re
from contextlib import suppress
from urllib.parse import SplitResult, parse_qs, quote, unquote, urlsplit

from glotgate.errors import GlotgateError

HIDDEN = "[hidden]"
# Anything shorter is a placeholder such as EMPTY, which a model may well write by itself.
SHORTEST_REAL_SECRET = 12
ROUTE = re.compile(r"/(chat/completions|completions|models)$")


class Address:
    """A server's URLs and credentials. Only `origin` may be shown."""

    def __init__(self, url: str, key_variable: str) -> None:
        parts = _split(url.strip())
        self.origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
        self.key_variable = key_variable
        self._base = self.origin + (ROUTE.sub("", parts.path.rstrip("/")) or "/v1")
        self._query = f"?{parts.query}" if parts.query else ""
        authorization, secrets = _credentials(parts, key_variable)
        self.headers = {"Authorization": authorization} if authorization else {}
        spellings = {spelling for secret in secrets if secret for spelling in _spellings(secret)}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def url(self, route: str) -> str:
        """The URL of a route of the API, or with a leading slash of one that sits beside /v1."""
        base = self._base.removesuffix("/v1") if route.startswith("/") else self._base + "/"
        return base + route + self._query

    def hide_in_output(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= SHORTEST_REAL_SECRET:
                text = text.replace(secret, HIDDEN)
        return text

    def hide_in_message(self, text: str) -> str:
        text = self.hide_in_output(text)
        for secret in self._secrets:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
        return text


def _split(url: str) -> SplitResult:
    """The URL's parts. The errors do not quote it, since it may hold a password."""
    is_complete: object = False
    with suppress(ValueError):
        parts = urlsplit(url)
        is_complete = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    # An @ after the host is what is left of a password with a slash in it.
    if not is_complete or "@" in parts.path + parts.query + parts.fragment:
        raise GlotgateError(
            "The endpoint is not a URL such as http://localhost:8000/v1. "
            "Special characters in a password must be percent-encoded."
        )
    if set(parse_qs(parts.query, keep_blank_values=True)) - {"api-version"}:
        raise GlotgateError(
            "The endpoint's URL may have no query but api-version, because URLs end up in logs. "
            "Put a key in the environment instead."
        )
    return parts


def _credentials(parts: SplitResult, key_variable: str) -> tuple[str | None, list[str]]:
    """The Authorization header, and the secrets that it is made of."""
    key = os.environ.get(key_variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise GlotgateError(f"{key_variable} holds characters that no key has. Set it again.")
    if not (parts.username or parts.password):
        return (f"Bearer {key}" if key else None), [key]
    if key:
        raise GlotgateError(
            f"The endpoint's URL holds credentials and {key_variable} is set, "
            "but only one of them can be sent. Remove the other."
        )
    user, password = unquote(parts.username or ""), unquote(parts.password or "")
    encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
    return f"Basic {encoded}", [user, password, encoded]


def _spellings(secret: str) -> set[str]:
    in_json = json.dumps(secret)[1:-1]
    return {secret, in_json, in_json.replace("/", r"\/"), quote(secret, safe="")}
