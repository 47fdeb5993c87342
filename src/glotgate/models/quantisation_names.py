"""The quantisation that a name states, for servers and logs, which do not show the weights."""

import re

_METHOD = r"awq|gptq|bnb|(?:mx|nv)?fp[48]|nf4|int[48]|w\d+a\d+|[2-8]-?bit"
_GGUF_TYPE = r"i?q[1-8]_(?:[01]|k(?:_(?:[sml]|xl))?|x{0,2}s|m|nl)"
_STATED = re.compile(rf"(?<![a-z0-9])(?:{_METHOD}|{_GGUF_TYPE})(?![a-z0-9])")


def quantisation_in(name: str) -> str:
    """Empty if it states none. A folder above the model says nothing of it."""
    return "+".join(_STATED.findall(name.rstrip("/").rpartition("/")[2].lower())).upper()
