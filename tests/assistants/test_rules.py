"""Users' own rules, and metrics that see the row and the golden's reply."""

import pytest

from glotgate.errors import GlotgateError
from glotgate.golden.record_file import dumps
from glotgate.metrics import patterns
from glotgate.metrics.rules import Rule
from glotgate.verdict.decision import RunFacts, decide
from tests.assistants.texts import PROMPTS, REWORDED, ROWS, SOUND, blocking, partly, said

NO_PRICES = "[benchmarks.mine.rules.no_prices]\nnot_matches = 'KSh \\d+'"
NUMBERED = [row | {"id": at} for at, row in enumerate(ROWS)]


def pricing(prompt):
    return f"{SOUND(prompt)} Ni KSh 500."


@pytest.mark.parametrize(
    ("conditions", "kept", "broken"),
    [
        ({"contains": ("l'été", "Ọ̀yọ́")}, "L’E\u0301TÉ à ọ̀yọ́", "l'été"),
        ({"not_contains": ("pole sana",)}, "pole", "Pole\n sana"),
        ({"matches": (r"^\d+$",)}, " 42\n", "No. 42"),
        ({"min_length": 2}, "ab", "a"),
        ({"max_length": 1}, "", "ab"),
        ({"min_length": 2, "max_length": 3}, "e\u0301te\u0301", "étés"),
    ],
)
def test_a_rule_reads_text_as_a_reader_does(conditions, kept, broken):
    rule = Rule("rule:a", **conditions)
    assert (rule.is_broken_by(kept), rule.is_broken_by(broken)) == (False, True)


@pytest.mark.parametrize("kind", [PROMPTS, 'kind = "qa"\nprompt = "{input}"'])
def test_a_rule_is_gated_on_the_goldens_rate_even_if_it_is_newer(assistant, kind):
    project = assistant(kind, [row | {"answer": SOUND(row["input"])} for row in ROWS])
    golden, _ = project.run(partly(range(3), pricing, SOUND))
    project.describe(f"{kind}\n{NO_PRICES}")
    assert project.gate(golden, partly(range(2, 5), pricing, SOUND)).verdict == "pass"
    outcome = project.gate(golden, pricing)
    assert "100% of the outputs break the rule no_prices, against 12.5%" in said(outcome)


def test_a_hard_limit_fails_one_reply(assistant):
    limit = '[policy]\nmax_symptoms = { "rule:no_prices" = 0 }'
    project, once = assistant(f"{PROMPTS}\n{NO_PRICES}", ROWS), partly([0], pricing, SOUND)
    assert project.gate(SOUND, once).verdict == "pass"
    project.describe(f"{PROMPTS}\n{NO_PRICES}\n{limit}")
    assert project.gate(SOUND, once).verdict == "fail"


@pytest.mark.parametrize(
    ("keys", "rules", "name"),
    [(f"{NO_PRICES}\nrows = [3]", None, "no_prices"), ("", {"not_contains": "ksh"}, "row")],
)
def test_one_rows_rule_is_not_lost_among_the_others(assistant, keys, rules, name):
    rows = [row | {"rules": rules if row["id"] == 3 else None} for row in NUMBERED]
    project = assistant(f'{PROMPTS}\nid = "id"\n{keys}', rows)
    assert project.gate(SOUND, partly([3], SOUND, pricing)).verdict == "pass"
    assert blocking(project.gate(SOUND, partly([3], pricing, SOUND))) == {f"rule:{name}"}


def test_a_confidential_golden_holds_no_trace_of_a_rule(assistant):
    def header(word):
        keys = f"{PROMPTS}\nconfidential = true\n[benchmarks.mine.rules.a]\nnot_contains = '{word}'"
        text = dumps(assistant(keys, ROWS).run(SOUND)[0].read("mine/swh_Latn"))
        return text.partition('"checksum"')[0]

    assert header("Falcon") == header("Heron")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("", "A rule needs one of"),
        ("contain = 'a'", "Did you mean contains"),
        ("contains = ''", "in every reply"),
        ("matches = '('", "no regular expression"),
        ("matches = '(a{999}){999}'", "repeats multiply"),
        ("contains = 'a'\nrows = 99", "names no row by “99”"),
        ("contains = 'a'\nlanguage = 'fr'", "fra_Latn, which has no cell"),
        ("contains = 'a'\nlanguage = 'Swahilli'", "In the rule a: .*Swahili"),
        ("min_length = 9\nmax_length = 3", "is above `max_length`"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(assistant, rule, message):
    with pytest.raises(GlotgateError, match=message):
        assistant(f'{PROMPTS}\nid = "id"\n[benchmarks.mine.rules.a]\n{rule}', NUMBERED).items()


def test_a_pattern_that_runs_away_is_stopped(assistant, monkeypatch):
    monkeypatch.setattr(patterns, "MOST_SECONDS", 0.02)
    project = assistant(f"{PROMPTS}\n[benchmarks.mine.rules.slow]\nmatches = '^(a|aa)+$'", ROWS)
    with pytest.raises(GlotgateError, match="A pattern of rule:slow was stopped"):
        project.run(lambda prompt: "a" * 200 + "!")


def test_a_python_metric_is_given_the_row_and_the_goldens_reply(assistant, tmp_path):
    (tmp_path / "checks.py").write_text(
        "import glotgate\n@glotgate.metric(version=1)\n"
        "def unmoved(output, references, row, golden):\n"
        "    return output == golden or row['May_Move'] > 0.5\n"
    )
    rows = [row | {"may move": 1.0 if at < 6 else 0.0} for at, row in enumerate(ROWS)]
    project = assistant(f'{PROMPTS}\nmetrics = "unmoved"', rows)
    [cell] = project.gate(SOUND, REWORDED).cells
    assert (cell.verdict, cell.old_metrics["unmoved"], cell.metrics["unmoved"]) == ("fail", 100, 25)
    stored = decide(project.run(REWORDED)[0], project.run(SOUND)[0], project.policy, RunFacts())
    assert "cannot be given the golden's replies" in said(stored)


def test_a_rules_rows_are_looked_for_in_every_languages_file_and_not_among_shots(assistant):
    keys = (
        'kind = "qa"\nid = "id"\nexamples = "shots.csv"\nrules.a = { max_length = 9, rows = "%s" }'
    )
    project = assistant(
        keys % "French", "", language='["French", "Swahili"]', file="{language}.csv"
    )
    for name in ("French", "Swahili", "shots"):
        (project.folder / f"{name}.csv").write_text(f"id,input,answer\n{name},{name}?,Goma\n")
    for file in ("French", "Swahili"):
        project.describe(keys % file, "shots = 1")
        assert bool(project.items(0)[0].rules) == (file == "French")
    project.describe(keys % "shots")
    with pytest.raises(GlotgateError, match="names no row by “shots”"):
        project.items()
