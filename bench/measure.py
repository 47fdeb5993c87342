"""Timing a command, with the peak memory of all its processes."""

import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Measured:
    seconds: float
    # The sum of resident sets, which counts shared libraries once for each process.
    peak_gb: float
    status: int
    output: str


def measure(command: Sequence[object]) -> Measured:
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        log.seek(0)
        return Measured(time.perf_counter() - started, peak / 1e9, process.returncode, log.read())
