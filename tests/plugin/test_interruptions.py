"""A run that is stopped ends promptly, leaves no process, never passes, and resumes."""

import os
import signal
import threading

import psutil
import pytest

from tests.plugin.project import snapshot_of, translate

NAMED = ["--model-identity", "next"]


@pytest.fixture
def stalled(project, server):
    """Starts a run, and returns it with its processes once the server is holding up one item."""
    reached, released = threading.Event(), threading.Event()

    def write(prompt):
        if prompt.endswith("Yoruba:") and "eng20 " in prompt:
            reached.set()
            released.wait(300)
        return translate(prompt)

    def start(*options):
        server.write = write
        process = project.start(*options)
        assert reached.wait(120)
        server.write = translate
        return process, psutil.Process(process.pid).children(recursive=True)

    yield start
    released.set()


def engine_among(processes):
    return next(each for each in processes if "glotgate.models.engine" in " ".join(each.cmdline()))


def assert_all_end(processes):
    psutil.wait_procs([each for each in processes if is_alive(each)], timeout=15)
    assert not [each for each in processes if is_alive(each)]


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("workers", ["0", "2"])
@pytest.mark.parametrize(
    "stop",
    [
        lambda process, _: os.killpg(process.pid, signal.SIGINT),
        lambda process, _: process.terminate(),
        lambda process, _: process.kill(),
        lambda _, others: engine_among(others).kill(),
    ],
    ids=["ctrl-c", "sigterm", "kill -9", "dead engine"],
)
def test_a_stopped_run(project, stalled, stop, workers):
    process, others = stalled("-n", workers, "-k", "flores200")
    stop(process, others)
    project.wait(process).ends("incomplete")
    assert_all_end(others)


def test_a_dead_worker(project, stalled):
    process, others = stalled("-n", "1", "-k", "flores200")
    engine = engine_among(others)
    for worker in others:
        if worker != engine:
            worker.kill()
    assert project.wait(process).ends("incomplete", "worker died").junit["release_gate"] == "error"
    assert_all_end(others)


def test_a_killed_update_leaves_the_golden_whole_and_the_same_command_resumes(project, stalled):
    before = snapshot_of(project.golden)
    process, _ = stalled("--snapshot-update", "--concurrency", "1", *NAMED)
    process.kill()
    project.wait(process).ends("incomplete")
    assert snapshot_of(project.golden) == before

    cells = {cell["id"]: cell for cell in project.record(*NAMED).ends("pass").results["cells"]}
    stopped = cells["flores200/eng_Latn-yor_Latn"]
    assert 0 < stopped["cached"] < stopped["n"] == cells["flores200/eng_Latn-hau_Latn"]["cached"]
    assert snapshot_of(project.golden).keys() == before.keys()


def test_sigterm_before_the_plugin_has_loaded_leaves_no_earlier_pass(project):
    # pytest reads conftest.py before it parses the arguments or configures any plugin.
    project.write("conftest.py", "import os, signal\nos.kill(os.getpid(), signal.SIGTERM)\n")
    project.run_afresh().ends("incomplete")
    assert "INCOMPLETE" in (project.folder / ".glotgate/results/summary.md").read_text()
    assert not (project.folder / "junit.xml").exists()


def test_an_empty_result_left_by_a_crash_does_not_block_the_next_run(project):
    project.write(".glotgate/results/results.json", "")
    project.run("-k", "flores200 and yor").ends("pass")


def test_a_second_run_in_the_same_results_folder_is_refused_at_once(project, stalled):
    process, _ = stalled()
    before = snapshot_of(project.folder / ".glotgate/results").get("results.json")
    second = project.record()
    assert second.status != 0
    assert "Another run is writing" in second.output
    assert snapshot_of(project.folder / ".glotgate/results")["results.json"] == before
    process.terminate()
    project.wait(process).ends("incomplete")


def test_an_interrupted_first_recording_writes_no_golden(project, stalled):
    process, _ = stalled("--snapshot-update", "--golden", "first", "--concurrency", "1")
    os.killpg(process.pid, signal.SIGINT)
    assert "pass" in project.wait(process).ends("incomplete").verdicts.values()
    assert not (project.folder / "first").exists()
