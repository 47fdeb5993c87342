"""Logs that lm-eval itself writes here, for models whose answers are scripted."""

import json
import re
import shutil

import pytest

import glotgate as package
from glotgate.metrics.reducing import Measure, reduced
from glotgate.pipeline.stored import open_stored
from tests.cli.commands import glotgate
from tests.harnesses.tasks import ROWS, TASKS, in_lm_evals_terms, reported, run_lm_eval, write_task

pytestmark = pytest.mark.xdist_group("harnesses")
EVERY_TASK = [*TASKS, "ifeval"]


def scripted(*, sound=True, number="{}", template=None):
    from lm_eval.api.model import LM

    def is_right(request):
        return sound and request.doc_id % 5 != 3

    def logprob(request):
        right = request.doc["options"][request.doc["label"]] in request.args[1]
        return (-1.5 if right == is_right(request) else -4.0) if request.args[0] else -9.0

    def text(request):
        if request.task_name == "ifeval":
            return "Nairobi is on a river." if sound else "apple, " * 30
        if request.task_name.startswith("sums"):
            return number.format(request.doc["number"] if is_right(request) else 0)
        return (
            request.doc["swahili"].replace("vipya", "vizuri") if sound else request.doc["english"]
        )

    class Scripted(LM):
        tokenizer_name = "scripted"

        def loglikelihood(self, requests):
            return [(logprob(each), logprob(each) > -2) for each in requests]

        def loglikelihood_rolling(self, requests):
            return [-(31.3 + each.doc_id) * (1 if sound else 2) for each in requests]

        def generate_until(self, requests):
            return list(map(text, requests))

    model = Scripted()
    model.chat_template = lambda _: template
    model.apply_chat_template = lambda messages, **_: template + messages[-1]["content"]
    return model


@pytest.fixture(scope="module")
def log(task_folder, tmp_path_factory):
    def run(tasks, model=None, into=None, name="/models/kiboko", **options):
        output = into or tmp_path_factory.mktemp("logs")
        arguments = f"pretrained={name},api_key=sk-secret"
        run_lm_eval(
            model or scripted(), task_folder, tasks, output, model_args=arguments, **options
        )
        return output

    return run


@pytest.fixture(scope="module")
def sound(log):
    return log(EVERY_TASK)


@pytest.fixture(scope="module")
def broken(log):
    return log(EVERY_TASK, scripted(sound=False))


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(folder, task):
    [path] = folder.glob(f"*/samples_{task}_*.jsonl")
    return path


def edited(folder, task, edit):
    copy = shutil.copytree(folder, "edited")
    path = samples(type(folder)(copy), task)
    rows = edit(list(map(json.loads, path.read_text().splitlines())))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return copy


def reasons(decision, task):
    assert decision.verdict == "incomplete"
    return " ".join(decision.cells[f"lm-eval/{task}"].reasons)


@pytest.mark.parametrize("side", ["sound", "broken"])
def test_every_score_is_lm_evals_own(side, request):
    folder = request.getfixturevalue(side)
    results = json.loads(next(folder.glob("*/results_*.json")).read_text())

    cells = package.gate(folder, folder).cells

    for task in EVERY_TASK:
        ours, theirs = in_lm_evals_terms(cells[f"lm-eval/{task}"].metrics), reported(results, task)
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, rel=1e-7, abs=1e-9)


def test_logs_pass_against_themselves_and_show_their_languages(sound):
    printed = glotgate("compare", sound, shutil.copytree(sound, "again"))

    assert "eng_Latn to swh_Latn for news_en-sw" in printed
    assert "swh_Latn for pages_swahili, quiz_sw, sums_sw" in printed
    assert "The names of cloze, ifeval show no language" in printed


def test_a_broken_model_fails_with_pages_symptoms_and_pools(sound, broken, tmp_path):
    glotgate("compare", sound, broken, "--results", "out", status=1)

    results = json.loads((tmp_path / "out/results.json").read_text())
    failed = {
        cell["id"].removeprefix("lm-eval/"): {
            check["metric"] for check in cell["checks"] if check["status"] == "fail"
        }
        for cell in results["cells"]
    }
    assert failed["news_en-sw"] >= {"chrf,none", "copied", "wrong_language"}
    assert failed["quiz_sw"] >= {"acc,none", "bits_per_byte", "brier_score,none:cost"}
    assert failed["pages_swahili"] == {"bits_per_byte"}
    pooled = {check["subject"]: check["status"] for check in results["checks"]}
    assert pooled["swh_Latn"] == "fail"
    assert "kiboko" in (tmp_path / "out/report.html").read_text()


