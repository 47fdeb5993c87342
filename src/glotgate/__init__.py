"""A pytest suite that gates releases of language models for under-served languages."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from glotgate.errors import GlotgateError

if TYPE_CHECKING:
    from glotgate.pipeline.api import Evaluation, evaluate, gate
    from glotgate.pipeline.decision import Decision
    from glotgate.suites.own_python import benchmark, metric
    from glotgate.training.callback import GateCallback

__all__ = [
    "Decision",
    "Evaluation",
    "GateCallback",
    "GlotgateError",
    "benchmark",
    "evaluate",
    "gate",
    "metric",
]
_HOMES = {
    "Decision": "glotgate.pipeline.decision",
    **dict.fromkeys(("Evaluation", "evaluate", "gate"), "glotgate.pipeline.api"),
    **dict.fromkeys(("benchmark", "metric"), "glotgate.suites.own_python"),
    "GateCallback": "glotgate.training.callback",
}


def __getattr__(name: str) -> Any:
    # Every command and worker imports this package, and most need none of these.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'glotgate' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
