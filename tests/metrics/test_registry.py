"""What holds for every metric."""

import math
import subprocess
import sys
import unicodedata
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glotgate.errors import GlotgateError
from glotgate.metrics.classification import binary, confusion, hit
from glotgate.metrics.judged import verdict_counts
from glotgate.metrics.registry import METRICS, TEXT_METRICS, counter, register
from glotgate.metrics.signatures import canonical
from glotgate.metrics.user import UserMetric
from tests.metrics.support import (
    DISTANCES,
    SENTENCES,
    SIMILARITIES,
    corpora,
    corpus_score,
    score,
    total,
    written,
)

COMPARING_TEXT = SIMILARITIES + DISTANCES
UNBOUNDED = {*DISTANCES, "input_levenshtein", "input_cer", "fertility", "tokens_vs_english"}
UNBOUNDED |= {"kl", "bits_per_byte", "log_rank", "log_loss"}
quick = settings(max_examples=20)


def possible_counts(name):
    """Counts that items of this metric can have."""
    source = name.removeprefix("input_")
    if source in TEXT_METRICS:
        count = counter(source, None).count
        outputs = ("", "7", "he had 18 of them", "she had 18 of them all", "18 " * 9)
        return [count(output, ["he had 18 of them"]) for output in outputs]
    answers = (True, False, None)
    if name in verdict_counts(True, True):
        return [verdict_counts(*pair)[name] for pair in product(answers, answers)]
    if name in ("precision", "recall", "f1"):
        return [binary(*pair) for pair in product((True, False), answers)]
    if name in ("macro_f1", "weighted_f1"):
        return [confusion(*pair, 3) for pair in product(range(3), (0, 1, 2, None))]
    if name in UNBOUNDED:
        return [(12, 5), (3, 4), (2, 0)]
    return [(0.25, 1), (1, 1)] if name == "bertscore" else [hit(True), hit(False)]


def test_direction_and_scale():
    lower = {name for name, metric in METRICS.items() if not metric.higher_is_better}
    rates = {"unparsed", "not_asked", "loss_rate", "inconsistent", "unparsed_verdicts"}
    assert lower == UNBOUNDED | rates
    plain = {name for name, metric in METRICS.items() if not metric.percent}
    assert plain == UNBOUNDED - {"ter", "cer", "input_cer"} | {"reply_length"}
    graded = {name for name, metric in METRICS.items() if metric.graded}
    assert graded == {"kl", "bits_per_byte", "log_rank", "log_loss"}
    assert METRICS["levenshtein"].pooled_as == "cer"
    assert METRICS["fertility"].score((30, 12)) == 2.5
    assert METRICS["bertscore"].score((1.5, 2)) == 75


def test_signatures_that_goldens_hold_do_not_change():
    assert [counter(name, "yor_Latn").signature for name in TEXT_METRICS] == [
        "chrf|case:mixed|eff:yes|nc:6|nw:0|space:no|unicode:nfc|v:2",
        "chrf++|case:mixed|eff:yes|nc:6|nw:2|space:no|tok:space|unicode:nfc|v:2",
        "bleu|case:mixed|eff:no|tok:13a|smooth:exp|unicode:nfc|v:2",
        "ter|case:lc|tok:tercom|norm:no|punct:yes|asian:no|unicode:nfc|v:2",
        "rouge1|case:folded|tok:unicode|stem:no|unicode:nfc|v:2",
        "rouge2|case:folded|tok:unicode|stem:no|unicode:nfc|v:2",
        "rougeL|case:folded|tok:unicode|stem:no|unicode:nfc|v:2",
        "token_f1|case:folded|tok:answer|unicode:nfc|v:2",
        "exact_match|case:folded|tok:answer|unicode:nfc|v:2",
        "number_match|pick:marked|decimal:point|unicode:nfc|v:3",
        "levenshtein|case:mixed|unit:char|space:yes|unicode:nfc|v:2",
        "cer|case:mixed|unit:char|space:yes|unicode:nfc|v:2",
    ]
    assert canonical(counter("chrf", "yor_Latn", "none").signature).endswith("|unicode:none")


def test_misuse_is_an_error_and_not_a_score():
    with pytest.raises(GlotgateError, match="Did you mean rougeL"):
        counter("rougel", None)
    with pytest.raises(GlotgateError, match="needs a reference"):
        counter("chrf", None).count("text", [])
    with pytest.raises(TypeError, match="not one text"):
        counter("chrf", None).count("text", "text")


@pytest.mark.parametrize("name", ["chrf", "looping", "input_mine"])
def test_a_users_metric_cannot_take_a_name_that_is_in_use(name):
    with pytest.raises(GlotgateError, match="is taken"):
        register(UserMetric(name, max, 1, True))


