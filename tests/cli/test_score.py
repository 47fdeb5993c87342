import csv
import json
import unicodedata

import pytest
from sacrebleu import BLEU

from glotgate.cli import main
from glotgate.metrics.registry import TEXT_METRICS
from tests.assistants.texts import ENGLISH, SWAHILI

OUTPUTS = "the cat sat on the mat\na dog barks\n"
REFERENCES = "the cat is on the mat\nthe dog barked loudly\n"
THAI = "วันนี้ฉันไปตลาดกับแม่\n"
GOOD = "".join(f"sentence number {number} is right\n" for number in range(40))
POOR = GOOD.replace("is right", "went wrong")


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Runs the command on files with these texts, and returns its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*options, hyp=OUTPUTS, ref=REFERENCES, **others):
        for name, text in {"hyp": hyp, "ref": ref, **others}.items():
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        status = main(["score", "--ref", "ref", "hyp", *options])
        output, errors = capsys.readouterr()
        return status, json.loads(output) if "--json" in options else output, errors

    return run


def test_it_prints_the_score_and_its_signature(score):
    signature = "chrf|case:mixed|eff:yes|nc:6|nw:0|space:no|unicode:nfc|v:2|nrefs:1"
    assert score() == (0, f"chrf 48.1873 on 2 lines\n{signature}\n", "")
    _, result, _ = score("--json", "--metric", "chrF++", "--lang", "english")
    assert result["score"] == pytest.approx(48.6519, abs=1e-4)
    assert result["language"] == "eng_Latn"
    assert "verdict" not in result


def test_the_help_names_every_text_metric(capsys):
    with pytest.raises(SystemExit):
        main(["score", "--help"])
    assert set(TEXT_METRICS) <= set(capsys.readouterr().out.replace(",", " ").split())


def test_it_reproduces_the_official_wmt21_scores(shared_data, capsys):
    folder = shared_data / "wmt21"
    with (folder / "scores" / "automatic-scores.tsv").open(encoding="utf-8") as file:
        official = [
            row
            for row in csv.DictReader(file, delimiter="\t")
            if row["pair"] in ("xh-zu", "bn-hi") and row["metric"] in ("bleu-A", "chrf-A")
        ]
    checked = 0
    for row in official:
        stem, language = f"florestest2021.{row['pair']}", row["pair"][3:]
        reference = folder / "txt" / "references" / f"{stem}.ref.A.{language}"
        output = folder / "txt" / "system-outputs" / f"{stem}.hyp.{row['system']}.{language}"
        if output.exists():
            options = ["--metric", row["metric"][:4], "--lang", language, "--normalize", "none"]
            assert main(["score", *options, "--json", "--ref", str(reference), str(output)]) == 0
            result = json.loads(capsys.readouterr().out)
            assert result["score"] == pytest.approx(float(row["score"]), abs=1e-9), row
            checked += 1
    assert checked == 20


def test_text_is_composed_unless_told_otherwise(score):
    text = "ọmọ náà ń lọ sí ọjà\n"
    files = {"hyp": unicodedata.normalize("NFD", text), "ref": text}
    assert score("--json", **files)[1]["score"] == pytest.approx(100)
    assert score("--json", "--normalize", "none", **files)[1]["score"] < 20


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--lang", "th"], 100),
        ([], 100),
        (["--lang", "th", "--normalize", "none"], 100),
        (["--lang", "en"], 0),
        (["--normalize", "none"], 0),
    ],
)
def test_unspaced_text_is_scored_by_character_or_with_a_warning(score, options, expected):
    _, result, errors = score("--json", "--metric", "bleu", *options, hyp=THAI, ref=THAI)
    assert result["score"] == expected
    assert ("no spaces between words" in errors) == (expected == 0)


def test_several_references_of_which_some_are_missing(score):
    _, result, _ = score("--json", "--metric", "bleu", "--ref", "more", more="\na dog barks now\n")
    references = [REFERENCES.splitlines(), [None, "a dog barks now"]]
    expected = BLEU().corpus_score(OUTPUTS.splitlines(), references).score
    assert result["score"] == pytest.approx(expected)
    assert result["signature"].endswith("|nrefs:2")


@pytest.mark.parametrize(
    "files",
    [
        {"hyp": "\ufeff" + OUTPUTS.replace("\n", "\r\n")},
        {"hyp": OUTPUTS.rstrip()},
        {"hyp": OUTPUTS.replace("\n", " \t\n") + "\n\n"},
        {"ref": REFERENCES + " \n"},
        {"hyp": OUTPUTS.replace("\n", "\n\n"), "ref": REFERENCES.replace("\n", "\n\n")},
    ],
)
def test_files_as_people_save_them_score_the_same(score, files):
    assert score("--metric", "levenshtein", **files) == score("--metric", "levenshtein")


