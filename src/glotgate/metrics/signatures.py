"""A signature lists every setting behind a metric's counts, as `name|key:value|...`."""


def canonical(signature: str) -> str:
    """Equal for two signatures that mean the same."""
    return signature.removesuffix("|v:1")
