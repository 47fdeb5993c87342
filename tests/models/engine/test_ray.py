"""A real cluster of two nodes, on loopback."""

import ipaddress
import os
import socket

import psutil
import pytest

from glotgate.errors import GlotgateError
from glotgate.models.engine.ray_actors import actor_places
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import (
    PATIENCE,
    choices,
    eventually,
    has_torch,
    is_running,
    running,
    texts,
)
from tests.support.ray_cluster import ENVIRONMENT, ray_cluster


@pytest.fixture
def cluster():
    pytest.importorskip("ray", reason="the ray extra is not installed")
    with ray_cluster() as cluster:
        yield cluster


def actors(*nodes):
    alive = filter(is_running, [process for node in nodes for process in node.processes()])
    return [process for process in alive if process.name().startswith("ray::Replica")]


def refusal_of(spec, ray):
    with running(spec, ray=ray) as run, pytest.raises(GlotgateError) as caught:
        run.engine.wait_until_ready()
    return str(caught.value)


def test_answers_equal_a_local_runs_even_when_a_node_is_killed(
    cluster, tiny_checkpoint, ask_directly, meanwhile, monkeypatch
):
    monkeypatch.chdir(tiny_checkpoint.parent)
    long = texts(600, tokens=2)
    with running(ModelSpec(tiny_checkpoint.name), ray=cluster.address) as run:
        assert run.engine.wait_until_ready().runtime["replicas"] == "127.0.0.1 #1, 127.0.0.1 #2"
        assert run.ask(choices(20)) == ask_directly(choices(20))
        assert not has_torch(run.process)
        assert_on_loopback([run.process, *cluster.head.processes(), *cluster.other.processes()])

        # Each node takes a slice. The stopped one still holds its own when it is killed.
        (doomed,) = actors(cluster.other)
        doomed.suspend()
        answers = meanwhile(run.ask, long)
        eventually(lambda: run.done() == 300)
        cluster.other.kill()
        assert answers.result(PATIENCE) == ask_directly(long)
        (warning,) = run.engine.status().warnings
        assert "was lost" in warning
    eventually(lambda: not actors(cluster.head))


def assert_on_loopback(processes):
    sockets = [each for process in processes for each in process.net_connections()]
    assert any(each.status == psutil.CONN_LISTEN for each in sockets)
    hosts = {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)


def test_an_address_with_no_cluster_is_one_line(monkeypatch):
    pytest.importorskip("ray", reason="the ray extra is not installed")
    waits = (
        "NUM_REDIS_GET_RETRIES",
        "py_gcs_connect_timeout_s",
        "gcs_rpc_server_connect_timeout_s",
    )
    for name, value in (ENVIRONMENT | {f"RAY_{wait}": "1" for wait in waits}).items():
        monkeypatch.setenv(name, value)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert f"Cannot use --ray {address}" in refusal_of(ModelSpec("any"), address)


def test_a_missing_extra_is_one_line(monkeypatch, tmp_path):
    (tmp_path / "ray.py").write_text("raise ModuleNotFoundError('ray')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert refusal_of(ModelSpec("any"), "auto").endswith("with its [ray] extra.")


def test_devices_cannot_be_chosen_for_a_cluster():
    assert "Leave out --devices" in refusal_of(ModelSpec("any", devices=("cuda:1",)), "auto")


def node(name, alive=True, **resources):
    return {"NodeID": name, "NodeManagerAddress": name, "Alive": alive, "Resources": resources}


def test_an_actor_for_each_gpu_or_else_for_each_node():
    def places(nodes, **options):
        return [(place.name, place.cpus, place.gpus) for place in actor_places(nodes, **options)]

    cpus = [node("head"), node("a", CPU=8.0), node("dead", alive=False, CPU=8.0, GPU=1.0)]
    mixed = [*cpus, node("b", CPU=16.0, GPU=2.0), node("c", GPU=1.0)]
    assert places(cpus) == [("a #1", 8, 0)]
    assert places(mixed) == [("b #1", 1, 1), ("b #2", 1, 1), ("c #1", 0, 1)]
    assert places(mixed, use_gpus=False) == [("a #1", 8, 0), ("b #1", 16, 0)]
