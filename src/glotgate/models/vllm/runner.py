"""Jobs as vLLM's requests. vLLM batches them, and computes a prefix that they share once."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import count
from typing import Any, NamedTuple

from glotgate.errors import GlotgateError
from glotgate.models.local.failures import first_line
from glotgate.models.local.jobs import (
    Generated,
    GenerateJob,
    RateJob,
    Rating,
    ScoreJob,
    Tokens,
    with_ratings,
)
from glotgate.models.local.logits import NOT_FINITE

# How many next tokens one request may ask the probability of.
TOKENS_ASKED_AT_ONCE = 128
# With the repetition penalty, all that vLLM itself reads of a generation config.
SAMPLING_SETTINGS = ("temperature", "top_k", "top_p", "min_p")
# Requests are named by number, and an engine may have several runners.
_NUMBERS = count()


class _Call(NamedTuple):
    prompt: Tokens
    # For vLLM's `SamplingParams`.
    sampling: dict[str, Any]


class _Fork(NamedTuple):
    """Continuations of one job that differ only in their last token, and so need one call."""

    job: int
    lead: Tokens
    last_tokens: list[int]


class VllmRunner:
    path = "vllm"

    def __init__(self, engine: Any, adapter: Any = None) -> None:
        self._engine, self._adapter = engine, adapter
        self._failure: str | None = None

    def score(self, jobs: Sequence[ScoreJob]) -> Iterator[tuple[int, list[float]]]:
        forks = [fork for at, job in enumerate(jobs) for fork in _forks_of(at, job)]
        calls = [
            _reading(jobs[fork.job].context, fork.lead, logprob_token_ids=fork.last_tokens)
            for fork in forks
        ]
        scores: defaultdict[int, dict[Tokens, float]] = defaultdict(dict)
        with closing(self._outputs(calls)) as outputs:
            for at, output in outputs:
                job, lead, last_tokens = forks[at]
                led = sum(rating.logprob for rating in _lead_ratings(output, lead))
                [following] = output.outputs[0].logprobs
                for last in last_tokens:
                    scores[job][*lead, last] = led + _logprob(following, last)
                if len(scores[job]) == len(set(jobs[job].continuations)):
                    yield job, [scores[job][each] for each in jobs[job].continuations]

    def rate(self, jobs: Sequence[RateJob]) -> Iterator[tuple[int, list[Rating]]]:
        # The last token is forced, not sent, since the window may have no position left for it.
        calls = [
            _reading(job.context, job.tokens[:-1], allowed_token_ids=[job.tokens[-1]], logprobs=0)
            for job in jobs
        ]
        with closing(self._outputs(calls)) as outputs:
            for at, output in outputs:
                *lead, last = jobs[at].tokens
                [following] = output.outputs[0].logprobs
                yield at, [*_lead_ratings(output, lead), _rating(following, last)]

    def generate(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, Generated]]:
        return with_ratings(self, jobs, self._write(jobs))

    def _write(self, jobs: Sequence[GenerateJob]) -> Iterator[tuple[int, list[int]]]:
        """The job alone says when it is finished, since stops depend on thinking and templates."""
        written: list[list[int]] = [[] for _ in jobs]
        with closing(self._outputs([_writing(job) for job in jobs])) as outputs:
            for at, output in outputs:
                if _extend(written[at], output.outputs[0], jobs[at]):
                    self._engine.abort_request([output.request_id])
                    yield at, written[at]
                elif output.finished:
                    raise GlotgateError("vLLM ended an output early, so it cannot be scored.")

    def _outputs(self, calls: Sequence[_Call]) -> Generator[tuple[int, Any], None, None]:
        """What is new after each step, with its call's position."""
        for call in calls:
            self._require_room(call)
        names = {str(next(_NUMBERS)): at for at in range(len(calls))}
        try:
            for name, call in zip(names, calls, strict=True):
                self._add(name, call)
            while self._engine.has_unfinished_requests():
                for output in self._step():
                    if (reason := output.outputs[0].finish_reason) not in (None, "length"):
                        raise GlotgateError(f"vLLM gave up a request, with the reason {reason!r}.")
                    yield names[output.request_id], output
        finally:
            if not self._failure:
                self._engine.abort_request(list(names))

    def _require_room(self, call: _Call) -> None:
        """Dropping more shots would ask another question than transformers is asked."""
        longest = self._engine.model_config.max_model_len
        if (length := len(call.prompt) + call.sampling["max_tokens"]) > longest:
            raise GlotgateError(
                f"A prompt and its answer take {length} tokens, but vLLM has room for {longest}. "
                "Free the device, use fewer shots, or use --backend transformers."
            )

    def _add(self, name: str, call: _Call) -> None:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        if self._failure:
            raise GlotgateError(self._failure)
        prompt = {"type": "token", "prompt_token_ids": list(call.prompt)}
        try:
            sampling = SamplingParams(
                **call.sampling,
                ignore_eos=True,
                detokenize=False,
                output_kind=RequestOutputKind.DELTA,
            )
            self._engine.add_request(name, prompt, sampling, lora_request=self._adapter)
        except Exception as error:
            raise GlotgateError(f"vLLM refused a request: {first_line(error)}") from error

    def _step(self) -> Any:
        try:
            return self._engine.step()
        except Exception as error:
            # Its cache may now list blocks that were never computed, so it is asked nothing more.
            self._failure = f"vLLM failed: {first_line(error)}"
            raise GlotgateError(self._failure) from error


