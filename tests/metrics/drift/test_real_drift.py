"""On FLORES-200's devtest and other corpora, none of which the profiles were made from."""

import pytest

from bench import wrong_language as trial
from bench.wrong_language import DARIJA, DRIFTED, ITEMS, STANDARD, devtest, fails, share_of


def judged(cell, outputs):
    """Those for the cell's first items."""
    items = zip(outputs, cell.references, cell.sources, strict=False)
    return [cell.guard.drifted_to(text, [right], source) for text, right, source in items]


@pytest.mark.parametrize("language", dict(trial.NEIGHBOURS))
def test_neighbours_are_told_apart_nine_times_in_ten(shared_data, language):
    whole = trial.flores_cell(shared_data, language)
    assert share_of(whole.part(slice(500)).judge_new(whole.references[500::2]), None) >= 90
    golden = judged(whole, whole.references[:ITEMS])
    for neighbour in (other for own, other in trial.NEIGHBOURS if own == language):
        wrong = whole.judge(devtest(shared_data, neighbour))
        assert share_of(wrong, neighbour) >= 90
        assert fails(golden, wrong[:DRIFTED] + golden[DRIFTED:])


@pytest.mark.parametrize(
    ("language", "neighbour"),
    [(DARIJA, STANDARD), ("hin_Deva", "bho_Deva"), ("zul_Latn", "xho_Latn")],
)
def test_a_sixth_fails_where_one_of_the_pair_has_no_profile(shared_data, language, neighbour):
    for hidden in (language, neighbour):
        cell = trial.flores_cell(shared_data, language, hidden=(hidden,)).part(slice(ITEMS))
        golden = cell.judge(cell.references)
        wrong = judged(cell, devtest(shared_data, neighbour)[:DRIFTED])
        assert fails(golden, wrong + golden[DRIFTED:])


def test_darija_in_another_spelling_is_darija(shared_data):
    doda = trial.doda_cell(shared_data)
    long = [text for text in doda.references if len(text) >= 25]
    assert share_of(doda.part(slice(8)).judge_new(long), None) >= 90
    assert share_of(trial.flores_cell(shared_data, STANDARD).judge_new(long), DARIJA) >= 90


@pytest.mark.parametrize("pair", ["bn-hi", "xh-zu"])
def test_real_systems_wording_passes_and_their_drift_fails(shared_data, pair):
    whole, systems = trial.wmt_cell(shared_data, pair)
    cell = whole.part(slice(ITEMS))
    golden = cell.judge(cell.references)
    for name in ("GTCOM", "TRANSSION"):
        found = cell.judge(systems[name][:ITEMS])
        assert not fails(golden, found)
        assert fails(golden, judged(cell, cell.sources[:DRIFTED]) + found[DRIFTED:])
