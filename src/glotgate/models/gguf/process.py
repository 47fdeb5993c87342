"""The process that holds llama.cpp, which aborts on errors and brings its own OpenMP runtime."""

import subprocess
import tempfile

from glotgate.errors import GlotgateError
from glotgate.hashing import file_digests
from glotgate.importing import import_for_good
from glotgate.models.engine.children import join_parent, spawn
from glotgate.models.gguf.library import Library
from glotgate.models.gguf.program import environment, find_installation


class LlamaProcess:
    """It holds no model yet, so it can start before the run is sure to need one."""

    def __init__(self) -> None:
        installation = find_installation()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.child = spawn(
            run_llama,
            installation.library,
            # The library looks for its back ends in the working folder.
            cwd=installation.programs,
            env=environment() | {"GGML_NO_BACKTRACE": "1"},
            stdout=self.log,
            stderr=subprocess.STDOUT,
        )
        self.kernels = file_digests(installation.kernels())

    def close(self) -> None:
        self.child.end()
        self.child.connection.close()
        self.log.close()


def run_llama() -> None:
    parent, path = join_parent()
    try:
        library = Library(path)
    except GlotgateError as error:
        parent.recv()
        parent.send(error)
        return
    # Only now, or numpy would have loaded the system's C++ runtime, which may be too old for it.
    import_for_good("glotgate.models.gguf.replica")
    import_for_good("transformers.utils.chat_template_utils")
    from glotgate.models.engine.replicas import ReplicaServer
    from glotgate.models.gguf.replica import GgufReplica

    server = ReplicaServer(GgufReplica(library))
    while True:
        parent.send(server.handle(parent.recv()))