def _forks_of(position: int, job: ScoreJob) -> Iterator[_Fork]:
    by_lead: defaultdict[Tokens, list[int]] = defaultdict(list)
    for continuation in dict.fromkeys(job.continuations):
        by_lead[continuation[:-1]].append(continuation[-1])
    for lead, lasts in by_lead.items():
        for first in range(0, len(lasts), TOKENS_ASKED_AT_ONCE):
            yield _Fork(position, lead, lasts[first : first + TOKENS_ASKED_AT_ONCE])


def _reading(context: Tokens, lead: Tokens, **next_token: Any) -> _Call:
    sampling = {"max_tokens": 1, "temperature": 0.0, **next_token}
    if lead:
        # Told where scoring starts, vLLM may take all before that from its cache.
        sampling |= {"prompt_logprobs": 0, "prompt_logprob_start": len(context) - 1}
    return _Call(context + lead, sampling | {"skip_reading_prefix_cache": False})


def _writing(job: GenerateJob) -> _Call:
    # vLLM picks a token even from logits that are not numbers. Its log-probability shows that.
    sampling = {"max_tokens": job.max_new_tokens, "temperature": job.temperature, "logprobs": 0}
    if job.shipped:
        config = job.shipped.config
        names = ("repetition_penalty", *(SAMPLING_SETTINGS if config.do_sample else ()))
        sampling |= {name: value for name in names if (value := getattr(config, name)) is not None}
    return _Call(job.prompt, sampling | ({"seed": job.seed} if job.temperature else {}))


def _extend(tokens: list[int], news: Any, job: GenerateJob) -> bool:
    """Add the new tokens, up to any that finishes the job. Says whether one did."""
    for token, logprobs in zip(news.token_ids, news.logprobs, strict=True):
        _logprob(logprobs, token)
        tokens.append(token)
        if job.ends_with(tokens):
            return True
    return False


def _lead_ratings(output: Any, lead: Sequence[int]) -> list[Rating]:
    if not lead:
        return []
    positions = output.prompt_logprobs or ()
    if len(positions) != len(output.prompt_token_ids):
        raise GlotgateError("vLLM left part of a prompt unscored. Use --backend transformers.")
    return list(map(_rating, positions[-len(lead) :], lead))


def _rating(position: Any, token: int) -> Rating:
    return Rating(_logprob(position, token), float(position[token].rank))


def _logprob(position: Any, token: int) -> float:
    if not position or token not in position or not math.isfinite(position[token].logprob):
        raise GlotgateError(NOT_FINITE)
    return float(position[token].logprob)
