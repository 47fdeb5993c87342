"""What is printed must not mislead."""

import random
import shutil
from xml.etree import ElementTree

from tests.plugin.project import translate


def gibberish(prompt):
    return " " + "".join(random.Random(prompt).choices("ჰჯწძ", k=30))


def junit_texts(project):
    cases = ElementTree.parse(project.folder / "junit.xml").iter("testcase")
    problems = ((case, case.findall("failure") + case.findall("error")) for case in cases)
    return {case.get("name"): found[0].text for case, found in problems if found}


def test_a_failure_is_told_once_and_diagnosed_before_the_offer_to_accept_it(project, server):
    server.write = gibberish
    run = project.run("-k", "flores200", "--model-identity", "broken").ends("fail")
    figures = "wrong_script outputs (%) 0.00 -> 100.00"
    assert run.output.count(figures) == 2, "once for each cell"
    assert "= glotgate =" in run.output.partition("\nCause: In ")[0].splitlines()[-1]
    for pytests_own in ("FAILURES", "short test summary", "snapshot report", "snapshots failed"):
        assert pytests_own not in run.output
    assert "3 failed" in run.output.splitlines()[-1]
    texts = junit_texts(project)
    assert figures in texts["test_flores200[eng_Latn-yor_Latn]"]
    assert texts["release_gate"].startswith("FAIL: ")
    assert "Cause: In " in texts["release_gate"]

    summary = (project.folder / ".glotgate/results/summary.md").read_text()
    for text in (run.output, summary):
        assert text.count("--snapshot-update") == 1
        assert text.index("looks broken") < text.index("--snapshot-update")
    assert "To run: 2 cells and 48 items, of which 48 need generated text.\n" in run.output
    [command] = (line for line in run.output.splitlines() if "--snapshot-update" in line)
    # Another model must record every cell, so a command with the filter would be refused.
    assert " -k" not in command


def test_missing_data_is_told_once_and_an_exception_keeps_its_traceback(project):
    shutil.rmtree(project.folder / "data/sib200/yor_Latn")
    project.edit("evals/test_sib200.py", "assert result == golden", "result.metrics['absent']")
    run = project.run("-n", "1").ends("incomplete", ">       result.metrics['absent']", "KeyError")
    assert run.output.count("yor_Latn/test.tsv") == run.output.count("exclude = ") == 1
    assert "is missing." not in run.output
    assert "snapshot report" not in run.output
    assert "yor_Latn/test.tsv" in junit_texts(project)["release_gate"]


def test_recording_a_worse_model_says_that_it_accepts_a_regression(project, server):
    server.write = lambda prompt: " no" if prompt.endswith("Yoruba:") else translate(prompt)
    lines = project.record().ends("pass").output.splitlines()
    assert not any("snapshot" in line for line in lines)
    [row] = (line for line in lines if line.startswith("flores200/eng_Latn-yor_Latn "))
    assert row.endswith("accepts a regression")
    assert "accepts a regression in flores200/eng_Latn-yor_Latn" in run_verdict(lines)


def run_verdict(lines):
    return next(line for line in lines if line.startswith("PASS"))
