"""The config keys that change the computation, and the default decoding."""

from collections.abc import Iterator

from glotgate.models.declared.declaration import Declaration, Settings
from glotgate.models.declared.difference import Difference, shown
from glotgate.models.declared.settings import (
    CONFIG_IN_GGUF,
    DECODING_DEFAULTS,
    DECODING_IN_GGUF,
    ROPE_TYPE,
    SLIDING_WINDOW,
    WINDOW,
)

# Conversion turns other scalings into other bases or tensors, by rules for each architecture.
CONVERTED_ROPE = ("default", "linear", "yarn", "llama3", "longrope")
LONG_RANGE = ("rope", "window", "position", "layer_types", "chunk_size", "alibi")
# A chat cell sets its own budget and stop strings, and makes one pass for each token.
NOT_IN_CHAT_CELLS = (
    *("max_new_tokens", "max_time", "stop_strings"),
    *("num_beams", "length_penalty", "guidance_scale", "penalty_alpha"),
)
# Servers read these from a checkpoint, and transformers does not.
ONLY_SERVED = ("presence_penalty", "frequency_penalty")
# Where a model declares no window, a long input is one longer than this.
LONG_TOKENS = 1024


def config_differences(old: Declaration, new: Declaration) -> Iterator[Difference]:
    for key in _comparable(old, new):
        was, now = old.config.get(key), new.config.get(key)
        if was == now or _is_harmless(key, old.config, new.config):
            continue
        name = _name(key, CONFIG_IN_GGUF.get(key), old, new)
        sentence = f"{name} was {shown(was)}, and is now {shown(now)}."
        if any(word in key for word in LONG_RANGE):
            beyond = _length_that_shows(key, old.config, new.config)
            yield Difference(f"config.{key}", sentence, "long", beyond=beyond)
        else:
            yield Difference(f"config.{key}", sentence, "any")


def _is_harmless(key: str, old: Settings, new: Settings) -> bool:
    # Quantisers untie the output layer, and save a copy of it.
    if key == "tie_word_embeddings":
        return not new[key]
    # Most servers show nothing but their window, which they may widen with no change to the model.
    was, now = old.get(key), new.get(key)
    is_a_servers = {WINDOW} in (old.keys(), new.keys())
    return is_a_servers and isinstance(was, int) and isinstance(now, int) and now > was


def _comparable(old: Declaration, new: Declaration) -> list[str]:
    """A key that only one has is one that the other's library, or its release, does not know."""
    was, now = old.config, new.config
    keys = [key for key in was if key in now]
    if old.format == new.format:
        # Rope's optional keys have no defaults to fill in.
        if was.get(ROPE_TYPE, 0) == now.get(ROPE_TYPE, 1):
            keys += sorted(key for key in was.keys() ^ now.keys() if "rope_scaling." in key)
        return keys
    checkpoint, file = (was, now) if new.format == "gguf" else (now, was)
    keys = [key for key in keys if key in CONFIG_IN_GGUF]
    if checkpoint.get(ROPE_TYPE) not in CONVERTED_ROPE:
        keys = [key for key in keys if "rope" not in key]
    # For several architectures, conversion writes no sliding window.
    return [key for key in keys if key != SLIDING_WINDOW or file[key]]


def _length_that_shows(key: str, old: Settings, new: Settings) -> int:
    """Half of the window, or enough to pass well beyond a window that changed."""

    def lengths(name: str) -> list[int]:
        return [value for each in (old, new) if isinstance(value := each.get(name), int)]

    half = max(lengths(WINDOW), default=2 * LONG_TOKENS) // 2
    if key not in (WINDOW, SLIDING_WINDOW) or not lengths(key):
        return half
    shorter = min(lengths(key))
    return max(shorter, half if key == WINDOW else min(half, 2 * shorter))


def decoding_differences(old: Declaration, new: Declaration) -> Iterator[Difference]:
    was, now = old.decoding, new.decoding
    if was is None or now is None:
        return
    keys = list(was | now)
    defaults = DECODING_DEFAULTS[new.format]
    if old.format != new.format:
        # Each library has defaults of its own, which no conversion changes: only what is stated
        # counts. llama.cpp's converter does not carry the penalty over.
        defaults = DECODING_DEFAULTS["gguf"] | DECODING_DEFAULTS["transformers"]
        in_file = now if new.format == "gguf" else was
        carried = DECODING_IN_GGUF.keys() - {"repetition_penalty"}
        keys = [key for key in keys if key in carried or (key in in_file and key in defaults)]
    for key in keys:
        if was.get(key, defaults.get(key)) == now.get(key, defaults.get(key)):
            continue
        # A server does not tell a stated value from the same value by default.
        if was.get(key, _default(old, key)) == now.get(key, _default(new, key)):
            continue
        name = _name(key, DECODING_IN_GGUF.get(key), old, new, "general.sampling.")
        sentence = (
            f"The default decoding differs: {name} was {_stated(old, key)}, and is now "
            f"{_stated(new, key)}."
        )
        is_idle = key in NOT_IN_CHAT_CELLS or (key in ONLY_SERVED and new.format != "gguf")
        yield Difference(f"decoding.{key}", sentence, "none" if is_idle else "chat")


def _default(declared: Declaration, key: str) -> object:
    return DECODING_DEFAULTS[declared.format].get(key)


def _stated(declared: Declaration, key: str) -> str:
    if key in (stated := declared.decoding or {}):
        return shown(stated[key])
    default = _default(declared, key)
    return "unset" if default is None else f"{shown(default)} (unset)"


def _name(
    key: str, in_gguf: str | None, old: Declaration, new: Declaration, prefix: str = ""
) -> str:
    has_file = in_gguf not in (None, key) and "gguf" in (old.format, new.format)
    return f"`{key}` (`{prefix}{in_gguf}` in GGUF)" if has_file else f"`{key}`"
