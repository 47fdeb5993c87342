"""Short content hashes. Goldens store them, so a change here is a change of format."""

import hashlib
import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def fingerprint(*values: object, length: int = 16) -> str:
    """Hash values that JSON can hold."""
    return hashlib.sha256(_JSON.encode(values).encode()).hexdigest()[:length]


def file_digests(files: Iterable[Path]) -> list[str]:
    def digest(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    with ThreadPoolExecutor() as pool:
        return list(pool.map(digest, files))
