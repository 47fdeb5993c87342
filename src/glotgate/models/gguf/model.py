"""A GGUF file in llama.cpp's library: its weights, its tokenizer, and one pass over a batch."""

import ctypes
import os
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glotgate.errors import GlotgateError, quoted
from glotgate.models.gguf.file import GgufFile
from glotgate.models.gguf.library import (
    Library,
    Opaque,
    require_context_settings,
    with_context_settings,
)
from glotgate.models.local.jobs import Tokens

# llama.cpp's own default for the tokens of one pass.
BATCH_TOKENS = 512
SEQUENCES = 32
USING_DEVICE = re.compile(r"using device \S+ \((.*?)\)(?: \(| -)")
OFFLOADED = re.compile(r"offloaded (\d+)/(\d+) layers")
CAUSE = re.compile(r"^.*(?:error|failed|unable).*$", re.MULTILINE | re.IGNORECASE)
TOO_LARGE = (
    "Memory may have run out. glotgate keeps every layer on the GPUs, so name more of them with "
    "--devices, or use --devices cpu. Fewer --shots and a lower --concurrency need less too."
)
UNREADABLE = "The file may be cut short or corrupt, or newer than this llama.cpp."

Logits = NDArray[np.float32]


class Feed(NamedTuple):
    token: int
    position: int
    sequence: int
    wants_logits: bool


class LlamaModel:
    def __init__(
        self, library: Library, file: GgufFile, devices: Sequence[str], threads: int
    ) -> None:
        self.library, self.file, self._threads = library, file, threads
        self._call = library.call
        settings = self._call.llama_model_default_params()
        if devices:
            # The first field points to a list of devices that ends in a null.
            self._devices = (ctypes.c_void_p * (len(devices) + 1))(*self._gpus(devices))
            settings.words[0] = ctypes.addressof(self._devices)
        self._model = self._call.llama_model_load_from_file(os.fsencode(file.parts[0]), settings)
        if not self._model:
            raise self._failure("load")
        self.device = where_it_runs(library.take_log())
        self._vocabulary = self._call.llama_model_get_vocab(self._model)
        self.size: int = self._call.llama_vocab_n_tokens(self._vocabulary)
        self.width: int = file.of_architecture("embedding_length") or 0
        self.spelling = cache(self._spelling)
        self._whole_batch, self._batch = library.new_batch(BATCH_TOKENS)
        self.context: int | None = None
        self._room = 0

    def tokenise(self, text: str, *, framed: bool = False, literally: bool = False) -> Tokens:
        encoded, count = text.encode(errors="replace"), -len(text) - 2
        # A count below zero is the room that the tokens need.
        while count < 0:
            tokens = (ctypes.c_int32 * -count)()
            count = self._call.llama_tokenize(
                self._vocabulary, encoded, len(encoded), tokens, len(tokens), framed, not literally
            )
        return tuple(tokens[:count])

    def is_end(self, token: int) -> bool:
        return bool(self._call.llama_vocab_is_eog(self._vocabulary, token))

    def begin(self, room: int) -> None:
        """Empty the cache and size it, so that no answer owes anything to earlier work."""
        if room != self._room:
            if self.context:
                self._call.llama_free(self.context)
            self.context, self._room = None, 0
            sizes = (room, BATCH_TOKENS, SEQUENCES)
            defaults = bytes(self._call.llama_context_default_params())
            settings = Opaque.from_buffer_copy(with_context_settings(defaults, *sizes))
            self.context = self._call.llama_init_from_model(self._model, settings)
            if not self.context:
                raise self._failure(f"make room for {room} tokens of")
            require_context_settings(self.library.take_log(), *sizes)
            self._call.llama_set_n_threads(self.context, self._threads, self._threads)
            self._memory, self._room = self._call.llama_get_memory(self.context), room
        self._call.llama_memory_clear(self._memory, False)

    def fork(self, sequence: int, copy: int) -> None:
        """The two share what is cached so far, which takes no more memory."""
        self._call.llama_memory_seq_cp(self._memory, sequence, copy, -1, -1)

    def forget(self, sequence: int) -> None:
        self._call.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def decode(self, feeds: Sequence[Feed]) -> None:
        batch = self._batch
        batch.count = len(feeds)
        for at, feed in enumerate(feeds):
            batch.tokens[at], batch.positions[at] = feed.token, feed.position
            batch.sequence_counts[at], batch.sequences[at][0] = 1, feed.sequence
            batch.wants_logits[at] = feed.wants_logits
        if self._call.llama_decode(self.context, self._whole_batch):
            raise self._failure("run")
        self.library.take_log()

    def logits(self, at: int) -> Logits:
        """Those after a feed of the last pass, in the library's own memory."""
        return np.ctypeslib.as_array(self._call.llama_get_logits_ith(self.context, at), [self.size])

    def _spelling(self, token: int) -> bytes:
        count = -16
        while count < 0:
            piece = ctypes.create_string_buffer(-count)
            count = self._call.llama_token_to_piece(
                self._vocabulary, token, piece, len(piece), 0, True
            )
        return piece.raw[:count]

    def _gpus(self, devices: Sequence[str]) -> list[int]:
        names = gpu_names(devices)
        found = [self._call.ggml_backend_dev_by_name(name.encode()) for name in names]
        if None in found:
            raise GlotgateError(
                f"This llama.cpp has no device {names[found.index(None)]}. "
                "Change --devices, or install a build of llama.cpp for CUDA."
            )
        return found

    def _failure(self, action: str) -> GlotgateError:
        log = self.library.take_log().replace(f"{self.file.parts[0].parent}{os.sep}", "")
        said = " | ".join(CAUSE.findall(log)[:3]) or "no message"
        advice = TOO_LARGE if re.search("alloc|out of memory", said) else UNREADABLE
        return GlotgateError(
            f"llama.cpp could not {action} {self.file.name}: {quoted(said, 1000)}. {advice}"
        )


def gpu_names(devices: Sequence[str]) -> list[str]:
    """llama.cpp's names for those of --devices."""
    if tuple(devices) == ("cpu",):
        return []
    matches = [re.fullmatch(r"cuda(?::(\d+))?", device) for device in devices]
    names = [f"CUDA{match[1] or 0}" for match in matches if match]
    if len(set(names)) < len(devices):
        raise GlotgateError(
            "A GGUF file is loaded once, so --devices is either cpu, or CUDA devices to spread it "
            "over, each named once. Leave it out to let llama.cpp choose."
        )
    return names


def where_it_runs(log: str) -> str:
    """From what the library said as it placed the layers, and not from what it was asked."""
    gpus, offloaded = USING_DEVICE.findall(log), OFFLOADED.search(log)
    moved, layers = map(int, offloaded.groups()) if offloaded else (0, 0)
    if not (gpus and moved):
        return "cpu"
    return ", ".join(gpus) + (f" ({moved} of {layers} layers), cpu" if moved < layers else "")