def test_a_users_metric_is_given_the_goldens_reply_normalised_like_the_output():
    def kept(output, references, row, golden):
        return output == golden and row == {"id": 1}

    register(UserMetric("kept", kept, 1, True))
    count = counter("kept", None).count
    assert count("thé", [], row={"id": 1}, golden="the\u0301") == (1, 1)


def test_rouge_counts_words_or_pairs_of_them():
    scores = [score(name, "eng_Latn", "c a b", "a b c") for name in ("rouge1", "rouge2")]
    assert scores == [100, 50]


@pytest.mark.parametrize("name", COMPARING_TEXT)
def test_composed_and_decomposed_text_score_the_same(name):
    composed = SENTENCES["yor_Latn"][0]
    decomposed = unicodedata.normalize("NFD", composed)
    perfect = score(name, "yor_Latn", composed, composed)
    assert score(name, "yor_Latn", decomposed, composed) == perfect
    assert score(name, "yor_Latn", composed, decomposed) == perfect
    assert score(name, "yor_Latn", decomposed, composed, normalize="none") != perfect


def test_compatibility_forms_are_still_errors():
    assert score("levenshtein", "zho_Hans", "好,(是)", "好，（是）") == 3


@pytest.mark.parametrize("language", SENTENCES)
@pytest.mark.parametrize("told", [True, False], ids=["language given", "language unknown"])
def test_identical_half_right_and_disjoint_text(language, told):
    right, wrong = (sentence.split() for sentence in SENTENCES[language])
    assert not set("".join(right)) & set("".join(wrong))
    outputs = [written(words, language) for words in (right, right[:4] + wrong[:2], wrong)]
    for name in COMPARING_TEXT:
        same, half, disjoint = (
            score(name, language if told else None, output, outputs[0]) for output in outputs
        )
        if name in DISTANCES:
            assert 0 == same < half < disjoint, name
        else:
            assert (same, disjoint) == (pytest.approx(100), 0), name
            assert 15 < half < 90 or name == "exact_match", name


@pytest.mark.parametrize("name", COMPARING_TEXT)
def test_spoiling_any_one_row_makes_the_score_worse(name):
    rows = [(right, [right]) for right, _ in SENTENCES.values()]
    sign = 1 if METRICS[name].higher_is_better else -1
    count = counter(name, None).count
    counts = [count(*row) for row in rows]
    for at, (right, wrong) in enumerate(SENTENCES.values()):
        spoiled = [*counts[:at], count(wrong, [right]), *counts[at + 1 :]]
        assert sign * METRICS[name].score(total(spoiled)) < sign * corpus_score(name, None, rows)


@pytest.mark.parametrize("name", METRICS)
def test_scores_are_finite_and_bounded_at_fractional_and_zero_totals(name):
    counts = possible_counts(name)
    assert METRICS[name].score([0] * len(counts[0])) == 0
    weight = st.integers(0, 30).map(lambda tenths: tenths / 10)

    @quick
    @given(st.lists(weight, min_size=len(counts), max_size=len(counts)))
    def check(weights):
        weighted = [[w * value for value in row] for w, row in zip(weights, counts, strict=True)]
        result = METRICS[name].score(total(weighted))
        assert 0 <= result < (math.inf if name in UNBOUNDED else 100 + 1e-9)
        assert METRICS[name].score(total(weighted[::-1])) == pytest.approx(result)

    check()


@quick
@given(corpus=corpora(), told=st.booleans(), cut=st.integers(0, 4), random=st.randoms())
def test_bounds_and_invariance_to_order_and_sharding(corpus, told, cut, random):
    language, rows = corpus
    language = language if told else None
    shuffled = random.sample(rows, len(rows))
    for name in COMPARING_TEXT:
        whole = corpus_score(name, language, rows)
        assert 0 <= whole <= (math.inf if name in DISTANCES else 100 + 1e-9), name

        shards = [shard for shard in (shuffled[:cut], shuffled[cut:]) if shard]
        totals = [total(counter(name, language).count(*row) for row in shard) for shard in shards]
        assert METRICS[name].score(total(totals)) == pytest.approx(whole), name


@quick
@given(corpora())
def test_a_reference_is_a_perfect_output(corpus):
    language, rows = corpus
    # BLEU needs a run of four words somewhere.
    rows = [(references[-1], references) for _, references in [*rows, ("", ["w x y z"])]]
    for name in COMPARING_TEXT:
        assert corpus_score(name, language, rows) == pytest.approx(0 if name in DISTANCES else 100)


def test_whole_counts_are_stored_as_integers():
    for name in TEXT_METRICS:
        counts = [value for row in possible_counts(name) for value in row]
        assert all(type(value) is int for value in counts if value == int(value)), name


def test_importing_the_metrics_and_benchmarks_loads_no_library_that_only_some_runs_need():
    heavy = {"torch", "scipy", "sacrebleu", "pyarrow", "jsonschema", "ftfy"}
    code = f"import sys, glotgate.suites.catalog; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
