"""What a run with no flag and no policy makes of a model."""

import random
from dataclasses import replace

import pytest

from bench.synthetic import cell_of
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.metrics.classification import binary
from glotgate.report.loss import by_language
from glotgate.report.phrasing import headline, how_gated
from glotgate.verdict.decision import RunFacts, decide
from tests.verdict.runs import (
    REFERENCES,
    SOURCES,
    by,
    check_of,
    counting,
    decided,
    labelled,
    limited,
    plain_text,
    policy_of,
    quiz,
    translation,
    with_bits,
)

FLOAT = {"weights": "a", "dtype": "float32", "backend": "transformers"}
QUANTISED = FLOAT | {"weights": "b", "quantization": "nf4"}
TUNED = FLOAT | {"weights": "b"}


def gated(olds, news, toml="", flag=None, was=FLOAT, now=TUNED, **facts):
    old, new = (
        RecordSet.of(record_of(by(run, **identity), True) for run in runs)
        for runs, identity in ((olds, was), (news, now))
    )
    return decide(new, old, policy_of(toml).with_change(flag), RunFacts(**facts))


def test_one_large_unproved_drop_among_many_cells_is_incomplete():
    cells = [cell_of("quiz", f"l{at}") for at in range(35)]
    olds = [quiz(40, 28, cell=cell) for cell in cells]
    outcome = gated(olds, [quiz(40, 28, lost=10, gained=2, cell=cells[0]), *olds[1:]])
    assert (outcome.verdict, outcome.cells[0].checks[0].status) == ("incomplete", "undecided")
    assert gated(olds, olds).verdict == "pass"


@pytest.mark.parametrize(("items", "verdict"), [(40, "fail"), (3, "incomplete")])
def test_tripled_bits_block_a_language_that_has_only_text(items, verdict):
    assert gated([plain_text(items)], [plain_text(items, 3)]).verdict == verdict


def test_a_language_in_which_no_check_could_have_failed_is_incomplete():
    tiny, guarded = quiz(4, 4), plain_text(cell=cell_of("text", "yor_Latn"))
    outcome = gated([tiny, plain_text()], [tiny, plain_text()])
    assert outcome.verdict == "incomplete"
    assert "No check could have failed in yor_Latn" in outcome.reasons[0]
    assert gated([tiny, guarded], [tiny, guarded]).verdict == "pass"
    assert gated([tiny], [tiny], "max_drop = 25").verdict == "pass"
    assert gated([tiny], [tiny], "max_drop = 100").verdict == "incomplete"
    assert gated([tiny], [tiny], notice="A sample.").verdict == "pass"
    assert "could ever fail in yor_Latn" in gated([], [tiny], recording=True).warnings[0]


def into_english(times=1.0):
    cell = cell_of("into", "swh_Latn")
    variant = replace(cell.variant, output_language="eng_Latn")
    return with_bits(translation(cell=replace(cell, variant=variant)), times)


def test_translation_into_a_language_guards_it_and_measures_its_loss():
    guess = quiz(4, 4, cell=cell_of("quiz", "eng_Latn"))
    olds = [guess, into_english(), with_bits(translation())]
    news = [guess, into_english(1.002), with_bits(translation(), 1.005)]
    outcome = gated(olds, news, now=QUANTISED)
    assert (outcome.verdict, outcome.untested) == ("pass", [])
    losses = {code: round(each.percent, 1) for code, each in by_language(outcome).items()}
    assert losses == {"eng_Latn": 0.2, "swh_Latn": 0.5}


def test_english_text_is_no_proof_for_a_language_that_has_text_of_its_own():
    own = with_bits(translation())
    noisy = [
        replace(each, counts=each.counts | {"bits_per_byte": (200 + at + 30 * (-1) ** at, 60)})
        for at, each in enumerate(own.responses.each)
    ]
    unsure = replace(own, responses=replace(own.responses, each=noisy))
    outcome = gated([into_english(), own], [into_english(), unsure], now=QUANTISED)
    assert outcome.verdict == "incomplete"
    assert "not ruled out in swh_Latn" in outcome.reasons[0]


def test_a_score_at_chance_guards_nothing():
    def at(right):
        run = quiz(200, right)
        return [replace(run, responses=replace(run.responses, chance=50))]

    assert gated(at(104), at(104)).verdict == "incomplete"
    # Better than chance, but by so little that guessing would often pass.
    assert gated(at(120), at(120)).verdict == "incomplete"
    assert gated(at(120), at(120), "max_drop = 3").verdict == "pass"
    assert gated(at(130), at(130)).verdict == "pass"