def test_several_processes_read_what_one_does(sound, monkeypatch):
    alone = package.gate(sound, sound).new
    monkeypatch.setattr("glotgate.golden.logs.readers.TASKS_PER_PROCESS", 3)

    assert open_stored(sound).records == alone


def test_a_loss_under_one_filter_alone_fails(sound, log):
    wordy = log(["sums_sw"], scripted(number="Jibu ni {}"))

    cell = package.gate(wordy, samples(sound, "sums_sw")).cells["lm-eval/sums_sw"]

    assert cell.metrics["exact_match,flexible"] == cell.old_metrics["exact_match,flexible"] == 80
    assert [c.metric for c in cell.checks if c.status == "fail"] == ["exact_match,strict"]


def test_a_golden_gates_later_logs_and_holds_no_text_path_or_key(sound, broken, tmp_path):
    assert "6 added" in glotgate("record", sound)

    assert (package.gate(sound).verdict, package.gate(broken).verdict) == ("pass", "fail")
    stored = "".join(path.read_text() for path in tmp_path.glob("golden/lm-eval/*/*.jsonl"))
    assert "kiboko" in stored
    assert not re.search(f"sk-secret|/models|{ROWS[0]['english']}|{tmp_path.parent}", stored)


def test_a_golden_of_logs_is_judged_as_the_logs_are_wherever_it_is_kept(sound):
    one = samples(sound, "quiz_sw")
    glotgate("record", one)
    glotgate("record", one, "--golden", "other")

    assert package.gate("golden/lm-eval", one).verdict == "pass"
    assert "The new logs lack this task" in reasons(package.gate("other", sound), "cloze")


def test_a_task_that_the_new_side_lacks_is_missing_unless_retired(sound, tmp_path):
    one = samples(sound, "quiz_sw")
    assert "The new logs lack this task" in reasons(package.gate(one, sound), "cloze")

    (tmp_path / "glotgate.toml").write_text('[policy]\nretired = ["lm-eval/[!q]*"]')
    assert package.gate(one, sound)


@pytest.mark.parametrize(
    ("edit", "why"),
    [
        (lambda rows: [rows[0] | {"doc_hash": "0"}, *rows[1:]], "other data"),
        (lambda rows: [rows[0] | {"target_hash": "0"}, *rows[1:]], "other data"),
        (lambda rows: [rows[0] | {"prompt_hash": "0"}, *rows[1:]], "other prompts"),
        (lambda rows: rows[:-1], "cut short"),
        (lambda rows: [*rows, rows[0]], "document 0 twice"),
        (lambda rows: [rows[0] | {"acc": 0}, *rows[1:]], "acc,none cannot be worked out"),
        (lambda rows: [rows[0] | {"resps": [[["nan", "False"]]] * 4}, *rows[1:]], "NaN"),
        (lambda rows: [{"doc_id": 0}], "lacks 'filter'"),
    ],
)
def test_rows_that_are_not_the_same_evidence_approve_nothing(sound, edit, why):
    old = samples(sound, "quiz_sw")
    new = samples(type(sound)(edited(sound, "quiz_sw", edit)), "quiz_sw")

    assert why in reasons(package.gate(new, old), "quiz_sw")


def test_another_template_is_gated_and_another_chat_mode_is_not(sound, log):
    first, second = (
        log(["sums_sw"], scripted(template=each), apply_chat_template=True) for each in "AB"
    )

    assert package.gate(second, first)
    assert "chat mode" in reasons(package.gate(first, samples(sound, "sums_sw")), "sums_sw")


