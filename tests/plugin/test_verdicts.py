"""What a run says of a model that is as good, or worse."""

import json
import re

import pytest

import glotgate
from tests.plugin.project import CELLS, ITEMS, classify, translate
from tests.support.fake_server import FakeServer, Reply, preferring

YORUBA = "flores200/eng_Latn-yor_Latn"


def in_yoruba(write):
    return lambda prompt: write(prompt) if prompt.endswith("Yoruba:") else translate(prompt)


def test_the_same_model_passes_a_release_and_writes_the_promised_files(project):
    run = project.run("--release", "-n", "2").ends("pass", "PASS")
    assert run.verdicts == dict.fromkeys(CELLS, "pass")
    assert set(run.junit.values()) == {"ok"}
    assert {"release_gate", "test_sib200[yor_Latn]"} < run.junit.keys()
    assert (run.results["format"], run.results["partial"]) == (1, False)
    assert all(seconds > 0 for seconds in run.results["seconds"].values())
    cell = run.results["cells"][-1]
    assert (cell["n"], cell["cached"], cell["metrics"]["chrf++"]) == (ITEMS, 0, 100)
    assert {"shots": 1, "chat": False, "max_new_tokens": 16}.items() <= cell["settings"].items()

    results = project.folder / ".glotgate/results"
    choice, text = (
        json.loads((results / f"items/{cell}.jsonl").read_text().splitlines()[0])
        for cell in ("sib200/yor_Latn", YORUBA)
    )
    assert {"id", "prompt", "reference", "choices", "logprobs"} <= choice.keys()
    assert text["output"].strip() == text["reference"]
    assert (results / "report.html").exists()
    assert (results / "summary.md").exists()


def test_a_worse_language_fails_alone_and_says_where_and_what_next(project, server):
    server.write = in_yoruba(lambda prompt: translate(prompt)[:18])
    run = project.run("--model-identity", "next").ends("fail", "--snapshot-update", "lost")
    assert run.verdicts == dict.fromkeys(CELLS, "pass") | {YORUBA: "fail"}
    assert run.junit["test_flores200[eng_Latn-yor_Latn]"] == "failure"
    assert run.junit["release_gate"] == "failure"
    assert re.search(r"100\.0+ -> \d\d\.", run.output)
    assert "Differs from the golden's run" in run.output


@pytest.mark.parametrize(
    ("symptom", "write"),
    [
        ("empty", lambda prompt: "\n"),
        ("looping", lambda prompt: " ati bee" * 50),
        ("copied", lambda prompt: prompt.splitlines()[-2].removeprefix("English:")),
        ("cut_off", lambda prompt: "".join(f" w{n * n}" for n in range(50))),
        ("wrong_script", lambda prompt: " هادي جملة بالدارجة"),
    ],
)
def test_a_collapse_is_named_and_gated(project, server, symptom, write):
    server.write = in_yoruba(write)
    project.configure("[policy]\nmargin = 100\n")
    run = project.decide("--cells", "flores200/*yor*").ends("fail")
    [cell] = run.results["cells"]
    assert cell["health"][symptom] == 100
    assert symptom in [check["metric"] for check in cell["checks"] if check["verdict"] == "fail"]


def test_a_small_drop_everywhere_fails_only_the_release_gate(project, server):
    def slipping(prompt):
        found = re.search(r"'(hau|yor)(\d+) ", prompt)
        wrong = found and int(found[2]) // 4 == (found[1] == "yor")
        return "geography" if wrong else classify(prompt)

    server.logprob = preferring(slipping)
    project.configure("[policy]\nmargin = 5\n")
    run = project.run().ends("fail", "pooled over benchmark sib200")
    assert run.verdicts == dict.fromkeys(CELLS, "pass")
    assert [name for name, ended in run.junit.items() if ended != "ok"] == ["release_gate"]


def test_a_subset_is_compared_on_the_same_items_and_marked_partial(project):
    run = project.decide("--limit", "12", "--lang", "yoruba").ends("pass", "partial")
    assert [(cell["n"], cell["agreed"]) for cell in run.results["cells"]] == [(12, 12)] * 2
    assert run.results["partial"]


def test_selecting_tests_leaves_each_threshold_alone(project):
    def thresholds(run):
        [cell] = (cell for cell in run.results["cells"] if cell["id"] == YORUBA)
        return [check["alpha"] for check in cell["checks"]]

    assert thresholds(project.decide()) == thresholds(project.decide("--cells", "flores200/*yor*"))


def test_an_advisory_cell_reports_without_blocking(project, server):
    server.write = in_yoruba(lambda prompt: " ko")
    project.configure(f'[policy.cell."{YORUBA}"]\nadvisory = true\n')
    project.decide().ends("pass", "fail (advisory)", "PASS: no blocking check failed, but")


def test_a_users_own_assertion_fails_the_run(project):
    own = '    assert result.metrics["accuracy"] < 50\n    assert result == golden'
    project.edit("evals/test_sib200.py", "    assert result == golden", own)
    project.run("-k", "sib200 and yor").ends("fail", "assert 100")
    assert glotgate.gate(project.folder / ".glotgate/results", project.golden).verdict == "fail"


def test_a_worse_model_fails_even_with_the_assertions_removed(project, server):
    project.edit("evals/test_flores200.py", "    assert ", "    # ")
    server.write = lambda prompt: " ko"
    run = project.run("-k", "flores200 and yor").ends("fail")
    assert run.junit["test_flores200[eng_Latn-yor_Latn]"] == "failure"


def test_a_users_own_benchmark_needs_no_python(new_project, server):
    new_project.write(
        "mine.csv", "input,answer\n" + "".join(f"'yor{n} x',travel\n" for n in (1, 7))
    )
    new_project.configure(
        '[benchmarks.topics]\nkind = "classification"\nfile = "mine.csv"\nlanguage = "Yoruba"\n'
        'labels = ["travel", "sports"]\n[suites.own]\nbenchmarks = ["topics"]\n'
    )
    [cell] = new_project.approve("--suite", "own").ends("pass").results["cells"]
    assert (cell["id"], cell["metrics"]["accuracy"]) == ("topics/yor_Latn", 100)


def test_one_alert_goes_out_unless_the_run_passes_and_its_url_stays_secret(project, server):
    with FakeServer(intercept=lambda call: Reply(body={})) as webhook:
        url = webhook.url.replace("http://", "json://") + "/hunter2"
        project.run("--notify", url, "-k", "flores200 and yor").ends("pass")
        assert not webhook.calls
        server.write = in_yoruba(lambda prompt: " ko")
        run = project.run("--notify", url, "-k", "flores200", "-n", "2").ends("fail")
    [alert] = webhook.calls
    assert YORUBA in alert.body["message"]
    assert "hunter2" not in run.output + (project.folder / "junit.xml").read_text()


def test_collecting_reads_no_data_and_gives_no_verdict(new_project, server):
    run = new_project.run("--collect-only", "-q", "--suite", "full", "--data", "absent")
    assert run.status == 0
    assert "test_flores200[eng_Latn-wol_Latn]" in run.output
    assert not server.calls
    assert not (new_project.folder / ".glotgate").exists()
