"""Whether a server still gives the answers that were cached under the user's name for it."""

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from statistics import fmean
from typing import Any

from glotgate.models.interface import (
    Answer,
    ChoiceAnswer,
    Likelihood,
    Request,
    TextAnswer,
    TextRequest,
)

SAMPLE = 16
# Gaps at which two answers count as wholly different. Batching alone moves a 4-bit model on
# llama-server up to half as far.
CHOICE_NATS, LIKELIHOOD_BITS, LIKELIHOOD_SHARE = 1.0, 2.0, 0.02
# All three are mean distances, from 0 to 1.
NEGLIGIBLE, NOISIEST_TRUSTED, CERTAIN_CHANGE = 0.02, 0.5, 0.75
# Drift may be this many times the noise, since both are estimated from a few items.
NOISE_ALLOWED = 3
# A few near ties prove no change.
FEWEST_FOR_CERTAINTY = 4

Answers = Mapping[int, Answer]


class Finding(Enum):
    SAME = auto()
    # They differ by more than the server's noise explains, or it is too noisy to tell.
    DOUBTFUL = auto()
    CHANGED = auto()


def is_repeatable(request: Request[Any]) -> bool:
    """A server need not heed a seed, so a sampled answer could never be checked."""
    return not isinstance(request, TextRequest) or not (
        request.decoding.as_shipped or request.decoding.temperature
    )


def recheck(cached: Answers, ask: Callable[[Sequence[int]], Answers]) -> Finding:
    """Ask a spread of the cached positions again, and if they differ once more, for the noise."""
    positions, count = sorted(cached), min(SAMPLE, len(cached))
    sample = [positions[at * len(positions) // count] for at in range(count)]
    fresh = ask(sample)
    drift = fmean(_distance(cached[at], fresh[at]) for at in sample)
    if drift <= NEGLIGIBLE:
        return Finding.SAME
    # In other batches, since those are where most noise comes from.
    again = {**ask(sample[::2]), **ask(sample[1::2])}
    noise = fmean(_distance(again[at], fresh[at]) for at in sample)
    if drift - noise >= CERTAIN_CHANGE and count >= FEWEST_FOR_CERTAINTY:
        return Finding.CHANGED
    return (
        Finding.SAME if drift <= min(NOISE_ALLOWED * noise, NOISIEST_TRUSTED) else Finding.DOUBTFUL
    )


def _distance(old: Answer | None, new: Answer | None) -> float:
    match old, new:
        case TextAnswer() as one, TextAnswer() as other:
            same = (one.output, one.cut_off) == (other.output, other.cut_off)
            return _distance(one.likelihood, other.likelihood) if same else 1.0
        case ChoiceAnswer(logprobs=before), ChoiceAnswer(logprobs=after):
            gaps = [abs(a - b) for a, b in zip(before, after, strict=True)]
            return min(1.0, max(gaps) / CHOICE_NATS)
        case Likelihood(bits=before), Likelihood(bits=after):
            wholly = LIKELIHOOD_BITS + LIKELIHOOD_SHARE * sum(before)
            return min(1.0, abs(sum(before) - sum(after)) / wholly)
    return float(getattr(old, "tokens", old) != getattr(new, "tokens", new))