def test_a_language_that_the_policy_makes_advisory_is_named_as_untested():
    runs = [quiz(), plain_text()]
    outcome = gated(runs, runs, "language.yor_Latn.advisory = true")
    assert outcome.verdict == "pass"
    assert "Not tested: yor_Latn, which the policy makes advisory" in headline(outcome)
    assert gated(runs, runs, "advisory = true").verdict == "incomplete"


@pytest.mark.parametrize(
    ("now", "kind", "why"),
    [
        (QUANTISED, "conversion", "its quantisation went from none to nf4"),
        (TUNED | {"dtype": "bfloat16"}, "conversion", "its dtype went from float32 to bfloat16"),
        ({"backend": "endpoint"}, "conversion", "its back end went from transformers to endpoint"),
        (FLOAT | {"tokenizer": "other"}, "conversion", "it has the golden's weights"),
        (TUNED | {"rounding": "about 5 bits"}, "conversion", "its weights look rounded to about 5"),
        (TUNED, "training", "its weights differ"),
        (FLOAT | {"adapter": "lora"}, "training", "its adapter differs"),
    ],
)
def test_the_change_is_inferred_and_sets_the_margin(now, kind, why):
    outcome = gated([plain_text()], [plain_text(times=1.073)], now=now)
    assert (outcome.change, outcome.verdict) == (kind, "fail" if kind == "conversion" else "pass")
    assert f"because {why}" in how_gated(outcome)[0]


def test_fewer_bits_by_the_same_method_are_a_conversion():
    was, now = QUANTISED | {"config": "8 bits"}, QUANTISED | {"config": "4 bits", "weights": "c"}
    assert gated([plain_text()], [plain_text(times=1.073)], was=was, now=now).verdict == "fail"


def test_a_policy_that_says_training_of_a_quantised_model_waits_for_the_flag():
    def verdict(flag, now=QUANTISED):
        news = [plain_text(times=1.073)]
        return gated([plain_text()], news, 'change = "training"', flag, now=now).verdict

    assert [verdict(flag) for flag in (None, "training", "conversion")] == [
        "incomplete",
        "pass",
        "fail",
    ]
    assert verdict(None, TUNED) == "pass"


def test_a_conversion_needs_likelihood_and_the_goldens_own_model_does_not():
    assert "too coarse" in gated([quiz()], [quiz()], now=QUANTISED).reasons[0]
    assert gated([quiz()], [quiz()], now=FLOAT).verdict == "pass"
    assert gated([quiz()], [quiz()], flag="conversion", now=FLOAT).verdict == "incomplete"
    both = [quiz(), plain_text()]
    outcome = gated(both, both, now=QUANTISED)
    assert outcome.verdict == "incomplete"
    assert headline(outcome).endswith("tested: likelihood in yor_Latn")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (with_bits(translation()), with_bits(translation(), scored=10), "10 of the 40 references"),
        (translation(), with_bits(translation()), "Record the golden again"),
        (with_bits(translation()), translation(), "The model gave no likelihoods"),
    ],
)
@pytest.mark.parametrize("flag", ["conversion", "training"])
def test_missing_likelihoods_are_missing_evidence(old, new, reason, flag):
    outcome = gated([old], [new], flag=flag)
    assert outcome.verdict == "incomplete"
    assert reason in outcome.cells[0].reasons[0]


def test_strict_applies_to_text_and_a_rule_that_cannot_apply_is_an_error():
    noisy = plain_text()
    each = [
        replace(one, counts={"bits_per_byte": (200 + at + (-1) ** at * 150, 60)})
        for at, one in enumerate(noisy.responses.each)
    ]
    noisy = replace(noisy, responses=replace(noisy.responses, each=each))
    strict = "language.swh_Latn.strict = true"
    assert gated([plain_text()], [noisy], flag="training").verdict == "pass"
    assert gated([plain_text()], [noisy], strict, "training").verdict == "incomplete"
    assert gated([plain_text()], [plain_text()], strict, "conversion").verdict == "pass"
    for rule in ("pooled_margin = 1", "max_drop = 3", "max_symptoms = { empty = 1 }"):
        outcome = gated([plain_text()], [plain_text()], f"language.swh_Latn.{rule}")
        assert outcome.verdict == "incomplete"
        assert f"The policy sets {rule.split()[0]}" in outcome.reasons[0]


