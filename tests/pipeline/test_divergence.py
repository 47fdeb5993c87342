"""`divergence` from its golden to its page, on a model whose KL is known exactly."""

import math
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import regex

import glotgate
from bench.divergence import verdict_in_looks
from glotgate.errors import GlotgateError
from glotgate.golden import update
from glotgate.golden.record_set import RecordSet
from glotgate.models.interface import (
    Capability,
    Likelihood,
    LikelihoodRequest,
    ModelInfo,
    TextAnswer,
    TextRequest,
    TokenCount,
)
from glotgate.pipeline import declarations
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.evaluating import Evaluator
from glotgate.pipeline.loading import Loader
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan, name_of
from glotgate.pipeline.run import gated
from glotgate.pipeline.stored import compare, open_stored
from glotgate.report import formats, page
from glotgate.report.history import Drift
from glotgate.report.sweep import Candidate, Sweep
from glotgate.verdict.policy import Policy
from tests.support.scripted import models_of
from tests.support.tiny import tiny_model, tiny_tokenizer
from tests.verdict.runs import by, decided, plain_text

WORDS = [f" ukombozi{at}" for at in range(400)]
LOGITS, NOISE = np.random.default_rng(0).normal(size=(2, len(WORDS))) * [[2.5], [1.0]]
ENGLISH, SWAHILI = "divergence/eng_Latn", "divergence/swh_Latn"


class Talker:
    """Draws each word afresh. `noise` moves its logits, and `stray` is lost to no word at all."""

    def __init__(self, noise=0.0, *, stray=0.0, worse_after=(), split=False, **identity):
        self.noise, self.stray, self.worse_after, self.split = noise, stray, worse_after, split
        identity = {"weights": f"{noise} {stray}", "quantization": "Q4_K_M"} | identity
        self.info = ModelInfo("talker", identity, capabilities=frozenset(Capability), size_bytes=1)
        self.requests = []

    def chances(self, prompt=""):
        weights = np.exp(LOGITS + NOISE * self.noise * (3 if prompt in self.worse_after else 1))
        return (1 - self.stray) * weights / weights.sum()

    def ask(self, requests):
        self.requests += requests
        return list(map(self.answer, requests))

    def answer(self, request):
        if isinstance(request, TextRequest):
            random, length = (
                np.random.default_rng(request.decoding.seed),
                request.decoding.max_new_tokens,
            )
            return TextAnswer("", "".join(random.choice(WORDS, length, p=self.chances())))
        words = regex.findall(r" ?\S+", request.text)
        if not isinstance(request, LikelihoodRequest):
            return TokenCount(len(words))
        chances = dict(zip(WORDS, self.chances(request.prompt.text), strict=True))
        bits = [-math.log2(chances.get(word, 0.001)) for word in words]
        if self.split:
            return Likelihood((len(request.text),), (sum(bits),))
        return Likelihood(tuple(map(len, words)), tuple(bits))


APPROVED = Talker(quantization="none")
ENTROPY = -APPROVED.chances() @ np.log(APPROVED.chances())


def exact_kl(model):
    return APPROVED.chances() @ np.log(APPROVED.chances() / model.chances())


def losing(percent, **more):
    """A model whose exact KL is this share of the approved model's entropy."""
    from scipy.optimize import brentq

    return Talker(brentq(lambda x: 100 * exact_kl(Talker(x)) / ENTROPY - percent, 0, 3), **more)


def gate(folder, model, cells=ENGLISH, recording=False, **options):
    options = RunOptions.of({"cells": cells, "golden": folder / "golden", **options})
    plan = Plan.of(replace(options, recording=recording), folder)
    done = [Evaluator(plan).evaluate(cell, models_of(model)) for cell in plan.cells]
    facts = replace(plan.facts, selected=list(map(name_of, plan.cells)), model_bytes=10**8)
    facts = replace(facts, runs={each.run.cell.id: each.run for each in done})
    records = RecordSet.of(each.record for each in done)
    decision = Decision(records, plan.golden, plan.policy, facts).settled()
    if recording:
        update.commit(plan.golden_folder, records, records.cells)
    return decision


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("divergence")
    assert gate(folder, APPROVED, [ENGLISH, SWAHILI], recording=True)
    return folder


