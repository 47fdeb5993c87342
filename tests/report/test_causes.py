"""What each report says of a real gate's findings."""

import json
import re
from dataclasses import replace
from html import unescape

import pytest

from glotgate.models.interface import Prompt
from glotgate.report import alerts, causes, page, summary, terminal
from glotgate.report.advice import next_steps
from glotgate.report.history import Drift
from glotgate.report.reading import read
from glotgate.verdict.cell import RECORD_AGAIN
from glotgate.verdict.outcomes import DeclaredDifference, as_json
from tests.report.outcomes import RECORD, cell, check, failing, run
from tests.report.runs import finish
from tests.verdict.runs import (
    REFERENCES,
    decided,
    labelled,
    plain_text,
    quiz,
    translation,
    with_first_question,
)

LEAKING = [f"{text}</s>" if at % 2 else text for at, text in enumerate(REFERENCES)]
TRUTHS = [at % 7 for at in range(70)]


def visible(html):
    return " ".join(unescape(re.sub("(?s)<head>.*</head>|<[^>]*>", "", html)).split())


def forms_of(outcome):
    return {
        "terminal": "\n".join(terminal.closing_lines(outcome, RECORD)),
        "page": visible(page.render(outcome, Drift(), RECORD)),
        "notebook": visible(page.render_for_notebook(outcome)),
        "summary": summary.render(outcome, Drift(), RECORD),
        "alert": alerts.body(outcome, {}),
    }


@pytest.mark.parametrize(
    ("old", "new", "policy", "cause"),
    [
        (
            translation(),
            translation(LEAKING),
            "",
            "In Swahili, 50% of the outputs leak a control token, against none in the golden",
        ),
        (
            translation(LEAKING),
            translation(LEAKING),
            "max_symptoms = { control_tokens = 5 }",
            "50% of the outputs leak a control token, and `max_symptoms` allows 5%",
        ),
        (labelled(TRUTHS, TRUTHS), labelled([0] * 70, TRUTHS), "", "the answers have collapsed"),
        (plain_text(), plain_text(times=1.2), "", "it needs 20.0% more bits"),
        (quiz(), quiz(lost=40), "", "In Yoruba, accuracy fell from 60.00 to 40.00 (quiz/yor_Latn)"),
        (quiz(), quiz(), "floor = 70", "accuracy is 60.00, below its floor of 70"),
        (quiz(), quiz(lost=3), "strict = true", "accuracy went from 60.00 to 58.50"),
        (quiz(10, 9), quiz(10, 9, lost=4), "", "a large drop that is not proved: about"),
    ],
)
def test_the_most_telling_cause_comes_first(tmp_path, old, new, policy, cause):
    assert cause in causes.of(decided(tmp_path, [old], [new], policy))[0]


def test_what_is_declared_comes_first_and_then_recall_before_a_score():
    recall = check("long_recall/hin_Deva", 80, 5, "fail", metric="code_recall")
    cells = [failing(new=1.0), failing("a/yor_Latn"), failing(recall.subject, checks=[recall])]
    outcome = run(*cells, causes=["The window shrank."], reasons=["The engine died."])

    declared, long_inputs, score, missing = causes.of(outcome)

    assert (declared, missing) == ("The window shrank.", "The engine died.")
    assert long_inputs.startswith("In Hindi, the model has lost recall of long inputs")
    assert score.endswith("Likewise in Yoruba.")
    for name, text in forms_of(outcome).items():
        assert text.index(declared) < min(130, text.index("long inputs")), name
        assert text.count(declared) == 1, name


def test_a_symptom_shows_its_outputs_but_not_in_an_alert_or_a_comment(tmp_path):
    outcome = decided(tmp_path / "golden", [translation()], [translation(LEAKING)])

    example = outcome.cells[0].symptom_examples[0]
    assert (example.symptom, example.parts) == ("control_tokens", ["</s>"])
    assert (example.old_output, example.new_output) == (REFERENCES[1], LEAKING[1])
    assert read(finish(tmp_path / "results", outcome)).cells[0].symptom_examples[0] == example
    forms = forms_of(outcome)
    for name in ("terminal", "page"):
        assert re.search(rf"{REFERENCES[1]}\s*new\s*{LEAKING[1]}\s*found", forms[name])
    assert "wakulima" not in forms["alert"] + forms["summary"]
    assert RECORD.accept not in forms["terminal"]


def test_an_output_with_two_symptoms_is_printed_once(tmp_path):
    [outcome] = decided(tmp_path, [translation()], [translation([". " * 200] * 40)]).cells
    assert {"empty", "looping"} <= {each.symptom for each in outcome.symptom_examples}
    items = [line for line in terminal.explain(outcome) if line.startswith("    item ")]
    assert len(items) == len(set(items)) > 2


