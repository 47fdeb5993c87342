import json
from dataclasses import asdict, replace

import pytest

from bench.synthetic import cell_of, store
from glotgate.errors import GlotgateError
from glotgate.golden.recorder import record_of
from glotgate.models.interface import Prompt, Shot
from glotgate.tasks.base import Settings
from glotgate.verdict.cell import Gate
from tests.verdict.runs import (
    QUIZ,
    REFERENCES,
    SOURCES,
    check_of,
    counting,
    decided,
    judge,
    limited,
    policy_of,
    quiz,
    translation,
    with_first_question,
)


def test_the_same_run_passes_a_release(tmp_path):
    outcome = judge(tmp_path, translation(), translation(), release=True)
    assert (outcome.verdict, outcome.agreed) == ("pass", 40)
    assert outcome.old_metrics == outcome.metrics == {"chrf": 100, "bleu": 100}
    assert outcome.differences == outcome.reasons == outcome.warnings == outcome.losses == []
    json.dumps(asdict(outcome), allow_nan=False)


def test_a_worse_model_fails_and_says_where(tmp_path):
    outcome = judge(tmp_path, quiz(), quiz(lost=20, gained=1, model="3bit"))
    assert (outcome.verdict, outcome.agreed) == ("fail", 179)
    assert outcome.differences == ["model: approved -> 3bit", "weights: approved -> 3bit"]
    assert asdict(outcome.losses[0]) == {
        "id": "q0",
        "old_score": 100,
        "new_score": 0,
        "source": "Passage 0.",
        "reference": "yes",
        "old_output": "yes",
        "new_output": "no",
        "pieces": [],
    }


def test_intervals_agree_with_a_clear_drop_and_stay_on_the_scale(tmp_path):
    outcome = judge(tmp_path, translation(), translation([text[:-2] for text in REFERENCES]))
    low, high = check_of(outcome, "cell").interval
    assert low < check_of(outcome, "cell").change < high < 0
    emptied = judge(tmp_path, translation(), translation([""] * 39 + REFERENCES[39:]))
    assert check_of(emptied, "health", "empty").interval[1] == 100


def test_losses_come_worst_first(tmp_path):
    outcome = judge(tmp_path, translation(), translation([REFERENCES[0][:40], "", *REFERENCES[2:]]))
    assert [loss.id for loss in outcome.losses] == ["s1", "s0"]


def test_without_stored_outputs_no_text_is_told(tmp_path):
    outputs = ["Siri"] * 30 + REFERENCES[30:]
    outcome = judge(tmp_path, translation(), translation(outputs), store_outputs=False)
    assert (outcome.verdict, outcome.agreed, len(outcome.losses)) == ("fail", 10, 10)
    assert not any(word in json.dumps(asdict(outcome)) for word in ("Siri", "Siku", "farmers"))


def test_stored_records_get_the_same_checks_with_no_run(tmp_path):
    live = judge(tmp_path, quiz(), quiz(lost=20))
    golden, policy = store(tmp_path, []), policy_of()
    new = record_of(quiz(lost=20), store_outputs=False)
    stored = Gate(golden, policy).judge(new).outcome
    assert (stored.checks, stored.agreed) == (live.checks, 180)


def test_a_missing_golden_is_incomplete_with_the_scores(tmp_path):
    outcome = judge(tmp_path, None, quiz())
    assert (outcome.verdict, outcome.metrics) == ("incomplete", {"accuracy": 60})
    assert "no golden" in outcome.reasons[0]


def with_settings(**settings):
    return quiz(cell=replace(QUIZ, settings=Settings(**settings)))


def with_first_item(**changes):
    return with_first_question(quiz(), item=replace(quiz().questions[0].item, **changes))


@pytest.mark.parametrize(
    ("new", "reason"),
    [
        (
            with_first_item(references=("no",)),
            "other data: the text or answer changed in 1 item (q0)",
        ),
        (with_first_item(source="Altered."), "other data"),
        (with_first_item(cluster="q1"), "other data"),
        (quiz(items=150), "other data: 50 items (such as q150) of the golden did not run"),
        (limited(quiz(items=150), 50), "other data: the cell had 200 items and now has 150"),
        (with_first_question(quiz(), prompt=Prompt("Reworded?")), "other prompts"),
        (
            with_first_question(quiz(), prompt=Prompt("Question 0?", (Shot("a", "b"),))),
            "other prompts",
        ),
        (with_settings(chat=True), "other chat mode: chat was false and is now true"),
        (with_settings(stop=("\n",)), "other decoding"),
        (with_settings(max_new_tokens=9), "other decoding"),
        (with_settings(options={"positive": "B"}), "other settings: positive"),
        (
            replace(quiz(), responses=replace(quiz().responses, signatures={"accuracy": "v2"})),
            "another metric: accuracy was accuracy and is now v2",
        ),
    ],
)
def test_a_void_comparison_is_incomplete_and_says_why(tmp_path, new, reason):
    outcome = judge(tmp_path, quiz(), new)
    assert (outcome.verdict, outcome.checks, outcome.old_metrics) == ("incomplete", [], {})
    (said,) = outcome.reasons
    assert reason in said


