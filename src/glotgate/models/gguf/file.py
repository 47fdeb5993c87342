"""A GGUF model on disk: its parts, their hash, and what its header says.

The header is read here because the `gguf` package's reader builds several arrays for each token
and merge, which is slow and large for today's vocabularies.
"""

import mmap
import struct
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gguf.constants import GGUF_DEFAULT_ALIGNMENT, GGUFValueType, LlamaFileType, TokenType

from glotgate.errors import GlotgateError
from glotgate.hashing import file_digests, fingerprint
from glotgate.models.chat_template import ChatTemplate
from glotgate.models.gguf.finding import PART, find_gguf

# struct's codes, by the format's number for a type.
NUMBER_CODES = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))
LENGTH = struct.Struct("<Q")
NOT_DECODERS = ("clip", "t5", "t5encoder")
TEMPLATES = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
TEMPLATE_TOKENS = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
FETCH_AGAIN = "Download or convert it again."


class TensorEntry(NamedTuple):
    part: Path
    start: int
    # ggml's number for it.
    type: int
    # In torch's order.
    shape: tuple[int, ...]


@dataclass(frozen=True)
class GgufFile:
    # llama.cpp is given the first, and finds the others by their names.
    parts: tuple[Path, ...]
    metadata: dict[str, Any]

    @property
    def tensors(self) -> dict[str, TensorEntry]:
        return {name: each for part in self.parts for name, each in _read_header(part)[1].items()}

    @property
    def control_tokens(self) -> tuple[str, ...]:
        return tuple(self.tokens_of_type(TokenType.CONTROL).values())

    @property
    def name(self) -> str:
        return PART.sub("", self.parts[0].name)

    @property
    def quantization(self) -> str:
        try:
            name = LlamaFileType(self.metadata.get("general.file_type", -1)).name
        except ValueError:
            return "unknown"
        return name.partition("_")[2] or "unknown"

    @property
    def window(self) -> int | None:
        return self.of_architecture("context_length") or None

    @cached_property
    def template(self) -> ChatTemplate:
        tokens = {
            f"{name}_token": text
            for name, stored_as in TEMPLATE_TOKENS.items()
            for text in self.named_token(stored_as).values()
        }
        sources = {name: str(self.metadata.get(key, "")) for name, key in TEMPLATES.items()}
        return ChatTemplate.of_source(sources, tokens)

    @property
    def tuned_for_chat(self) -> bool:
        ends = [text for name in ("eos", "eot", "eom") for text in self.named_token(name).values()]
        eos = "".join(self.named_token("eos").values())
        return bool(self.template.source) and self.template.is_tuned_for_chat(ends, eos)

    def of_architecture(self, key: str) -> Any:
        return self.metadata.get(f"{self.metadata.get('general.architecture')}.{key}")

    def named_token(self, name: str) -> dict[int, str]:
        """The id and text of a token such as "bos", if the file names one."""
        at, texts = self.metadata.get(f"tokenizer.ggml.{name}_token_id"), self._token_texts
        return {at: texts[at]} if isinstance(at, int) and 0 <= at < len(texts) else {}

    def tokens_of_type(self, *kinds: TokenType) -> dict[int, str]:
        types = self.metadata.get("tokenizer.ggml.token_type", ())
        pairs = enumerate(zip(self._token_texts, types, strict=False))
        return {at: text for at, (text, kind) in pairs if kind in kinds}

    def digest(self) -> str:
        return fingerprint(file_digests(self.parts))

    @property
    def _token_texts(self) -> list[str]:
        return self.metadata.get("tokenizer.ggml.tokens", [])  # type: ignore[no-any-return]


def read_gguf(name: str, revision: str | None = None) -> GgufFile:
    path = find_gguf(name, revision)
    metadata, _ = _read_header(path)
    file = GgufFile(_parts(path, metadata), metadata)
    if metadata.get("general.type") == "adapter":
        raise GlotgateError(f"{path.name} is an adapter. Merge it with llama-export-lora first.")
    architecture = metadata.get("general.architecture")
    if architecture in NOT_DECODERS or file.of_architecture("attention.causal") is False:
        raise GlotgateError(
            f"{path.name} holds a {architecture} model, which llama.cpp cannot ask to continue "
            "a text. Give the GGUF file of a decoder, or gate the checkpoint."
        )
    return file


def _parts(path: Path, metadata: dict[str, Any]) -> tuple[Path, ...]:
    count = metadata.get("split.count", 0)
    if not isinstance(count, int) or count <= 1:
        return (path,)
    if not PART.search(path.name):
        raise GlotgateError(
            f"{path.name} is one of {count} parts, and has lost the name by which the others are "
            f"found. The first must end in -00001-of-{count:05}.gguf."
        )
    parts: list[Path] = []
    for number in range(1, count + 1):
        parts.append(path.with_name(PART.sub(f"-{number:05}-of-{count:05}", path.name)))
        if not parts[-1].is_file():
            raise GlotgateError(
                f"{parts[-1].name} is missing. Put all {count} parts in one folder."
            )
    if path != parts[0]:
        raise GlotgateError(f"{path.name} is not the first part. Give --model {parts[0].name}.")
    return tuple(parts)


def _read_header(path: Path) -> tuple[dict[str, Any], dict[str, TensorEntry]]:
    """The metadata, and the tensors by name."""
    try:
        with path.open("rb") as stream:
            start = stream.read(32)
            if start.startswith(b"version https://git-lfs"):
                raise GlotgateError(f"{path.name} is only a Git LFS pointer. Run `git lfs pull`.")
            if not start.startswith(b"GGUF"):
                raise GlotgateError(f"{path.name} is not a GGUF file. {FETCH_AGAIN}")
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                return _Header(content).read(path)
    except OSError as error:
        raise GlotgateError(f"{path.name} cannot be read: {error.strerror}.") from error
    except (struct.error, KeyError, TypeError, ValueError) as error:
        raise GlotgateError(f"{path.name} is cut short or corrupt. {FETCH_AGAIN}") from error


class _Header:
    def __init__(self, content: mmap.mmap) -> None:
        self._content, self._at = content, len(b"GGUF")

    def read(self, part: Path) -> tuple[dict[str, Any], dict[str, TensorEntry]]:
        _version, tensors, count = self._unpack("IQQ")
        metadata = {self._string(): self._value(*self._unpack("I")) for _ in range(count)}
        table = {self._string(): self._unpack(f"{self._unpack('I')[0]}QIQ") for _ in range(tensors)}
        alignment = metadata.get("general.alignment") or GGUF_DEFAULT_ALIGNMENT
        data = self._at + -self._at % alignment
        return metadata, {
            name: TensorEntry(part, data + offset, kind, tuple(reversed(shape)))
            for name, (*shape, kind, offset) in table.items()
        }

    def _value(self, kind: int) -> Any:
        if kind == GGUFValueType.STRING:
            return self._string()
        if kind != GGUFValueType.ARRAY:
            return self._unpack(NUMBER_CODES[kind])[0]
        kind, count = self._unpack("IQ")
        if kind == GGUFValueType.STRING:
            return [self._string() for _ in range(count)]
        return self._unpack(f"{count}{NUMBER_CODES[kind]}")

    def _string(self) -> str:
        """Without `_unpack`, since a vocabulary has hundreds of thousands."""
        start = self._at + LENGTH.size
        self._at = start + LENGTH.unpack_from(self._content, self._at)[0]
        if self._at > len(self._content):
            raise ValueError("A string runs past the end of the file.")
        return self._content[start : self._at].decode(errors="replace")

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._content, self._at)
        self._at += struct.calcsize(f"<{layout}")
        return values
