import copy
import random
from dataclasses import replace
from functools import cache

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import Gemma3Config, Gemma3ForConditionalGeneration

from glotgate.errors import GlotgateError
from glotgate.models.local.jobs import GenerateJob, RateJob, ScoreJob
from glotgate.models.local.packed import tree_attention
from glotgate.models.local.packed.runner import PackedRunner
from tests.models.local.solo import solo_ratings, solo_scores, solo_tokens
from tests.models.packed.reference import (
    ARCHITECTURES,
    CRAMPED,
    WINDOW,
    architecture,
    chosen_runner,
    close_to,
    in_order,
    job_of,
    logits_of,
    written,
)
from tests.support.tiny import VOCABULARY, tiny_model

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def some_tokens(rng, least, most):
    return tuple(rng.randrange(3, VOCABULARY) for _ in range(rng.randint(least, most)))


def prompts(seed=0, count=9):
    """Most share a prefix longer than the window; one shares half of it, and one none."""
    rng = random.Random(seed)
    shots = some_tokens(rng, 3 * WINDOW, 3 * WINDOW)
    shared = [shots + some_tokens(rng, 0, 3 * WINDOW) for _ in range(count)]
    return [*shared, shared[0], shots[:12] + some_tokens(rng, 5, 5), (7,)]


def score_jobs(count=9):
    rng = random.Random(1)
    return [
        ScoreJob(prompt, (*(some_tokens(rng, 1, 12) for _ in range(2)), (5,), (5, 6), (5, 6)))
        for prompt in prompts(count=count)
    ]


def assert_runs_like_the_reference(model, device="cpu"):
    model = model.to(device)
    scoring, writing = score_jobs(3), [job_of(prompt) for prompt in prompts(count=3)]
    sums = [pytest.approx(solo_scores(model, job), abs=1e-3) for job in scoring]
    outputs = [solo_tokens(model, job) for job in writing]
    rating = [RateJob(job.context, job.continuations[0]) for job in scoring]
    ratings = [close_to(solo_ratings(model, job.context, job.tokens)) for job in rating]
    both = [replace(job, reference=each.tokens) for job, each in zip(writing, rating, strict=True)]
    chosen = chosen_runner(model, "packed")
    for runner in (chosen, PackedRunner(model, CRAMPED)):
        assert in_order(runner.score(scoring)) == sums
        assert in_order(runner.generate(both)) == list(zip(outputs, ratings, strict=True))
    assert written(runner, writing) == outputs
    assert in_order(runner.rate(rating)) == ratings
    assert chosen.path == "packed"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_each_architecture_runs_as_it_does_alone(name, device):
    assert_runs_like_the_reference(architecture(name), device)


def test_a_multimodal_gemma_runs_as_it_does_alone():
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = Gemma3Config(
        text_config=architecture("gemma3_text").config.to_dict(),
        vision_config={**vision, "num_attention_heads": 1, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        initializer_range=0.3,
    )
    assert_runs_like_the_reference(Gemma3ForConditionalGeneration(config).eval())


@cache
def model_and_outputs(name):
    model = architecture(name)
    jobs = [job_of(prompt, 20) for prompt in prompts(seed=2, count=3)]
    return model, jobs, [solo_tokens(model, job) for job in jobs]


@st.composite
def drafts_of(draw, output):
    garbage = st.lists(st.integers(0, VOCABULARY - 1), max_size=25)
    start = draw(st.integers(0, len(output)))
    stop = draw(st.integers(start, len(output)))
    partly_right = [*output[:start], *draw(garbage)[:3], *output[stop:], *draw(garbage)]
    return tuple(draw(st.sampled_from([output, partly_right, draw(garbage)])))


@settings(max_examples=12)
@given(st.sampled_from(["llama", "gemma2"]), st.booleans(), st.data())
def test_no_draft_changes_an_output(name, cramped, data):
    model, jobs, outputs = model_and_outputs(name)
    drafted = [
        replace(job, draft=data.draw(drafts_of(output)))
        for job, output in zip(jobs, outputs, strict=True)
    ]
    runner = PackedRunner(model, CRAMPED if cramped else None)
    assert written(runner, drafted) == outputs


def test_near_ties_fall_the_same_way_in_any_batch_and_with_any_draft():
    model = tiny_model()
    head = model.lm_head.weight.data
    # Each token gets a twin whose logit differs only by rounding.
    head[1::2] = head[::2] + 3e-8 * torch.randn_like(head[::2])
    jobs = [GenerateJob(prompt, 3, lambda _: False) for prompt in prompts(count=20)]
    runner = PackedRunner(model)
    alone = [written(runner, [job])[0] for job in jobs]
    drafted = [replace(job, draft=tuple(output)) for job, output in zip(jobs, alone, strict=True)]
    assert written(runner, jobs) == alone
    assert written(runner, drafted) == alone


@pytest.mark.parametrize("device", DEVICES)
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(device):
    model = tiny_model().to(device)
    jobs = [job_of((3, 4, 5), temperature=1.0, seed=seed) for seed in range(6)]
    together = written(PackedRunner(model), jobs)
    drafted = [replace(job, draft=tuple(out)) for job, out in zip(jobs, together, strict=True)]
    assert [written(PackedRunner(model, CRAMPED), [job])[0] for job in drafted] == together
    assert len(set(map(tuple, together))) > 1


def tokens_run(model):
    sizes = []
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, inputs: sizes.append(inputs[0].numel())
    )
    return sizes


