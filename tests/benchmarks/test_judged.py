import json
import re

import pytest

from glotgate.errors import GlotgateError
from glotgate.golden.recorder import record_of
from glotgate.report.results import write_cell
from glotgate.tasks.judged import chose_first
from tests.benchmarks.cells import scores
from tests.benchmarks.running import FIXTURES, cell_of, items, oracle, run
from tests.support.scripted import ScriptedModel

OPPONENT = FIXTURES / "darija_alpaca_eval/opponent.jsonl"
OURS = "جواب ديالنا"


def summaries(**options):
    return cell_of("darija_summary_judged/ary_Arab", options)


def alpaca(opponent=OPPONENT, **options):
    return cell_of("darija_alpaca_eval/ary_Arab", {"opponent": str(opponent), **options})


def candidate(text=OURS):
    return ScriptedModel(lambda request: text)


def ours_is_first(request):
    return re.search(f" A>\n{OURS}\n", request.prompt.text) is not None


def fair_judge(likes_ours=True, name="judge"):
    def write(request):
        return f"Clearer.\nVerdict: {'A' if ours_is_first(request) == likes_ours else 'B'}"

    return ScriptedModel(write, name=name)


def replying(*replies):
    remaining = iter(replies)
    return ScriptedModel(lambda request: next(remaining))


def signature(cell, judge=None, limit=None):
    result = run(cell, candidate(), judge=judge or fair_judge(), limit=limit)
    return result.responses.signatures["win_rate"]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("B is wordy.\nVerdict: A", True),
        ("**Verdict:** B.\n", False),
        ("verdict:\n[b]", False),
        ("Verdict: Summary A", True),
        ("Better Answer: [B]", False),
        ("It says 'Verdict: A'\nbut is wrong.\nVerdict: B", False),
        ("Verdict: B\nA is in Standard Arabic.", False),
        (" (A) ", True),
        ("ب", False),
        ("Verdict: A or B", None),
        ("Verdict: a tie", None),
        ("Verdict: Both", None),
        ("A good summary is short.", None),
        ("", None),
    ],
)
def test_reading_a_verdict(reply, expected):
    assert chose_first(reply) is expected


@pytest.mark.parametrize("cell", [summaries(), alpaca()], ids=lambda cell: cell.id)
@pytest.mark.parametrize("wins", [True, False])
def test_each_answer_meets_the_opponents_in_both_orders(cell, wins):
    judge = fair_judge(wins)
    result = run(cell, candidate(), judge=judge)
    assert [ours_is_first(request) for request in judge.requests] == [True, False] * 4
    for question, request in zip(result.questions, judge.requests[::2], strict=True):
        assert f" B>\n{question.item.references[0]}\n" in request.prompt.text
        assert question.item.source in request.prompt.text
    assert (scores(result)["win_rate"], scores(result)["loss_rate"]) == (
        100 * wins,
        100 - 100 * wins,
    )


def test_inconsistent_and_unparsed_verdicts_are_counted_and_win_nothing():
    judge = replying("A", "B", "B", "A", "A", "A", "A", "Hard to say.")
    assert scores(run(summaries(), candidate(), judge=judge)) == {
        "win_rate": 25,
        "win_rate_consistent": 50,
        "loss_rate": 25,
        "inconsistent": 25,
        "unparsed_verdicts": 25,
    }


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ("Verdict: A", "4 were inconsistent and 0 had a verdict that could not be read"),
        ("I like both.", "0 were inconsistent and 4 had a verdict that could not be read"),
        ("<think>Verdict: A", "4 had a verdict that could not be read"),
    ],
)
def test_a_judge_that_always_picks_the_first_or_never_answers_gives_no_score(reply, message):
    with pytest.raises(GlotgateError, match=message):
        run(summaries(), candidate(), judge=candidate(reply))


def test_an_unusable_judge_can_be_examined_on_request():
    found = scores(run(summaries(min_consistent=0), candidate(), judge=candidate("A")))
    assert (found["win_rate"], found["inconsistent"]) == (0, 100)


def test_a_model_that_meets_its_own_answers_is_told_so():
    with pytest.raises(GlotgateError, match="choose another opponent"):
        run(alpaca(), oracle(alpaca()), judge=candidate("A"))


def test_empty_answers_lose_without_troubling_the_judge():
    judge = candidate("I cannot tell.")
    assert scores(run(summaries(), candidate(" \n"), judge=judge))["loss_rate"] == 100
    assert judge.requests == []