def both(project, model, **options):
    return gate(project, model, [ENGLISH, SWAHILI], **options)


def test_the_golden_is_small_and_a_candidate_writes_nothing(project):
    assert all(path.stat().st_size < 100_000 for path in project.glob("golden/divergence/*"))
    model = losing(0.05)
    decision = both(project, model, release=True)
    assert decision
    assert not decision.outcome.partial
    assert {type(request) for request in model.requests} == {LikelihoodRequest}
    assert len(model.requests) == 2 * 48


def test_the_approved_model_has_no_divergence(project):
    cell = gate(project, APPROVED).cells[ENGLISH]
    assert (cell.verdict, cell.metrics["kl"], cell.checks[0].interval) == ("pass", 0, (0, 0))


@pytest.mark.parametrize("percent", [0.05, 3, 10])
def test_the_estimate_is_near_the_exact_kl(project, percent):
    model = losing(percent)
    cell = gate(project, model, max_loss=percent).cells[ENGLISH]
    low, high = cell.checks[0].interval
    assert low < exact_kl(model) < high
    assert cell.metrics["kl"] == pytest.approx(exact_kl(model), rel=0.1)


def test_a_loss_at_the_margin_takes_all_the_text_once_and_is_incomplete(project):
    model = losing(1)
    decision = gate(project, model)
    assert (decision.verdict, decision.cells[ENGLISH].n) == ("incomplete", 96)
    assert len(model.requests) == len(set(model.requests)) == 96
    assert "no more text" in str(decision)


def test_a_loss_is_put_in_words_and_the_advised_max_loss_accepts_it(project):
    decision = both(project, losing(3))
    assert decision.verdict == "fail"
    assert "For Q4_K_M, llama.cpp publishes a KL of 0.031 and 1.5% more bits" in str(decision)
    [advised] = regex.findall(r"`--max-loss (\S+)`", str(decision))
    accepted = both(project, losing(3), max_loss=advised)
    assert accepted
    assert f"accepted loss of {advised}%" in str(accepted).splitlines()[-1]
    html = page.render(accepted.outcome, Drift(), None)
    for words in (f"up to {advised}% is allowed", "within the margin", "nats a token (KL)"):
        assert words in html
    assert both(project, losing(8), max_loss=advised).verdict == "fail"


def test_a_language_that_loses_clearly_more_than_english_is_named(project):
    asked = Talker()
    gate(project, asked, SWAHILI, max_loss=50)
    model = losing(1.5, worse_after={request.prompt.text for request in asked.requests})
    assert "clearly more than English: Swahili (" in str(both(project, model))
    assert "clearly more" not in str(both(project, losing(3)))


def test_after_training_it_is_only_shown(project):
    decision = gate(project, losing(20, quantization="none"))
    assert "pass (only shown)" in str(decision)
    assert "only shown" in page.render(decision.outcome, Drift(), None)
    cell = decision.cells[ENGLISH]
    assert (cell.verdict, cell.n, cell.checks[0].bound) == ("pass", 48, None)
    assert cell.metrics["kl"] > 0.5
    # To state a loss is to call the change a conversion.
    assert gate(project, losing(20, quantization="none"), max_loss=5).verdict == "fail"


@pytest.mark.parametrize(
    "options", [{"max_loss": 0}, {"max_loss": "nan"}, {"max_loss": 2, "change": "training"}]
)
def test_a_max_loss_that_means_nothing_is_refused(options):
    with pytest.raises(GlotgateError, match=r"max.loss"):
        RunOptions.of(options)


