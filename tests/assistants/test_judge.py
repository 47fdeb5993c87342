"""A judge of changed replies against the golden's."""

import re

import pytest

import glotgate
from glotgate.pipeline.evaluating import Evaluator
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.verdict.decision import RunFacts, decide
from tests.assistants.texts import PROMPTS, REWORDED, ROWS, SOUND, blocking, partly, replying, said
from tests.assistants.texts import SWAHILI as SENTENCES
from tests.models.endpoint.test_hosted import reasoning_api
from tests.support.fake_server import FakeServer
from tests.support.scripted import ScriptedModel, models_of

SHOWN = re.compile(r"user: (.*)\n\n\[Reply A]\n(.*)\n\n\[Reply B]\n(.*)\n")
BETTER = replying(SENTENCES, 11)


def knowing(text):
    """It ranks `BETTER` over `SOUND`, and that over any other."""
    prompt, *replies = SHOWN.search(text).groups()
    ranks = [{BETTER(prompt): 2, SOUND(prompt): 1}.get(reply, 0) for reply in replies]
    return f"Verdict: {'A' if ranks[0] >= ranks[1] else 'B'}"


def wise(request):
    return knowing(request.prompt.text)


def longer(request):
    _, first, second = SHOWN.search(request.prompt.text).groups()
    return f"Verdict: {'A' if len(first) >= len(second) else 'B'}"


def test_losses_fail_and_as_many_wins_do_not(assistant):
    project = assistant(PROMPTS, ROWS)
    outcome = project.gate(SOUND, partly(range(9), REWORDED, SOUND), wise)
    assert (outcome.verdict, blocking(outcome)) == ("fail", {"judged_worse"})
    assert "37.5% of the outputs are judged worse than the golden's" in said(outcome)
    assert outcome.cells[0].metrics["judge_agreement"] == 100
    assert project.gate(SOUND, partly(range(12), REWORDED, BETTER), wise).verdict == "pass"


@pytest.mark.parametrize(
    "judge", [longer, lambda request: "Verdict: A", lambda request: "Both are good."]
)
def test_a_judge_that_cannot_tell_spoilt_replies_decides_nothing(assistant, judge):
    outcome = assistant(PROMPTS, ROWS).gate(SOUND, REWORDED, judge)
    assert (outcome.verdict, blocking(outcome)) == ("incomplete", set())
    assert "of 24 spoilt copies" in said(outcome)


def test_a_judge_that_is_tried_too_little_or_is_cut_short_decides_nothing(assistant):
    def cut_short(request):
        replies = SHOWN.search(request.prompt.text).groups()
        return "Let me think" if REWORDED(replies[0]) in replies else wise(request)

    for rows, judge, why in ((ROWS, cut_short, "could not be read"), (ROWS[:2], wise, "too few")):
        outcome = assistant(PROMPTS, rows).gate(SOUND, REWORDED, judge)
        assert (outcome.verdict, blocking(outcome)) == ("incomplete", set())
        assert why in said(outcome)


def test_unchanged_replies_cost_no_verdict(assistant):
    assert assistant(PROMPTS, ROWS).gate(SOUND, SOUND, pytest.fail).verdict == "pass"


def test_a_judge_that_other_cells_need_leaves_no_trace_in_a_recording(assistant):
    options = RunOptions(suite="ours", cells=("mine",), recording=True)
    plan = Plan.of(options, assistant(PROMPTS, ROWS[:2]).folder)
    model = ScriptedModel(lambda request: SOUND(request.prompt.text))
    alone, judged = (
        Evaluator(plan).evaluate(*plan.cells, models_of(model, judge)).record.header
        for judge in (None, ScriptedModel(wise))
    )
    assert judged == alone


def test_verdicts_hold_only_against_the_replies_that_were_judged(assistant):
    project = assistant(PROMPTS, ROWS)
    new, _ = project.run(SOUND, project.run(SOUND)[0], wise)
    outcome = decide(new, project.run(BETTER)[0], project.policy, RunFacts())
    assert "not shown this golden's replies" in said(outcome)
    project.describe(f"{PROMPTS}\nconfidential = true")
    assert "A confidential golden holds no replies" in said(project.gate(SOUND, REWORDED, wise))


def test_a_hosted_reasoning_model_judges(assistant, monkeypatch):
    monkeypatch.chdir(assistant(PROMPTS, ROWS[:12]).folder)

    def served(reply):
        return lambda prompt: reply(prompt) if prompt in SENTENCES else "OK"

    with FakeServer(served(SOUND), chats=True, echo=False) as model, FakeServer() as judge:
        judge.write = lambda text: knowing(text) if "[Reply A]" in text else "OK"
        judge.intercept = reasoning_api(judge, "max_completion_tokens")
        options = {"endpoint": model.url, "suite": "ours", "cells": ["mine"]}
        glotgate.evaluate(model.name, **options).record()
        model.write = served(REWORDED)
        new = glotgate.evaluate(model.name, judge=judge.name, judge_endpoint=judge.url, **options)
    decision = glotgate.gate(new)
    assert (decision.verdict, blocking(decision.outcome)) == ("fail", {"judged_worse"})


def test_a_judge_that_no_cell_uses_is_named(assistant, monkeypatch):
    monkeypatch.chdir(assistant('kind = "json"', ROWS[:1]).folder)
    with FakeServer(lambda prompt: "{}", chats=True, echo=False) as model:
        options = {"endpoint": model.url, "judge_endpoint": model.url, "suite": "ours"}
        run = glotgate.evaluate(model.name, judge=model.name, **options)
    assert any("--judge was not used" in each for each in glotgate.gate(run).outcome.warnings)
