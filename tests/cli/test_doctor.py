import re
from dataclasses import replace

import pytest

from glotgate.cli.doctor import FLOAT32_ROUNDING, HALF_PRECISION_ROUNDING
from glotgate.cli.workload import CellLoad, Work
from glotgate.files import bundled
from glotgate.models.local.agreement import Finding
from glotgate.models.local.jobs import Rating
from glotgate.models.local.packed.runner import PackedRunner
from tests.cli.commands import glotgate
from tests.models.declared.copies import edited
from tests.models.local.helpers import framing
from tests.support.tiny import save_checkpoint, tiny_model, tiny_tokenizer

SETTINGS = """
default_suite = "small"
[suites.small]
max_new_tokens = 6
limit = 2
run = [
    { benchmark = "sib200", languages = ["eng_Latn", "yor_Latn"] },
    { benchmark = "flores200", variants = ["eng_Latn-yor_Latn"], shots = 1 },
    { benchmark = "fertility", languages = ["yor_Latn"] },
]
"""


@pytest.fixture
def doctor(tiny_checkpoint, tmp_path):
    (tmp_path / "glotgate.toml").write_text(SETTINGS)
    project = ["--settings", tmp_path / "glotgate.toml", "--data", bundled("fixtures")]

    def run(*options, model=tiny_checkpoint, status=0):
        command = ["doctor", "--model", model, "--devices", "cpu", *project, *options]
        return glotgate(*command, status=status)

    return run


def verdicts(printed):
    return dict(re.findall(r"^([a-z ]+?)  .* (yes|NO)$", printed, re.MULTILINE))


def test_it_describes_the_model_and_compares_the_paths(doctor, tmp_path):
    tokenizer = framing(tiny_tokenizer(), "<s> $A")
    printed = doctor(model=save_checkpoint(tmp_path / "new\x1b[2J", tokenizer=tokenizer))

    assert "\x1b" not in printed
    for expected in (
        r"Path: packed \(torch",
        r"Window: 8192 tokens\nBOS: <s>, from the tokenizer\nEnd tokens: </s>\n",
        r"Template: used in 0 of 4 cells\n  'user:\\nHello<\|end\|>\\nassistant:\\n'",
        r"sib200 +2 +[\d.,]+ +4 +\d+ ",
        r"flores200, 1 shot, up to 6 tokens +2 +[\d.,]+ +2 +\d+ ",
        r"Time: roughly \d+ \w+ for the small suite",
        r"Memory: \d+\.\d GB",
        r"The packed path agrees with the plain one",
    ):
        assert re.search(expected, printed), printed
    assert list(verdicts(printed).values()) == ["yes"] * 4


def test_a_chat_model_is_timed_as_a_run_would_ask_it(doctor, tmp_path):
    model = save_checkpoint(tmp_path / "chat", tiny_model(eos_token_id=[1, 2]))
    printed = doctor("--lang", "eng", model=model)
    assert "Template: used in 1 of 1 cell" in printed
    assert "sib200, chat" in printed


def test_plain_text_is_timed_and_a_template_that_refuses_is_quoted(
    doctor, tmp_path, tiny_checkpoint
):
    (tmp_path / "news.txt").write_text("Habari za leo.\n")
    (tmp_path / "glotgate.toml").write_text(
        '[benchmarks.news]\nkind = "text"\nfile = "news.txt"\nlanguage = "sw"'
    )
    template = "{{ raise_exception('No chats here') }}"
    model = edited(tiny_checkpoint, tmp_path / "strict", template=template)
    printed = doctor("--cells", "news", model=model)
    assert re.search(r"Template: .*\n  .*No chats here(?s:.*)\nnews +1 ", printed), printed


def wrong_scores(job, scores):
    return [[each * 1.01 for each in scores[0]], *scores[1:]]


def wrong_ratings(job, generated):
    return generated._replace(
        ratings=[Rating(each.logprob - 0.01, 1) for each in generated.ratings]
    )


def trusts_the_draft(job, generated):
    return generated._replace(tokens=list(job.draft or generated.tokens))


def stops_early(job, generated):
    return generated._replace(tokens=generated.tokens if job.draft else generated.tokens[:-1])


@pytest.mark.parametrize(
    ("method", "fault", "subject"),
    [
        ("measure", wrong_scores, "choices"),
        ("generate", wrong_ratings, "reference tokens"),
        ("generate", trusts_the_draft, "outputs with a draft"),
        ("generate", stops_early, "outputs"),
    ],
)
def test_a_fault_that_only_long_prompts_show_is_found(doctor, monkeypatch, method, fault, subject):
    right = getattr(PackedRunner, method)

    def faulty(runner, jobs, *measure):
        for at, result in right(runner, jobs, *measure):
            is_long = len(getattr(jobs[at], "prompt", None) or jobs[at].context) > 50
            yield at, fault(jobs[at], result) if is_long else result

    monkeypatch.setattr(PackedRunner, method, faulty)
    printed = doctor("--limit", 1, status=1)

    assert [name for name, verdict in verdicts(printed).items() if verdict == "NO"] == [subject]
    assert "DISAGREES with the plain one. On this device, gate with --plain." in printed


def test_a_fast_path_that_gives_up_is_not_said_to_agree(doctor, monkeypatch):
    right = PackedRunner.measure

    def fails_alone(runner, jobs, measure):
        return 1 / 0 if len(jobs) == 1 else right(runner, jobs, measure)

    monkeypatch.setattr(PackedRunner, "measure", fails_alone)
    printed = doctor("--limit", 1, "--cells", "sib200")

    assert "division by zero" in printed
    assert "The path was packed, then plain, so there is no fast path to compare." in printed


def test_the_plain_path_is_not_said_to_agree_with_itself(doctor, tmp_path):
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(vocab_size=272, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    config.decoder_start_token_id = 0
    folder = save_checkpoint(tmp_path / "t5", T5ForConditionalGeneration(config))
    (folder / "chat_template.jinja").unlink()
    printed = doctor(model=folder)

    assert "no fast path to compare" in printed
    assert "Template: none\n" in printed
    assert "agrees" not in printed.lower()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "model.gguf"], "not GGUF files"),
        (["--model", "/no/such/folder"], "no such folder"),
        (["--cells", "fertility"], "only count tokens"),
        (["--suite", "preflight", "--cells", "preflight_chat"], "nor preflight's"),
    ],
)
def test_a_mistake_is_one_line(doctor, options, message):
    [line] = doctor(*options, status=2).splitlines()
    assert message in line


def test_half_precision_may_round_more_but_not_without_limit():
    rounded, biased, wild = (Finding("choices", gaps) for gaps in ([0.05], [0.3], [2.0, *[0] * 99]))
    assert [each.agrees(HALF_PRECISION_ROUNDING) for each in (rounded, biased, wild)] == [
        True,
        False,
        False,
    ]
    assert not rounded.agrees(FLOAT32_ROUNDING)


def test_the_estimate_follows_tokens_and_counts_shared_shots_once():
    timed = CellLoad(100, sample=[None] * 10, shot_tokens=100, own_tokens=10)
    work = Work("w", [replace(timed, own_tokens=5), timed, replace(timed, own_tokens=45)])
    assert work.estimate(2.0, shares_shots=True) == pytest.approx(2 * (300 + 6000) / (100 + 100))
    assert work.estimate(2.0, shares_shots=False) == pytest.approx(2 * 36_000 / 1100)
