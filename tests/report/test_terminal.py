import unicodedata
from dataclasses import replace

from glotgate.report.terminal import closing_lines, explain
from glotgate.verdict.outcomes import Check
from tests.report.outcomes import DARIJA, RECORD, cell, check, failing, run, thousand_cells


def text_of(lines):
    return "\n".join(lines)


def test_a_failure_gives_the_evidence_and_the_cause():
    text = text_of(explain(failing()))

    for fact in (
        "chrf 40.00 -> 31.50 (-8.50)",
        "95% interval -10.00 to -7.00",
        "p = 0.00012",
        "smallest detectable drop 2.75",
        "41 items lost, 7 gained",
        "dtype: float32 -> bfloat16",
        DARIJA.new_output,
    ):
        assert fact in text


def test_every_figure_of_a_likelihood_check_is_in_percent():
    figures = {"interval": (0.01, 0.03), "bound": 0.005, "detectable": 0.012}
    rise = check("a/b", 0.5, 0.52, "fail", kind="likelihood", metric="bits_per_byte", **figures)
    text = text_of(explain(failing(checks=[rise])))
    for fact in ("(+4.0%)", "interval +2.0% to +6.0%", "margin 1%", "detectable drop 2.4%"):
        assert fact in text


def test_a_missing_golden_gives_the_scores_and_the_command():
    alone = cell(old=None, new=12.5, verdict="incomplete", reasons=["There is no golden."])

    closing = text_of(closing_lines(run(alone, golden_model=None), RECORD))

    assert "12.50" in text_of(explain(alone))
    assert "12.50" in closing
    assert RECORD.record in closing


def test_recording_is_not_offered_for_a_floor_or_a_broken_run():
    floor = Check(kind="floor", subject="a/b", metric="chrf", status="fail", new=9.0, bound=20.0)
    below = cell(verdict="fail", checks=[floor])
    broken = cell(old=None, verdict="incomplete", metrics={}, reasons=["The engine died."])

    assert "against a floor of 20.00" in text_of(explain(below))
    for each in (below, broken):
        assert RECORD.record not in text_of(explain(each) + closing_lines(run(each), RECORD))


def test_an_underpowered_check_says_how_to_mend_it():
    weak = check("a/b", 40, 40, "unproven")
    assert "ruled out: add items" in text_of(explain(cell(verdict="incomplete", checks=[weak])))


def test_model_output_cannot_act_on_a_terminal_or_a_ci_log():
    output = "a\x1b[2J\x9b\r\n::error::b ##[group]\u202e\x07\ud800"
    odd = failing(losses=[replace(DARIJA, new_output=output)], reasons=["x\x1b\n::stop::y"])
    lines = explain(odd) + closing_lines(run(odd, warnings=[output]), RECORD)

    assert r"a\x1b[2J\x9b\r\n" in text_of(lines)
    assert not {unicodedata.category(letter) for letter in "".join(lines)} & {"Cc", "Cf", "Cs"}
    assert not any(line.lstrip().startswith("::") or "##[" in line for line in lines)


def test_joiners_that_spelling_needs_are_kept():
    odd = failing(losses=[replace(DARIJA, new_output="می\u200cخواهم")])
    assert "می\u200cخواهم" in text_of(explain(odd))


def test_only_blocking_pooled_checks_are_causes():
    checks = [
        check("sib200", 40, 38, "fail", kind="benchmark"),
        check("yor_Latn", 40, 40, kind="language"),
        check("zul_Latn", 40, 30, "advisory", kind="language"),
    ]
    outcome = run(cell(), checks=checks, reasons=["2 cells did not run."], verdict="fail")

    assert closing_lines(outcome, RECORD)[:3] == [
        "Cause: When pooled over benchmark sib200, chrf fell from 40.00 to 38.00.",
        "Also: 2 cells did not run.",
        "",
    ]


def test_the_closing_lines_end_in_the_verdict_and_say_a_warning_once():
    cells = [
        failing(warnings=["The score 25.1 is at chance."]),
        cell("sib200/yor_Latn", warnings=["The score 14.0 is at chance."]),
    ]
    lines = closing_lines(run(*cells), RECORD)

    rows = [line.split() for line in lines]
    assert ["sib200/yor_Latn", "204", "chrf", "40.00", "40.25", "+0.25", "2.75", "pass"] in rows
    assert text_of(lines).count("is at chance") == 1
    assert "path packed" in text_of(lines)
    assert lines[-1].startswith("FAIL: ")


def test_a_thousand_cells_fit_on_a_screen_or_two():
    cells = [*thousand_cells(cell), failing("benchmark9/yor_Latn")]
    pooled = [check(each.language, 40, 40, kind="language") for each in cells[:200]]
    lines = closing_lines(run(*cells, checks=pooled), RECORD)

    assert len(lines) < 90
    assert any(line.startswith("benchmark9/yor_Latn") for line in lines)


def test_a_run_with_no_cells_still_has_a_verdict():
    lines = closing_lines(run(verdict="incomplete", model=None, reasons=["No cell ran."]), RECORD)
    assert (lines[0], lines[-1].split(":")[0]) == ("Cause: No cell ran.", "INCOMPLETE")


def test_an_interval_that_spans_zero_beside_a_failure_is_explained():
    pooled = check("yor_Latn", 40, 28, "fail", kind="language", interval=(-27.0, 3.0), p=7.5e-09)
    for interval, explained in ((pooled.interval, True), ((-20.0, -4.0), False)):
        outcome = run(cell(), checks=[replace(pooled, interval=interval)], verdict="fail")
        assert ("follows the exact p-value" in text_of(closing_lines(outcome, RECORD))) == explained
