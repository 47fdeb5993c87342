"""Requests as token ids, and the interface of whatever runs them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from torch import Tensor

Tokens = tuple[int, ...]
# Logits that are closer than this share of their row's spread count as partly tied.
NEAR_TIE = 1e-4


@dataclass(frozen=True)
class ScoreJob:
    # Neither the context nor any continuation is empty.
    context: Tokens
    continuations: tuple[Tokens, ...]
    decoder_opening: Tokens = ()


@dataclass(frozen=True)
class RateJob:
    # Neither is empty.
    context: Tokens
    tokens: Tokens
    # As in a `GenerateJob`. It is not rated.
    decoder_opening: Tokens = ()


class Rating(NamedTuple):
    """What the model made of one given token."""

    logprob: float
    # From 1. Tokens that tie, or all but tie, share the mean of their ranks.
    rank: float


class Shipped(NamedTuple):
    """A model's own way of decoding."""

    # transformers' `GenerationConfig`, with its defaults filled in.
    config: Any
    # The logits to choose from, given the output so far and the model's logits.
    adjust: Callable[[Sequence[int], "Tensor"], "Tensor"]


@dataclass(frozen=True)
class GenerateJob:
    prompt: Tokens
    max_new_tokens: int
    # Whether these new tokens end in an end-of-text token or hold a stop string.
    is_finished: Callable[[Sequence[int]], bool]
    draft: Tokens = ()
    temperature: float = 0.0
    seed: int = 0
    # For an encoder-decoder: all that its decoder begins from, where that is not just the
    # model's start token. It may hold a language's token.
    decoder_opening: Tokens = ()
    # Rated as what follows the prompt.
    reference: Tokens = ()
    shipped: Shipped | None = None

    @property
    def is_greedy(self) -> bool:
        return not self.temperature and self.shipped is None

    def ends_with(self, output: Sequence[int]) -> bool:
        return len(output) >= self.max_new_tokens or self.is_finished(output)


@dataclass
class Writer:
    """A job that is under way, with its position among the jobs."""

    index: int
    job: GenerateJob
    output: list[int] = field(default_factory=list)
    ended: bool = False
    ties_settled: int = 0

    def write(self, token: int) -> None:
        self.output.append(token)
        self.ended = self.job.ends_with(self.output)


class Generated(NamedTuple):
    # The new tokens, up to and with the one that finished the job.
    tokens: list[int]
    # One for each token of the job's reference.
    ratings: Sequence[Rating] = ()


class UnsuitedError(Exception):
    """The model does something that a fast path was not made for. That is nobody's fault."""


class Runner(Protocol):
    """Runs jobs, and yields each one's position and result as it finishes.

    When memory runs out it goes on with smaller batches. Logits that are not numbers are a
    `GlotgateError`.
    """

    # The name that results give to this way of running.
    path: str

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, list[float]]]:
        """The summed log-probability of each continuation."""

    def rate(self, jobs: Sequence[RateJob]) -> Iterator[tuple[int, list[Rating]]]:
        """A rating of each token, given all that comes before it."""

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]: ...


def with_ratings(
    runner: Runner, jobs: Sequence[GenerateJob], outputs: Iterable[tuple[int, list[int]]]
) -> Iterator[tuple[int, Generated]]:
    """For a runner that rates references apart from the passes that generate."""
    rated = [at for at, job in enumerate(jobs) if job.reference]
    rating = [
        RateJob(jobs[at].prompt, jobs[at].reference, jobs[at].decoder_opening) for at in rated
    ]
    ratings = {rated[index]: each for index, each in runner.rate(rating)}
    for at, tokens in outputs:
        yield at, Generated(tokens, ratings.get(at, ()))