def test_the_end_of_a_long_output_is_shown_where_the_fault_is_there(tmp_path):
    long = [f"{' '.join(map(str, range(at, at + 150)))} {text}" for at, text in enumerate(LEAKING)]
    [outcome] = decided(tmp_path, [translation()], [translation(long)]).cells
    assert any("new " in line and line.endswith("</s>") for line in terminal.explain(outcome))


def test_nothing_of_a_confidential_cell_is_shown(tmp_path):
    new = translation(LEAKING)
    new = with_first_question(new, item=replace(new.questions[0].item, group="oncology"))
    outcome = decided(tmp_path, [translation()], [new], store_outputs=False)

    forms = forms_of(outcome)
    assert "leak a control token" in forms["alert"]
    everything = [*forms.values(), json.dumps(as_json(outcome)), *terminal.explain(*outcome.cells)]
    assert not re.search("wakulima|farmers|oncology|</s>", " ".join(everything))
    assert "the items" not in forms["summary"]


def test_every_form_says_what_was_not_tested_and_how_the_run_was_gated():
    gated = {"change": "conversion", "change_reason": "the dtype differs"}
    for verdict in ("pass", "fail", "incomplete"):
        outcome = run(cell(), verdict=verdict, untested=["likelihood in yor_Latn"], **gated)
        forms = forms_of(outcome)
        assert forms["terminal"].endswith("Not tested: likelihood in yor_Latn")
        for name, text in forms.items():
            assert "Not tested: likelihood in yor_Latn" in text, name
            assert name == "alert" or "Gated as a conversion, because the dtype" in text, name


def test_commands_are_set_as_code_and_the_page_does_not_point_to_itself():
    broken = failing(new=1.0, reasons=["Add `text`."], warnings=["Set `margin`."])
    forms = forms_of(run(broken, notice="Run `pytest`."))

    assert "glotgate show CELL" in forms["page"]
    assert "report.html" not in forms["page"]
    assert "`" not in forms["page"] + forms["notebook"] + forms["alert"]


def test_the_page_shows_the_items_behind_a_failed_pool():
    slipped = cell(new=38.0, losses=failing().losses)
    pooled = [check("flores200", 40, 38, "fail", kind="benchmark")]
    assert "Rabat" in forms_of(run(slipped, checks=pooled, verdict="fail"))["page"]


def test_a_golden_that_cannot_be_compared_says_to_record_again(tmp_path):
    other = decided(tmp_path, [quiz()], [with_first_question(quiz(), prompt=Prompt("Reworded?"))])
    old = run(replace(cell(), verdict="incomplete", compared=204, reasons=[RECORD_AGAIN]))
    for outcome in (other, old):
        forms = forms_of(outcome) | {"junit": " ".join(terminal.explain(*outcome.cells))}
        assert RECORD.record in forms["terminal"]
        for name, text in forms.items():
            assert "ecord the golden again" in text, name


def test_a_model_refused_for_what_it_declares_is_not_called_worse():
    lost = DeclaredDifference("template", "The chat template is lost.", "key", "fail")
    outcome = run(verdict="fail", differences=[lost], causes=[lost.sentence], golden_model=None)
    for name, text in forms_of(outcome).items():
        assert text.count(lost.sentence) == 1, name
        assert not re.search("worse|report.html|snapshot-update", text), name


def test_against_a_baseline_there_is_no_golden_to_accept_a_change_in():
    steps = next_steps(run(failing()), RECORD._replace(record=None))
    assert [step.command for step in steps if step.command] == [
        "glotgate accept --lang ary_Arab --reason WHY"
    ]
    assert not any("as the golden" in step.text for step in steps)


def test_a_conversion_that_lost_a_little_is_sent_to_explain():
    first, *_ = next_steps(run(failing(), change="conversion"), RECORD)
    assert "`glotgate explain --model NEW --baseline OLD --recipe FILE`" in first.text


def test_a_cell_that_was_not_asked_shows_no_score():
    scores = {"not_asked": 100.0}
    same = check("chat/hin_Deva", 100, 100, metric="not_asked")
    unasked = cell(same.subject, primary="not_asked", metrics=scores, old_metrics=scores)
    forms = forms_of(run(replace(unasked, checks=[same]), cell()))

    assert ["chat/hin_Deva", "not", "asked"] in map(str.split, forms["terminal"].splitlines())
    assert "not asked" in forms["page"]
