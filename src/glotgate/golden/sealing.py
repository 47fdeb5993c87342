"""Sealing what a confidential cell's record says of each item, with no secret to manage.

The key is derived from all of the cell's items. A run has those, and a reader of the repository
does not. Goldens depend on every step here, so a change is a change of format.
"""

import base64
import hashlib
from collections.abc import Iterable
from functools import lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from glotgate.hashing import fingerprint
from glotgate.tasks.base import Item


def key_of(items: Iterable[Item]) -> bytes:
    """The same in any order of rows, and in chat mode, which keeps other line breaks."""
    digests = (
        fingerprint(
            item.id,
            item.cluster,
            [text.split() for text in (item.source, *item.references)],
            item.choices,
            length=64,
        )
        for item in items
    )
    return _stretched(hashlib.sha256("".join(sorted(digests)).encode()).digest())


@lru_cache(maxsize=64)
def _stretched(digest: bytes) -> bytes:
    """Slow on purpose, against a reader who knows the inputs and tries every set of labels."""
    return hashlib.scrypt(digest, salt=b"glotgate record", n=2**14, r=8, p=1, dklen=64)


def seal(text: str, key: bytes) -> str:
    """AES-SIV (RFC 5297) needs no nonce, so the same run gives the same bytes."""
    return base64.b64encode(AESSIV(key).encrypt(text.encode(), None)).decode()


def unseal(sealed: str, key: bytes) -> str | None:
    """None where the key is that of other data."""
    try:
        return AESSIV(key).decrypt(base64.b64decode(sealed), None).decode()
    except InvalidTag:
        return None
