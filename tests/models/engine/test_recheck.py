"""A server's cached answers are used only while it still gives them."""

import random
from dataclasses import replace

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.engine.recheck import SAMPLE, Finding, recheck
from glotgate.models.interface import ChoiceAnswer, Decoding, Likelihood, TextAnswer, TokenCount
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import choices, running, texts
from tests.support.fake_server import FakeServer


def finding(old, new):
    """Each takes an item's position, and gives its answer."""
    return recheck({at: old(at) for at in range(100)}, lambda some: {at: new(at) for at in some})


def text(output, **more):
    return TextAnswer("", output, **more)


def bits(total):
    return Likelihood((1,), (total,))


def choice(logprob):
    return ChoiceAnswer("", ("a", "b"), (-3.0, logprob))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (text("a", cached=True), text("a"), Finding.SAME),
        (TokenCount(3, cached=True), TokenCount(3), Finding.SAME),
        (choice(-2.0), choice(-2.001), Finding.SAME),
        (choice(-2.0), choice(-2.3), Finding.DOUBTFUL),
        (bits(200), bits(201), Finding.DOUBTFUL),
        (text("a"), text("a</s>"), Finding.CHANGED),
        (text("a"), text("a", cut_off=True), Finding.CHANGED),
        (text("a", likelihood=bits(200)), text("a", likelihood=bits(210)), Finding.CHANGED),
        (text("a", likelihood=bits(200)), text("a"), Finding.CHANGED),
        (choice(-2.0), choice(-4.0), Finding.CHANGED),
        (TokenCount(3), TokenCount(4), Finding.CHANGED),
    ],
)
def test_a_steady_server(old, new, expected):
    assert finding(lambda at: old, lambda at: new) is expected


def test_a_fault_in_some_items_and_random_junk_are_not_trusted():
    def some(at):
        return text("a\ufffd" if at % 5 == 1 else "a")

    rng = random.Random(0)
    assert finding(lambda at: text("a"), some) is Finding.DOUBTFUL
    assert finding(lambda at: text("a"), lambda at: text(str(rng.random()))) is Finding.DOUBTFUL


@pytest.mark.parametrize(
    "noisy",
    [
        lambda rng: choice(rng.gauss(-2, 0.2)),
        lambda rng: bits(rng.gauss(200, 1)),
        lambda rng: text("b" if rng.random() < 0.1 else "a"),
    ],
    ids=["choices", "bits", "near ties"],
)
def test_noise_is_never_a_change_and_seldom_costs_the_cache(noisy):
    rng = random.Random(0)
    findings = [finding(lambda at: noisy(rng), lambda at: noisy(rng)) for _ in range(100)]
    assert Finding.CHANGED not in findings
    assert findings.count(Finding.SAME) >= 75


def test_a_server_that_has_changed_under_one_identity_loses_its_cache():
    shipped = [replace(each, decoding=Decoding(4, as_shipped=True)) for each in texts(2)]
    cell, other = texts(40), choices(4)
    with FakeServer() as server:
        spec = ModelSpec(server.name, endpoint=server.url, identity="first")
        with running(spec) as run:
            for requests in (cell, other, shipped):
                run.ask(requests)

        with running(spec) as run:
            assert not any(answer.cached for answer in run.ask(shipped))
            server.calls.clear()
            assert all(answer.cached for answer in run.ask(cell))
            assert (len(server.calls), run.engine.status().warnings) == (SAMPLE, ())
            server.write = lambda prompt: " junk"
            with pytest.raises(GlotgateError, match=r"cached as 'first'.*already used some"):
                run.ask(cell)
            assert {answer.output for answer in run.ask(cell)} == {" junk"}
            assert not any(answer.cached for answer in run.ask(other))

        server.write = lambda prompt: " new"
        with running(spec) as run:
            assert {answer.output for answer in run.ask(cell)} == {" new"}
            assert not any(answer.cached for answer in run.ask(other))
            assert "no longer gives" in run.engine.status().warnings[0]