def test_shared_tokens_are_computed_once_across_passes():
    model, jobs = tiny_model(), score_jobs()
    sizes = tokens_run(model)
    list(PackedRunner(model, CRAMPED).score(jobs))
    sequences = [job.context + tokens[:-1] for job in jobs for tokens in job.continuations]
    distinct = {sequence[: at + 1] for sequence in sequences for at in range(len(sequence))}
    assert sum(sizes) == len(distinct)
    assert max(sizes) <= CRAMPED.tokens


def test_attention_grows_with_the_pack_and_not_with_its_square(monkeypatch):
    pairs = []
    attend = tree_attention.attend

    def counted(query, key, value, bias, layer):
        pairs.append(bias.numel())
        return attend(query, key, value, bias, layer)

    monkeypatch.setattr(tree_attention, "attend", counted)
    runner = PackedRunner(tiny_model(), replace(CRAMPED, tokens=9999, logits=999, block=32))
    totals = []
    for count in (20, 200):
        pairs.clear()
        list(runner.score([ScoreJob(prompt, ((5,),)) for prompt in prompts(count=count)]))
        totals.append(sum(pairs))
    assert totals[1] < 13 * totals[0]


def test_a_reference_costs_its_own_tokens_and_no_others():
    model = tiny_model()
    jobs = [GenerateJob(prompt, 1, lambda _: False) for prompt in prompts()]
    sizes = tokens_run(model)
    written(PackedRunner(model, CRAMPED), jobs)
    without = sum(sizes)
    sizes.clear()
    written(PackedRunner(model, CRAMPED), [replace(job, reference=(5,) * 21) for job in jobs])
    assert without < sum(sizes) <= without + 20 * len(jobs)


@pytest.mark.parametrize("kind", ["score", "generate"])
def test_running_out_of_memory_shrinks_the_pass_and_keeps_finished_work(kind):
    model = tiny_model()
    jobs = score_jobs() if kind == "score" else [job_of(prompt) for prompt in prompts()]
    run = getattr(PackedRunner(model, replace(CRAMPED, tokens=64)), kind)
    expected, finished, refused = in_order(run(jobs)), [], []

    def refuse(_, inputs):
        if finished and inputs[0].numel() > 2:
            refused.append(inputs[0].numel())
            raise torch.OutOfMemoryError

    model.get_input_embeddings().register_forward_pre_hook(refuse)
    finished.extend(run(jobs))
    assert refused
    close = [pytest.approx(each, abs=1e-3) for each in expected] if kind == "score" else expected
    assert in_order(finished) == close


def test_no_memory_at_all_is_an_error():
    model = tiny_model()
    model.register_forward_pre_hook(lambda *_: torch.empty(2**50))
    with pytest.raises(GlotgateError, match="Out of memory"):
        list(PackedRunner(model).score(score_jobs()))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_in_half_precision_only_near_ties_differ(name, dtype):
    model = architecture(name).to("cuda", dtype)
    exact = copy.deepcopy(model).float()
    jobs = [job_of(prompt) for prompt in prompts()]
    for job, output in zip(jobs, written(chosen_runner(model, "packed"), jobs), strict=True):
        logits = logits_of(exact, (*job.prompt, *output))[len(job.prompt) - 1 : -1]
        behind = logits.amax(-1) - logits[range(len(output)), output]
        assert behind.max() < 0.25 * logits.std()
