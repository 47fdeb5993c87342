"""Choosing how a model runs: on the fastest path that suits it and agrees with the plain one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate, chain
from typing import Any

import torch

from glotgate.models.local import architecture, suitability
from glotgate.models.local.agreement import Answers, Trial, in_order
from glotgate.models.local.batching import free_memory
from glotgate.models.local.branched.runner import BranchedRunner
from glotgate.models.local.failures import reason_of
from glotgate.models.local.fallback import FallbackRunner
from glotgate.models.local.jobs import GenerateJob, Rating, Runner, ScoreJob, UnsuitedError
from glotgate.models.local.logits import token_ratings
from glotgate.models.local.onednn import leave_onednn, suits_onednn, use_onednn
from glotgate.models.local.packed.budget import CRAMPED
from glotgate.models.local.packed.runner import PackedRunner
from glotgate.models.local.plain import PlainRunner
from glotgate.models.local.runner import LogitsRunner

SHARED = tuple(range(40, 51))
# Each prompt's own tokens, and how many it is to write. Rows start and end at different steps.
ROWS = (((60, 61, 62, 63), 4), ((70, 71), 3), ((30, 31, 32), 1))
FOLLOWING = (20, 21, 22, 23)
LONGEST = 1 + len(SHARED) + max(len(own) for own, _ in ROWS) + len(FOLLOWING)
# A real window would take thousands of tokens to fill, so the probe narrows it. Much narrower,
# and a trained model turns erratic, which magnifies rounding.
WINDOW = 15
# The mean error that rounding may cause, as a share of the logits' spread and in nats.
FLOAT32_ROUNDING, HALF_PRECISION_ROUNDING = (3e-4, 1e-4), (0.1, 0.01)


class DisagreementError(Exception):
    pass


def fastest_runner(model: Any, warn: Callable[[str], None]) -> tuple[Runner, list[str]]:
    """The runner, and what became of each path that should have worked and did not.

    `warn` hears the same if the chosen path fails later.
    """
    # First, since it also sets the model up to give the reference.
    plain = PlainRunner(model)
    failures: dict[str, str] = {}
    try:
        fast = _first_that_agrees(model, plain, failures)
    except Exception as error:
        fast, failures["fast"] = None, reason_of(error)
    if failures:
        free_memory()
    path = (fast or plain).path
    setbacks = [_warning(left, why, path) for left, why in failures.items() if left != path]
    if fast is None:
        return plain, setbacks

    def give_up(reason: str) -> None:
        leave_onednn(model)
        warn(_warning(fast.path, reason, instead=plain.path))

    return FallbackRunner(fast, plain, architecture.steady_length(model), give_up), setbacks


def _warning(path: str, reason: str, instead: str) -> str:
    return f"left the {path} path for the slower {instead} one: {reason.rstrip('.')}."


def _first_that_agrees(
    model: Any, plain: PlainRunner, failures: dict[str, str]
) -> LogitsRunner | None:
    if not architecture.is_stock_decoder(model) or architecture.steady_length(model) < LONGEST:
        return None
    state = suitability.state_of(model)
    candidates: list[tuple[bool, Callable[..., LogitsRunner]]] = [
        (suitability.can_pack(model, state), PackedRunner),
        (suitability.can_share_keys(model, state), partial(BranchedRunner, share_keys=True)),
        (suitability.can_branch(state), BranchedRunner),
    ]
    probe = cache(lambda: _probe(model, plain))
    for build in (build for suits, build in candidates if suits):
        runner = build(model)
        try:
            # Cramped, so that the probe's few tokens cross passes.
            _with_onednn_if_it_passes(model, partial(probe(), runner, build(model, CRAMPED)))
        except UnsuitedError:
            continue
        except Exception as error:
            failures[runner.path] = reason_of(error)
        else:
            return runner
    return None


def _with_onednn_if_it_passes(model: Any, check: Callable[[], None]) -> None:
    if suits_onednn(model):
        try:
            use_onednn(model)
            return check()
        except Exception:
            # Some layers read another's weights, and torch may change these private calls.
            leave_onednn(model)
    return check()


@torch.inference_mode()
def _probe(model: Any, plain: PlainRunner) -> Callable[[Runner, Runner], None]:
    """A check against the answers that the model gives now, before anything is done for speed."""
    # Some models are erratic, and so sensitive to rounding, without their first token.
    bos = getattr(architecture.text_config(model), "bos_token_id", None)
    first = bos if isinstance(bos, int) and 0 <= bos < architecture.embedding_rows(model) else 0
    prompts = [(first, *SHARED, *own) for own, _ in ROWS]
    choices = tuple(FOLLOWING[: at + 1] for at in range(len(FOLLOWING)))
    with _narrow_window(model):
        jobs = [ScoreJob(prompt, (FOLLOWING,)) for prompt in prompts]
        measured = [tokens for [tokens] in in_order(plain.measure(jobs, _rated_with_logits))]
    rated = [[rating for rating, _ in tokens] for tokens in measured]
    logits = [tokens[0][1] for tokens in measured]
    # Each draft begins rightly and then goes wrong.
    drafts = [(int(row.argmax()), *FOLLOWING) for row in logits]
    writing = [
        GenerateJob(prompt, count, lambda _: False, draft, reference=FOLLOWING)
        for prompt, (_, count), draft in zip(prompts, ROWS, drafts, strict=True)
    ]
    trial = Trial([ScoreJob(prompt, choices) for prompt in prompts], writing=writing)
    # Each choice is a start of the reference, so one pass gives both.
    scores = [list(accumulate(each.logprob for each in ratings)) for ratings in rated]
    expected = Answers(scores, list(chain(*rated)), outputs=[])
    # Not the standard deviation, since a model may give some tokens a logit of minus infinity.
    spread = float((logits[0] - logits[0].median()).abs().median())
    share, nats = FLOAT32_ROUNDING if model.dtype == torch.float32 else HALF_PRECISION_ROUNDING

    def check(runner: Runner, cramped: Runner) -> None:
        with _narrow_window(model):
            scores = Trial(trial.scoring).answers(runner)
            findings = Trial(trial.scoring).findings(scores, expected._replace(ratings=[]), plain)
            findings += trial.findings(trial.answers(cramped), expected, plain)
        for finding in findings:
            if not finding.agrees(share * spread + nats):
                raise DisagreementError(
                    f"its {finding.subject} differ from the plain path's by up to "
                    f"{max(finding.gaps):.2g} a token"
                )

    return check


def _rated_with_logits(
    logits: torch.Tensor, rows: Sequence[int], tokens: Sequence[int]
) -> list[tuple[Rating, torch.Tensor]]:
    return list(zip(token_ratings(logits, rows, tokens), logits[list(rows)].float(), strict=True))


@contextmanager
def _narrow_window(model: Any) -> Iterator[None]:
    """transformers builds its masks and caches from the config in each pass."""
    config = architecture.text_config(model)
    usual = vars(config).get("sliding_window")
    if not isinstance(usual, int) or usual <= WINDOW:
        yield
        return
    config.sliding_window = WINDOW
    try:
        yield
    finally:
        config.sliding_window = usual
