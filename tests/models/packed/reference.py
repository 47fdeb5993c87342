"""Tiny architectures and jobs for the runners' tests, and ways to compare their results."""

import pytest
import torch

from glotgate.models.local.jobs import GenerateJob
from glotgate.models.local.packed.budget import Budget
from glotgate.models.local.paths import fastest_runner
from tests.support.tiny import tiny_model

WINDOW = 8
GEMMA = {"head_dim": 8, "sliding_window": WINDOW, "query_pre_attn_scalar": 5, "pad_token_id": 0}
MIXED_LAYERS = {"layer_types": ["sliding_attention", "full_attention"]}
QWEN = {"use_sliding_window": True, "sliding_window": WINDOW, **MIXED_LAYERS}
ARCHITECTURES = {
    "llama": {},
    "mistral": {"sliding_window": WINDOW},
    "qwen2": QWEN,
    "qwen3": {"head_dim": 16, **QWEN},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True, "num_key_value_heads": 4},
    "gemma": {"head_dim": 8, "pad_token_id": 0, "tie_word_embeddings": False},
    "gemma2": {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 9.0, **GEMMA},
    "gemma3_text": {"tie_word_embeddings": False, **GEMMA, **MIXED_LAYERS},
}
# So small that every job crosses packs, blocks, slots and attention runs.
CRAMPED = Budget(tokens=13, logits=5, cache_tokens=150, block=4, pass_overhead=4, call_overhead=40)


def architecture(name):
    return tiny_model(name, **ARCHITECTURES[name])


def chosen_runner(model, path):
    """As loading chooses it. The test fails if it does not keep to `path`."""
    runner, setbacks = fastest_runner(model, pytest.fail)
    assert (runner.path, setbacks) == (path, []), (runner.path, setbacks)
    return runner


@torch.inference_mode()
def logits_of(model, tokens):
    return model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0]


def job_of(prompt, max_new_tokens=12, **settings):
    """Rows end at different steps, on about one token in nine."""
    return GenerateJob(tuple(prompt), max_new_tokens, lambda new: new[-1] % 9 == 0, **settings)


def in_order(results):
    results = list(results)
    assert sorted(index for index, _ in results) == list(range(len(results)))
    return [result for _, result in sorted(results)]


def written(runner, jobs):
    return [generated.tokens for generated in in_order(runner.generate(jobs))]


def close_to(ratings):
    """A near-tie counts in part, so a rank may be up to a place from the whole number."""
    return [(pytest.approx(each, abs=1e-3), pytest.approx(rank, abs=0.9)) for each, rank in ratings]
