"""Real engine processes with tiny checkpoints. Each costs an import of torch, so they are few."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest

from glotgate.errors import GlotgateError
from glotgate.models.engine.client import connect
from glotgate.models.engine.replicas import own_devices, start_replicas, thread_budget
from glotgate.models.engine.slices import ReplicaLostError
from glotgate.models.interface import SimilarityRequest
from glotgate.models.spec import ModelSpec
from tests.models.engine import lingering
from tests.models.engine.helpers import (
    PATIENCE,
    choices,
    eventually,
    has_torch,
    is_running,
    running,
    texts,
)


def on_cpu(folder, replicas=1):
    return ModelSpec(str(folder), devices=("cpu",) * replicas)


def test_one_replica_serves_all_and_its_answers_are_kept_by_content(
    tiny_checkpoint, other_checkpoint, ask_directly, tmp_path, meanwhile
):
    folder = shutil.copytree(tiny_checkpoint, tmp_path / "model")
    cells = [choices(5 + at, f"Cell {at}") for at in range(7)] + [texts(9)]
    with running(on_cpu(folder)) as run:
        at_once = [meanwhile(run.ask, cell) for cell in cells]
        first = [answers.result() for answers in at_once]
        assert first == [ask_directly(cell) for cell in cells]
        with connect(run.address, "cell") as models:
            (same,) = models.encoder(str(folder)).ask([SimilarityRequest("salam", "salam", 1)])
            assert same.f1 == pytest.approx(1)
            with pytest.raises(GlotgateError, match="nowhere"):
                models.encoder(str(tmp_path / "nowhere"))
            assert models.candidate.ask(cells[0]) == first[0]
            assert models.judge is None
        assert has_torch(run.process)
        assert not run.process.children()

    with running(on_cpu(folder)) as run:
        assert run.ask(cells[0]) == [replace(each, cached=True) for each in first[0]]
        assert not has_torch(run.process)

    # New weights over the old are a miss, and the old weights in another folder a hit.
    shutil.copytree(other_checkpoint, folder, dirs_exist_ok=True)
    with (
        running(on_cpu(folder), judge=on_cpu(tiny_checkpoint)) as run,
        connect(run.address, "cell") as models,
    ):
        new = models.candidate.ask(cells[0])
        assert not any(answer.cached for answer in new)
        assert new != first[0]
        assert models.judge.ask(cells[0]) == [replace(each, cached=True) for each in first[0]]


def test_replicas_give_the_same_answers_survive_a_death_and_leave_with_the_engine(
    tiny_checkpoint, ask_directly, meanwhile, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    long = texts(600, tokens=2)
    with running(on_cpu(tiny_checkpoint, replicas=2), cache=False) as run:
        assert run.engine.wait_until_ready().runtime["replicas"] == "cpu #1, cpu #2"
        doomed, survivor = run.process.children()
        assert doomed.environ()["OMP_NUM_THREADS"] == "1"
        # Each takes a slice. The stopped one still holds its own when it is killed.
        doomed.suspend()
        answers = meanwhile(run.ask, long)
        eventually(lambda: run.done() == 300)
        doomed.kill()
        assert answers.result(PATIENCE) == ask_directly(long)
        (warning,) = run.engine.status().warnings
        assert "SIGKILL" in warning

        stranded = meanwhile(run.ask, texts(600, tokens=4000))
        eventually(lambda: run.engine.status().progress)
        run.process.kill()
        eventually(lambda: not is_running(survivor))
        assert "engine has stopped" in str(stranded.exception(PATIENCE))


def test_closing_waits_for_all_that_the_engine_started(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    monkeypatch.setattr("glotgate.models.engine.process.run_engine", lingering.run_engine)
    with running(ModelSpec("any")) as run:
        (child,) = eventually(run.process.children)
    assert not is_running(child)


CONTROLLER = """
import sys
from glotgate.models.engine.client import connect
from glotgate.models.engine.messages import EngineAddress, EnginePlan
from glotgate.models.engine.process import EngineProcess
from glotgate.models.interface import Decoding, Prompt, TextRequest
from glotgate.models.spec import ModelSpec

folder, model, *devices = sys.argv[1:]
address = EngineAddress.within(folder)
plan = EnginePlan(ModelSpec(model, devices=tuple(devices)))
EngineProcess(address, plan).load(plan)
with connect(address, "cell") as models:
    print("asking", flush=True)
    models.candidate.ask([TextRequest(Prompt("x" * at), Decoding(4000)) for at in range(1, 2000)])
"""


@pytest.fixture
def start_controller(tiny_checkpoint):
    with ExitStack() as stack:

        def start(*devices):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            command = [sys.executable, "-c", CONTROLLER, folder, tiny_checkpoint, *devices]
            controller = stack.enter_context(psutil.Popen(command, stdout=subprocess.PIPE))
            stack.callback(lambda: controller.poll() is None and controller.kill())
            return controller

        yield start


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_engine_leaves_with_its_controller_in_the_middle_of_a_load(start_controller, ending):
    controller = start_controller("cpu")
    (engine,) = eventually(controller.children)
    eventually(lambda: has_torch(engine))
    controller.send_signal(ending)
    eventually(lambda: not is_running(engine))
    assert controller.stdout.read() == b""


def test_each_replica_sees_its_own_gpu_and_its_share_of_threads(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    monkeypatch.setenv("OMP_NUM_THREADS", "9")
    before = set(psutil.Process().children())
    replicas = start_replicas([("cuda:0",), ("cuda:1",)])
    children = set(psutil.Process().children()) - before
    seen = [eventually(child.environ) for child in children]
    for child in children:
        child.kill()
    assert sorted(each["CUDA_VISIBLE_DEVICES"] for each in seen) == ["2", "3"]
    assert {each[f"{name}_NUM_THREADS"] for each in seen for name in ("OMP", "MKL")} == {"4"}
    for replica in replicas:
        with pytest.raises(ReplicaLostError, match="SIGKILL"):
            replica.open(ModelSpec("any"))


@pytest.mark.parametrize(
    ("devices", "listed", "expected"),
    [
        (("cuda:3",), None, ("3", ("cuda:0",))),
        (("cuda:1",), "2, 3", ("3", ("cuda:0",))),
        (("cuda:2", "cuda:3"), "7,6,5,4", ("5,4", ("cuda:0", "cuda:1"))),
        (("cuda:1",), "GPU-aa,GPU-bb", ("GPU-bb", ("cuda:0",))),
        (("cpu",), "2,3", ("", ("cpu",))),
    ],
)
def test_devices_are_renumbered_inside_a_replica(devices, listed, expected):
    assert own_devices(devices, {"CUDA_VISIBLE_DEVICES": listed} if listed else {}) == expected


def test_threads_keep_to_the_cores_that_this_process_may_use(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0}, raising=False)
    assert thread_budget({}) == 1
