import random
from dataclasses import replace

import pytest
import torch
from transformers import AutoConfig, AutoModelForSeq2SeqLM

from glotgate.errors import GlotgateError
from glotgate.models.local.architecture import PADDABLE
from glotgate.models.local.jobs import GenerateJob, RateJob, ScoreJob
from glotgate.models.local.plain import PlainRunner
from tests.models.local.solo import solo_ratings, solo_scores, solo_tokens
from tests.models.packed.reference import close_to, in_order, written
from tests.support.tiny import VOCABULARY, tiny_model

SLIDING = {"sliding_window": 6, "head_dim": 8}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [9.0] * 4,
    "factor": 4.0,
    "original_max_position_embeddings": 28,
}
MAMBA = {"mamba_n_heads": 4, "mamba_d_state": 4, "mamba_chunk_size": 8, "attn_layer_indices": [1]}
DECODERS = {name: (name, {}) for name in PADDABLE} | {
    "gemma": ("gemma", {"head_dim": 8}),
    "gemma2": ("gemma2", SLIDING | {"attn_logit_softcapping": 0.5}),
    "gemma3_text": ("gemma3_text", SLIDING),
    "mistral": ("mistral", SLIDING),
    "qwen3": ("qwen3", {"head_dim": 8}),
    "mamba hybrid": ("bamba", MAMBA),
    "mamba": ("mamba", {"state_size": 4}),
    "rwkv": ("rwkv", {}),
    "unlisted": ("gpt_neox", {}),
    "longrope": ("llama", {"rope_parameters": LONGROPE}),
}
SEQ2SEQ = {
    "t5": {"d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "initializer_factor": 3.0},
    "m2m_100": {"encoder_layers": 1, "decoder_layers": 1, "init_std": 0.5, "pad_token_id": 2},
}


def build(name):
    if name in DECODERS:
        return tiny_model(DECODERS[name][0], **DECODERS[name][1])
    torch.manual_seed(0)
    shared = {"vocab_size": VOCABULARY, "d_model": 32, "decoder_start_token_id": 1}
    config = AutoConfig.for_model(name, **shared, **SEQ2SEQ[name])
    return AutoModelForSeq2SeqLM.from_config(config).eval()


def tokens(count, seed):
    return tuple(random.Random(seed).choices(range(3, VOCABULARY), k=count))


def score_jobs():
    continuations = ((5,), (6,), (7, 8, 9), (7, 8, 10), (11, 12), (5,))
    return [ScoreJob(tokens(count, count), continuations) for count in (1, 40, 3, 17)]


def generate_jobs():
    return [
        GenerateJob(tokens(count, seed), 6, lambda new, steps=steps: len(new) == steps)
        for seed, (count, steps) in enumerate([(1, 9), (40, 2), (17, 3), (17, 9), (17, 1), (4, 5)])
    ]


def batch_shapes(model):
    shapes = []
    model.register_forward_hook(lambda _model, _args, output: shapes.append(output.logits.shape))
    return shapes


@pytest.mark.parametrize("name", [*sorted(DECODERS), *SEQ2SEQ])
def test_uneven_batches_equal_solo_runs(name):
    model = build(name)
    runner = PlainRunner(model)
    expected = [pytest.approx(solo_scores(model, job), abs=1e-3) for job in score_jobs()]
    assert in_order(runner.score(score_jobs())) == expected
    jobs = generate_jobs()
    assert written(runner, jobs) == [solo_tokens(model, job) for job in jobs]


@pytest.mark.parametrize("name", [*sorted(DECODERS), *SEQ2SEQ])
def test_ratings_equal_solo_runs_with_few_logits_at_a_time(name):
    model = build(name)
    prefix = (8, 9) if name in SEQ2SEQ else ()
    sizes = [(1, 1), (3, 2), (2, 3), (4, 1), (17, 30)]
    jobs = [RateJob(tokens(before, 0), tokens(count, 1), prefix) for before, count in sizes]
    expected = [close_to(solo_ratings(model, job.context, job.tokens, prefix)) for job in jobs]
    shapes = batch_shapes(model)
    assert in_order(PlainRunner(model, budget=48).rate(jobs)) == expected
    assert max(rows * columns for rows, columns, _ in shapes) == 12


def test_soft_capping_is_kept_when_the_model_came_with_other_attention():
    model = build("gemma2")
    job = score_jobs()[1]
    expected = solo_scores(model, job)
    model.config._attn_implementation = "sdpa"
    assert in_order(PlainRunner(model).score([job])) == [pytest.approx(expected, abs=1e-4)]


@pytest.mark.parametrize("name", ["llama", "unlisted", "t5"])
def test_a_sample_depends_on_its_seed_and_not_on_its_batch(name):
    model = build(name)
    first = replace(generate_jobs()[3], temperature=50.0)
    jobs = [first, replace(first, seed=1), replace(first, temperature=0.0)]
    outputs = written(PlainRunner(model), jobs)
    assert outputs == [solo_tokens(model, job) for job in jobs]
    assert len(set(map(tuple, outputs))) == 3


@pytest.mark.parametrize("name", ["unlisted", "t5"])
def test_the_checkpoints_generation_config_plays_no_part(name):
    model, jobs = build(name), generate_jobs()
    expected = [solo_tokens(model, job) for job in jobs]
    inherited = {"num_beams": 3, "repetition_penalty": 9.0, "suppress_tokens": expected[0]}
    model.generation_config.update(**inherited, eos_token_id=expected[3][0])
    assert written(PlainRunner(model), jobs) == expected
    assert model.generation_config.num_beams == 3


def test_single_token_choices_take_one_pass_and_one_position_of_logits():
    model = build("llama")
    shapes = batch_shapes(model)
    in_order(PlainRunner(model).score([ScoreJob(tokens(50, 0), ((5,), (6,), (7,), (8,)))]))
    assert shapes == [(1, 1, VOCABULARY)]


def test_finished_rows_leave_the_batch():
    model = build("llama")
    shapes = batch_shapes(model)
    in_order(PlainRunner(model).generate(generate_jobs()))
    assert [shape[0] for shape in shapes] == [6, 5, 4, 3, 3, 2]


def test_batches_keep_to_the_token_budget():
    model = build("llama")
    shapes = batch_shapes(model)
    jobs = [ScoreJob(tokens(30, seed), ((5,),)) for seed in range(7)]
    in_order(PlainRunner(model, budget=100).score(jobs))
    assert [shape[0] for shape in shapes] == [3, 3, 1]


def test_running_out_of_memory_midway_repeats_only_the_unfinished_rows():
    model, jobs = build("llama"), generate_jobs()
    expected = [solo_tokens(model, job) for job in jobs]
    shapes = batch_shapes(model)

    def fail_on_third_step(*_):
        if len(shapes) == 3:
            raise torch.OutOfMemoryError

    model.register_forward_hook(fail_on_third_step)
    assert written(PlainRunner(model), jobs) == expected
    assert shapes[3][0] == 4


def test_one_row_that_cannot_fit_is_an_error_and_other_failures_are_not_hidden():
    model = build("llama")
    hook = model.register_forward_hook(lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(GlotgateError, match="Out of memory on a single input of 42 tokens"):
        list(PlainRunner(model).score(score_jobs()))
    hook.remove()
    model.register_forward_hook(lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        list(PlainRunner(model).score(score_jobs()))