def test_blank_outputs_are_scored_and_blank_references_are_pointed_out(score):
    assert score("--json", hyp="\n\n")[1]["score"] == 0
    status, _, errors = score(ref="the cat\n\n")
    assert status == 0
    assert "Line 2 has an output but no reference" in errors


@pytest.mark.parametrize(
    ("options", "files", "message"),
    [
        ([], {"hyp": "one line\n"}, "ref has 2, hyp has 1"),
        ([], {"hyp": "Outputs\n" + OUTPUTS}, "ref has 2, hyp has 3"),
        (["--baseline", "old"], {"old": "one line\n"}, "old has 1"),
        ([], {"hyp": ""}, "hyp is empty"),
        ([], {"ref": "\n\n"}, "ref is empty"),
        ([], {"hyp": OUTPUTS.encode("utf-16")}, "not UTF-8"),
        ([], {"hyp": f"```\n{OUTPUTS}```\n"}, "hyp is inside a Markdown code fence"),
        (["--baseline", "old.jsonl"], {"old.jsonl": OUTPUTS}, "old.jsonl is not plain text"),
        (["--baseline", "absent"], {}, "absent"),
        (["--metric", "blue"], {}, "Did you mean bleu"),
        (["--metric", "bertscore"], {}, "Unknown text metric"),
        (["--metric", "number_match"], {"ref": "18\nnone\n"}, "ref, line 2: number_match needs"),
        (["--lang", "Zuluu"], {}, "Did you mean Zulu"),
        (["--margin", "2"], {}, "need --baseline"),
        (["--baseline", "ref", "--margin", "nan"], {}, "--margin must be"),
        (["--baseline", "ref", "--false-alarm", "5"], {}, "--false-alarm must be"),
    ],
)
def test_bad_input_is_an_error_and_never_a_verdict(score, options, files, message):
    status, output, errors = score(*options, **files)
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize(("metric", "sign"), [("chrf", -1), ("bleu", -1), ("levenshtein", 1)])
def test_only_a_worse_system_fails(score, metric, sign):
    options = ("--json", "--metric", metric, "--baseline", "old")
    status, result, _ = score(*options, hyp=POOR, old=GOOD, ref=GOOD)
    assert (status, result["verdict"]) == (1, "fail")
    assert result["change"] == pytest.approx(result["score"] - result["baseline"])
    assert sign * result["change"] > 1
    assert result["interval"][0] <= result["change"] <= result["interval"][1]
    assert result["p"] < 0.001
    for old in (POOR, GOOD):
        status, result, _ = score(*options, hyp=GOOD, old=old, ref=GOOD)
        assert (status, result["verdict"]) == (0, "pass")


def test_the_margin_and_the_false_alarm_rate_decide(score):
    files = {"hyp": GOOD.replace("is right", "went wrong", 6), "old": GOOD, "ref": GOOD}
    status, output, _ = score("--baseline", "old", **files)
    assert status == 1
    assert "fail: worse by more than the margin of 1," in output
    for option in (["--margin", "20"], ["--false-alarm", "0.001"]):
        status, output, _ = score("--baseline", "old", *option, **files)
        assert status == 0
        assert "would have failed" in output


def test_too_few_lines_to_fail_or_to_prove_a_drop_approve_nothing(score):
    status, said, _ = score("--baseline", "ref", hyp="yes\n", ref="yes\n")
    assert (status, "no drop could have failed" in said) == (1, True)
    status, said, _ = score("--baseline", "ref", hyp="z\nq\nx\nj\n", ref="a\nb\nc\nd\n")
    assert (status, "incomplete: undecided" in said) == (1, True)


@pytest.mark.parametrize("options", [[], ["--lang", "Swahili"]])
@pytest.mark.parametrize(
    ("outputs", "told"),
    [
        (SWAHILI, "pass: "),
        (SWAHILI[:1] * 24, "fail: the answers have collapsed"),
        (ENGLISH, "are in another language, such as English"),
    ],
)
def test_ruined_outputs_fail_although_they_score_above_a_poor_baseline(
    score, options, outputs, told
):
    poor = [line.split()[0] for line in SWAHILI]
    hyp, ref, old = map("\n".join, (outputs, SWAHILI, poor))
    status, said, _ = score("--baseline", "old", *options, hyp=hyp, ref=ref, old=old)
    assert "change +" in said
    assert told in said
    assert status == (outputs != SWAHILI)


def test_one_runaway_line_fails_on_the_hard_limit(score):
    files = {"hyp": GOOD.replace("right", " ".join(map(str, range(400))), 1), "ref": GOOD}
    status, said, _ = score("--baseline", "ref", "--metric", "ter", **files)
    assert status == 1
    assert "fail: worse by more than the hard limit of" in said
