"""Limits, shots, and the two ways of asking, on a benchmark made of given items."""

import math
import tracemalloc
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.models.interface import (
    ChoiceAnswer,
    Likelihood,
    Models,
    Similarity,
    TextAnswer,
    Translation,
)
from glotgate.tasks.base import Item, Variant
from glotgate.tasks.choice import ChoiceBenchmark
from glotgate.tasks.running import evaluate, questions_of
from glotgate.tasks.selection import ShotPool, limited
from glotgate.tasks.text import TextBenchmark
from tests.benchmarks.cells import cell_of, scores
from tests.support.scripted import ScriptedModel, models_of


def item(name, answer="yes", cluster=None, source=None):
    source = source or f"text {name}"
    return Item(name, cluster or name, f"{source}: ", (answer,), source, choices=("yes", "never"))


def cell_with(kind, items, examples=(), attributes=None, **settings):
    members = {
        "id": "given",
        "variants": lambda self: [Variant("pair", "yor_Latn", "yor_Latn", "eng_Latn")],
        "items": lambda self, files, cell: list(items),
        "examples": lambda self, files, cell: list(examples),
        "metrics": ("chrf",) if kind is TextBenchmark else ("accuracy", "accuracy_norm"),
    }
    return cell_of(type("Given", (kind,), members | (attributes or {}))(), "pair", **settings)


def run(cell, model, **arguments):
    return evaluate(cell, DataFiles(), models_of(model), **arguments)


class Scoring(ScriptedModel):
    def __init__(self, *logprobs):
        super().__init__()
        self.logprobs = logprobs

    def ask(self, requests):
        return [ChoiceAnswer("", (), each) for each in self.logprobs]


