import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import psutil

from glotgate.models.engine.client import connect
from glotgate.models.engine.messages import EngineAddress, EnginePlan
from glotgate.models.engine.process import EngineProcess, waiting_engine
from glotgate.models.interface import (
    ChoiceRequest,
    Decoding,
    Prompt,
    TextRequest,
    TokenCountRequest,
)

# No test waits this long unless it is failing.
PATIENCE = 120


@dataclass
class Running:
    engine: EngineProcess
    address: EngineAddress
    process: psutil.Process

    def ask(self, requests, label="cell"):
        with connect(self.address, label) as models:
            return models.candidate.ask(requests)

    def done(self):
        return sum(progress.done for progress in self.engine.status().progress)


@contextmanager
def running(candidate, **settings):
    before, plan = set(psutil.Process().children()), EnginePlan(candidate, **settings)
    with ExitStack() as stack:
        engine = waiting_engine(plan, stack)
        engine.load(plan)
        (process,) = set(psutil.Process().children()) - before
        yield Running(engine, engine.address, process)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def has_torch(process):
    return any("libtorch" in region.path for region in process.memory_maps())


def counts(number):
    return [TokenCountRequest("x" * at) for at in range(number)]


def texts(number, topic="Text", tokens=4):
    return [TextRequest(Prompt(f"{topic} {at}:"), Decoding(tokens)) for at in range(number)]


def choices(number, topic="Question"):
    return [ChoiceRequest(Prompt(f"{topic} {at}?"), ("iyeh", "lla")) for at in range(number)]
