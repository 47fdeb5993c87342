"""Making records of logged tasks, on several cores where there are many."""

import gc
import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from glotgate.data.task_names import TaskLanguages
from glotgate.errors import GlotgateError, withheld
from glotgate.golden.logs.logged import LoggedRun, record_of_task, understanding
from glotgate.golden.record import CellRecord
from glotgate.importing import collector_paused
from glotgate.models.engine.children import join_parent, spawn

# A process takes about a second to start, and 100 MB.
TASKS_PER_PROCESS, _MOST_PROCESSES = 12, 3


class Job(NamedTuple):
    name: str
    run: LoggedRun
    languages: TaskLanguages
    confidential: bool


class Read(NamedTuple):
    record: CellRecord | None
    # Why there is none, or why it is not whole.
    lack: str | None


def read_tasks(jobs: Sequence[Job]) -> dict[str, Read]:
    """By name."""
    count = max(1, min(len(jobs) // TASKS_PER_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES))
    with collector_paused(), ExitStack() as stack:
        children = []
        for at in range(1, count):
            children.append(child := spawn(read_for_parent, jobs[at::count]))
            stack.callback(child.end)
            stack.enter_context(child.connection)
        found = _read_all(jobs[::count])
        for child in children:
            try:
                found |= child.connection.recv()
            except (EOFError, OSError):
                raise GlotgateError(f"A process that was reading logs {child.end()}.") from None
    return found


def read_for_parent() -> None:
    parent, jobs = join_parent()
    with collector_paused():
        parent.send(_read_all(jobs))


def _read_all(jobs: Sequence[Job]) -> dict[str, Read]:
    """The collector searches each task's objects once, and not all the records again and again."""
    found = {}
    for job in jobs:
        found[job.name] = _read(*job)
        gc.collect(1)
    return found


def _read(name: str, run: LoggedRun, languages: TaskLanguages, confidential: bool) -> Read:
    try:
        with understanding(run.path):
            task = run.tasks[name]()
            record = record_of_task(run.tool, name, task, languages, confidential=confidential)
            return Read(record, task.lack)
    except GlotgateError as error:
        return Read(None, str(withheld(error) if confidential else error))