def test_probability_lost_to_a_token_that_was_never_sampled_fails(project):
    model = Talker(stray=0.1)
    cell = gate(project, model).cells[ENGLISH]
    assert cell.verdict == "fail"
    assert cell.metrics["kl"] == pytest.approx(exact_kl(model), rel=0.02)


@pytest.mark.parametrize(("percent", "verdict"), [(0.05, "pass"), (8, "fail")])
def test_another_split_of_the_text_falls_back_on_bits_per_byte(project, percent, verdict):
    cell = gate(project, losing(percent, split=True)).cells[ENGLISH]
    assert (cell.verdict, cell.primary) == (verdict, "bits_per_byte")
    assert "kl" not in cell.metrics
    assert "split" in cell.warnings[0]


@pytest.mark.parametrize("split", [False, True])
def test_a_margin_in_nats_holds_however_the_text_is_split_until_max_loss_is_given(
    project, tmp_path, split
):
    def verdict(nats, **options):
        (tmp_path / "glotgate.toml").write_text(f"[policy.benchmark.divergence]\nmargin = {nats}")
        model = losing(8, split=split)
        return gate(tmp_path, model, golden=project / "golden", **options).verdict

    assert [verdict(1), verdict(1, max_loss=2)] == ["pass", "fail"]
    assert [verdict(0.01), verdict(0.01, max_loss=20)] == ["fail", "pass"]


@pytest.mark.parametrize("rule", ["likelihood_margin = 1000", "benchmark.divergence.margin = 100"])
def test_no_margin_tolerates_more_than_half(project, tmp_path, rule):
    settings = tmp_path / "glotgate.toml"
    settings.write_text(f"[policy]\n{rule}", encoding="utf-8")
    assert gate(project, losing(30), settings=settings).verdict == "pass"
    assert gate(project, Talker(5.0), settings=settings).verdict == "fail"


def test_a_hard_limit_in_nats_holds_after_training_too(project, tmp_path):
    (tmp_path / "glotgate.toml").write_text("[policy.benchmark.divergence]\nmax_drop = 0.5")
    models = (losing(percent, quantization="none") for percent in (3, 20))
    cells = (gate(tmp_path, each, golden=project / "golden").cells[ENGLISH] for each in models)
    assert [cell.verdict for cell in cells] == ["pass", "fail"]


def test_a_model_that_writes_nothing_has_no_divergence_to_approve(tmp_path):
    class Silent(Talker):
        def answer(self, request):
            is_asked_to_write = isinstance(request, TextRequest)
            return TextAnswer("", "") if is_asked_to_write else super().answer(request)

    gate(tmp_path, Silent(quantization="none"), recording=True, limit=12)
    decision = gate(tmp_path, Silent(), limit=12)
    assert decision.verdict == "incomplete"
    assert "wrote too little text" in str(decision)


def test_a_run_that_scored_anothers_text_is_no_baseline_for_divergence(project, tmp_path):
    gate(project, losing(3), limit=12).write(tmp_path)
    decision = glotgate.gate(tmp_path, tmp_path)
    assert decision.verdict == "incomplete"
    assert "did not score the old model's own text" in str(decision)


def test_a_percentage_is_rounded_once():
    figures = [formats.percent(each) for each in (1.1502, 1.0498, -0.001)]
    assert figures == ["1.2%", "1.0%", "0.00%"]


def test_a_golden_without_divergence_must_be_recorded_again(tmp_path):
    text = "preflight_text/eng_Latn"
    gate(tmp_path, APPROVED, text, recording=True, data=tmp_path)
    decision = gate(tmp_path, losing(0.05), [text, ENGLISH], data=tmp_path)
    assert (decision.verdict, decision.cells[ENGLISH].verdict) == ("incomplete", "incomplete")


@pytest.mark.parametrize("metric", [None, "bits_per_byte"])
def test_two_goldens_with_texts_of_their_own_prove_nothing(project, tmp_path, metric):
    gate(tmp_path, losing(8), recording=True)
    old, new = project / "golden", tmp_path / "golden"
    assert glotgate.gate(new, old).verdict == "incomplete"
    compared = compare(open_stored(old), open_stored(new), Policy(), metric)
    assert not compared.changes
    assert "did not score the old model's own text" in compared.not_comparable[ENGLISH]