def test_each_item_is_sampled_with_its_own_seed_whatever_else_runs():
    whole, part = candidate(), candidate()
    run(summaries(), whole, judge=fair_judge())
    run(summaries(), part, judge=fair_judge(), limit=2)
    assert len({request.decoding.seed for request in whole.requests}) == 4
    assert all(request.decoding.temperature == 1 for request in whole.requests)
    assert set(part.requests) < set(whole.requests)


def test_the_judge_is_greedy_unless_asked_to_sample():
    greedy, sampling = fair_judge(), fair_judge()
    run(summaries(), candidate(), judge=greedy)
    run(summaries(judge_temperature=0.7), candidate(), judge=sampling)
    assert {request.decoding.temperature for request in greedy.requests} == {0}
    assert {request.decoding.temperature for request in sampling.requests} == {0.7}
    assert len({request.decoding.seed for request in sampling.requests}) == 8


@pytest.mark.parametrize(
    ("judge_format", "chat", "ending"),
    [
        ("chat", True, "A or B."),
        ("jais", False, "A or B.\n### Response: [|AI|]"),
        ("{x} USER: {prompt} BOT {0}:", False, "A or B. BOT {0}:"),
    ],
)
def test_a_judge_gets_its_own_prompt_format(judge_format, chat, ending):
    judge = fair_judge()
    run(summaries(judge_format=judge_format), candidate(), judge=judge)
    assert judge.requests[0].prompt.chat is chat
    assert judge.requests[0].prompt.text.endswith(ending)


def test_braces_in_an_answer_stay_text():
    judge = replying(*"AB" * 4)
    run(summaries(), candidate("{second} {prompt}"), judge=judge)
    assert " A>\n{second} {prompt}\n" in judge.requests[0].prompt.text


def test_the_signature_changes_with_the_judge_its_prompt_and_the_opponent(tmp_path):
    other = tmp_path / "opponent.jsonl"
    other.write_bytes(OPPONENT.read_bytes().replace("الكتبية".encode(), "القصبة".encode()))
    retrained = fair_judge()
    retrained.info.identity["weights"] = "new"
    signatures = [
        signature(alpaca()),
        signature(alpaca(), retrained),
        signature(alpaca(judge_format="plain")),
        signature(alpaca(judge_temperature=1)),
        signature(alpaca(other)),
    ]
    assert len(set(signatures)) == len(signatures)
    assert signature(alpaca(), limit=1) == signatures[0]


def test_another_runs_results_can_be_the_opponent(tmp_path):
    earlier = run(alpaca(), candidate(), judge=fair_judge())
    write_cell(tmp_path, record_of(earlier, True), earlier)
    assert [item.references for item in items(alpaca(tmp_path))] == [(OURS,)] * 4


def test_an_opponents_answers_can_be_saved_and_then_used(tmp_path):
    path = tmp_path / "rival.jsonl"
    saving = alpaca("", save_answers=str(path))
    with pytest.raises(GlotgateError, match="saved 4 answers"):
        run(saving, candidate())
    with pytest.raises(GlotgateError, match="exists"):
        run(saving, candidate("other"))
    assert [item.references for item in items(alpaca(path))] == [(OURS,)] * 4


def test_an_opponents_file_may_be_alpaca_evals_list_in_any_order(tmp_path):
    rows = [json.loads(line) for line in OPPONENT.read_bytes().splitlines()]
    (tmp_path / "model_outputs.json").write_text(json.dumps(rows[::-1]))
    assert items(alpaca(tmp_path / "model_outputs.json")) == items(alpaca())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows[1:], "lacks answers to 1 of 4"),
        (lambda rows: [row | {"output": ""} for row in rows], "are empty"),
    ],
)
def test_an_opponent_with_gaps_is_refused(tmp_path, spoil, message):
    rows = [json.loads(line) for line in OPPONENT.read_bytes().splitlines()]
    (tmp_path / "rival.json").write_text(json.dumps(spoil(rows)))
    with pytest.raises(GlotgateError, match=message):
        items(alpaca(tmp_path / "rival.json"))


@pytest.mark.parametrize(
    ("cell", "judge", "message"),
    [
        (summaries(), None, "--judge"),
        (alpaca(""), fair_judge(), "needs an opponent"),
        (summaries(judge_format="jias"), fair_judge(), "chat, plain, jais"),
        (summaries(judge_max_new_tokens=0), fair_judge(), "below 1"),
    ],
)
def test_what_is_missing_is_said_before_any_inference(cell, judge, message):
    model = candidate()
    with pytest.raises(GlotgateError, match=message):
        run(cell, model, judge=judge)
    assert model.requests == []
