"""A real engine process in front of a loopback server, which costs no torch."""

import resource
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.engine.client import connect
from glotgate.models.engine.messages import FIRST_LOOK, EngineAddress, Progress
from glotgate.models.remembered import cache_folder
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import (
    PATIENCE,
    choices,
    eventually,
    has_torch,
    is_running,
    running,
    texts,
)
from tests.support.fake_server import FakeServer, refusal


class Parrot:
    """Repeats a prompt's number. It holds `Slow 3:` until it is released."""

    def __init__(self):
        self.released = threading.Event()
        self.heard = []

    def __call__(self, prompt):
        if prompt.startswith(("Text", "Slow")):
            self.heard.append(prompt)
        if prompt == "Slow 3:":
            self.released.wait(PATIENCE)
        return " " + prompt.split()[-1].rstrip(":")


@pytest.fixture
def server():
    with FakeServer(write=Parrot()) as server:
        yield server
        server.write.released.set()


@pytest.fixture
def served(server):
    return ModelSpec(server.name, endpoint=server.url, identity="first", concurrency=1)


def outputs(answers):
    return [int(answer.output) for answer in answers]


def test_candidate_and_judge_answer_in_order_without_torch(served):
    with FakeServer(write=lambda prompt: " A", name="judge") as judging:
        judge = ModelSpec("judge", endpoint=judging.url)
        with running(replace(served, concurrency=8), judge=judge) as run:
            with connect(run.address, "cell") as models:
                assert outputs(models.candidate.ask(texts(30))) == list(range(30))
                assert models.candidate.ask([]) == []
                assert models.judge.ask(texts(1))[0].output == " A"
            assert models.candidate.info == run.engine.wait_until_ready()
            assert models.judge.info.name == "judge"
            assert not has_torch(run.process)


def test_what_a_first_look_asked_is_not_asked_again(server, served):
    with running(served, cache=False) as run:
        run.ask(texts(2), FIRST_LOOK)
        assert outputs(run.ask(texts(3))) == [0, 1, 2]
    assert server.write.heard == ["Text 0:", "Text 1:", "Text 2:"]


