"""A fast runner with the plain one behind it, for the jobs that it cannot or does not finish."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from glotgate.models.local.batching import free_memory
from glotgate.models.local.failures import reason_of
from glotgate.models.local.jobs import Generated, GenerateJob, ScoreJob
from glotgate.models.local.runner import LogitsRunner, Measure, Measured, Result

Job = TypeVar("Job", ScoreJob, GenerateJob)


class FallbackRunner(LogitsRunner):
    """After one failure of the fast runner, all work goes to the plain one."""

    def __init__(
        self,
        fast: LogitsRunner,
        plain: LogitsRunner,
        longest: float,
        on_failure: Callable[[str], None],
    ) -> None:
        self.path, self._fast, self._plain = fast.path, fast, plain
        self._longest, self._on_failure = longest, on_failure

    def measure(self, jobs: Sequence[ScoreJob], measure: Measure[Result]) -> Measured[Result]:
        lengths = [len(job.context) + max(map(len, job.continuations)) for job in jobs]
        return self._run(jobs, lengths, lambda runner, some: runner.measure(some, measure))

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]:
        lengths = [len(job.prompt) + max(job.max_new_tokens, len(job.reference)) for job in jobs]
        return self._run(jobs, lengths, lambda runner, some: runner.generate(some))

    def _run(
        self,
        jobs: Sequence[Job],
        lengths: Sequence[int],
        run: Callable[[LogitsRunner, Sequence[Job]], Iterator[tuple[int, Result]]],
    ) -> Iterator[tuple[int, Result]]:
        left = dict(enumerate(jobs))
        fitting = [at for at in left if lengths[at] <= self._longest]
        failure = None
        if fitting and self.path != self._plain.path:
            try:
                for index, result in run(self._fast, [jobs[at] for at in fitting]):
                    del left[fitting[index]]
                    yield fitting[index], result
            except Exception as error:
                failure = reason_of(error)
        if failure:
            # Only out here has the traceback let go of the failed pass's tensors.
            free_memory()
            self._on_failure(failure)
            self.path = self._plain.path
        positions = list(left)
        for index, result in run(self._plain, list(left.values())):
            yield positions[index], result
