"""Finding the user's llama.cpp: its programs, and the library that they were built with."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from glotgate.errors import GlotgateError

INSTALL = (
    "Install a recent llama.cpp, for instance with `conda install -c conda-forge llama.cpp` or "
    "`brew install llama.cpp`, and put its llama-server on PATH."
)
# From the programs' folder: in a release or a build tree, in a prefix, and in Debian's layout.
LIBRARY_FOLDERS = ("", "../lib/", "../lib64/", "../lib/*/", "../lib/*/llama/")
LIBRARY_NAMES = ("libllama.so*", "libllama.dylib")
KERNEL_FOLDERS = (*LIBRARY_FOLDERS, "../lib/*/ggml/*/")
# The loader may take ggml from these, wherever llama.cpp is.
SYSTEM_PROGRAMS = (Path("/usr/bin"), Path("/usr/local/bin"))
LOADER_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class Installation(NamedTuple):
    programs: Path
    library: Path
    # Where PATH has them. Homebrew links ggml into that prefix from a package of its own.
    linked_programs: Path

    def kernels(self) -> list[Path]:
        """ggml's libraries, which do the arithmetic and can be replaced without libllama."""
        found = [
            file
            for programs in {self.programs, self.linked_programs, *SYSTEM_PROGRAMS}
            for folder in KERNEL_FOLDERS
            for file in programs.glob(f"{folder}libggml*")
        ]
        for name in LOADER_PATHS:
            for folder in filter(None, os.environ.get(name, "").split(os.pathsep)):
                found += Path(folder).glob("libggml*")
        if back_end := os.environ.get("GGML_BACKEND_PATH"):
            found.append(Path(back_end))
        return sorted({file.resolve() for file in found if file.is_file()})


def environment() -> dict[str, str]:
    """Without llama.cpp's own settings, any of which could change the model that is gated."""
    return {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}


def find_installation() -> Installation:
    server = shutil.which("llama-server")
    if server is None:
        raise GlotgateError(f"A GGUF file is run by llama.cpp, which was not found. {INSTALL}")
    programs = Path(server).resolve().parent
    for folder in LIBRARY_FOLDERS:
        for name in LIBRARY_NAMES:
            if library := min(programs.glob(folder + name), default=None):
                return Installation(programs, library.resolve(), Path(server).parent)
    raise GlotgateError(
        f"The llama.cpp in {programs} has no shared library, libllama, as when it is built with "
        f"BUILD_SHARED_LIBS=OFF. {INSTALL} Or start its server yourself, and give --endpoint."
    )
