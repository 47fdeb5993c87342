"""llama.cpp's C interface, in a way that does not depend on the build.

Its functions keep their signatures, but its structs of settings gain a field every few months,
and not every build ships its header. So no layout is declared here. The library fills in its
defaults, a field is found by the default values around it, and what the library then says that
it set up must be what was asked for.
"""

import ctypes
import re
import struct
import sys
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from glotgate.errors import GlotgateError
from glotgate.models.gguf.program import INSTALL

FLOAT32, FLOAT16 = 0, 1
OFF, AUTOMATIC = 0, -1
WARNING = 3


class Opaque(ctypes.Structure):
    """Larger than any of the structs. C passes those in memory, so the surplus is never read."""

    _fields_ = (("words", c_size_t * 128),)


_LOGGER = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)
_HANDLE, _INT = c_void_p, c_int32
# The result's type, and then the arguments'.
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "ggml_backend_load_all": (None,),
    "ggml_backend_dev_by_name": (_HANDLE, c_char_p),
    "ggml_commit": (c_char_p,),
    "ggml_version": (c_char_p,),
    "llama_backend_init": (None,),
    "llama_log_set": (None, _LOGGER, c_void_p),
    "llama_print_system_info": (c_char_p,),
    "llama_model_default_params": (Opaque,),
    "llama_model_load_from_file": (_HANDLE, c_char_p, Opaque),
    "llama_model_get_vocab": (_HANDLE, _HANDLE),
    "llama_vocab_n_tokens": (_INT, _HANDLE),
    "llama_vocab_is_eog": (c_bool, _HANDLE, _INT),
    "llama_tokenize": (_INT, _HANDLE, c_char_p, _INT, POINTER(_INT), _INT, c_bool, c_bool),
    "llama_token_to_piece": (_INT, _HANDLE, _INT, c_char_p, _INT, _INT, c_bool),
    "llama_context_default_params": (Opaque,),
    "llama_init_from_model": (_HANDLE, _HANDLE, Opaque),
    "llama_free": (None, _HANDLE),
    "llama_set_n_threads": (None, _HANDLE, _INT, _INT),
    "llama_get_memory": (_HANDLE, _HANDLE),
    "llama_memory_clear": (None, _HANDLE, c_bool),
    "llama_memory_seq_cp": (None, _HANDLE, _INT, _INT, _INT, _INT),
    "llama_memory_seq_rm": (c_bool, _HANDLE, _INT, _INT, _INT),
    "llama_batch_init": (Opaque, _INT, _INT, _INT),
    "llama_decode": (_INT, _HANDLE, Opaque),
    "llama_get_logits_ith": (POINTER(c_float), _HANDLE, _INT),
    "llama_sampler_chain_init": (_HANDLE, c_bool),
    "llama_sampler_chain_add": (None, _HANDLE, _HANDLE),
    "llama_sampler_init_top_k": (_HANDLE, _INT),
    "llama_sampler_init_top_p": (_HANDLE, c_float, c_size_t),
    "llama_sampler_init_min_p": (_HANDLE, c_float, c_size_t),
    "llama_sampler_init_xtc": (_HANDLE, c_float, c_float, c_size_t, c_uint32),
    "llama_sampler_init_temp": (_HANDLE, c_float),
    "llama_sampler_init_mirostat": (_HANDLE, _INT, c_uint32, c_float, c_float, _INT),
    "llama_sampler_init_mirostat_v2": (_HANDLE, c_uint32, c_float, c_float),
    "llama_sampler_init_dist": (_HANDLE, c_uint32),
    "llama_sampler_sample": (_INT, _HANDLE, _HANDLE, _INT),
    "llama_sampler_free": (None, _HANDLE),
}


class Batch(ctypes.Structure):
    """The start of a `llama_batch`, whose arrays the library has allocated."""

    _fields_ = (
        ("count", c_int32),
        ("tokens", POINTER(c_int32)),
        ("embeddings", c_void_p),
        ("positions", POINTER(c_int32)),
        ("sequence_counts", POINTER(c_int32)),
        ("sequences", POINTER(POINTER(c_int32))),
        ("wants_logits", POINTER(c_bool)),
    )


def unsuited(why: str) -> GlotgateError:
    return GlotgateError(
        f"glotgate cannot use this build of llama.cpp: {why}. It is too old, or "
        f"newer than this glotgate. {INSTALL} Or start its server yourself, and give --endpoint."
    )


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.call = ctypes.CDLL(str(path))
        except OSError as error:
            raise GlotgateError(f"{path.name} cannot be loaded ({error}). {INSTALL}") from error
        for name, (result, *arguments) in _SIGNATURES.items():
            if not hasattr(self.call, name):
                raise unsuited(f"it has no {name}")
            function = getattr(self.call, name)
            function.restype, function.argtypes = result, arguments
        self._log: list[str] = []
        self._logger = _LOGGER(self._note)
        self.call.llama_log_set(self._logger, None)
        self.call.ggml_backend_load_all()
        self.call.llama_backend_init()

    @property
    def version(self) -> str:
        return f"{self.call.ggml_commit().decode()}, ggml {self.call.ggml_version().decode()}"

    def take_log(self) -> str:
        """All that the library has said since the last call."""
        said, self._log = "".join(self._log), []
        return said

    def new_batch(self, size: int) -> tuple[Opaque, Batch]:
        """The struct to pass, and a view through which to fill it."""
        whole = self.call.llama_batch_init(size, 0, 1)
        allocated = [bool(word) for word in whole.words[1:7]]
        if allocated != [True, False, True, True, True, True]:
            raise unsuited("its batches have other fields")
        return whole, Batch.from_buffer(whole)

    def _note(self, level: int, text: bytes, _: object) -> None:
        self._log.append(text.decode(errors="replace"))
        if level in (WARNING, WARNING + 1):
            # For the message of a crash.
            print(self._log[-1], end="", file=sys.stderr)


def with_context_settings(defaults: bytes, room: int, batch: int, sequences: int) -> bytes:
    """A `llama_context_params` whose sequences share one float32 cache, without flash attention.

    Half precision in the cache, and flash attention, move log-probabilities more than all else.
    """

    def caches(kind: int, unified: bool) -> bytes:
        """The two types between two callbacks, and the switches up to `kv_unified`."""
        return struct.pack("=16x2i16x6?", kind, kind, False, True, True, True, True, unified)

    def flash_attention(kind: int) -> bytes:
        """With the three rotary settings that follow it."""
        return struct.pack("=i3f", kind, 0, 0, -1)

    settings = struct.pack("=4I", room, batch, batch, sequences) + defaults[16:]
    for what, old, new in [
        ("the attention cache", caches(FLOAT16, False), caches(FLOAT32, True)),
        ("flash attention", flash_attention(AUTOMATIC), flash_attention(OFF)),
    ]:
        if settings.count(old) != 1:
            raise unsuited(f"its settings of {what} are not where glotgate expects them")
        settings = settings.replace(old, new)
    return settings


def require_context_settings(log: str, room: int, batch: int, sequences: int) -> None:
    """Raise unless the library says that it has understood `with_context_settings`."""
    asked = {"n_ctx": room, "n_batch": batch, "n_ubatch": batch, "n_seq_max": sequences}
    for name, value in (asked | {"flash_attn": "(disabled|0)", "kv_unified": "true"}).items():
        if not re.search(rf"\b{name} += {value}$", log, re.MULTILINE):
            raise unsuited(f"it does not confirm its setting of {name}")
    if re.search(r"\b[KV] \((?!f32\))\w+\):", log):
        raise unsuited("it does not keep its attention cache in float32")
