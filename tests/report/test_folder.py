"""A results folder belongs to one run, and a run deletes only what glotgate wrote."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from glotgate.errors import GlotgateError
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.golden.update import commit
from glotgate.manifest import MANIFEST, Manifest
from glotgate.pipeline.decision import Decision
from glotgate.report import results
from glotgate.report.adoption import earlier_files
from glotgate.report.folder import MARK, claimed, clear_parts, parts_of
from glotgate.report.reading import read
from glotgate.verdict.decision import RunFacts
from glotgate.verdict.policy import Policy
from tests.plugin.project import snapshot_of
from tests.report.runs import echoed, record
from tests.support.forking import exit_codes, kill_at_change

ITEMS, RECORD = "items/echo/yor_Latn.jsonl", "records/echo/yor_Latn.jsonl"
VERDICT = {"results.json", "summary.md", "report.html", MANIFEST}
EARLIER_RELEASES = sorted(Path(__file__).with_name("stored").iterdir())


def decision(language, right):
    run = echoed(language, right)
    new, old = (RecordSet.of([record_of(each, True)]) for each in (run, echoed(language, 20)))
    return Decision(new, old, Policy(), RunFacts(runs={run.cell.id: run})).settled()


@pytest.fixture(scope="module")
def passing():
    return decision("yor_Latn", 20)


@pytest.fixture(scope="module")
def failing():
    return decision("hau_Latn", 0)


@pytest.fixture
def folder(tmp_path, passing):
    passing.write(tmp_path / "results")
    assert read(tmp_path / "results").verdict == "pass"
    return tmp_path / "results"


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def only_the_failing_run(*theirs):
    return VERDICT | {"items/echo/hau_Latn.jsonl", "records/echo/hau_Latn.jsonl", *theirs}


def test_the_next_run_deletes_the_last_ones_files_and_no_others(folder, failing):
    before = snapshot_of(folder)
    theirs = {
        "notes.txt": b"mine",
        "items/echo/copy.jsonl": before[ITEMS],
        ITEMS: before[ITEMS].replace(b"secret1", b"checked"),
        "records/golden/echo/yor_Latn.jsonl": before[RECORD],
    }
    for name, content in theirs.items():
        put(folder, name, content)
    for _ in range(2):
        failing.write(folder)
        assert snapshot_of(folder).keys() == only_the_failing_run(*theirs)
        assert snapshot_of(folder).items() >= theirs.items()


@pytest.mark.parametrize("name", ["results.json", "summary.md", "report.html", ITEMS, RECORD])
def test_a_users_file_is_never_replaced(tmp_path, passing, name):
    put(tmp_path, name, b'{"mine": true}')
    with pytest.raises(GlotgateError, match="not written by a glotgate run"):
        passing.write(tmp_path)
    assert snapshot_of(tmp_path) == {name: b'{"mine": true}'}


def test_a_file_is_no_results_folder(folder, passing):
    with pytest.raises(GlotgateError, match="is a file"):
        passing.write(folder / "results.json")
    with pytest.raises(GlotgateError, match="Choose another --results"):
        passing.write(folder / "results.json/below")


def test_a_refused_run_leaves_no_pass_and_keeps_an_edited_one_under_another_name(folder, passing):
    edited = {name: (folder / name).read_bytes() + b"\n" for name in (ITEMS, "summary.md")}
    for name, content in edited.items():
        put(folder, name, content)
    with pytest.raises(GlotgateError, match="was changed since"):
        passing.write(folder)
    assert read(folder).verdict == "incomplete"
    assert "PASS" not in (folder / "summary.md").read_text()
    assert set(edited.values()) <= set(snapshot_of(folder).values())


def test_no_link_and_no_edited_manifest_leads_to_a_golden(folder, passing, tmp_path):
    golden = shutil.move(folder / "records", tmp_path / "golden")
    listed = (folder / MANIFEST).read_text()
    (folder / MANIFEST).write_text(listed + listed.replace('"records/', '"../golden/'))
    (folder / "records").symlink_to(golden)
    with pytest.raises(GlotgateError, match="records"):
        passing.write(folder)
    (folder / "records").unlink()
    passing.write(folder)
    assert snapshot_of(golden).keys() == {"echo/yor_Latn.jsonl"}


def test_a_golden_is_not_recorded_where_the_next_run_would_clear_it(folder, passing):
    with pytest.raises(GlotgateError, match="next run clears"):
        commit(folder / "records", passing.new, passing.new.cells)


@pytest.mark.parametrize("stored", EARLIER_RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("annotated", [False, True])
def test_an_earlier_releases_folder_opens_and_is_reused(tmp_path, stored, annotated, failing):
    folder = shutil.copytree(stored, tmp_path / "results")
    assert read(folder).verdict == "pass"
    [items] = (name for name in snapshot_of(folder) if name.startswith("items/"))
    lines = (folder / items).read_bytes()
    put(folder, "items/sib200/copy.jsonl", lines)
    if annotated:
        put(folder, items, lines.replace(b'{"id"', b'{"note": "odd", "id"', 1))
    record(folder / "records/golden", echoed("yor_Latn", 5))

    failing.write(folder)

    theirs = ["items/sib200/copy.jsonl", "records/golden/echo/yor_Latn.jsonl", *[items] * annotated]
    assert snapshot_of(folder).keys() == only_the_failing_run(*theirs)


def test_without_a_manifest_a_copied_record_or_another_models_is_the_users(folder):
    put(folder, "records/echo/copy.jsonl", (folder / RECORD).read_bytes())
    record(folder / "records", echoed("zul_Latn", 5, model="other"))
    put(folder, "sweep.json", b"[]")
    put(folder, "sweep.html", MARK.encode())
    assert set(earlier_files(folder)) == {*VERDICT, ITEMS, RECORD, "sweep.html"} - {MANIFEST}


@pytest.mark.parametrize("earlier", ["none", "manifest", "no manifest"])
def test_after_a_kill_at_any_moment_the_next_run_takes_the_folder(folder, failing, earlier):
    if earlier != "manifest":
        shutil.rmtree(folder) if earlier == "none" else (folder / MANIFEST).unlink()
    put(folder, "items/mine.txt", b"mine")
    verdicts = []
    for moment in count():
        copy = shutil.copytree(folder, folder.with_name(str(moment)))

        def killed_run(moment=moment, copy=copy):
            kill_at_change(moment, copy)
            failing.write(copy)

        [status] = exit_codes(killed_run)
        verdicts.append(read(copy).verdict if (copy / "results.json").exists() else None)
        results.begin(copy, failing.outcome, ["echo/hau_Latn", "echo/yor_Latn"])
        assert snapshot_of(copy).keys() <= VERDICT | {"items/mine.txt"}
        assert (copy / "items/mine.txt").exists()
        if status != -signal.SIGKILL:
            break
    assert (status, verdicts[-1]) == (0, "fail")
    assert "incomplete" in verdicts
    # Only listing an old folder's files comes before its verdict goes.
    assert "pass" not in verdicts[3 if earlier == "no manifest" else 1 :]


def test_all_that_several_processes_write_at_once_is_listed(tmp_path):
    def worker(number):
        for at in range(20):
            Manifest(tmp_path).write(f"items/{number}/{at}", "own")
            Manifest(tmp_path).write("items/shared", f"{number} {at}")

    assert exit_codes(*(lambda number=number: worker(number) for number in range(4))) == [0] * 4
    Manifest(tmp_path).remove(Manifest(tmp_path).files())
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_is_left_alone_by_another_run_and_by_its_parents(folder, failing):
    Manifest(folder.parent).subfolder(folder.name)
    with claimed(folder), ThreadPoolExecutor() as pool:
        for other in (
            lambda: failing.write(folder),
            lambda: clear_parts(folder.parent, parts_of(folder.parent, [])),
        ):
            assert "Another run is writing" in str(pool.submit(other).exception())
    assert read(folder).verdict == "pass"
