import json
from dataclasses import replace

import pytest

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.golden.recorder import record_of
from glotgate.report import alerts, results, terminal
from glotgate.report.reading import read
from glotgate.tasks.base import Cell, Settings, Variant
from glotgate.tasks.running import evaluate
from tests.report.outcomes import NOTICE, RECORD, cell, check, failing, run
from tests.report.runs import Pick, echoed, finish
from tests.support.scripted import ScriptedModel, models_of
from tests.verdict.runs import with_first_question


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def items_of(folder, cell_run):
    results.write_cell(folder, record_of(cell_run, True), cell_run)
    text = (folder / "items" / f"{cell_run.cell.id}.jsonl").read_text(encoding="utf-8")
    return [strict(line) for line in text.splitlines()]


def picked():
    pick = Cell(Pick(), Variant("eng_Latn", "eng_Latn"), Settings())
    return evaluate(pick, DataFiles(), models_of(ScriptedModel(choose=lambda request: 1)))


def test_results_hold_the_documented_fields_and_read_back(tmp_path):
    outcome = run(failing(), cell("sib200/yor_Latn"), checks=[check("x", 5, 4, kind="language")])
    finish(tmp_path, outcome)

    fields = strict((tmp_path / "results.json").read_text(encoding="utf-8"))
    assert (fields["format"], fields["verdict"]) == (1, "fail")
    assert fields["seconds"].keys() == {"load", "inference"}
    assert fields["cells"][0].keys() >= {"id", "n", "cached", "verdict", "metrics", "settings"}
    assert read(tmp_path) == outcome


def test_figures_that_are_not_finite_become_null(tmp_path):
    odd = replace(check("a/b", 4, 3), interval=(float("-inf"), 1.0))
    finish(tmp_path, run(cell(metrics={"chrf": 3.0, "x": float("nan")}, checks=[odd])))

    assert strict((tmp_path / "results.json").read_text())["cells"][0]["metrics"]["x"] is None
    assert read(tmp_path).cells[0].metrics == {"chrf": 3.0}


def test_an_item_has_its_output_or_its_choices(tmp_path):
    written = items_of(tmp_path, echoed("yor_Latn", 1))[1]
    [chosen] = items_of(tmp_path, picked())

    assert written.items() >= {"id": "1", "prompt": "Say secret1", "reference": "secret1"}.items()
    assert (written["output"], "choices" in written) == ("wrong", False)
    assert (chosen["choices"], chosen["logprobs"]) == ([" no", " yes"], [-9.0, -1.0])
    assert "output" not in chosen


def test_an_item_with_several_references_has_them_all(tmp_path):
    cell_run = echoed("yor_Latn", 1, limit=1)
    item = replace(cell_run.questions[0].item, references=("one", "two"))
    [line] = items_of(tmp_path, with_first_question(cell_run, item=item))
    assert (line["reference"], line["references"]) == ("one", ["one", "two"])


def test_awkward_characters_keep_an_item_on_one_line(tmp_path):
    output = "a\u2028b\x85c\ud800\n"
    cell_run = echoed("yor_Latn", 0, limit=1)
    each = [replace(cell_run.responses.each[0], output=output)]
    cell_run = replace(cell_run, responses=replace(cell_run.responses, each=each))

    assert [line["output"] for line in items_of(tmp_path, cell_run)] == [output]


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not valid JSON"), ("[]", "format 1"), ('{"format": 1}', "damaged at verdict")],
)
def test_a_damaged_result_is_a_clear_error(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(GlotgateError, match=message):
        read(tmp_path)


def test_the_notice_is_in_every_output(tmp_path):
    outcome = run(failing(), notice=NOTICE)
    finish(tmp_path, outcome)

    outputs = [path.read_text(encoding="utf-8") for path in tmp_path.glob("[rs]*")]
    outputs += ["\n".join(terminal.closing_lines(outcome, RECORD)), alerts.body(outcome)]
    assert len(outputs) == 5
    assert all(NOTICE in output for output in outputs)
