"""The batches that jobs are run in, on a model whose logits tell what it has seen."""

import random
import zlib

import numpy as np
import pytest

from glotgate.models.gguf import passes
from glotgate.models.gguf.model import BATCH_TOKENS, SEQUENCES
from glotgate.models.gguf.tree import Rate, Write


def logits_after(tokens):
    return np.random.default_rng(zlib.crc32(bytes(tokens))).normal(size=4).astype(np.float32)


class Model:
    """Holds its cache as llama.cpp does, and no more of it than it was told to."""

    def __init__(self, width=4096):
        self.width = width
        self.sequences, self.batches = {}, []

    def begin(self, room):
        self.room = room

    def fork(self, sequence, copy):
        assert copy not in self.sequences
        self.sequences[copy] = list(self.sequences.get(sequence, []))

    def forget(self, sequence):
        del self.sequences[sequence]

    def decode(self, feeds):
        assert len(feeds) <= BATCH_TOKENS
        self.batches.append(len(feeds))
        self.seen = {}
        for at, feed in enumerate(feeds):
            cells = self.sequences.setdefault(feed.sequence, [])
            assert feed.sequence < SEQUENCES
            assert feed.position == len(cells)
            cells.append((feed.token, len(self.batches), at))
            if feed.wants_logits:
                self.seen[at] = [token for token, *_ in cells]
        assert len(set().union(*self.sequences.values())) <= self.room

    def logits(self, at):
        return logits_after(self.seen[at])


def writer(model, prompt, budget):
    return Write(prompt, budget, lambda at, _: int(model.logits(at).argmax()), lambda _: False)


@pytest.mark.parametrize("seed", range(6))
def test_every_job_sees_its_own_tokens_however_little_room_there_is(seed, monkeypatch):
    monkeypatch.setattr(passes, "USUAL_ROOM", (1, 1000)[seed % 2])
    monkeypatch.setattr(passes, "ROOM_STEP", 1)
    monkeypatch.setattr(passes, "ATTENTION_STEP", 1)
    rng, model = random.Random(seed), Model()

    def tokens(most):
        return tuple(rng.choices(range(2), k=rng.randint(1, most)))

    rates = [Rate(tokens(12), tokens(5)) for _ in range(150)]
    writes = [writer(model, tokens(12), rng.randint(1, 9)) for _ in range(60)]
    finished = [job for jobs in passes.Passes(model, rates + writes, 1).run() for job in jobs]
    assert sorted(map(id, finished)) == sorted(map(id, rates + writes))
    for job in rates:
        for at, (token, rating) in enumerate(zip(job.ending, job.ratings, strict=True)):
            logits = logits_after(job.context + job.ending[:at])
            assert rating.logprob == pytest.approx(
                logits[token] - np.log(np.exp(logits).sum()), abs=1e-5
            )
            assert rating.rank == pytest.approx((logits >= logits[token]).sum(), abs=0.5)
    for job in writes:
        starts = [(*job.path, *job.written[:at]) for at in range(job.budget)]
        assert job.written == [logits_after(start).argmax() for start in starts]


def test_a_narrow_model_attends_across_fewer_other_texts():
    def largest_batch(width):
        model = Model(width)
        list(passes.Passes(model, [Rate((n,) * 40, (1,)) for n in range(20)], 1).run())
        return max(model.batches)

    assert (largest_batch(640), largest_batch(4096)) == (240, BATCH_TOKENS)


def test_shots_and_prompts_are_computed_once_and_answers_grow_side_by_side():
    model, prompts = Model(), [(0,) * 600 + (number, 1) for number in range(1, 4)]
    jobs = [Rate(prompt, (choice,)) for prompt in prompts for choice in range(4)]
    jobs += [writer(model, prompt, 5) for prompt in prompts]
    list(passes.Passes(model, jobs, 1).run())
    assert model.batches == [BATCH_TOKENS, 600 - BATCH_TOKENS, 3 * 2, 3, 3, 3, 3]