def test_a_limited_run_is_partial_and_approves_no_release(sound, log):
    whole, limited = samples(sound, "sums_sw"), log(["sums_sw"], limit=30)

    assert package.gate(limited, whole).outcome.partial
    assert "every item" in package.gate(limited, whole, release=True).reasons[0]
    assert "lacks 10" in reasons(package.gate(whole, limited), "sums_sw")


def test_a_folder_gives_its_latest_runs_and_nothing_from_one_that_was_repeated(sound, log):
    folder = type(sound)(shutil.copytree(sound, "runs")).absolute()
    log(["sums_sw"], scripted(sound=False), into=folder)

    cells = package.gate(folder, sound).cells
    assert cells["lm-eval/sums_sw"].verdict == "fail"
    assert "later repeated" in cells["lm-eval/cloze"].reasons[0]

    log(["cloze"], into=folder)
    assert package.gate(folder, sound).cells["lm-eval/cloze"].verdict == "pass"

    log(["cloze"], into=folder, name="other")
    assert "2 models" in glotgate("compare", sound, folder, status=2)


def test_a_task_that_a_later_round_of_single_runs_lacks_is_missing(log):
    folder = log(["sums_sw"])
    log(["cloze"], into=folder)
    approved = shutil.copytree(folder, "approved")
    log(["sums_sw"], into=folder)

    assert "later repeated" in reasons(package.gate(folder, approved), "cloze")


def test_a_rate_of_errors_is_one_metric_whether_or_not_it_passes_one():
    def formula(rates):
        return reduced(Measure("wer,none", "mean", False, rates, sum(rates) / 2)).formula

    assert formula([0.25, 0.5]) == formula([0.25, 1.5]) == "cost"


def test_samples_under_another_name_are_not_called_a_damaged_golden(sound, tmp_path):
    shutil.copy(samples(sound, "cloze"), tmp_path / "old.jsonl")

    for given in ("old.jsonl", tmp_path):
        assert "Keep the name" in glotgate("compare", given, sound, status=2)


def test_a_metric_without_counts_is_named_until_the_policy_names_another(
    task_folder, log, tmp_path
):
    metrics = [{"metric": "acc"}, {"metric": "acc_norm", "aggregation": "median"}]
    write_task(task_folder, "median_sw", **TASKS["quiz_sw"], metric_list=metrics)
    folder = log(["median_sw"])

    assert "acc_norm,none cannot" in reasons(package.gate(folder, folder), "median_sw")
    (tmp_path / "glotgate.toml").write_text('[policy.cell."lm-eval/median_sw"]\nmetric="acc,none"')
    assert package.gate(folder, folder)


def test_the_direction_is_the_tasks_own(task_folder, log):
    metrics = [{"metric": "exact_match", "higher_is_better": False}]
    write_task(task_folder, "sums_leaked", **TASKS["sums_sw"], metric_list=metrics)
    more, fewer = (log(["sums_leaked"], scripted(sound=each)) for each in (True, False))

    assert package.gate(more, fewer).verdict == "fail"


def test_the_user_sets_a_language(sound, tmp_path):
    (tmp_path / "glotgate.toml").write_text('[task_languages]\n"clo*" = "Yoruba"')

    assert package.gate(sound, sound).cells["lm-eval/cloze"].language == "yor_Latn"


def test_each_file_without_the_other_says_what_is_missing(sound):
    folder = type(sound)(shutil.copytree(sound, "copy"))
    samples(folder, "cloze").unlink()
    assert "--log_samples" in glotgate("compare", sound, folder, status=1)
    assert "In the old logs" in glotgate("compare", folder, sound, status=1)
    assert "unchanged" in glotgate("record", folder, status=2)

    next(folder.glob("*/results_*.json")).unlink()
    assert "needs the results_" in glotgate("compare", sound, folder, status=2)


def test_logs_that_fail_send_an_alert(sound, broken, monkeypatch):
    sent = []
    monkeypatch.setenv("GLOTGATE_NOTIFY", "json://127.0.0.1:9")
    monkeypatch.setattr(
        "glotgate.report.alerts.notify", lambda run, urls: sent.append((run.verdict, urls)) or []
    )

    glotgate("compare", samples(sound, "cloze"), samples(broken, "cloze"), status=1)

    assert sent == [("fail", ["json://127.0.0.1:9"])]
