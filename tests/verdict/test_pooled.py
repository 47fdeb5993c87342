from dataclasses import replace

import pytest

from bench.synthetic import cell_of, store
from glotgate.tasks.base import Settings
from glotgate.verdict.thresholds import Thresholds
from tests.verdict.runs import REFERENCES, judge, policy_of, pool, quiz, translation

CELLS = [cell_of("quiz", f"l{at}") for at in range(6)]
OLDS = [quiz(cell=cell) for cell in CELLS]


def test_a_drop_too_small_for_any_cell_fails_pooled(tmp_path):
    news = [quiz(cell=cell, lost=3, skip=3 * at) for at, cell in enumerate(CELLS)]
    assert judge(tmp_path / "one", OLDS[0], news[0]).verdict == "pass"
    (check,) = pool(tmp_path / "all", OLDS, news).values()
    assert (check.kind, check.subject, check.verdict) == ("benchmark", "quiz", "fail")
    assert (check.old, check.change, check.p) == pytest.approx((60, -1.5, 2**-18))
    assert (check.lost, check.gained, check.bound) == (18, 0, 0.5)


def test_one_source_item_lost_in_every_language_counts_once(tmp_path):
    check = pool(tmp_path, OLDS, [quiz(cell=cell, lost=3) for cell in CELLS])["quiz"]
    assert (check.verdict, check.p) == ("pass", 2**-3)


@pytest.mark.parametrize(("corpus", "p"), [(None, 2**-10), ("flores", 2**-5)])
def test_a_language_is_pooled_over_benchmarks_by_corpus(tmp_path, corpus, p):
    cells = [cell_of(name, "yor_Latn", corpus) for name in ("topic", "reading")]
    olds, news = ([quiz(cell=cell, lost=lost) for cell in cells] for lost in (0, 5))
    check = pool(tmp_path, olds, news)["yor_Latn"]
    assert (check.kind, check.p) == ("language", p)


def test_a_distance_enters_as_an_error_rate_facing_the_same_way_as_scores(tmp_path):
    def runs(cut):
        outputs = [text[: len(text) - cut] for text in REFERENCES]
        ocr = translation(outputs, cell_of("ocr", "yor_Latn"), ["levenshtein", "cer"])
        return [ocr, quiz()]

    check = pool(tmp_path, runs(0), runs(6))["yor_Latn"]
    assert (check.metric, check.verdict, check.old) == ("mean score", "fail", 80)
    assert check.change == pytest.approx(-100 * 6 * 40 / len("".join(REFERENCES)) / 2)
    assert pool(tmp_path, runs(6), runs(0))["yor_Latn"].verdict == "pass"


def test_advisory_and_void_cells_stay_out(tmp_path):
    void = replace(CELLS[1], settings=Settings(chat=True))
    news = [quiz(cell=CELLS[0], lost=90), quiz(cell=void, lost=90), *OLDS[2:]]
    check = pool(tmp_path, OLDS, news, "language.l0.advisory = true")["quiz"]
    assert (check.verdict, check.change) == ("pass", 0)


def test_strict_mode_is_incomplete_until_a_drop_is_ruled_out(tmp_path):
    def verdict(toml, lost, gained):
        news = [quiz(cell=cell, lost=lost, gained=gained) for cell in CELLS]
        return pool(tmp_path, OLDS, news, toml)["quiz"].verdict

    assert verdict("", 3, 3) == "pass"
    assert verdict("benchmark.quiz.strict = true", 3, 3) == "incomplete"
    assert verdict("benchmark.quiz.strict = true", 0, 0) == "pass"
    assert verdict("strict = true\npooled_margin = 4", 3, 3) == "pass"
    assert verdict("strict = true", 30, 0) == "fail"


def test_a_pool_of_one_exists_only_where_the_policy_asks(tmp_path):
    assert pool(tmp_path, OLDS[:1], OLDS[:1]) == {}
    assert pool(tmp_path, OLDS[:1], OLDS[:1], "strict = true")["quiz"].verdict == "incomplete"
    assert list(pool(tmp_path, OLDS[:1], OLDS[:1], "language.l0.pooled_margin = 0")) == ["l0"]


def test_selecting_cells_leaves_the_threshold_alone(tmp_path):
    assert pool(tmp_path, OLDS, OLDS[:2])["quiz"].alpha == pool(tmp_path, OLDS, OLDS)["quiz"].alpha


def test_the_thresholds_of_blocking_checks_add_up_to_the_false_alarm_rate(tmp_path):
    runs = [
        translation(REFERENCES[:2], cell_of(benchmark, language))
        for benchmark in ("news", "law", "aside")
        for language in ("swh_Latn", "yor_Latn", "hau_Latn")
    ]
    policy = policy_of("false_alarm = 0.01\nbenchmark.aside.advisory = true")
    budget = Thresholds(store(tmp_path, runs).cells.values(), policy)
    assert len(budget.pools) == 5
    spent = 6 * (budget.score + budget.symptoms + 2 * budget.early) + sum(budget.pools.values())
    assert spent == pytest.approx(0.01)


def test_one_sentence_in_two_corpora_counts_once_in_its_language(tmp_path):
    def runs(lost):
        for name in ("flores200", "flores_in"):
            run = quiz(cell=cell_of(name, "hin_Deva"), lost=lost)
            items = (replace(q.item, shared_sentence=q.item.source) for q in run.questions)
            asked = [replace(q, item=item) for q, item in zip(run.questions, items, strict=True)]
            yield replace(run, questions=asked)

    assert pool(tmp_path, list(runs(0)), list(runs(5)))["hin_Deva"].p == 2**-5
