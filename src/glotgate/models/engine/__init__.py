"""One process that holds the models for every worker.

The controller starts it with `waiting_engine`, and workers reach it with `connect`. A model that
the caller holds in memory is asked through `in_process` instead.
"""

from glotgate.models.engine.borrowed import in_process
from glotgate.models.engine.client import connect
from glotgate.models.engine.messages import EngineAddress, EnginePlan, Status
from glotgate.models.engine.process import EngineProcess, waiting_engine

__all__ = [
    "EngineAddress",
    "EnginePlan",
    "EngineProcess",
    "Status",
    "connect",
    "in_process",
    "waiting_engine",
]
