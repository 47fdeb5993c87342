"""Subprocesses that cannot outlive their parent: the engine, and its replicas."""

import faulthandler
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any, NamedTuple

import psutil

LOG_BYTES = 64_000
# A process that is stuck in a driver may never end.
EXIT_SECONDS = 60
# On Linux, huge pages make a CPU's forward pass about a fifth faster, since each new tensor takes
# fewer page faults.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# After each operation, OpenMP's threads spin until all have finished: in GNU's runtime 300,000
# times, and in LLVM's and Intel's for 200 ms. On a busy machine they spin on the very core that
# the late thread needs. Sleeping sooner costs an idle machine up to a tenth of its speed, so the
# shortest spin is kept for one that is overloaded.
SPINS, SPINS_WHEN_OVERLOADED = 30_000, 5_000


class Child(NamedTuple):
    process: "subprocess.Popen[bytes]"
    connection: Connection

    def end(self) -> str:
        """Stop it if it still runs, and say how it ended."""
        with self.process:
            self.process.kill()
        return how_it_ended(self.process.returncode)


def spawn(
    main: Callable[[], None], orders: object, *, shared: tuple[int, ...] = (), **options: Any
) -> Child:
    """Run `main`, which gets `orders` from `join_parent` and inherits the `shared` files."""
    code = f"from {main.__module__} import {main.__name__} as main; main()"
    options["env"] = _tuned(options.get("env", os.environ))
    ours, theirs = Pipe()
    with theirs:
        # -P keeps the user's folder off the path, where a tokenizers.py would hide the real one.
        command = [sys.executable, "-P", "-u", "-c", code, str(theirs.fileno())]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=(theirs.fileno(), *shared), **options
        )
    with suppress(OSError):  # Whoever next reads from a dead child finds out why.
        ours.send(orders)
    return Child(process, ours)


def _tuned(environment: Mapping[str, str]) -> dict[str, str]:
    """With settings that native libraries read only as they start. The user's own come first."""
    overloaded = os.getloadavg()[0] > 1.5 * (os.cpu_count() or 1)
    count = SPINS_WHEN_OVERLOADED if overloaded else SPINS
    spins = {"GOMP_SPINCOUNT": str(count), "KMP_BLOCKTIME": "0" if overloaded else "1"}
    # A spin count would override the policy.
    return {**HUGE_PAGES, **({} if "OMP_WAIT_POLICY" in environment else spins), **environment}


def started_by(leader: int) -> set[psutil.Process]:
    """Its descendants, and its group, in which those that it has orphaned are still found."""
    found = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if os.getpgid(pid) == leader:
                found.add(psutil.Process(pid))
    with suppress(psutil.Error):
        found.update(psutil.Process(leader).children(recursive=True))
    return found


def wait_until_gone(processes: Iterable[psutil.Process]) -> None:
    deadline = time.monotonic() + EXIT_SECONDS
    for process in processes:
        with suppress(psutil.Error):
            # An orphan may never be reaped. It has let go of all once its last thread has ended.
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.01)


def how_it_ended(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if -status == signal.SIGKILL:
        return "was killed by SIGKILL, as happens when memory runs out"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


def log_tail(log: IO[bytes], count: int) -> list[str]:
    """The last lines of a file that a child writes to."""
    start = max(0, os.fstat(log.fileno()).st_size - LOG_BYTES)
    lines = os.pread(log.fileno(), LOG_BYTES, start).decode(errors="replace").splitlines()
    # After a crash's traceback, Python lists hundreds of module names.
    return [each for each in lines if each.strip() and "Extension modules" not in each][-count:]


def join_parent() -> tuple[Connection, Any]:
    """In a child: exit as soon as standard input closes, and give the connection and orders."""
    faulthandler.enable()
    threading.excepthook = lambda failure: _crash(failure.exc_value)
    sys.excepthook = lambda kind, error, trace: _crash(error)
    lifeline = os.dup(0)
    # A library that prompts for input must fail, not wait for ever.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    in_background(_exit_when_closed, lifeline)
    descriptor = int(sys.argv[1])
    os.set_inheritable(descriptor, False)
    parent = Connection(descriptor)
    return parent, parent.recv()


def in_background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _exit_when_closed(lifeline: int) -> None:
    while os.read(lifeline, 1):
        pass
    if os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _crash(error: BaseException | None) -> None:
    """Exit, since other threads would wait for ever on the one that failed."""
    with suppress(OSError):
        traceback.print_exception(error)
    os._exit(1)
