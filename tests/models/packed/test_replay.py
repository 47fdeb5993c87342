import logging
from dataclasses import replace

import pytest
import torch

from glotgate.models.local.jobs import GenerateJob
from glotgate.models.local.packed import hardware, replay
from glotgate.models.local.packed.runner import PackedRunner
from tests.models.local.solo import solo_ratings, solo_tokens
from tests.models.packed.reference import (
    ARCHITECTURES,
    CRAMPED,
    architecture,
    close_to,
    in_order,
    job_of,
    written,
)
from tests.models.packed.test_runner import DEVICES, prompts, tokens_run
from tests.support.taping import record_on_tape
from tests.support.tiny import tiny_model

REPLAYING = replace(CRAMPED, replayed_tokens=64, replayed_keys=10_000)
ROOMY = replace(REPLAYING, tokens=512, logits=512, cache_tokens=9999)
GIB = 2**30


@pytest.fixture
def replays(monkeypatch):
    """The shape of the logits of each replay. A GPU makes real graphs, and a CPU tapes."""
    shapes, on_gpu = [], replay.record

    def record(run, device):
        again = (on_gpu if device.type == "cuda" else record_on_tape)(run, device)

        def counted():
            logits = again()
            shapes.append(logits.shape)
            return logits

        return counted

    monkeypatch.setattr(replay, "record", record)
    monkeypatch.setattr(replay, "FEWEST_LINES", 2)
    return shapes


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_replayed_passes_write_and_rate_as_each_row_does_alone(name, device, replays, caplog):
    caplog.set_level(logging.INFO, replay.__name__)
    model = architecture(name).to(device)
    jobs = [job_of(prompt, reference=(5, 9, 6, 7, 8, 4)) for prompt in prompts(count=4)]
    expected = [
        (solo_tokens(model, job), close_to(solo_ratings(model, job.prompt, job.reference)))
        for job in jobs
    ]
    assert in_order(PackedRunner(model, REPLAYING).generate(jobs)) == expected
    assert len(replays) > 10
    assert len(set(replays)) > 1
    assert not caplog.messages


@pytest.mark.parametrize("device", DEVICES)
def test_most_passes_of_a_long_output_run_no_python_in_the_model(device, replays):
    model = tiny_model().to(device)
    jobs = [GenerateJob(prompt, 80, lambda _: False) for prompt in prompts(count=3)]
    in_python = tokens_run(model)
    expected = written(PackedRunner(model, replace(ROOMY, replayed_tokens=0)), jobs)
    usual = len(in_python)
    in_python.clear()
    assert written(PackedRunner(model, ROOMY), jobs) == expected
    assert len(in_python) < usual / 3


def stale(run, _device):
    """A graph that missed the model's kernels, as it would those on another stream."""
    logits = run()
    return lambda: logits


def refused(_run, _device):
    raise RuntimeError("called a synchronizing CUDA operation")


@pytest.mark.parametrize("record", [stale, refused])
def test_a_pass_that_cannot_be_recorded_is_run_as_usual(record, monkeypatch, caplog):
    caplog.set_level(logging.INFO, replay.__name__)
    monkeypatch.setattr(replay, "record", record)
    model, jobs = tiny_model(), [job_of(prompt) for prompt in prompts(count=4)]
    outputs = written(PackedRunner(model, ROOMY), jobs)
    assert outputs == [solo_tokens(model, job) for job in jobs]
    assert "Passes are not replayed" in caplog.text


@pytest.mark.parametrize("free_gib", [3.9, 7.99, 15, 31.9, 63.5, 70])
def test_the_key_cache_takes_most_of_a_gpus_free_memory(free_gib, monkeypatch):
    free = int(free_gib * GIB)
    monkeypatch.setattr(hardware, "free_bytes", lambda _device: free)
    budget = hardware.budget_for(tiny_model().to(torch.device("meta")), cache_bytes=2**15)
    assert 0.66 < budget.cache_tokens * 2**15 / free <= 0.75
