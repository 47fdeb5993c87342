import csv
import io
import json
import shutil
from dataclasses import replace

import pytest

from glotgate.cli import main
from glotgate.files import bundled
from glotgate.golden.model import ModelSummary
from glotgate.suites.suite import SAMPLE_NOTICE
from tests.report.outcomes import NOTICE
from tests.report.runs import Echo, echoed, record, results_folder
from tests.verdict.runs import limited

# Items right of 20, in the old run and the new.
CELLS = {
    "eng_Latn-yor_Latn": (4, 10),
    "eng_Latn-amh_Ethi": (6, 8),
    "eng_Latn-hin_Deva": (10, 9),
    "eng_Latn": (20, 15),
}


def side(at, model):
    cells = [echoed(name, right[at], model=model) for name, right in CELLS.items()]
    back = echoed("yor_Latn-eng_Latn", 2 + at, language="yor_Latn", model=model)
    return [*cells, back, echoed("yor_Latn", 5, Echo("fertility"), model=model)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("compare")
    old = [*side(0, "old"), echoed("zul_Latn", 0, model="old"), echoed("hau_Latn", 0, model="old")]
    new = [*side(1, "new"), echoed("zul_Latn", 20, Echo(word="other")), echoed("ibo_Latn", 20)]
    return record(root / "golden", *old), results_folder(root / "results", *new, notice=NOTICE)


@pytest.fixture
def compare(capsys):
    def run(*arguments, status=None):
        """The status is that of the verdict, unless one is given."""
        found = main(["compare", *map(str, arguments)])
        assert found in ((0, 1) if status is None else (status,))
        printed = capsys.readouterr()
        return printed.err if status == 2 else printed.out

    return run


def test_changes_are_sorted_by_gain_with_english_and_fertility_apart(folders, compare):
    found = json.loads(compare(*folders, "--format", "json"))

    assert [row["change"] for row in found["languages"]] == pytest.approx([30, 10, 5, -5])
    assert all(row["low"] < row["change"] < row["high"] for row in found["languages"])
    assert [(row["cell"], row["change"]) for row in found["english"]] == [("echo/eng_Latn", -25)]
    assert [row["cell"] for row in found["fertility"]] == ["fertility/yor_Latn"]


def test_averages_keep_directions_apart_and_leave_out_what_is_not_comparable(folders, compare):
    found = json.loads(compare(*folders, "--format", "json"))

    overall = {row["task"]: row["change"] for row in found["by_benchmark"]}
    assert overall == pytest.approx({"echo from English": 35 / 3, "echo into English": 5})
    scripts = [(row["group"], row["new"]) for row in found["by_script"]]
    assert scripts == [("Deva", 45), ("Ethi", 40), ("Latn", 50), ("Latn", 15)]
    assert sorted(row["change"] for row in found["by_region"]) == pytest.approx([-5, 5, 20])
    reasons = {row["cell"]: row["note"].split(":")[0] for row in found["not_comparable"]}
    assert reasons == {
        "echo/hau_Latn": "only in the old run",
        "echo/ibo_Latn": "only in the new run",
        "echo/zul_Latn": "other data",
    }


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json"])
def test_every_format_has_the_notice_and_the_cells(folders, compare, form):
    text = compare(*folders, "--format", form)
    assert all(part in text for part in (NOTICE, "echo/eng_Latn-yor_Latn", "echo/zul_Latn"))


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "json"])
def test_every_format_says_what_was_not_tested(tmp_path, compare, form):
    old = record(tmp_path / "old", echoed("yor_Latn", 10))
    model = ModelSummary(name="new", identity={}, untested=["the quantised arithmetic"])
    new = results_folder(tmp_path / "new", echoed("yor_Latn", 10), model=model)
    assert "the quantised arithmetic" in compare(old, new, "--format", form)


def test_a_smaller_distance_is_a_gain(folders, compare):
    rows = json.loads(compare(*folders, "--format", "json", "--metric", "Levenshtein"))["languages"]
    assert rows[0]["cell"] == "echo/eng_Latn-yor_Latn"
    assert rows[0]["change"] < 0 < rows[-1]["change"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_limited_run_is_compared_on_its_own_items(tmp_path, compare, order):
    whole = record(tmp_path / "whole", echoed("yor_Latn", 10))
    limited = record(tmp_path / "limited", echoed("yor_Latn", 10, limit=7))

    [row] = json.loads(compare(*[whole, limited][::order], "--format", "json"))["languages"]
    assert (row["n"], row["change"]) == (7, 0)


def test_a_spreadsheet_runs_no_name_and_keeps_numbers(tmp_path, compare):
    old, new = (
        record(tmp_path / str(right), echoed("yor_Latn", right, Echo("=1+1"))) for right in (9, 8)
    )
    row = next(csv.DictReader(io.StringIO(compare(old, new, "--format", "csv"))))
    assert (row["cell"], row["task"], row["change"]) == ("'=1+1/yor_Latn", "'=1+1", "-5.0")


def test_nothing_to_compare_is_an_error(tmp_path, compare):
    old = record(tmp_path / "old", echoed("yor_Latn", 9))
    new = record(tmp_path / "new", echoed("yor_Latn", 9, max_new_tokens=5))

    assert "other decoding: max_new_tokens was null and is now 5" in compare(old, new, status=2)
    assert "does not exist" in compare(old, tmp_path / "absent", status=2)
    assert "holds no recorded cell" in compare(old, tmp_path, status=2)
    assert "bleu was not scored in both runs" in compare(old, old, "--metric", "bleu", status=2)
    assert "Did you mean bleu" in compare(old, old, "--metric", "blue", status=2)
    for option in ("--metric", "--notify"):
        assert f"{option} is for comparing two" in compare(old, old, old, option, "x", status=2)


def test_a_cell_that_has_gained_items_is_in_no_average(tmp_path, compare):
    whole = echoed("yor_Latn", 9)
    fewer = replace(limited(whole, 12), total_items=12)
    old, new = record(tmp_path / "old", fewer), record(tmp_path / "new", whole)
    assert "other data: the items differ" in compare(old, new, status=2)


def test_a_run_may_be_named_by_its_results_file_or_its_records(folders, compare):
    old, new = folders
    for name in ("results.json", "records"):
        assert compare(old, new / name) == compare(old, new)


def test_a_golden_of_no_known_suite_does_not_escape_its_suites_rules(tmp_path, compare):
    (tmp_path / "glotgate.toml").write_text("[policy.suite.african]\nfloor = 90")
    old = record(tmp_path / "copy", echoed("yor_Latn", 9))
    said = compare(old, old, "--settings", tmp_path / "glotgate.toml", status=2)
    assert "Name the folder after its suite" in said


def test_a_copy_of_the_sample_golden_still_says_that_it_approves_nothing(tmp_path, compare):
    copy = shutil.copytree(bundled("golden") / "sample", tmp_path / "approved")
    real = record(tmp_path / "real", echoed("yor_Latn", 9, Echo("sib200")))

    assert SAMPLE_NOTICE in compare(copy, copy)
    assert SAMPLE_NOTICE not in compare(real, real)


def test_two_runs_get_the_verdict_and_the_options_that_several_do(tmp_path, compare):
    old, new = (record(tmp_path / str(right), echoed("yor_Latn", right)) for right in (18, 3))
    assert "PASS: no regression was found" in compare(old, old, status=0)
    assert "too coarse" in compare(old, old, "--change", "conversion", status=1)
    assert "FAIL" in compare(old, new, "--results", tmp_path / "page", status=1)
    assert (tmp_path / "page/report.html").exists()
