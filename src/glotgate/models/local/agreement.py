"""Whether a fast way of running a model gives the answers of the plain path.

Loading tries it on a few made-up tokens, and `glotgate doctor` on a suite's own prompts.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import fmean
from typing import NamedTuple, TypeVar

from glotgate.models.local.jobs import Generated, GenerateJob, RateJob, Rating, Runner, ScoreJob

ResultT = TypeVar("ResultT")

# One gap may be this many times the mean that rounding causes.
OUTLIER = 10


@dataclass(frozen=True)
class Finding:
    subject: str
    # In nats a token. An output that is the same as the plain path's has a gap of 0.
    gaps: Sequence[float]

    def agrees(self, rounding: float) -> bool:
        """`rounding` is the mean gap that rounding may cause."""
        # An output has one gap, that of its worst token, so their mean is not held to.
        is_steady = self.subject.startswith("outputs") or fmean(self.gaps) <= rounding
        return is_steady and all(gap <= OUTLIER * rounding for gap in self.gaps)


class Answers(NamedTuple):
    scores: list[list[float]]
    # Those of the jobs that rate, and then of each output's reference.
    ratings: list[Rating]
    outputs: list[Generated]


@dataclass(frozen=True)
class Trial:
    scoring: Sequence[ScoreJob]
    rating: Sequence[RateJob] = ()
    writing: Sequence[GenerateJob] = ()

    def answers(self, runner: Runner) -> Answers:
        outputs = in_order(runner.generate(self.writing))
        ratings = [*in_order(runner.rate(self.rating)), *(each.ratings for each in outputs)]
        return Answers(in_order(runner.score(self.scoring)), list(chain(*ratings)), outputs)

    def expected(self, plain: Runner) -> Answers:
        """With no outputs, since a near-tie may fall either way."""
        references = [RateJob(job.prompt, job.reference) for job in self.writing if job.reference]
        return Trial(self.scoring, [*self.rating, *references]).answers(plain)

    def findings(self, found: Answers, expected: Answers, plain: Runner) -> list[Finding]:
        choices = [
            abs(ours - theirs) / len(tokens)
            for job, *sides in zip(self.scoring, found.scores, expected.scores, strict=True)
            for tokens, ours, theirs in zip(job.continuations, *sides, strict=True)
        ]
        rated = zip(found.ratings, expected.ratings, strict=True)
        references = [abs(ours.logprob - theirs.logprob) for ours, theirs in rated]
        outputs = list(zip(self.writing, self._output_gaps(found.outputs, plain), strict=True))
        findings = [
            Finding("choices", choices),
            Finding("reference tokens", references),
            Finding("outputs", [gap for job, gap in outputs if not job.draft]),
            Finding("outputs with a draft", [gap for job, gap in outputs if job.draft]),
        ]
        return [finding for finding in findings if finding.gaps]

    def _output_gaps(self, outputs: Sequence[Generated], plain: Runner) -> Iterator[float]:
        """How far the plain path puts each output's worst token behind its own choice there."""
        pairs = [(job, tuple(each.tokens)) for job, each in zip(self.writing, outputs, strict=True)]
        rated = in_order(plain.rate([RateJob(job.prompt, tokens) for job, tokens in pairs]))
        for (job, tokens), ratings in zip(pairs, rated, strict=True):
            worst = max(range(len(tokens)), key=lambda at: ratings[at].rank)
            if not job.ends_with(tokens):
                yield math.inf
            elif ratings[worst].rank == 1:
                yield 0.0
            else:
                context = job.prompt + tokens[:worst]
                [(best, _)] = in_order(plain.generate([GenerateJob(context, 1, bool)]))
                [[rating]] = in_order(plain.rate([RateJob(context, tuple(best))]))
                yield abs(rating.logprob - ratings[worst].logprob)


def in_order(results: Iterable[tuple[int, ResultT]]) -> list[ResultT]:
    by_position = dict(results)
    return [by_position[at] for at in range(len(by_position))]
