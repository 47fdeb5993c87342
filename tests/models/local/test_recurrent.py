"""The branched path, for models that keep a state between tokens."""

from dataclasses import replace
from functools import partial
from itertools import product
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.models.lfm2 import modeling_lfm2

from glotgate.models.local.borrowing import open_borrowed
from glotgate.models.local.branched.lockstep import BLOCK
from glotgate.models.local.branched.runner import BranchedRunner
from glotgate.models.local.branched.shared_keys import SharedKeyRows
from glotgate.models.local.jobs import GenerateJob, ScoreJob
from glotgate.models.spec import ModelSpec
from tests.models.engine import test_borrowed
from tests.models.local.helpers import expected_logprobs, logprobs
from tests.models.local.solo import solo_logprob, solo_ratings, solo_tokens
from tests.models.local.test_architectures import SHOTS, build, tokens
from tests.models.packed.reference import (
    CRAMPED,
    chosen_runner,
    close_to,
    in_order,
    job_of,
    written,
)
from tests.models.packed.test_runner import tokens_run
from tests.support.tiny import tiny_tokenizer

sharing_keys = partial(BranchedRunner, share_keys=True)
ROOMY = replace(CRAMPED, tokens=512, logits=512, cache_tokens=10_000)


def counting(runner, model):
    """Lets the runner find out what it needs to, and gives the size of each later pass."""
    list(runner.score([ScoreJob((3,), ((4,),))]))
    return tokens_run(model)


def never_ending(prompt, count, **settings):
    return GenerateJob(prompt, count, lambda _: False, **settings)


def test_branched_rows_of_mixed_lengths_write_in_one_batch_and_read_no_token_twice():
    runner = BranchedRunner(model := build("lfm2"))
    sizes = counting(runner, model)
    written(runner, [never_ending(SHOTS + tokens(own, own), 8) for own in range(1, 8)])
    # The shots, and then a pass for each position up to the end of the longest row.
    assert len(sizes) == 1 + 7 + 7
    assert sum(sizes) == len(SHOTS) + sum(own + 7 for own in range(1, 8))


def test_hybrid_rows_of_very_different_lengths_all_write_together():
    runner = sharing_keys(model := build("lfm2"), ROOMY)
    sizes, owns = counting(runner, model), (1, 20, 40)
    written(runner, [never_ending(SHOTS + tokens(own, own), 8) for own in owns])
    assert sizes == [len(SHOTS), *owns, *[len(owns)] * 7]


def test_the_shots_are_read_once_and_a_long_question_once_for_all_its_choices():
    model = build("lfm2")
    shots, choices = tokens(100, 0), ((5, 6), (7, 8), (9, 10), (11,))
    jobs = [ScoreJob(shots + tokens(40, seed), choices) for seed in (1, 2, 3)]
    jobs.append(ScoreJob((4, 4), choices))
    sums = [[solo_logprob(model, job.context, each) for each in choices] for job in jobs]
    sizes = counting(runner := BranchedRunner(model), model)
    assert in_order(runner.score(jobs)) == [pytest.approx(each, abs=2e-4) for each in sums]
    assert sum(sizes) == 100 + 3 * 39 + 1 + len(jobs) * len(choices) * 2


@pytest.mark.parametrize("shots", [(), SHOTS], ids=["no shots", "shots"])
@pytest.mark.parametrize("name", ["lfm2", "qwen3_5_text"])
def test_rating_a_reference_changes_no_output_and_matches_one_sequence(name, shots):
    model = build(name)
    # Each prompt's own length, and its reference's.
    lengths = [(1, 1), (1, 9), (2, 0), (5, 2), (6, 14), (19, 0), (30, 3)]
    jobs = [
        job_of(shots + tokens(own, seed), 5, reference=tokens(reference, -seed))
        for seed, (own, reference) in enumerate(lengths, start=1)
    ]
    expected = [
        (
            solo_tokens(model, job),
            close_to(solo_ratings(model, job.prompt, job.reference)) if job.reference else [],
        )
        for job in jobs
    ]
    # In several batches, and in one.
    for path, budget in product((sharing_keys, BranchedRunner), (CRAMPED, ROOMY)):
        assert in_order(path(model, budget).generate(jobs)) == expected


@pytest.mark.parametrize("shots", [SHOTS, tokens(BLOCK + 9, 0)], ids=["short", "long"])
@pytest.mark.parametrize("path", [BranchedRunner, sharing_keys])
def test_near_ties_and_samples_do_not_depend_on_the_batch(path, shots):
    model = build("lfm2", tie_word_embeddings=False)
    head = model.lm_head.weight.data
    # Each token gets a twin whose logit differs only by rounding.
    head[1::2] = head[::2] + 3e-8 * torch.randn_like(head[::2])
    jobs = [never_ending(shots + tokens(1 + n % 3, n), 3, temperature=n // 8) for n in range(10)]
    runner = path(model)
    assert written(runner, jobs) == [written(runner, [job])[0] for job in jobs]


def test_a_hybrid_that_runs_out_of_memory_goes_on_in_smaller_batches():
    model, refused = build("lfm2"), []
    jobs = [never_ending(SHOTS + tokens(own, own), own) for own in range(1, 8)]
    expected = [solo_tokens(model, job) for job in jobs]

    def refuse(_, inputs):
        if len(inputs[0]) > 2:
            refused.append(len(inputs[0]))
            raise torch.OutOfMemoryError

    model.get_input_embeddings().register_forward_pre_hook(refuse)
    assert written(sharing_keys(model, ROOMY), jobs) == expected
    assert refused


def test_a_hybrid_that_does_its_own_attention_copies_its_keys(monkeypatch):
    def own(module, query, key, value, mask, **options):
        mask = mask if torch.is_tensor(mask) else None
        return sdpa_attention_forward(module, query, key, value, mask, **options)

    only_own = SimpleNamespace(get_interface=lambda *_: own)
    monkeypatch.setattr(modeling_lfm2, "ALL_ATTENTION_FUNCTIONS", only_own)
    assert not chosen_runner(build("lfm2"), "branched")._fast.shares_keys


def test_the_probe_sees_rows_that_are_given_one_anothers_states(monkeypatch):
    join = SharedKeyRows.join

    def mixed_up(rows, others):
        join(rows, others)
        for table, key in rows.states():
            table[key] = table[key].roll(1, 0)

    monkeypatch.setattr(SharedKeyRows, "join", mixed_up)
    assert not chosen_runner(build("qwen3_5_text"), "branched")._fast.shares_keys


def test_a_hybrid_in_memory_is_left_as_it_was_and_its_adapter_takes_effect():
    lora = LoraConfig(target_modules="all-linear", init_lora_weights=False)
    model, tokenizer = get_peft_model(build("lfm2"), lora), tiny_tokenizer()
    before = test_borrowed.state_of(model, tokenizer)
    backend = open_borrowed(model, tokenizer, ModelSpec("in memory"))
    found = logprobs(backend)
    assert test_borrowed.state_of(model, tokenizer) == before
    assert backend.info.runtime["path"] == "branched"
    assert found == pytest.approx(expected_logprobs(model), abs=1e-3)
    assert found != pytest.approx(expected_logprobs(build("lfm2")), abs=0.01)