def topics(seed):
    """The classes of SIB-200's test set, and a model that has 71 of its 204 right."""
    sizes = (51, 40, 30, 25, 22, 19, 17)
    truths = [label for label, size in enumerate(sizes) for _ in range(size)]
    draw = random.Random(seed)
    right = set(draw.sample(range(204), 71))
    wrong = [(truth + draw.randint(1, 6)) % 7 for truth in truths]
    return [truths[at] if at in right else wrong[at] for at in range(204)], truths


@pytest.mark.parametrize("seed", range(10))
def test_one_label_for_every_item_fails(tmp_path, seed):
    choices, truths = topics(seed)
    old, new = labelled(choices, truths), labelled([0] * 204, truths)
    [cell] = decided(tmp_path, [old], [new], store_outputs=bool(seed % 2)).cells
    assert check_of(cell, "health", "same_answer").status == "fail"


def test_a_collapse_is_found_against_an_older_golden_or_asks_for_a_new_one():
    def verdict(choices, store_outputs):
        old = record_of(labelled(*topics(0)), store_outputs)
        old = replace(old, header=replace(old.header, same_answer=None))
        new = record_of(labelled(choices, topics(0)[1]), store_outputs)
        policy = policy_of("margin = 15")
        return decide(RecordSet.of([new]), RecordSet.of([old]), policy, RunFacts()).verdict

    assert (verdict([0] * 204, True), verdict([0] * 204, False)) == ("fail", "incomplete")
    assert verdict(topics(0)[0], False) == "pass"


def test_a_model_that_learns_the_commonest_answer_has_not_collapsed():
    truths = [0] * 95 + [1] * 5
    assert gated([labelled([0, 1] * 50, truths)], [labelled(truths, truths)]).verdict == "pass"


@pytest.mark.parametrize(
    ("truths", "old", "new", "verdict"),
    [
        ([0] * 80 + [3] * 20, [0, 0, 0, 1, 2] * 20, [0] * 100, "fail"),
        ([0] * 100, [0, 0, 0, 1, 2] * 20, [0] * 100, "pass"),
        ([0] * 100, [0] * 88 + [1] * 12, [0] * 100, "pass"),
        ([0] * 95 + [1] * 5, [0, 1] * 50, [1] * 3 + [0] * 95 + [1] * 2, "pass"),
        ([0] * 95 + [1] * 5, [0, 1] * 50, [1] * 3 + [0] * 97, "fail"),
        ([0] * 95 + [1] * 5, [2, 3] * 50, [1] * 95 + [0] * 4 + [1], "fail"),
    ],
)
def test_an_answer_is_learnt_where_it_is_given_as_often_as_it_is_right(truths, old, new, verdict):
    def run(choices):
        run = labelled(choices, truths)
        return replace(run, responses=replace(run.responses, chance=truths.count(0)))

    assert gated([run(old)], [run(new)]).cells[0].verdict == verdict


def test_one_reply_to_every_chat_fails_although_it_always_ends_its_turn():
    old = counting(translation(REFERENCES[:16], metrics=()), ends_turn=lambda at: (int(at < 12), 1))
    new = counting(translation(["Sawa."] * 16, metrics=()), ends_turn=lambda at: (1, 1))
    for policy in ("", "max_symptoms = { same_answer = 100 }"):
        [cell] = gated([old], [new], policy).cells
        assert check_of(cell, "health", "same_answer").status == "fail"


def two_way(choices):
    run = labelled(choices, [0, 1] * 100)
    run = counting(run, recall=lambda at: binary(at % 2 == 1, choices[at] == 1))
    return [replace(run, responses=replace(run.responses, chance=50))]


def test_another_gated_metric_excuses_neither_a_collapse_nor_a_golden_that_guesses():
    sound, guessing = two_way([0, 1] * 80 + [1, 0] * 20), two_way([0, 1, 1, 0] * 50)
    recall = 'benchmark.quiz.metric = "recall"'
    assert gated(sound, sound, recall).verdict == "pass"
    assert gated(sound, two_way([1] * 200), recall).verdict == "fail"
    assert gated(guessing, guessing, recall).verdict == "incomplete"


def test_a_constant_answer_fails_although_it_scores_above_a_poor_golden():
    old = with_bits(translation([f"x{at} q" for at in range(40)]))
    [cell] = gated([old], [with_bits(translation(["Wakulima wa mji"] * 40))]).cells
    assert cell.metrics["chrf"] > cell.old_metrics["chrf"] + 15
    assert check_of(cell, "health", "same_answer").status == "fail"


