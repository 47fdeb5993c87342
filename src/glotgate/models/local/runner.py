"""What the paths that see a model's logits have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from torch import Tensor

from glotgate.models.local.jobs import Generated, GenerateJob, RateJob, Rating, ScoreJob
from glotgate.models.local.logits import token_logprobs, token_ratings

Result = TypeVar("Result")
# One result for each token, from the logits and the row of them that predicts it.
Measure = Callable[[Tensor, Sequence[int], Sequence[int]], list[Result]]
# A job's position, and a result for each token of each of its continuations.
Measured = Iterator[tuple[int, list[list[Result]]]]


class LogitsRunner(ABC):
    """A `Runner`, to which scoring and rating are two measures of the same logits."""

    path: str

    @abstractmethod
    def measure(self, jobs: Sequence[ScoreJob], measure: Measure[Result]) -> Measured[Result]: ...

    @abstractmethod
    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]: ...

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, list[float]]]:
        for at, logprobs in self.measure(jobs, token_logprobs):
            yield at, list(map(sum, logprobs))

    def rate(self, jobs: Sequence[RateJob]) -> Iterator[tuple[int, list[Rating]]]:
        scoring = [ScoreJob(job.context, (job.tokens,), job.decoder_opening) for job in jobs]
        for at, [ratings] in self.measure(scoring, token_ratings):
            yield at, ratings
