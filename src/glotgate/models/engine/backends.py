"""Which library runs a checkpoint. Each is imported only when a model needs it."""

from glotgate.importing import collector_paused
from glotgate.models.interface import DeviceBackend
from glotgate.models.spec import ModelSpec


def open_on_devices(spec: ModelSpec) -> DeviceBackend:
    """One replica, on `spec.devices`."""
    if spec.backend == "vllm":
        from glotgate.models.vllm.backend import open_vllm

        return open_vllm(spec)

    with collector_paused():
        from glotgate.models.local.backend import open_local

    return open_local(spec)


def placements(spec: ModelSpec) -> list[tuple[str, ...]]:
    """The devices of each replica."""
    if spec.backend == "vllm":
        from glotgate.models.vllm import placing

        return placing.placements(spec)

    from glotgate.models.local import devices

    return devices.placements(spec)
