import errno
import os
import shutil
import signal
from dataclasses import replace
from itertools import count

import pytest

from bench.synthetic import cell_of, store
from glotgate.errors import GlotgateError
from glotgate.golden.record_file import record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.update import commit, refusal
from tests.support.forking import exit_codes, kill_at_change
from tests.verdict.runs import limited, quiz

CELLS = [cell_of("quiz", name) for name in ("a", "b", "c")]
IDS = [cell.id for cell in CELLS]


def runs(model="approved", right=6):
    return [quiz(10, right, cell=cell, model=model) for cell in CELLS]


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def golden(tmp_path):
    return store(tmp_path / "golden", runs())


@pytest.fixture
def records(tmp_path):
    return tmp_path / "records"


def test_a_first_recording_copies_the_bytes_with_ordinary_permissions(tmp_path, records):
    store(records, runs())
    (note,) = commit(tmp_path / "new", RecordSet.open(records), IDS)
    assert "3 added" in note
    assert files(tmp_path / "new") == files(records)
    (tmp_path / "plain").touch()
    assert (
        record_path(tmp_path / "new", IDS[0]).stat().st_mode == (tmp_path / "plain").stat().st_mode
    )


def test_a_filtered_update_by_the_same_model_touches_only_its_cells(golden, records):
    (golden.folder / "README.md").write_text("ours")
    new = [replace(run, model=replace(run.model, name="renamed")) for run in runs(right=9)]
    store(records, new)
    assert refusal(golden, new[0].model, IDS[:1]) is None
    commit(golden.folder, RecordSet.open(records), IDS[:1])
    after = RecordSet.open(golden.folder)
    after.require_one_model()
    assert [cell.scores["accuracy"] for cell in after.cells.values()] == [90, 60, 60]
    assert (golden.folder / "README.md").read_text() == "ours"


def test_another_model_must_replace_every_cell(golden, records):
    before, new = files(golden.folder), runs("tuned")
    store(records, new)
    assert "leave quiz/c" in refusal(golden, new[0].model, IDS[:2])
    assert refusal(golden, new[0].model, IDS) is None
    with pytest.raises(GlotgateError, match=r"unchanged.*leave quiz/c"):
        commit(golden.folder, RecordSet.open(records), IDS[:2])
    assert files(golden.folder) == before
    commit(golden.folder, RecordSet.open(records), IDS)
    assert RecordSet.open(golden.folder).model.name == "tuned"


def test_a_limited_run_never_shrinks_a_cell(golden, records):
    model = runs()[0].model
    assert "from 10 items to 4" in refusal(golden, model, IDS, limit=4)
    assert refusal(golden, model, IDS, limit=10) is None
    assert refusal(golden, model, ["quiz/d"], limit=4) is None
    store(records, [limited(run, 4) for run in runs()])
    with pytest.raises(GlotgateError, match="shrink"):
        commit(golden.folder, RecordSet.open(records), IDS)


def test_data_that_has_shrunk_is_recorded_only_by_a_whole_update(golden, records):
    store(records, [quiz(8, 6, cell=CELLS[0]), *runs()[1:]])
    with pytest.raises(GlotgateError, match="now has 8 items, and 10 in the golden"):
        commit(golden.folder, RecordSet.open(records), IDS[:1])
    assert (
        "fewer items than before in quiz/a"
        in commit(golden.folder, RecordSet.open(records), IDS)[1]
    )


@pytest.mark.parametrize("fault", ["absent", "cut short", "two models"])
def test_bad_records_change_nothing(golden, records, fault):
    before = files(golden.folder)
    store(records, runs("tuned"))
    last = record_path(records, IDS[2])
    if fault == "absent":
        last.unlink()
    elif fault == "cut short":
        last.write_text(last.read_text()[:-30])
    else:
        store(records, runs("third")[2:])
    with pytest.raises(GlotgateError):
        commit(golden.folder, RecordSet.open(records), IDS)
    assert files(golden.folder) == before


def test_a_full_disk_changes_nothing(golden, records, monkeypatch):
    before, room = files(golden.folder), iter([True, True, False])
    store(records, runs("tuned"))

    def fsync(descriptor):
        if not next(room):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(GlotgateError, match=r"No space left.*unchanged"):
        commit(golden.folder, RecordSet.open(records), IDS)
    assert files(golden.folder) == before


@pytest.mark.parametrize("model", ["tuned", "approved"], ids=["another model", "the same name"])
def test_a_kill_at_any_moment_leaves_no_mixture_in_use_and_the_update_can_end(golden, model):
    new = store(golden.folder.with_name("records"), runs(model, right=9))
    mixtures = 0
    for moment in count():
        copy = shutil.copytree(golden.folder, golden.folder.with_name(str(moment)))

        def killed_update(moment=moment, copy=copy):
            kill_at_change(moment, copy)
            commit(copy, new, IDS)

        if exit_codes(killed_update) != [-signal.SIGKILL]:
            break
        left = RecordSet.open(copy)
        if left.cells not in (golden.cells, new.cells):
            mixtures += 1
            with pytest.raises(GlotgateError, match="interrupted"):
                left.require_one_model()
            assert refusal(left, runs(model)[0].model, IDS[:1])
        assert refusal(left, runs(model)[0].model, IDS) is None
        commit(copy, new, IDS)
        assert files(copy) == files(new.folder)
    assert (mixtures, files(copy)) == (2, files(new.folder))


def test_another_file_named_as_the_declaration_is_never_replaced(golden, records):
    (golden.folder / "declared.json").write_text('{"mine": 1}')
    before = files(golden.folder)
    with pytest.raises(GlotgateError, match=r"declared\.json is damaged"):
        commit(golden.folder, store(records, runs("next")), IDS)
    assert files(golden.folder) == before
