"""Finding llama-server, and the command line that makes it compute as a local run does."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from glotgate.errors import GlotgateError

INSTALL = (
    "Install a recent llama.cpp, for instance with `conda install -c conda-forge llama.cpp` or "
    "`brew install llama.cpp`, and put its llama-server on PATH."
)
ARGUMENTS = (
    # Half precision in the attention cache, and flash attention, move log-probabilities more than
    # all else does.
    *("--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"),
    # A model with a sliding window can otherwise not reuse the shots that it has seen.
    "--swa-full",
    # Each slot keeps its own prompt, so no second cache is needed.
    *("--cache-ram", "0"),
    # Templates are applied by glotgate, and one that llama.cpp cannot parse would stop it.
    *("--no-jinja", "--chat-template", "chatml"),
    *("--no-context-shift", "--no-warmup", "--no-webui", "--no-slots", "--offline"),
    # Errors alone, since other messages hold prompts.
    *("--verbosity", "1"),
)
DEVICE_LINE = re.compile(r"^ +(\w+): (.*?) \(\d+ MiB", re.MULTILINE)
LISTING_SECONDS = 120


@dataclass(frozen=True)
class LlamaProgram:
    command: tuple[str, ...]
    # What it computes on, in words.
    device: str


def environment() -> dict[str, str]:
    """Without llama.cpp's own settings, any of which could change the model that is gated."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}


def find_program(devices: tuple[str, ...]) -> LlamaProgram:
    path = shutil.which("llama-server")
    if path is None:
        raise GlotgateError(f"A GGUF file is run by llama-server, which was not found. {INSTALL}")
    available = _list_devices(path)
    chosen = _chosen(devices, available) if devices else list(available)
    command = [path, *ARGUMENTS]
    if devices:
        command += ["--device", ",".join(chosen) or "none"]
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal():
        command += ["--threads", threads]
    return LlamaProgram(tuple(command), ", ".join(available[each] for each in chosen) or "cpu")


def _list_devices(path: str) -> dict[str, str]:
    """Also tries the arguments, since packaged builds do not all know their own version."""
    try:
        result = subprocess.run(
            [path, *ARGUMENTS, "--list-devices"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=environment(),
            timeout=LISTING_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GlotgateError(f"llama-server cannot be run ({error}). {INSTALL}") from error
    if result.returncode:
        lines = result.stderr.splitlines()
        said = next((line for line in lines if "error" in line), "no message")[:300]
        raise GlotgateError(f"llama-server is too old, or broken ({said}). {INSTALL}")
    found = DEVICE_LINE.findall(result.stdout)
    return {name: description for name, description in found if name != "BLAS"}


def _chosen(devices: tuple[str, ...], available: dict[str, str]) -> list[str]:
    if devices == ("cpu",):
        return []
    matches = [re.fullmatch(r"cuda(?::(\d+))?", device) for device in devices]
    names = [f"CUDA{match[1] or 0}" for match in matches if match]
    if len(set(names)) < len(devices):
        raise GlotgateError(
            "A GGUF file runs in one server, so --devices is either cpu, or CUDA devices to "
            "spread it over, each named once. Leave it out to let llama.cpp choose."
        )
    if missing := [name for name in names if name not in available]:
        raise GlotgateError(
            f"This llama-server has no device {missing[0]}, only {', '.join([*available, 'cpu'])}. "
            "Change --devices, or install a build of llama.cpp for CUDA."
        )
    return names
