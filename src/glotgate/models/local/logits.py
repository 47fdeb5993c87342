"""From logits to tokens and log-probabilities, with one transfer from the device per batch."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch

from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.models.local.jobs import NEAR_TIE, GenerateJob, Rating, Tokens, Writer

NOT_FINITE = (
    "The model's logits are NaN or infinite, so no score would mean anything. "
    "Check the weights, or try --dtype float32 or bfloat16."
)
# Rating copies logits, and so takes only this many at a time.
LOGITS_AT_ONCE = 2**21
# Float32 logits move by less than this between one batch shape and another.
ROUNDING = 2e-4
# A broken model can tie at every step, and settling one tie costs a whole prompt.
TIES_SETTLED_PER_ROW = 4

# The rows of some logits that are not decoded greedily, with their jobs and outputs so far.
Sampled = Mapping[int, tuple[GenerateJob, Sequence[int]]]
# Finds the token after a text, in passes whose shapes owe nothing to a batch or a draft.
Settle = Callable[[Tokens], int]


def next_tokens(logits: torch.Tensor, sampled: Sampled) -> list[int]:
    """The likeliest token of each row, but for those in `sampled`.

    A draw depends on the job's seed and the step alone, and so not on the batch.
    """
    if sampled:
        logits = logits.to(torch.float32, copy=True)
    for row, (job, output) in sampled.items():
        if job.shipped:
            logits[row] = job.shipped.adjust(output, logits[row])
        if job.temperature:
            generator = torch.Generator(logits.device)
            generator.manual_seed(int(fingerprint(job.seed, len(output), length=15), 16))
            # The Gumbel-max trick: the largest noisy logit is a sample from the softmax.
            noise = torch.empty_like(logits[row]).exponential_(generator=generator).log()
            logits[row] = logits[row] / job.temperature - noise
    best, tokens = logits.max(dim=-1)
    chosen: list[int] = tokens.masked_fill(~best.isfinite(), -1).tolist()
    if -1 in chosen:
        raise GlotgateError(NOT_FINITE)
    return chosen


def chooser(
    logits: torch.Tensor, sampled: Sampled, settle: Settle | None
) -> Callable[[int, Writer], int]:
    """Gives the token that a row of the logits chooses for its writer. May overwrite `logits`."""
    tokens = next_tokens(logits, sampled)
    ties = _near_ties(logits, tokens) - sampled.keys() if settle and tokens else ()

    def chosen(row: int, writer: Writer) -> int:
        if settle and row in ties and writer.ties_settled < TIES_SETTLED_PER_ROW:
            writer.ties_settled += 1
            return settle((*writer.job.prompt, *writer.output))
        return tokens[row]

    return chosen


def write_next(rows: Sequence[Writer], logits: torch.Tensor, settle: Settle | None = None) -> None:
    sampled = {at: (row.job, row.output) for at, row in enumerate(rows) if not row.job.is_greedy}
    chosen = chooser(logits, sampled, settle)
    for at, row in enumerate(rows):
        row.write(chosen(at, row))


def _near_ties(logits: torch.Tensor, tokens: list[int]) -> set[int]:
    """The rows in which float32's rounding could have picked another token. Overwrites `logits`."""
    chosen = torch.tensor(tokens, device=logits.device)[:, None]
    best = logits.gather(1, chosen)[:, 0]
    second = logits.scatter_(1, chosen, -torch.inf).amax(dim=1)
    return set((best - second < ROUNDING).nonzero()[:, 0].tolist())


def token_logprobs(logits: torch.Tensor, rows: Sequence[int], tokens: Sequence[int]) -> list[float]:
    """The log-probability of `tokens[i]` under `logits[rows[i]]`."""
    logprobs = logits.log_softmax(dim=-1, dtype=torch.float32)
    picked: list[float] = logprobs[list(rows), list(tokens)].tolist()
    if not all(map(math.isfinite, picked)):
        raise GlotgateError(NOT_FINITE)
    return picked


def token_ratings(logits: torch.Tensor, rows: Sequence[int], tokens: Sequence[int]) -> list[Rating]:
    """The log-probability and the rank of `tokens[i]` under `logits[rows[i]]`."""
    if not rows:
        return []
    wanted = torch.tensor([rows, tokens], device=logits.device)
    parts = []
    for some_rows, some_tokens in wanted.split(max(1, LOGITS_AT_ONCE // logits.shape[1]), dim=1):
        ahead = logits[some_rows].float()
        ahead -= ahead.gather(1, some_tokens[:, None])
        logprobs = -ahead.logsumexp(dim=1)
        parts.append(torch.stack([logprobs, _ranks(ahead)], dim=1))
    ratings = [Rating(*pair) for pair in torch.cat(parts).tolist()]
    if not all(math.isfinite(rating.logprob) for rating in ratings):
        raise GlotgateError(NOT_FINITE)
    return ratings


def _ranks(ahead: torch.Tensor) -> torch.Tensor:
    """From how far each logit is ahead of the rated token's. Overwrites `ahead`.

    A tie counts half, or a model that gave all tokens one logit would rank each first. The count
    rises gradually through a near-tie, or a batch's rounding could move a rank by a whole place.
    """
    spread = ahead.amax(dim=1) - ahead.nan_to_num(neginf=0.0).mean(dim=1)
    width = (2 * NEAR_TIE * spread).clamp(min=torch.finfo(ahead.dtype).tiny)
    # The token itself ties, which gives the other half of the first place.
    return ahead.div_(width[:, None]).add_(0.5).clamp_(0, 1).sum(dim=1) + 0.5
