"""Real processes and real kills, without the cost of starting Python again."""

import os
import signal
import sys
from itertools import count
from multiprocessing import get_context

_CHANGES = ("os.rename", "os.remove", "os.rmdir")
# Not the plugin, whose assertions pytest must rewrite as it imports it.
_PRELOADED = ["pytest", "httpx", "glotgate.pipeline.run", "glotgate.report.alerts", __name__]


def exit_codes(*jobs):
    """Each job runs in a process of its own, and all start together."""
    context = get_context("fork")
    barrier = context.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        job()

    processes = [context.Process(target=run, args=(job,)) for job in jobs]
    for process in processes:
        process.start()
    try:
        for process in processes:
            process.join(120)
        return [process.exitcode for process in processes]
    finally:
        for process in processes:
            process.kill()


def start_pytest(arguments, folder, log):
    """As `python -m pytest` in a session of its own, with all its output in the file `log`.

    It is forked from a process that has imported the slow libraries, and no test and no torch.
    """
    context = get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    process = context.Process(target=_pytest, args=(arguments, folder, log, dict(os.environ)))
    process.start()
    return process


def _pytest(arguments, folder, log, environment):
    import pytest

    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    # On any machine, a local model leaves room for two workers.
    os.cpu_count = lambda: 3
    sys.path.insert(0, str(folder))
    sys.argv = ["pytest", *arguments]
    sys.exit(int(pytest.main()))


def kill_at_change(moment, folder):
    """This process is killed as it is about to make its nth change to a file in the folder."""
    changes = count()

    def audit(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in _CHANGES) and str(arguments[0]).startswith(str(folder)):
            does_nothing = event == "os.remove" and not os.path.lexists(arguments[0])
            if not does_nothing and next(changes) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)
