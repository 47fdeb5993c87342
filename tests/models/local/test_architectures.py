"""Today's architectures, each on the path that loading chooses, against one sequence at a time."""

import random
from dataclasses import replace

import pytest
import torch

from glotgate.models.local.branched.rows import Rows, is_stepwise
from glotgate.models.local.jobs import GenerateJob, RateJob, ScoreJob
from glotgate.models.local.paths import fastest_runner
from glotgate.models.local.suitability import can_pack, state_of
from tests.models.local.solo import solo_logprob, solo_ratings, solo_tokens
from tests.models.packed.reference import chosen_runner, close_to, in_order, logits_of
from tests.support.tiny import VOCABULARY, shrunk_model

TWO = {"num_hidden_layers": 2}
MIXED = {**TWO, "layer_types": ["sliding_attention", "full_attention"]}
SHARING = {"layer_types": MIXED["layer_types"] * 2, "num_kv_shared_layers": 2}
LINEAR = {**TWO, "layer_types": ["linear_attention", "full_attention"]}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [9.0] * 4,
    "original_max_position_embeddings": 34,
}
PACKED = {
    "cohere": TWO,
    "cohere2": MIXED,
    # Its values are narrower than its keys.
    "deepseek_v3": TWO,
    # It calls attention twice in a layer.
    "diffllama": TWO,
    "gemma3n_text": {**SHARING, "activation_sparsity_pattern": [0.95, 0.0, 0.0, 0.0]},
    "gemma4_text": {**SHARING, "use_bidirectional_attention": "vision"},
    "gpt_oss": MIXED,
    "granite": {**TWO, "attention_multiplier": 0.5, "logits_scaling": 2.0},
    "jais2": TWO,
    "olmo2": TWO,
    "olmo3": MIXED,
    "phi3": TWO,
    # Only its mask has the window.
    "phimoe": TWO,
    "qwen3_moe": TWO,
    "smollm3": {**TWO, "no_rope_layers": [1, 0]},
}
HYBRID = {
    # Each layer has both keys and a state.
    "falcon_h1": TWO,
    "granitemoehybrid": {**TWO, "layer_types": ["mamba", "attention"]},
    "lfm2": {**TWO, "layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": LINEAR,
}
BRANCHED = {
    "bloom": TWO,
    "falcon_mamba": TWO,
    "jamba": {**TWO, "attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "llama4_text": {**TWO, "attention_chunk_size": 24, "floor_scale": 24, "no_rope_layers": [1, 0]},
}
BY_PATH = {"packed": PACKED, "branched": HYBRID | BRANCHED}
PATHS = {name: path for path, names in BY_PATH.items() for name in names}


def build(name, **overrides):
    return shrunk_model(name, **BY_PATH[PATHS[name]][name] | overrides)


def tokens(count, seed):
    return tuple(random.Random(seed).choices(range(3, VOCABULARY), k=count))


SHOTS = tokens(26, 0)
PROMPTS = [SHOTS + tokens(count, count) for count in (1, 3, 4, 14)]


def assert_runs_as_it_does_alone(model, path):
    choices = (tokens(3, 5), (5,), (6,))
    scoring = [ScoreJob(prompt, choices) for prompt in PROMPTS]
    rating = [RateJob(prompt, choices[0]) for prompt in PROMPTS]
    writing = [
        GenerateJob(prompt, count, lambda _: False)
        for prompt, count in zip(PROMPTS, (4, 2, 3, 2), strict=True)
    ]
    sums = [[solo_logprob(model, prompt, each) for each in choices] for prompt in PROMPTS]
    ratings = [close_to(solo_ratings(model, job.context, job.tokens)) for job in rating]
    outputs = [solo_tokens(model, job) for job in writing]
    drafted = [replace(job, draft=(*out[:2], 9)) for job, out in zip(writing, outputs, strict=True)]

    runner = chosen_runner(model, path)
    assert in_order(runner.score(scoring)) == [pytest.approx(each, abs=2e-4) for each in sums]
    assert in_order(runner.rate(rating)) == ratings
    rated = [replace(job, reference=choices[0]) for job in drafted]
    assert in_order(runner.generate(rated)) == list(zip(outputs, ratings, strict=True))
    return runner


@pytest.mark.parametrize("name", PATHS)
def test_each_architecture_runs_as_it_does_alone(name):
    runner = assert_runs_as_it_does_alone(build(name), PATHS[name])
    assert getattr(runner._fast, "shares_keys", False) == (name in HYBRID)


def test_jobs_that_would_change_the_rotary_frequencies_leave_the_others_alone():
    model = build("phi3", rope_parameters=LONGROPE, original_max_position_embeddings=34)
    assert_runs_as_it_does_alone(model, "packed")


@pytest.mark.parametrize("name", ["gpt_oss", "gemma4_text", "lfm2", "bloom"])
def test_rounding_in_bfloat16_passes_the_probe(name):
    chosen_runner(build(name).bfloat16(), PATHS[name])


def test_a_state_is_told_from_keys_and_values_however_little_it_matters():
    model = build("qwen3_5_text")
    model.model.layers[0].linear_attn.out_proj.weight.data.zero_()
    assert not can_pack(model, state_of(model))


def test_attention_within_chunks_is_not_taken_for_a_window():
    # Chunks longer than the probe, which therefore could not tell.
    model = build("llama4_text", attn_temperature_tuning=False)
    assert_runs_as_it_does_alone(model, "branched")


@pytest.mark.parametrize("name", ["falcon_mamba", "qwen3_5_text"])
@torch.inference_mode()
def test_a_layer_that_starts_afresh_is_found_in_bfloat16_too(name):
    model, ids = build(name), [SHOTS[4:8]]
    at_once = Rows(model).after(SHOTS[:4]).branch(1).read(ids)
    forgets = not torch.allclose(at_once[0], logits_of(model, SHOTS[:8])[-1], atol=1e-4)
    assert is_stepwise(model.bfloat16()) == forgets


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}),
        ("gemma3_text", {"use_bidirectional_attention": True}),
        ("rwkv", {}),
    ],
)
def test_other_models_take_the_plain_path_with_no_warning(name, overrides):
    runner, setbacks = fastest_runner(shrunk_model(name, **TWO, **overrides), pytest.fail)
    assert (runner.path, setbacks) == ("plain", [])
