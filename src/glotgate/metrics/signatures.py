"""A signature lists every setting behind a metric's counts, as `name|key:value|...`."""

import re


def canonical(signature: str) -> str:
    """Equal for two signatures that mean the same."""
    return signature.removesuffix("|v:1")


def unversioned(signature: str) -> str:
    """Equal for two versions of glotgate's code for one metric, which count most outputs alike."""
    return re.sub(r"\|(v|extraction|preamble):\d+", "", signature)