@given(st.permutations(range(30)), st.integers(1, 29))
def test_limits_nest_and_ignore_the_files_order(order, limit):
    def taken(numbers, count):
        items = [item(str(number), cluster=str(number // 2)) for number in numbers]
        return {each.id for each in limited(items, count)}

    assert len(taken(order, limit)) == limit
    assert taken(order, limit) == taken(range(30), limit) < taken(order, limit + 1)
    assert len({int(name) // 2 for name in taken(order, limit)}) == min(limit, 15)


def test_a_limit_gives_each_group_its_share_and_the_smallest_an_item():
    groups = ["large"] * 150 + ["small"] * 49 + ["lone"]
    items = [replace(item(str(at)), group=group) for at, group in enumerate(groups)]
    assert Counter(each.group for each in limited(items, 21)) == {
        "large": 15,
        "small": 5,
        "lone": 1,
    }


@pytest.mark.parametrize(("of_suite", "of_run"), [(3, None), (None, 3), (5, 3)])
def test_a_golden_that_was_recorded_with_a_limit_keeps_its_items(of_suite, of_run):
    items = [item(str(at), cluster=str(at // 3)) for at in range(30)]
    cell = cell_with(ChoiceBenchmark, items, limit=of_suite)
    result = run(cell, ScriptedModel(), limit=of_run, recorded=["3", "4", "5"])
    assert [each.item.id for each in result.questions] == ["3", "4", "5"]


def test_a_reference_is_read_past_its_thinking_as_an_output_is():
    answer = "<think>Let me see.</think>\n\nyes"
    cell = cell_with(TextBenchmark, [item("a", answer)], [item("s", answer)], shots=1)
    result = run(cell, ScriptedModel(lambda request: answer))
    assert scores(result) == {"chrf": 100}
    assert result.questions[0].prompt.shots[0].answer == "yes"


def test_a_suites_limit_sizes_the_cell_and_the_option_only_narrows_it():
    cell = cell_with(ChoiceBenchmark, [*map(item, "abcdefgh")], limit=5)
    result = run(cell, ScriptedModel(), limit=2)
    assert (len(result.questions), result.total_items) == (2, 5)


@pytest.mark.parametrize(
    "leaky",
    [
        item("s1", cluster="other", source="other"),
        item("x", cluster="s1"),
        item("x", source=" TEXT  s1"),
    ],
    ids=["id", "passage", "text"],
)
def test_a_shot_is_replaced_only_for_the_item_that_it_would_leak_into(leaky):
    examples = [item("s1"), item("s2"), item("s3")]
    cell = cell_with(ChoiceBenchmark, [item("clean"), leaky], examples, shots=2)
    shots = [
        [shot.question for shot in each.prompt.shots] for each in questions_of(cell, DataFiles())
    ]
    assert shots == [["text s1: ", "text s2: "], ["text s2: ", "text s3: "]]


@given(st.lists(st.tuples(*[st.sampled_from("ab")] * 3), min_size=1, max_size=12))
def test_shots_are_the_groups_own_and_then_the_others_in_their_order(rows):
    examples = [
        replace(item(str(at), str(at), cluster, text), group=group)
        for at, (cluster, text, group) in enumerate(rows)
    ]
    asked = replace(item("asked", cluster="a", source="a"), group="b")
    usable = [each for each in examples if "a" not in (each.cluster, each.source)]
    usable.sort(key=lambda each: each.group != "b")
    shots = ShotPool(examples, len(usable)).shots_for(asked)
    assert [shot.answer for shot in shots] == [each.id for each in usable]


def test_the_shots_of_many_small_groups_take_memory_in_step_with_the_rows():
    def peak(rows):
        items = [replace(item(str(at)), group=str(at // 2)) for at in range(rows)]
        tracemalloc.start()
        pool = ShotPool(items, 3)
        assert all(len(pool.shots_for(each)) == 3 for each in items)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(2000) < 6 * peak(500)


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ([], "no items"),
        ([item("a"), item("a")], "2 items with the id “a”"),
        ([item("s")], "only 0"),
    ],
)
def test_an_unusable_cell_is_an_error(items, said):
    with pytest.raises(GlotgateError, match=f"given/pair.*{said}"):
        questions_of(cell_with(ChoiceBenchmark, items, [item("s")], shots=1), DataFiles())


def test_normalised_accuracy_divides_by_length_and_ties_go_to_the_first():
    cell = cell_with(ChoiceBenchmark, [item("a", "never"), item("b")])
    result = run(cell, Scoring((-3.0, -4.0), (-1.0, -1.0)))
    assert [each.choice for each in result.responses.each] == [0, 0]
    assert [each.counts["accuracy_norm"][0] for each in result.responses.each] == [1, 0]
    assert result.responses.chance == 50


@pytest.mark.parametrize(("metric", "chance"), [("accuracy", 90), ("macro_f1", 47.37)])
def test_chance_is_what_one_answer_to_everything_scores(metric, chance):
    items = [item(str(at), "never" if at else "yes") for at in range(10)]
    result = run(cell_with(ChoiceBenchmark, items, (), {"metrics": (metric,)}), ScriptedModel())
    assert result.responses.chance == pytest.approx(chance, abs=0.01)


@pytest.mark.parametrize(
    ("logprobs", "said"),
    [((-2.0, -2.0), "tie on every item"), ((math.nan, -1.0), "NaN"), ((-math.inf, -1.0), "NaN")],
)
def test_a_broken_model_gets_no_score(logprobs, said):
    with pytest.raises(GlotgateError, match=said):
        run(cell_with(ChoiceBenchmark, [item("a"), item("b")]), Scoring((-1.0, -1.0), logprobs))


def test_generated_choices_count_an_unreadable_answer_as_wrong():
    outputs = iter(["\nYes.\nnever", "I cannot say"])
    model = ScriptedModel(lambda request: next(outputs))
    result = run(cell_with(ChoiceBenchmark, [item("a"), item("b")], answers="generated"), model)
    assert scores(result) == {"accuracy": 50, "accuracy_norm": 50, "unparsed": 50}
    assert result.cell.settings.stop == model.requests[0].decoding.stop == ("\n",)
    assert "answers:generated" in result.responses.signatures["accuracy"]


def test_a_text_request_has_its_translation_and_draft_and_no_closing_space():
    model = ScriptedModel(lambda request: " yes ")
    cell = cell_with(TextBenchmark, [item("a")], [item("s")], shots=1)
    result = run(cell, model, drafts={"a": " old"})
    (request,), (response,) = model.requests, result.responses.each
    assert response.prompt == "text s: yes\n\ntext a:"
    assert request.translation == Translation("text a", "eng_Latn", "yor_Latn")
    assert (request.draft, response.output, scores(result)) == (" old", " yes ", {"chrf": 100})


@pytest.mark.parametrize(
    ("chat", "asks", "score"), [(False, False, 0), (True, False, 100), (False, True, 100)]
)
def test_an_opening_line_break_is_passed_over_in_chat_or_on_request(chat, asks, score):
    attributes = {"skip_leading_space": asks}
    cell = cell_with(TextBenchmark, [item("a")], (), attributes, chat=chat, stop=("\n",))
    assert scores(run(cell, ScriptedModel(lambda request: "\nyes\nmore"))) == {"chrf": score}


def test_each_item_samples_with_its_own_seed_whatever_else_runs():
    def seeds(names):
        run(
            cell_with(TextBenchmark, [*map(item, names)], temperature=1.0), model := ScriptedModel()
        )
        return [request.decoding.seed for request in model.requests]

    assert len(set(seeds("abc"))) == 3
    assert seeds("c") == seeds("abc")[2:]


class Encoder(ScriptedModel):
    def ask(self, requests):
        self.requests += requests
        return [
            Similarity(0, 0, 0.8 if each.candidate == each.reference else 0.2) for each in requests
        ]


def test_bertscore_takes_the_best_reference_and_gives_an_empty_output_nothing():
    def scored(**options):
        items = [replace(item("a"), references=("no", "é")), item("b")]
        cell = cell_with(TextBenchmark, items, (), {"encoder": "usual"}, options=options)
        model = ScriptedModel(
            lambda request: "e\u0301\u200b" if request.prompt.text == "text a:" else " "
        )
        return evaluate(cell, DataFiles(), Models(model, None, encoders.__getitem__))

    encoders = {name: Encoder(name=name) for name in ("usual", "other")}
    assert scores(scored())["bertscore"] == pytest.approx(40)
    assert [request.layer for request in encoders["usual"].requests] == [12, 12]
    assert (
        "encoder:other|weights:other" in scored(encoder="other").responses.signatures["bertscore"]
    )
    assert "bertscore" not in scores(scored(encoder=False))


def test_a_reference_that_did_not_fit_has_no_bytes_and_dropped_shots_are_told():
    class Cramped(ScriptedModel):
        def ask(self, requests):
            fitting = TextAnswer("", "yes", likelihood=Likelihood((3,), (6.0,)))
            return [fitting, TextAnswer("", "yes", shots_dropped=1)]

    cell = cell_with(TextBenchmark, [item("a"), item("b")], attributes={"metrics": ("chrf",)})
    run = evaluate(cell, DataFiles(), models_of(Cramped()))
    assert scores(run)["bits_per_byte"] == 2
    assert "Shots were dropped from 1 prompts" in run.warnings[-1]
