"""What is asked as confidential reaches neither the cache nor a message."""

import os
import sqlite3
import traceback
from contextlib import closing

import pytest

from glotgate.errors import GlotgateError
from glotgate.models.engine import EnginePlan, connect, in_process
from glotgate.models.engine.cache import AnswerCache
from glotgate.models.interface import PastWindowError, TextAnswer
from glotgate.models.remembered import cache_folder
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import eventually, running, texts
from tests.support.fake_server import FakeServer, refusal

SECRETS = texts(3, "Siri")


@pytest.fixture
def server():
    with FakeServer() as server:
        yield server


@pytest.fixture
def served(server):
    return ModelSpec(server.name, endpoint=server.url, identity="first")


def stored():
    rows = []
    for path in cache_folder().rglob("*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            rows += database.execute("SELECT request, answer FROM answers")
    return rows


def refuse_by_repeating(call):
    return refusal(400, f"Cannot read {call.prompt}") if "Siri" in call.prompt else None


def test_no_model_stores_it_and_no_error_or_last_output_quotes_it(server, served):
    with running(served, judge=served) as run:
        with connect(run.address, "cell", confidential=True) as models:
            assert models.candidate.ask(SECRETS) == models.judge.ask(SECRETS)
            assert stored() == []
            server.intercept = lambda call: refusal(400, "The prompt is too long")
            with pytest.raises(PastWindowError, match="withheld"):
                models.candidate.ask(SECRETS)
            server.intercept = refuse_by_repeating
            with pytest.raises(GlotgateError, match=r"answered 400.*withheld") as caught:
                models.candidate.ask(SECRETS)
        assert "Siri" not in "".join(traceback.format_exception(caught.value))
        with pytest.raises(GlotgateError, match="Cannot read Siri"):
            run.ask(SECRETS)
        run.ask(texts(2))
        assert len(stored()) == 2
        run.process.kill()
        assert "[withheld" in eventually(lambda: run.engine.died)


def test_a_model_in_memory_and_its_judge_keep_it_too(server, served, monkeypatch):
    from tests.support.tiny import tiny_model, tiny_tokenizer

    def fail(self, requests):
        raise KeyError(requests[0].prompt.text)

    monkeypatch.setattr("glotgate.models.local.backend.LocalBackend.stream", fail)
    plan = EnginePlan(ModelSpec("unused"), served)
    with in_process(tiny_model(), tiny_tokenizer(), plan) as opened:
        with opened.connect("cell", confidential=True) as models:
            assert len(models.judge.ask(SECRETS)) == 3
            assert stored() == []
            with pytest.raises(GlotgateError, match="KeyError") as caught:
                models.candidate.ask(SECRETS)
        assert "Siri" not in "".join(traceback.format_exception(caught.value))
        with opened.connect("cell") as models:
            models.judge.ask(SECRETS)
            assert len(stored()) == 3


def test_what_was_stored_before_it_became_confidential_is_wiped_for_every_model():
    warnings = []
    cache, (public,) = AnswerCache(warnings.append), texts(1)
    for model in ("old", "new"):
        cache.write(model, [(each, TextAnswer("", os.urandom(3000).hex())) for each in SECRETS])
    traces = [part[:32] for row in stored() for part in row]
    cache.write("new", [(public, TextAnswer("", "kept"))])
    cache.erase(SECRETS, "cell")
    left = b"".join(path.read_bytes() for path in cache_folder().rglob("*.sqlite*"))
    assert [trace for trace in traces if trace in left] == []
    assert AnswerCache(pytest.fail).read("new", [public])[0].output == "kept"
    assert warnings == []


def test_what_its_cell_asked_in_other_settings_or_for_divergence_is_wiped_too(served):
    earlier = ["help/fra_Latn", "help/fra_Latn@5shot", "divergence/fra_Latn@help"]
    public = ["news/fra_Latn", "divergence/fra_Latn"]
    with running(served) as run:
        for cell in (*earlier, *public):
            with connect(run.address, cell) as models:
                models.candidate.ask(texts(1, cell))
        with connect(run.address, "help/fra_Latn", confidential=True) as models:
            models.candidate.ask(SECRETS)
    assert len(stored()) == len(public)


def test_the_files_of_older_versions_are_deleted_and_no_others():
    folder, warnings = cache_folder() / "answers", []
    folder.mkdir()
    for name in ("0f" * 16 + ".sqlite", "0f" * 16 + ".sqlite-journal", "mine.sqlite"):
        (folder / name).touch()
    AnswerCache(warnings.append, enabled=False).erase(SECRETS, "cell")
    assert len(list(folder.iterdir())) == 3
    AnswerCache(warnings.append).erase(SECRETS, "cell")
    assert [path.name for path in folder.iterdir()] == ["mine.sqlite"]
    assert "older glotgate was deleted" in warnings[0]