def test_a_limited_run_that_is_undecided_asks_for_its_other_items(project):
    decision = gate(project, losing(1), limit=20)
    assert "and the run is partial" in str(decision).splitlines()[-1]
    assert "more items" in str(decision)
    assert "options.texts" in str(gate(project, losing(1)))


def test_a_real_model_writes_text_that_it_scores_alike(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, given = tiny_model(), {"tokenizer": tiny_tokenizer(), "cells": ENGLISH, "limit": 12}
    glotgate.evaluate(model, **given).record()
    assert glotgate.evaluate(model, **given).cells[ENGLISH].metrics["kl"] < 1e-5
    model.lm_head.weight.data *= 3
    decision = glotgate.gate(glotgate.evaluate(model, **given), change="conversion")
    assert (decision.verdict, decision.cells[ENGLISH].primary) == ("fail", "kl")


def test_a_server_is_sampled_without_truncation_and_then_only_scores(served, server):
    server.write = lambda prompt: " and then the rain came down again"
    served(suite="preflight", cells=ENGLISH, limit=12).record()
    written = [call.body for call in server.calls if call.body.get("max_tokens") == 32]
    assert {(body["temperature"], body["top_p"]) for body in written} == {(1, 1)}
    assert len({body["seed"] for body in written}) == 12

    def verdict(factor):
        server.bits_times, server.write = {"": factor}, lambda prompt: " other words"
        return glotgate.gate(
            served(suite="preflight", cells=ENGLISH, limit=12), change="conversion"
        ).verdict

    assert [verdict(1.001), verdict(1.2)] == ["pass", "fail"]


def test_likelihood_alone_passes_a_conversion_only_with_proof(tmp_path):
    def with_swings(size):
        run = plain_text(times=1.005)
        each = [
            replace(one, counts={"bits_per_byte": (bits + size * (-1) ** at, size_in_bytes)})
            for at, one in enumerate(run.responses.each)
            for bits, size_in_bytes in one.counts.values()
        ]
        return by(replace(run, responses=replace(run.responses, each=each)), dtype="bfloat16")

    assert decided(tmp_path / "a", [plain_text()], [with_swings(1)]).verdict == "pass"
    unsure = decided(tmp_path / "b", [plain_text()], [with_swings(10)])
    assert unsure.verdict == "incomplete"
    assert "not ruled out in swh_Latn" in unsure.reasons[0]


def test_a_sentence_that_the_model_knows_by_heart_stays_out_of_the_golden(tmp_path):
    ending = " and these words are the benchmark's own."
    (tmp_path / "text").mkdir()
    lines = [f"Sentence number {at}{ending}" for at in range(12)]
    (tmp_path / "text" / "ibo_Latn.txt").write_text("\n".join(lines))

    class Reciter(Talker):
        def answer(self, request):
            is_asked_to_write = isinstance(request, TextRequest)
            return (
                TextAnswer("", f" Well,{ending}") if is_asked_to_write else super().answer(request)
            )

    gate(tmp_path, Reciter(), "divergence/ibo_Latn", recording=True, data=tmp_path)
    stored = (tmp_path / "golden/divergence/ibo_Latn.jsonl").read_text()
    assert '" Well,"' in stored
    assert "words" not in stored
    assert "Sentence" not in stored


def test_no_text_is_stored_where_outputs_may_not_be(tmp_path):
    suite = 'benchmarks = ["divergence"]\nlanguages = ["eng_Latn"]\nstore_outputs = false'
    (tmp_path / "glotgate.toml").write_text(f"[suites.secret]\n{suite}")
    model = Talker()
    decision = gate(tmp_path, model, recording=True, suite="secret")
    assert not model.requests
    assert "store_outputs = false" in str(decision)
    golden, settings = tmp_path / "golden", tmp_path / "glotgate.toml"
    again = glotgate.gate(golden, golden, settings=settings)
    assert again.cells[ENGLISH].verdict == "pass"


def test_the_sweep_opens_with_its_choice_and_has_ticks(project):
    losses = {"fine": 0.05, "coarse": 8}
    runs = [Candidate(name, gate(project, losing(x)).outcome) for name, x in losses.items()]
    html = page.render_sweep(Sweep("approved", runs))
    assert "that passes this partial run is fine" in html
    assert "What each language lost in <bdi>fine</bdi>" in html
    assert {"0", "1%", "5%", "0 MB", "100 MB"} <= set(regex.findall(r'"tick .*?>(.*?)<', html))


@pytest.fixture
def talkers(tmp_path, monkeypatch):
    """Each stands in for the engine of the model so named. Loads and unloads are noted in order."""
    models, events = {"old": APPROVED, "fine": losing(0.05), "near": losing(0.92)}, []

    def start(loader, stack, wanted, _):
        name = wanted.candidate.name
        events.append(name)
        stack.callback(events.append, "gone")
        loader.connect = lambda *_: nullcontext(models_of(models[name]))
        return models[name].info

    monkeypatch.setattr(Loader, "start", start)
    monkeypatch.setattr(
        declarations, "read_declarations", lambda specs, *_, **__: [None] * len(specs)
    )
    monkeypatch.setattr("glotgate.pipeline.run.head_start", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    return events


@pytest.mark.parametrize(("name", "turns", "texts"), [("fine", 1, 48), ("near", 2, 96)])
def test_a_baseline_writes_more_only_when_it_is_needed(talkers, tmp_path, name, turns, texts):
    options = RunOptions(model=name, baseline="old", cells=(ENGLISH,))
    decision = gated(Plan.of(options, tmp_path, tmp_path))
    assert (decision.verdict, decision.cells[ENGLISH].n) == ("pass", texts)
    assert talkers == ["old", "gone", name, "gone"] * turns


def test_an_evaluation_that_replaces_a_golden_records_text_of_its_own(talkers):
    glotgate.evaluate("old", cells=ENGLISH).record()
    new = glotgate.evaluate("near", cells=ENGLISH)
    assert new.cells[ENGLISH].metrics["kl"] > 0.02
    assert glotgate.gate(new, max_loss=0.3).verdict == "fail"
    new.record()
    again = glotgate.gate(glotgate.evaluate("near", cells=ENGLISH), max_loss=0.3)
    assert (again.verdict, again.cells[ENGLISH].metrics["kl"]) == ("pass", 0)


def test_error_rates_hold_over_repeated_looks():
    """At the margin itself, with a long tail, and with texts that differ in how much they lose."""
    random, bits = np.random.default_rng(0), 4.0

    def item(each):
        pieces = " ".join(f"1:{value:.2f}" for value in each)
        return {"sampled": "x" * len(each), "pieces": pieces, "counts": {"kl": [0, len(each)]}}

    spreads = 0.2 * np.exp(random.normal(0, 0.2, (2000, 1)) + random.normal(0, 0.35, (2000, 16)))
    # A normal log ratio with the mean -s^2/2 has the KL s^2/2.
    rises = random.normal(spreads**2 / 2, spreads) / math.log(2)
    loss = 100 * np.mean(spreads**2 / 2) / math.log(2) / bits
    old, new = [item([bits] * 16)] * 48, [item(bits + each) for each in rises]

    def verdicts(margin, runs):
        draws = random.integers(len(new), size=(runs, 48))
        return [verdict_in_looks(old, [new[at] for at in own], margin, 0.02)[0] for own in draws]

    at_margin = verdicts(loss, 200)
    assert at_margin.count("pass") <= 0.025 * 200
    assert at_margin.count("fail") <= 0.02 * 200
    assert verdicts(3 * loss, 40).count("pass") >= 39
    assert verdicts(loss / 2, 40).count("fail") >= 39