def test_a_change_to_a_metric_that_is_not_gated_voids_only_its_old_score(tmp_path):
    run = translation()
    new = replace(run, responses=replace(run.responses, signatures={"chrf": "chrf", "bleu": "v2"}))
    outcome = judge(tmp_path, run, new)
    assert (outcome.verdict, list(outcome.old_metrics)) == ("pass", ["chrf"])


def test_a_limited_run_is_compared_on_the_same_items_and_is_no_release(tmp_path):
    outcome = judge(tmp_path, quiz(), limited(quiz(), 50))
    assert (outcome.verdict, outcome.old_metrics, outcome.n) == ("pass", {"accuracy": 100}, 50)
    assert decided(tmp_path, [quiz()], [limited(quiz(), 50)], release=True).verdict == "incomplete"


def test_items_that_the_golden_lacks_are_incomplete_but_hide_no_failure(tmp_path):
    outcome = judge(tmp_path, limited(quiz(), 50), quiz())
    assert outcome.verdict == "incomplete"
    assert outcome.reasons == ["The golden lacks 150 of this run's 200 items."]
    assert judge(tmp_path, limited(quiz(), 50), quiz(lost=20)).verdict == "fail"


def test_a_floor_holds_with_or_without_a_golden_and_in_recording(tmp_path):
    assert judge(tmp_path, None, quiz(), "floor = 61").verdict == "fail"
    assert judge(tmp_path, quiz(), quiz(), "floor = 60").verdict == "pass"
    assert judge(tmp_path, quiz(), quiz(), "floor = 61", recording=True).verdict == "fail"
    assert judge(tmp_path, quiz(), quiz(), "floor = 60", recording=True).verdict == "pass"


def test_a_ceiling_bounds_an_error_rate(tmp_path):
    run = translation([text[:-6] for text in REFERENCES], metrics=["levenshtein", "cer"])
    assert judge(tmp_path, run, run, "benchmark.mt.ceiling = 5").verdict == "fail"
    assert judge(tmp_path, run, run, "benchmark.mt.ceiling = 6").verdict == "pass"
    mistaken = judge(tmp_path, run, run, "benchmark.mt.floor = 5")
    assert mistaken.verdict == "incomplete"
    assert "needs a ceiling" in mistaken.reasons[0]


def test_recording_accepts_a_drop_but_not_a_smaller_sample(tmp_path):
    worse, fewer = quiz(lost=50), limited(quiz(), 20)
    outcome = judge(tmp_path, quiz(), worse, "max_drop = 1", recording=True)
    assert (outcome.verdict, outcome.old_metrics) == ("pass", {"accuracy": 60})
    assert judge(tmp_path, quiz(), fewer, recording=True).verdict == "incomplete"


def test_an_advisory_cell_reports_without_blocking(tmp_path):
    outcome = judge(tmp_path, quiz(), quiz(lost=50), "language.yor_Latn.advisory = true")
    assert outcome.verdict == "pass"
    check = outcome.checks[0]
    assert (check.status, check.verdict, check.advisory) == ("advisory", "fail", True)


def test_the_policy_chooses_the_gated_metric(tmp_path):
    outcome = judge(tmp_path, translation(), translation(), 'benchmark.mt.metric = "bleu"')
    assert outcome.primary == check_of(outcome, "cell").metric == "bleu"
    absent = judge(tmp_path, translation(), translation(), 'benchmark.mt.metric = "chrf++"')
    assert absent.verdict == "incomplete"
    assert "Did you mean chrf?" in absent.reasons[0]


@pytest.mark.parametrize(
    ("symptom", "outputs"),
    [
        ("empty", [""] * 12),
        ("looping", ["na wakulima " * 8] * 12),
        ("copied", SOURCES[:12]),
        ("wrong_script", ["فلاح"] * 12),
    ],
)
def test_a_collapse_fails_on_health_even_where_the_score_may_drop(tmp_path, symptom, outputs):
    new = translation([*outputs, *REFERENCES[12:]])
    outcome = judge(tmp_path, translation(), new, "margin = 50")
    failed = [check.metric for check in outcome.checks if check.verdict == "fail"]
    # A copy of the source is in the source's language.
    assert failed == [symptom, *(["wrong_language"] if symptom == "copied" else [])]
    assert (outcome.verdict, outcome.health[symptom], outcome.old_health[symptom]) == (
        "fail",
        30,
        0,
    )
    assert judge(tmp_path, new, new).verdict == "pass"


