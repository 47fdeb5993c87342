"""The engine as its controller sees it: the process that starts it, and ends it."""

import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from glotgate.errors import GlotgateError
from glotgate.models.engine.children import log_tail, spawn, started_by, wait_until_gone
from glotgate.models.engine.messages import EngineAddress, EnginePlan, Status, one_line
from glotgate.models.interface import ModelInfo

OUTPUT_LINES = 60


class EngineProcess:
    """Clients may connect at once, and wait while it loads."""

    def __init__(self, address: EngineAddress, likely: EnginePlan) -> None:
        """It gets ready for the `likely` plan, until `load` settles that."""
        self.address = address
        self._socket = Path(address.socket)
        self._started = time.monotonic()
        self._changed = threading.Condition()
        self._status = Status()
        self._loaded: ModelInfo | GlotgateError | None = None
        self._loaded_at: float | None = None
        self._ending: str | None = None
        self._closed = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._last_output = ""
        # Only the engine keeps the socket open, so a client of a dead one is refused at once.
        with _listen(self._socket) as listener:
            self._child = spawn(
                run_engine,
                (likely, address.key, listener.fileno()),
                shared=(listener.fileno(),),
                stdout=self._log,
                stderr=subprocess.STDOUT,
                # Ctrl-C is for pytest to handle, and one signal to the group ends the replicas.
                start_new_session=True,
            )
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def load(self, plan: EnginePlan) -> None:
        # Whoever waits for a dead engine finds out why.
        with self._changed, suppress(OSError):
            self._started = time.monotonic()
            self._child.connection.send(plan)

    def wait_until_ready(self) -> ModelInfo:
        """The candidate's description, once it and the judge are loaded."""
        with self._changed:
            self._changed.wait_for(lambda: self._loaded or self._ending)
            if isinstance(self._loaded, ModelInfo):
                return self._loaded
            if self._loaded:
                self._loaded.args = (one_line(str(self._loaded)),)
                raise self._loaded
            if self._closed:
                raise GlotgateError("The engine was stopped before the model was loaded.")
            # Indented lines are a traceback's frames.
            said = [line for line in self._last_output.splitlines() if line == line.lstrip()]
            last_line = next((line for line in said[::-1] if "most recent call" not in line), "")
            error = GlotgateError(f"The engine {self._ending} while loading. {last_line}".strip())
            error.add_note(self._last_output)
            raise error

    def status(self) -> Status:
        with self._changed:
            self._read_reports()
            seconds = max(0.0, (self._loaded_at or time.monotonic()) - self._started)
            return replace(self._status, load_seconds=seconds + self._status.load_seconds)

    @property
    def died(self) -> str | None:
        """How it ended, if it ended by itself: one line, and then the last that it printed."""
        with self._changed:
            self._read_reports()
            if self._closed or not self._ending:
                return None
            output = f" Its last output:\n{self._last_output}" if self._last_output else ""
            return f"The engine {self._ending}.{output}"

    def close(self) -> None:
        with self._changed:
            self._read_reports()
            if not self._ending:
                self._closed = True
                self._end()
        self._watcher.join()
        self._socket.unlink(missing_ok=True)

    def _watch(self) -> None:
        with self._child.connection as reports:
            while not self._ending:
                reports.poll(1.0)
                with self._changed:
                    self._read_reports()

    def _read_reports(self) -> None:
        """Callers read too, so that none sees older news than a client has seen."""
        reports = self._child.connection
        try:
            while not self._ending and reports.poll():
                self._note(reports.recv())
        except (EOFError, OSError):
            self._end()

    def _note(self, report: Status | ModelInfo | GlotgateError) -> None:
        if isinstance(report, Status):
            self._status = report
        else:
            self._loaded, self._loaded_at = report, time.monotonic()
            self._changed.notify_all()

    def _end(self) -> None:
        others = started_by(self._child.process.pid)
        # The engine is not yet reaped, so its id cannot have passed to another group.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.process.pid, signal.SIGKILL)
        self._ending = self._child.end()
        # They hold their GPUs' memory until they are gone, and the next model may load at once.
        wait_until_gone(others)
        self._last_output = "\n".join(log_tail(self._log, OUTPUT_LINES))
        if self._status.confidential:
            self._last_output = "[withheld, since the engine was given confidential text]"
        self._log.close()
        self._status = replace(self._status, progress=[])
        self._loaded_at = self._loaded_at or time.monotonic()
        self._changed.notify_all()


def waiting_engine(
    likely: EnginePlan, stack: ExitStack, address: EngineAddress | None = None
) -> EngineProcess:
    """One that has yet to be told to load, and that ends with `stack`."""
    if address is None:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="glotgate-"))
        address = EngineAddress.within(Path(folder))
    process = EngineProcess(address, likely)
    stack.callback(process.close)
    return process


def run_engine() -> None:
    # Only in the engine's own process, which starts the sooner for it.
    from glotgate.models.engine.service import serve

    serve()


def _listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(str(path))
        path.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        listener.close()
        raise GlotgateError(
            f"Cannot make the engine's socket {path}: {error}. Set TMPDIR to a local folder."
        ) from error
    return listener
