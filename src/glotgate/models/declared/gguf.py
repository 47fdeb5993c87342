"""What a GGUF file declares. llama.cpp's tokenizers are its own, so llama-tokenize is asked."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from gguf.constants import TokenType

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.declared import probes
from glotgate.models.declared.declaration import Declaration, EndTokens
from glotgate.models.declared.settings import gguf_config, gguf_decoding
from glotgate.models.gguf.file import GgufFile, read_gguf
from glotgate.models.gguf.program import environment
from glotgate.models.spec import ModelSpec

SECONDS = 120
SAMPLES, SAMPLE_BYTES = 1024, 256
_TOKEN = re.compile(rb" *(\d+) -> '(.*?)'\n(?= *\d+ -> '|\Z)", re.DOTALL)
_END_TOKEN = re.compile(rb"EOG token += (\d+) '")

Pieces = list[tuple[int, bytes]]


def read_gguf_file(spec: ModelSpec, languages: Collection[str]) -> Declaration:
    file = read_gguf(spec.name, spec.revision)
    metadata = file.metadata

    def named(kind: str) -> str:
        return "".join(file.named_token(kind).values())

    chats = probes.rendered_chats(file.template)
    ends = EndTokens(
        declared=tuple(dict.fromkeys(filter(None, map(named, ("eos", "eot", "eom"))))),
        eos_token=named("eos") or None,
        by_name=None,
    )
    declared = Declaration(
        format="gguf",
        vocabulary=fingerprint(file.tokens_of_type(TokenType.NORMAL)),
        added_after=named("eos") if metadata.get("tokenizer.ggml.add_eos_token") else "",
        chats=chats,
        end_tokens=ends,
        decoding=gguf_decoding(metadata),
        config=gguf_config(metadata, tuple(file.tensors)),
        tensors=_sampled(file),
    )
    if not (program := _program()):
        return declared
    added, log = _run(program, file, "")
    texts = metadata.get("tokenizer.ggml.tokens", [])
    by_name = tuple(texts[at] for at in sorted(map(int, _END_TOKEN.findall(log))))
    probed = probes.texts_for(languages, chats)
    observed = {
        "tokenizer": probes.tokenising(probed, _round_trips(program, file, probed)),
        "added_before": texts[added[0][0]] if added else "",
        "end_tokens": ends.model_copy(update={"by_name": by_name or None}),
    }
    return declared.model_copy(update=observed)


def _sampled(file: GgufFile) -> str:
    """Counted from each part's end, since metadata comes first and may change in size."""
    digest = hashlib.sha256()
    for part in file.parts:
        size = part.stat().st_size
        span = 2 ** ((size * 3 // 4).bit_length() - 1)
        with part.open("rb") as stream:
            for back in range(span, 0, -max(SAMPLE_BYTES, span // SAMPLES)):
                digest.update(os.pread(stream.fileno(), SAMPLE_BYTES, size - back))
    return digest.hexdigest()[:16]


def _program() -> str | None:
    """The one that was built with llama-server."""
    server = shutil.which("llama-server")
    folders = [str(Path(server).resolve().parent)] if server else []
    return shutil.which("llama-tokenize", path=os.pathsep.join([*folders, *os.get_exec_path()]))


def _round_trips(program: str, file: GgufFile, texts: Sequence[str]) -> Iterator[probes.RoundTrip]:
    """A control token parts two texts as their ends would, so one run serves them all."""
    controls = file.tokens_of_type(TokenType.CONTROL).items()
    unused = ((at, name) for at, name in controls if not any(name in text for text in texts))
    parts: list[Pieces] = []
    if parting := next(unused, None):
        pieces, _ = _run(program, file, parting[1].join(texts), "--no-bos")
        runs = groupby(pieces, lambda piece: piece[0] == parting[0])
        parts = [list(run) for is_parting, run in runs if not is_parting]
    if len(parts) != len(texts):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            parts = list(pool.map(lambda text: _run(program, file, text, "--no-bos")[0], texts))
    for part in parts:
        yield [at for at, _ in part], b"".join(piece for _, piece in part).decode(errors="replace")


def _run(program: str, file: GgufFile, text: str, *options: str) -> tuple[Pieces, bytes]:
    """The text's tokens, and llama.cpp's log. It reads the vocabulary and no weights."""
    command = [program, "--model", str(file.parts[0]), "--stdin", "--no-escape", *options]
    try:
        result = subprocess.run(
            command, input=text.encode(), capture_output=True, env=environment(), timeout=SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GlotgateError(f"llama-tokenize cannot be run ({type(error).__name__}).") from error
    if result.returncode:
        log = result.stderr.decode(errors="replace").replace(f"{file.parts[0].parent}{os.sep}", "")
        said = next((line for line in log.splitlines() if "error" in line.lower()), "no message")
        raise GlotgateError(
            f"llama.cpp cannot read {file.name} ({said[:300]}). The file may be cut short or "
            "corrupt, or newer than this llama.cpp."
        )
    return [(int(at), piece) for at, piece in _TOKEN.findall(result.stdout)], result.stderr