def test_outputs_that_hit_the_cap_fail_on_health(tmp_path):
    run = translation()
    each = [replace(response, cut_off=True) for response in run.responses.each]
    outcome = judge(tmp_path, run, replace(run, responses=replace(run.responses, each=each)))
    assert check_of(outcome, "health", "cut_off").verdict == outcome.verdict == "fail"


def test_a_golden_that_nothing_can_regress_from_is_warned_of(tmp_path):
    def warnings(right, chance):
        run = quiz(right=right)
        run = replace(run, responses=replace(run.responses, chance=chance))
        return " ".join(judge(tmp_path, run, run).warnings)

    assert "chance level" in warnings(56, 25)
    assert "guards nothing" in warnings(1, None)
    assert warnings(80, 25) == ""


def test_a_hard_limit_that_could_never_be_broken_is_warned_of(tmp_path):
    [warning] = judge(tmp_path, quiz(right=4), quiz(right=4), "max_drop = 3").warnings
    assert "not even a total loss" in warning


def test_groups_are_scored_apart(tmp_path):
    run = quiz(4, 3, cell=cell_of("exam", "ary_Arab"))
    questions = [
        replace(question, item=replace(question.item, group="law" if at < 2 else "art"))
        for at, question in enumerate(run.questions)
    ]
    assert judge(tmp_path, None, replace(run, questions=questions)).groups == {
        "art": 50,
        "law": 100,
    }


def test_short_nonsense_is_no_gain_on_a_golden_whose_outputs_ran_away(tmp_path):
    old = translation([REFERENCES[0] * 60, *REFERENCES[1:]], metrics=["cer"])
    outcome = decided(
        tmp_path, [old], [translation([f"zq{n}" for n in range(40)], metrics=["cer"])]
    )
    assert outcome.cells[0].metrics["cer"] < outcome.cells[0].old_metrics["cer"]
    assert outcome.verdict == "incomplete"


def test_recording_warns_when_most_outputs_end_in_a_thought(tmp_path):
    run = translation([""] * 40)
    each = [replace(one, cut_off=True, cut_off_thinking=True) for one in run.responses.each]
    run = replace(run, responses=replace(run.responses, each=each))
    warnings = " ".join(judge(tmp_path, None, run, recording=True).warnings)
    assert "40 of 40 outputs are cut off while the model is still thinking" in warnings
    assert "are empty" not in warnings


def test_what_another_back_end_does_not_report_is_no_difference(tmp_path):
    def on(**identity):
        return replace(quiz(), model=replace(quiz().model, identity=identity))

    old, new = on(backend="a", tokenizer="t"), on(backend="b", quantization="Q8_0")
    assert judge(tmp_path, old, new).differences == [
        "backend: a -> b",
        "quantization: none -> Q8_0",
    ]


def test_a_damaged_golden_leaves_its_cell_incomplete(tmp_path):
    store(tmp_path, [quiz()])
    [path] = tmp_path.glob("quiz/*")
    path.write_text(path.read_text().replace('"q7"', '"q8"'))
    [cell] = decided(tmp_path, [], [quiz()]).cells
    assert cell.verdict == "incomplete"
    assert path.name in cell.reasons[0]


def test_a_record_of_an_unknown_metric_says_where_to_list_it():
    header = replace(record_of(quiz(), True).header, primary="mine", signatures={"mine": "mine"})
    with pytest.raises(GlotgateError, match="list its file under `modules`"):
        policy_of().for_cell(header)


def test_max_loss_leaves_the_margin_of_a_score():
    policy = policy_of("margin = 3").with_change("conversion", 4)
    rules = policy.for_cell(record_of(quiz(), True).header)
    assert (rules.margin, rules.likelihood_margin) == (3, 4)


def test_recording_warns_when_most_outputs_name_no_choice(tmp_path):
    run = counting(quiz(), unparsed=lambda at: (int(at >= 80), 1))
    warnings = judge(tmp_path, None, run, recording=True).warnings
    assert any("60% of the outputs name no choice" in each for each in warnings)


def test_an_item_whose_own_score_rose_is_not_shown_as_a_loss(tmp_path):
    """In a corpus's BLEU it costs more by its length than it gains by its words."""
    old = translation([f"{REFERENCES[0][:30]} x", *REFERENCES[1:]], metrics=["bleu"])
    new = translation([f"{REFERENCES[0]} {SOURCES[0]}", *REFERENCES[1:]], metrics=["bleu"])
    outcome = judge(tmp_path, old, new)
    assert outcome.metrics["bleu"] < outcome.old_metrics["bleu"]
    assert outcome.losses == []
