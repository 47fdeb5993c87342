"""Logs that lm-eval itself writes here, for models whose answers are scripted."""

import json
import re
import shutil

import pytest

import glotgate as package
from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.metrics.reducing import Measure, reduced
from glotgate.pipeline.stored import open_stored
from glotgate.tasks.base import Item
from glotgate.tasks.lm_eval_rows import CHOICE, GENERATE, Document, item_of, responses_of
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


def test_a_file_that_ends_within_a_row_approves_nothing(sound):
    old = samples(sound, "quiz_sw")
    new = samples(type(sound)(shutil.copytree(sound, "cut")), "quiz_sw")
    new.write_bytes(old.read_bytes()[:-20])

    assert "is damaged at row" in reasons(package.gate(new, old), "quiz_sw")


def test_a_chat_with_other_shots_is_not_comparable(log):
    chat = {"model": scripted(template="A"), "apply_chat_template": True, "num_fewshot": 1}
    first, second = (log(["sums_sw"], fewshot_random_seed=seed, **chat) for seed in (1, 2))

    assert "fewshot_seed" in reasons(package.gate(second, first), "sums_sw")


def test_a_golden_is_not_recorded_from_a_golden():
    sample = bundled("golden") / "sample"
    assert "has no logs of lm-eval or Inspect" in glotgate("record", sample, status=2)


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


def test_macro_f1_counts_a_label_that_is_only_predicted_and_none_that_is_absent():
    pairs = [(0, 0), (0, 2), (1, 1), (1, 1)]
    measure = Measure("f1,none", "macro_f1_score", True, pairs, (2 / 3 + 1 + 0) / 3, choices=4)
    assert reduced(measure).formula == "macro_f1"


@pytest.mark.parametrize("metric", ["chrf", "bleu"])
def test_a_translation_may_have_several_references(metric):
    from lm_eval.api.registry import get_aggregation

    pairs = [([row["english"], row["swahili"]], [row["swahili"][8:]]) for row in ROWS[:3]]
    measure = Measure(f"{metric},none", metric, True, pairs, get_aggregation(metric)(pairs))
    assert reduced(measure).formula == metric


@pytest.mark.parametrize(
    ("kind", "target", "references"),
    [
        (GENERATE, "['Abuja', 'FCT']", ("Abuja", "FCT")),
        (GENERATE, "['Abuja", ("['Abuja",)),
        (CHOICE, " hapana", ("hapana",)),
        (CHOICE, "[0, 1]", ()),
    ],
)
def test_a_target_may_be_a_list_or_a_choices_text(kind, target, references):
    row = {"doc_id": 0, "doc": {}, "target": target}
    item = item_of({"output_type": kind}, row, [("Je?", " ndiyo"), ("Je?", " hapana")], "")
    assert item.references == references


def test_a_task_with_no_score_to_count_is_refused():
    item = Item("0", "", "", (), "", ("ndiyo", "hapana"))
    documents, config = [Document(item, [-1, -2], {"odd,none": "?"})], {"output_type": CHOICE}
    with pytest.raises(GlotgateError, match=r"No score can be gated.*odd,none"):
        responses_of(config, documents, {"odd,none": 1.0}, {"odd": True})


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


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        ("kiboko", "kiboko-AWQ", "conversion"),
        ("kiboko,gguf_file=k-Q8_0.gguf", "kiboko,gguf_file=k-Q3_K_M.gguf", "conversion"),
        ("kiboko,quantization=fp8", "kiboko,quantization=gptq_marlin", "conversion"),
        ("kiboko,dtype=bfloat16", "kiboko,dtype=float16", "conversion"),
        ("kiboko", "kiboko,kv_cache_dtype=fp8", "conversion"),
        ("kiboko,load_in_4bit=False", "kiboko,load_in_4bit=True", "conversion"),
        ("kiboko-AWQ,dtype=auto", "kiboko-2-AWQ,load_in_4bit=False", "training"),
    ],
)
def test_a_logs_name_and_arguments_show_a_conversion(log, old, new, change):
    approved = log(["pages_swahili"], name=old)
    candidate = log(["pages_swahili"], scripted(sound=False), name=new)

    assert package.gate(candidate, approved).outcome.change == change


@pytest.mark.parametrize(
    "marked", ["confidential = true", '[suites.mine]\nbenchmarks = ["kept"]\nstore_outputs = false']
)
def test_a_task_that_is_confidential_as_a_cell_is_so_in_logs(
    sound, broken, task_folder, tmp_path, marked
):
    (tmp_path / "glotgate.toml").write_text(
        '[benchmarks.kept]\nkind = "lm-eval"\ntask = "news_en-sw"\n'
        f'include_path = "{task_folder}"\n{marked}'
    )
    glotgate("record", sound)

    printed = glotgate("compare", "golden/lm-eval", broken, "--results", "out", status=1)

    assert package.gate(sound).verdict == "pass"
    assert package.gate(broken).cells["lm-eval/news_en-sw"].verdict == "fail"
    written = "".join(path.read_text() for path in tmp_path.rglob("*.*") if path.is_file())
    assert "Nairobi is on a river" in written
    assert not re.search("vitabu vizuri|The teacher bought", printed + written)


@pytest.mark.parametrize(("answers", "chance"), [("AAAB", 75), ("ABCD", 25)])
def test_chance_is_the_share_of_the_commonest_right_choice(answers, chance):
    items = (Item(str(at), "", "", (right,), "", tuple("ABCD")) for at, right in enumerate(answers))
    documents = [Document(item, [-1, -2, -3, -4], {"acc,none": 1.0}) for item in items]
    responses = responses_of({"output_type": CHOICE}, documents, {"acc,none": 1.0}, {"acc": True})
    assert responses.chance == chance
