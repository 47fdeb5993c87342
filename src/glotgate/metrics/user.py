"""A metric that a user wrote in Python: the mean of a value for each item."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from urllib.parse import quote

import numpy as np

from glotgate.errors import GlotgateError, blaming_user_code
from glotgate.metrics.base import Counter, Counts, Normalization

# In the signature of a metric that is given the golden's reply.
SEES_GOLDEN = "|sees:golden"


@dataclass(frozen=True)
class UserMetric:
    name: str
    function: Callable[..., float]
    version: int | str
    higher_is_better: bool

    def __call__(self, output: str, references: Sequence[str], **context: object) -> float:
        return self.function(output, references, **context)

    @cached_property
    def context(self) -> set[str]:
        """What else its function asks for."""
        return {"row", "golden"}.intersection(list(inspect.signature(self.function).parameters)[2:])

    def counter(self, language: str | None, normalize: Normalization) -> Counter:
        better = "higher" if self.higher_is_better else "lower"
        sees = SEES_GOLDEN if "golden" in self.context else ""
        return Counter(f"python:{quote(str(self.version))}|better:{better}{sees}", self._count)

    def _count(self, output: str, references: Sequence[str], **context: object) -> Counts:
        with blaming_user_code(f"The metric {self.name}"):
            value: object = self.function(output, references, **context)
        if not isinstance(value, Real | np.bool_) or not 0 <= float(value) <= 1:
            shown = value if isinstance(value, Real | None) else f"a {type(value).__name__}"
            raise GlotgateError(
                f"The metric {self.name} gave {shown}, and not a value from 0 to 1."
            )
        return float(value), 1