def test_neither_side_of_pytest_imports_anything_heavy():
    code = (
        "import sys, glotgate.models.engine\n"
        "sys.exit(str(sys.modules.keys() & {'torch', 'transformers', 'ray', 'httpx'} or ''))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b"\n"


def test_status_follows_a_stalled_cell_while_another_streams_past_it(server, served, meanwhile):
    with running(replace(served, concurrency=2)) as run:
        run.engine.wait_until_ready()
        loaded = run.engine.status()
        assert loaded.load_seconds > 0 == loaded.inference_seconds
        slow = meanwhile(run.ask, texts(6, "Slow"), "slow")
        eventually(lambda: run.engine.status().progress == [Progress("slow", 5, 6)])
        assert outputs(run.ask(texts(4))) == [0, 1, 2, 3]
        midway = run.engine.status()
        server.write.released.set()
        assert outputs(slow.result()) == list(range(6))
        last = run.engine.status()
    assert last.inference_seconds > midway.inference_seconds > 0
    assert (last.progress, last.load_seconds) == ([], loaded.load_seconds)
    assert run.engine.status() == last


def test_the_socket_is_private_and_keyed(served):
    with running(served) as run:
        assert Path(run.address.socket).stat().st_mode & 0o777 == 0o600
        stranger = replace(run.address, key="another run's")
        with pytest.raises(GlotgateError, match="another run"), connect(stranger, "cell"):
            pass
        assert outputs(run.ask(texts(1))) == [0]
        shown = repr(run.address) + str(run.process.cmdline()) + str(run.process.environ())
        assert run.address.key not in shown


def test_a_folder_too_deep_for_a_socket_says_what_to_do():
    with pytest.raises(GlotgateError, match="Set TMPDIR"):
        EngineAddress.within(Path("/", "deep" * 30))


def test_a_failed_load_is_one_line_for_the_controller_and_every_client(server, served):
    server.intercept = lambda call: refusal(401, "No\nkey")
    with running(served) as run:
        with pytest.raises(GlotgateError, match=r"\A.*GLOTGATE_API_KEY.*\Z"):
            run.engine.wait_until_ready()
        with pytest.raises(GlotgateError, match="GLOTGATE_API_KEY"):
            run.ask(texts(1))


def test_a_crash_while_loading_keeps_what_was_printed(served, monkeypatch, tmp_path):
    (tmp_path / "httpx.py").write_text("import os; print('noise'); print('Bad CPU'); os._exit(7)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    with running(served) as run:
        with pytest.raises(GlotgateError, match="status 7") as caught:
            run.engine.wait_until_ready()
        assert str(caught.value) == "The engine exited with status 7 while loading. Bad CPU"
        assert run.engine.died.endswith("noise\nBad CPU")


def test_modules_in_the_users_folder_do_not_hide_libraries(served, monkeypatch, tmp_path):
    (tmp_path / "httpx.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    with running(served) as run:
        assert run.engine.wait_until_ready().name == "fake"


def test_an_error_ends_one_ask_and_the_engine_goes_on(server, served):
    server.echo = False
    with running(served) as run, connect(run.address, "cell") as models:
        with pytest.raises(GlotgateError, match="log-probabilities"):
            models.candidate.ask(choices(2))
        assert outputs(models.candidate.ask(texts(2))) == [0, 1]
        assert run.engine.died is None


@pytest.mark.parametrize(
    ("ending", "story"),
    [(signal.SIGKILL, ["SIGKILL", "memory"]), (signal.SIGABRT, ["signal 6", "service.py"])],
)
def test_a_dead_engine_is_an_error_for_present_and_later_clients(served, meanwhile, ending, story):
    with running(served) as run:
        waiting = meanwhile(run.ask, texts(6, "Slow"))
        eventually(run.done)
        run.process.send_signal(ending)
        assert "engine has stopped" in str(waiting.exception(PATIENCE))
        died = eventually(lambda: run.engine.died)
        assert [words for words in story if words in died] == story
        with pytest.raises(GlotgateError, match="engine has stopped"):
            run.ask(texts(1))
    assert run.engine.died == died


def test_closing_does_not_wait_for_work_and_is_no_death(served, meanwhile):
    with running(served) as run:
        waiting = meanwhile(run.ask, texts(6, "Slow"))
        eventually(run.done)
        run.engine.close()
        assert not is_running(run.process)
        assert isinstance(waiting.exception(PATIENCE), GlotgateError)
        assert not Path(run.address.socket).exists()
    assert run.engine.died is None


def test_a_models_warning_is_in_the_status_once_it_is_ready_and_only_once(server, served):
    server.intercept = lambda call: refusal(500) if "messages" in call.body else None
    with running(served) as run:
        (warning,) = run.engine.wait_until_ready().warnings
        assert run.engine.status().warnings == (warning,)
        run.ask([])
        assert run.engine.status().warnings == (warning,)


def test_an_interrupted_client_cancels_its_work(server, served, meanwhile):
    with running(served) as run:
        with connect(run.address, "cell") as models:
            main = threading.get_ident()
            meanwhile(lambda: eventually(run.done) and signal.pthread_kill(main, signal.SIGINT))
            with pytest.raises(KeyboardInterrupt):
                models.candidate.ask(texts(600, "Slow"))
            with pytest.raises(GlotgateError, match="connection had closed"):
                models.candidate.ask(texts(1))
        eventually(lambda: not run.engine.status().progress)
        server.write.released.set()
        assert outputs(run.ask(texts(2))) == [0, 1]
    assert len(server.write.heard) < 100


def test_after_kill_9_the_same_run_resumes(server, served, meanwhile):
    with running(served) as run:
        meanwhile(run.ask, texts(6, "Slow"))
        eventually(lambda: run.done() == 3)
        run.process.kill()
    server.write.released.set()
    with running(served) as run:
        answers = run.ask(texts(6, "Slow"))
    assert outputs(answers) == list(range(6))
    assert [answer.cached for answer in answers] == [True] * 3 + [False] * 3


def test_a_full_disk_stops_the_cell_and_the_same_run_resumes(server, served, meanwhile):
    with running(served) as run:
        stopped = meanwhile(run.ask, texts(6, "Slow"))
        eventually(lambda: run.done() == 3)
        run.process.rlimit(resource.RLIMIT_FSIZE, (0, 0))
        server.write.released.set()
        assert "Make room" in str(stopped.exception(PATIENCE))
    with running(served) as run:
        assert [answer.cached for answer in run.ask(texts(6, "Slow"))] == [True] * 3 + [False] * 3


def test_what_is_a_hit_and_what_is_a_miss(served):
    def is_cached(spec, **plan):
        with running(spec, **plan) as run:
            return run.ask(texts(1))[0].cached, len(run.engine.status().warnings)

    assert is_cached(served, cache=False) == (False, 0)
    assert is_cached(replace(served, identity=None)) == (False, 0)
    assert not list(cache_folder().iterdir())
    assert is_cached(served) == (False, 0)
    assert is_cached(served) == (True, 0)
    assert is_cached(replace(served, identity="second")) == (False, 0)


def test_a_served_model_leaves_ray_idle_and_says_so(served):
    with running(served, ray="auto") as run:
        assert outputs(run.ask(texts(1))) == [0]
        assert "--ray can only run BERTScore" in run.engine.status().warnings[0]
