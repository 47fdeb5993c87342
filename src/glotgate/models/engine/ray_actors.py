"""Replicas as Ray actors: one for each GPU of the cluster, or without any, for each node."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from glotgate.errors import GlotgateError, quoted
from glotgate.models.engine.messages import one_line
from glotgate.models.engine.replicas import LocalReplica, Order, RemoteReplica, ReplicaServer

# How long actors may wait for GPUs or CPUs that other jobs hold.
PLACING_SECONDS = 120


@dataclass(frozen=True)
class ActorPlace:
    """Where one actor goes, and what it reserves there."""

    name: str
    node_id: str
    cpus: int
    gpus: int


def actor_places(nodes: Sequence[Mapping[str, Any]], *, use_gpus: bool = True) -> list[ActorPlace]:
    """`nodes` is as `ray.nodes()` gives it. Ray gives an actor a thread for each of its CPUs."""
    alive = [node for node in nodes if node["Alive"]]
    use_gpus = use_gpus and any(node["Resources"].get("GPU", 0) >= 1 for node in alive)
    found = []
    taken: Counter[str] = Counter()
    for node in alive:
        host = node["NodeManagerAddress"]
        cpus, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        for _ in range(gpus if use_gpus else min(cpus, 1)):
            taken[host] += 1
            share = min(1, cpus // gpus) if use_gpus else cpus
            found.append(ActorPlace(f"{host} #{taken[host]}", node["NodeID"], share, int(use_gpus)))
    return found


def start_actors(
    address: str, devices: tuple[str, ...], warn: Callable[[str], None]
) -> list[RemoteReplica]:
    if devices not in ((), ("cpu",)):
        raise GlotgateError(
            "With --ray the cluster's nodes decide the devices. Leave out --devices, "
            "or pass --devices cpu to keep off the GPUs."
        )
    ray = _join(address)
    actors = {
        place: _start(ray, place) for place in actor_places(ray.nodes(), use_gpus=not devices)
    }
    if not actors:
        raise GlotgateError(f"The Ray cluster at {address} has no node with a CPU or GPU to use.")
    starts = {place: actor.__ray_ready__.remote() for place, actor in actors.items()}
    started, _ = ray.wait(list(starts.values()), num_returns=len(starts), timeout=PLACING_SECONDS)
    if not started:
        raise GlotgateError(f"Other jobs hold the Ray cluster at {address}. Try again later.")
    for place in [place for place, start in starts.items() if start not in started]:
        ray.kill(actors.pop(place))
        warn(f"No replica runs on {place.name}, which other jobs hold.")
    return [
        RemoteReplica(place.name, partial(_send, ray, actor)) for place, actor in actors.items()
    ]


def _join(address: str) -> Any:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # By default Ray tries a wrong address for many minutes.
    os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")
    os.environ.setdefault("RAY_py_gcs_connect_timeout_s", "5")
    try:
        import ray
    except ImportError:
        raise GlotgateError("--ray needs Ray: install glotgate with its [ray] extra.") from None
    advice = "Start one with `ray start`, and run pytest on one of its nodes."
    # Ray would take this as an order to start a cluster of its own.
    if address == "local":
        raise GlotgateError(f"--ray needs the address of a running cluster. {advice}")
    try:
        ray.init(address)
    except (ConnectionError, RuntimeError, ValueError) as error:
        reason = one_line(str(error)).rstrip(".")
        raise GlotgateError(f"Cannot use --ray {address}: {reason}. {advice}") from error
    return ray


def _start(ray: Any, place: ActorPlace) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    on_node = NodeAffinitySchedulingStrategy(place.node_id, soft=False)
    actor = ray.remote(num_cpus=place.cpus, num_gpus=place.gpus, scheduling_strategy=on_node)(
        ReplicaServer
    )
    # Ray hides every other GPU from the actor.
    return actor.remote(LocalReplica(("cuda:0",) if place.gpus else ("cpu",)))


def _send(ray: Any, actor: Any, order: Order) -> object:
    try:
        return ray.get(actor.handle.remote(order))
    except ray.exceptions.RayError as error:
        ray.kill(actor)
        raise ConnectionError(f"was lost: {quoted(one_line(str(error)), 600)}") from None