def test_answers_that_are_the_goldens_have_not_collapsed():
    truths = [at % 7 for at in range(200)]
    run = labelled([0 if at < 20 or at % 2 else truths[at] for at in range(200)], truths)
    assert gated([run], [limited(run, 20)]).cells[0].verdict == "pass"

    new = record_of(labelled([0] * 200, truths), store_outputs=False)
    old = replace(new, header=replace(new.header, same_answer=None))
    outcome = decide(RecordSet.of([new]), RecordSet.of([old]), policy_of(), RunFacts())
    assert outcome.cells[0].verdict == "pass"


def with_foreign(items, foreign):
    """The score is left as it is, as where a cell has no reference to lose against."""
    run = limited(translation(), items)
    each = [
        replace(one, output=SOURCES[-1 - at]) if at < foreign else one
        for at, one in enumerate(run.responses.each)
    ]
    return replace(run, responses=replace(run.responses, each=each))


def test_symptoms_have_a_hard_limit_that_a_little_noise_does_not_break():
    assert gated([with_foreign(15, 0)], [with_foreign(15, 8)]).verdict == "fail"
    assert gated([with_foreign(10, 1)], [with_foreign(10, 3)]).verdict == "pass"


@pytest.mark.parametrize(("items", "was", "now"), [(15, 6, 14), (10, 3, 9), (15, 9, 15)])
def test_a_large_unproved_rise_of_a_common_symptom_is_undecided(items, was, now):
    [cell] = gated([with_foreign(items, was)], [with_foreign(items, now)]).cells
    assert check_of(cell, "health", "wrong_language").status == "undecided"


def test_max_symptoms_limits_a_rate_with_or_without_a_golden():
    limit = "max_symptoms = { wrong_language = 5 }"
    assert gated([with_foreign(40, 2)], [with_foreign(40, 2)], limit).verdict == "pass"
    assert gated([with_foreign(40, 3)], [with_foreign(40, 3)], limit).verdict == "fail"
    assert gated([], [with_foreign(40, 3)], limit, recording=True).verdict == "fail"


def test_a_symptom_that_the_golden_lacks_blocks_only_where_it_shows():
    def verdict(outputs, more=""):
        old = record_of(translation(), store_outputs=False)
        old = replace(old, header=replace(old.header, health={"looping": 0.0}))
        new = record_of(translation(outputs), store_outputs=False)
        policy = policy_of(f"margin = 40\n{more}")
        return decide(RecordSet.of([new]), RecordSet.of([old]), policy, RunFacts()).cells[0].verdict

    emptied = [""] * 12 + REFERENCES[12:]
    assert (verdict(REFERENCES), verdict(emptied)) == ("pass", "incomplete")
    assert verdict(emptied, "advisory = true") == "pass"


def test_a_stray_closing_tag_is_read_alike_on_both_sides(tmp_path):
    old = translation([f"{text}</think>x" for text in REFERENCES])
    outcome = decided(tmp_path, [old], [translation([text[:14] for text in REFERENCES])])
    assert outcome.cells[0].old_metrics["chrf"] > 90
    assert outcome.verdict == "fail"


def test_the_verdict_line_says_what_the_back_end_left_untested():
    model = record_of(by(quiz(), **FLOAT), True).header.model
    model = replace(model, untested=["the quantised arithmetic"])
    outcome = gated([quiz()], [quiz()], now=FLOAT, model=model, release=True)
    assert headline(outcome).endswith("Not tested: the quantised arithmetic")


def test_a_rule_for_cells_that_a_stored_run_left_out_is_no_mistake():
    outcome = gated([quiz(), plain_text()], [plain_text()], "max_drop = 3", partial=True)
    assert outcome.verdict == "pass"


@pytest.mark.parametrize("suite_cells", [None, ["mt/swh_Latn", "text/swh_Latn", "text/yor_Latn"]])
def test_the_verdict_line_names_what_a_partial_run_left_out(suite_cells):
    olds = [translation(), plain_text(), plain_text(cell=cell_of("text", "yor_Latn"))]
    line = headline(gated(olds, [plain_text()], suite_cells=suite_cells))
    assert line.endswith("not cover the suite. Not tested: mt, text/yor_Latn, which did not run")


def test_a_text_of_which_no_reference_was_scored_is_incomplete():
    [cell] = gated([plain_text()], [with_bits(plain_text(), scored=0)]).cells
    assert (cell.verdict, cell.checks) == ("incomplete", [])
    assert "0 of the 40 references" in cell.reasons[0]
