"""The process that holds llama.cpp, which aborts on errors and brings its own OpenMP runtime."""

from glotgate.errors import GlotgateError
from glotgate.models.engine.children import join_parent
from glotgate.models.gguf.library import Library


def run_llama() -> None:
    parent, path = join_parent()
    try:
        library = Library(path)
    except GlotgateError as error:
        parent.recv()
        parent.send(error)
        return
    # Only now, or numpy would have loaded the system's C++ runtime, which may be too old for it.
    from glotgate.models.engine.replicas import ReplicaServer
    from glotgate.models.gguf.replica import GgufReplica

    server = ReplicaServer(GgufReplica(library))
    while True:
        parent.send(server.handle(parent.recv()))
