"""Logs that Inspect itself writes here, for its mock model."""

import re

import pytest

import glotgate as package
from glotgate.pipeline.stored import open_stored
from tests.cli.commands import glotgate
from tests.harnesses.tasks import ROWS

pytestmark = pytest.mark.xdist_group("inspect")
ANSWERS = {row["question"]: row["number"] for row in ROWS[:12]}


def right(question):
    return ANSWERS[question] if "la 3:" not in question else "sijui"


def failing(question):
    if "la 5:" in question:
        raise RuntimeError("The server went away.")
    return right(question)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import match

    def run(answer, into=None, epochs=2, scorer=None, **options):
        def reply(messages, *_):
            output = ModelOutput.from_content("mock", answer(messages[-1].text))
            # Without this the mock downloads a tokenizer to count them.
            output.usage = ModelUsage(input_tokens=1, output_tokens=1, total_tokens=2)
            return output

        samples = [Sample(question, target=number) for question, number in ANSWERS.items()]
        task = Task(samples, scorer=scorer or match(), name="sums_sw", epochs=epochs)
        model = get_model("mockllm/model", custom_outputs=reply, memoize=False)
        folder = into or tmp_path_factory.mktemp("logs")
        [written] = eval(
            task, model, log_dir=str(folder), display="none", log_realtime=False, **options
        )
        return folder, written

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("inspect")))
        yield run


@pytest.fixture(scope="module")
def sound(log):
    return log(right)


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_log_passes_against_itself_with_its_own_score_and_epochs_in_one_cluster(sound):
    folder, written = sound
    decision = package.gate(folder, folder)

    header = decision.new.cells["inspect/sums_sw"]
    theirs = written.results.scores[0].metrics["accuracy"].value
    assert decision
    assert header.scores == {"accuracy,match": pytest.approx(100 * theirs)}
    assert (header.n, header.clusters, header.language) == (24, 12, "swh_Latn")


def test_a_broken_model_fails_against_the_recorded_golden_in_either_format(sound, log):
    glotgate("record", sound[0])
    broken, _ = log(lambda question: "na " * 30, log_format="json")

    [cell] = package.gate(broken).cells.values()

    assert {c.metric for c in cell.checks if c.status == "fail"} >= {"accuracy,match", "looping"}


@pytest.mark.parametrize(
    ("fail_on_error", "why"), [(False, "2 of the 24 samples"), (True, "its status is error")]
)
def test_an_errored_sample_or_an_unfinished_log_is_missing_evidence(sound, log, fail_on_error, why):
    folder, _ = log(failing, fail_on_error=fail_on_error)

    assert why in glotgate("compare", sound[0], folder, status=1)
    assert package.gate(folder, sound[0]).verdict == "incomplete"
    assert package.gate(folder, folder).verdict == "incomplete"


def test_another_reducer_of_epochs_gives_inspects_score(log):
    from inspect_ai import Epochs

    seen = set()

    def right_once(question):
        first = question not in seen
        seen.add(question)
        return right(question) if first else "sijui"

    folder, written = log(right_once, epochs=Epochs(2, "max"))

    [cell] = package.gate(folder, folder).cells.values()
    assert written.results.scores[0].metrics["accuracy"].value == pytest.approx(11 / 12)
    assert cell.metrics == {"accuracy,match/max": pytest.approx(100 * 11 / 12)}


def test_a_rise_in_a_score_of_unknown_direction_approves_nothing(log, tmp_path):
    from inspect_ai.scorer import Score, mean, scorer

    @scorer(metrics=[mean()])
    def rudeness():
        async def score(state, target):
            return Score(value=0.9 if "!" in state.output.completion else 0.1)

        return score

    polite, rude = (log(lambda q, e=e: right(q) + e, epochs=1, scorer=rudeness())[0] for e in ".!")

    assert package.gate(polite, polite)
    assert "[score_directions]" in glotgate("compare", polite, rude, status=1)
    for direction, verdict in (("lower", "fail"), ("higher", "pass")):
        (tmp_path / "glotgate.toml").write_text(f'[score_directions]\n"*,rude*" = "{direction}"')
        assert package.gate(rude, polite).verdict == verdict


def test_another_grader_is_not_comparable(sound, log):
    folder, _ = log(right, model_roles={"grader": "mockllm/lenient"})

    assert "model_roles" in glotgate("compare", sound[0], folder, status=1)


def test_a_retry_leaves_the_tasks_that_ran_beside_its_first_attempt(sound, tmp_path):
    from inspect_ai.log import read_eval_log, write_eval_log

    written = read_eval_log(sound[1].location)

    def errors_after(second, task, task_id):
        written.eval.created = f"2026-01-01T00:00:0{second}+00:00"
        written.eval.task, written.eval.task_id = task, task_id
        write_eval_log(written, tmp_path / f"{second}.json")
        return list(open_stored(tmp_path).facts.errors)

    errors_after(1, "sums_sw", "a")
    errors_after(2, "sums_yo", "b")
    assert errors_after(3, "sums_sw", "a") == []
    assert errors_after(4, "sums_sw", "c") == ["inspect/sums_yo"]


def test_a_models_arguments_show_a_conversion(sound, tmp_path):
    from inspect_ai.log import read_eval_log, write_eval_log

    written = read_eval_log(sound[1].location)
    written.eval.model_args = {"quantization": "awq", "api_key": "sk-secret"}
    write_eval_log(written, tmp_path / "awq.json")

    outcome = package.gate(tmp_path / "awq.json", sound[0]).outcome
    assert outcome.change_reason == "its quantisation went from none to AWQ"


@pytest.mark.parametrize(
    ("arguments", "name", "language"),
    [
        ({"language": "yo"}, "sums_yo", "yor_Latn"),
        ({"languages": ["sw"], "system": "Be secret."}, r"sums_sw@\d+", "swh_Latn"),
        ({"languages": ["sw", "yo"]}, r"sums@\d+", "und"),
        ({"language": "secret"}, r"sums@\d+", "und"),
    ],
)
def test_a_tasks_arguments_give_its_language_and_are_otherwise_hashed(
    sound, tmp_path, arguments, name, language
):
    from inspect_ai.log import write_eval_log

    spec = sound[1].eval.model_copy(update={"task": "evals/sums", "task_args_passed": arguments})
    write_eval_log(sound[1].model_copy(update={"eval": spec}), tmp_path / "log.json")

    [cell] = open_stored(tmp_path).records.cells.values()
    assert re.fullmatch(f"inspect/{name}", cell.id)
    assert cell.language.startswith(language)


def test_a_log_without_samples_says_how_to_keep_them(sound, tmp_path):
    from inspect_ai.log import write_eval_log

    write_eval_log(sound[1].model_copy(update={"samples": None}), tmp_path / "log.json")
    assert "without --no-log-samples" in glotgate("compare", sound[0], "log.json", status=1)


def test_a_damaged_log_is_named(sound, tmp_path):
    (tmp_path / "cut.eval").write_bytes(next(sound[0].glob("*.eval")).read_bytes()[:500])

    assert "Inspect cannot read" in glotgate("compare", sound[0], "cut.eval", status=2)
