import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from glotgate.errors import GlotgateError
from glotgate.models.engine import cache as cache_module
from glotgate.models.engine.cache import AnswerCache
from glotgate.models.interface import (
    ChoiceAnswer,
    ChoiceRequest,
    Decoding,
    Likelihood,
    LikelihoodRequest,
    Prompt,
    Shot,
    Similarity,
    SimilarityRequest,
    TextAnswer,
    TextRequest,
    TokenCount,
    TokenCountRequest,
    Translation,
    Turn,
)
from glotgate.models.remembered import cache_folder
from tests.models.engine.helpers import counts, texts

REQUEST = TextRequest(Prompt("Salam"), Decoding(8))
ANSWER = TextAnswer("Salam", " لاباس", cut_off=True)


def new_run(**options):
    return AnswerCache(pytest.fail, **options)


def files():
    return [path for path in cache_folder().rglob("*") if path.is_file()]


@pytest.fixture
def stored():
    new_run().write("model", [(REQUEST, ANSWER)])
    (path,) = files()
    return path


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(exclude_categories=["Cs"])), st.floats(allow_nan=False))
def test_every_kind_of_answer_comes_back_exactly(text, number):
    pairs = [
        (ChoiceRequest(Prompt(text), (text, "b")), ChoiceAnswer(text, (text, "b"), (number, 0), 1)),
        (TextRequest(Prompt(text), Decoding()), TextAnswer(text, text + "\ud83d", True, 2)),
        (LikelihoodRequest(text, Prompt(text)), Likelihood((1, 2), (number, 0.5), number)),
        (LikelihoodRequest(text), Likelihood((), ())),
        (
            TextRequest(Prompt(text), Decoding(), reference=text),
            TextAnswer(text, "", True, 0, True, Likelihood((3,), (number,))),
        ),
        (TokenCountRequest(text), TokenCount(0)),
        (SimilarityRequest(text, text, 9), Similarity(number, 0.25, 0.5)),
    ]
    new_run().write("model", pairs)
    found = new_run().read("model", [request for request, _ in pairs])
    assert found == {at: replace(answer, cached=True) for at, (_, answer) in enumerate(pairs)}


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": Prompt("Salam ")},
        {"prompt": Prompt("Salam", chat=True)},
        {"prompt": Prompt("Salam", (Shot("a", "b"),))},
        {"prompt": Prompt("Salam", system="")},
        {"prompt": Prompt("Salam", history=(Turn("user", "a"),))},
        {"prompt": Prompt("Salam", template_kwargs=(("enable_thinking", False),))},
        {"reference": ""},
        {"decoding": Decoding(9)},
        {"decoding": Decoding(8, stop=("\n",))},
        {"decoding": Decoding(8, skip_leading_space=True)},
        {"decoding": Decoding(8, temperature=0.7)},
        {"decoding": Decoding(8, seed=1)},
        {"translation": Translation("Salam", "ary_Arab", "eng_Latn")},
    ],
)
def test_another_prompt_or_decoding_is_a_miss(stored, change):
    assert list(new_run().read("model", [replace(REQUEST, **change), REQUEST])) == [1]


def test_template_values_that_are_equal_but_print_differently_are_told_apart():
    prompts = [Prompt("Salam", template_kwargs=(("level", each),)) for each in (1, True, 1.0, "1")]
    requests = [replace(REQUEST, prompt=prompt) for prompt in prompts]
    new_run().write("model", [(requests[0], ANSWER)])
    assert list(new_run().read("model", requests)) == [0]


def test_a_draft_is_no_part_of_the_key(stored):
    assert new_run().read("model", [replace(REQUEST, draft="a guess")])[0].output == ANSWER.output


def test_another_model_or_other_code_is_a_miss(stored, monkeypatch):
    assert new_run().read("another", [REQUEST]) == {}
    monkeypatch.setattr(cache_module, "own_code", lambda: "other")
    assert new_run().read("model", [REQUEST]) == {}


def test_a_run_does_not_read_its_own_answers():
    run = new_run()
    run.write("model", [(REQUEST, ANSWER)])
    assert run.read("model", [REQUEST]) == {}


@pytest.mark.parametrize(("enabled", "key"), [(False, "model"), (True, None)])
def test_when_off_or_without_a_key_nothing_is_read_or_written(stored, enabled, key):
    before = stored.read_bytes()
    new_run(enabled=enabled).write(key, [(REQUEST, TextAnswer("Salam", "other"))])
    assert new_run(enabled=enabled).read(key, [REQUEST]) == {}
    assert [path.read_bytes() for path in files()] == [before]


def test_only_the_owner_can_read_it(stored):
    assert stored.stat().st_mode & 0o777 == 0o600
    assert stored.parent.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME is Linux's")
def test_it_defaults_to_the_users_cache_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("GLOTGATE_CACHE", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "glotgate"


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda whole: b"not a database" * 100, id="overwritten"),
        pytest.param(lambda whole: whole[:5000], id="truncated"),
        pytest.param(lambda whole: whole[:4096] + b"\xff" * (len(whole) - 4096), id="bad pages"),
    ],
)
def test_a_damaged_file_is_begun_anew_with_a_warning(stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    warnings = []
    run = AnswerCache(warnings.append)
    assert run.read("model", [REQUEST]) == {}
    run.write("model", [(REQUEST, ANSWER)])
    assert len(warnings) == 1
    assert f"{stored.name} was damaged" in warnings[0]
    assert new_run().read("model", [REQUEST])[0].output == ANSWER.output


def test_a_flipped_bit_is_a_miss_and_never_another_answer(stored):
    with closing(sqlite3.connect(stored)) as database:
        (row,) = database.execute("SELECT answer FROM answers").fetchone()
    whole = stored.read_bytes()
    start, found = whole.index(row), set()
    for at in range(start, start + len(row)):
        stored.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        found.add(new_run().read("model", [REQUEST]).get(0))
    assert found - {replace(ANSWER, cached=True)} == {None}


@contextmanager
def no_file_larger_than(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_an_error_that_loses_nothing_stored(stored):
    more = [(request, TextAnswer("", os.urandom(2000).hex())) for request in texts(100)]
    with no_file_larger_than(50_000), pytest.raises(GlotgateError, match=r"Make room.*resumes"):
        new_run().write("model", more)
    assert list(new_run().read("model", [REQUEST, *texts(100)])) == [0]
    new_run().write("model", more)
    assert len(new_run().read("model", texts(100))) == 100


def test_a_folder_that_cannot_be_made_says_what_to_do(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GLOTGATE_CACHE", str(tmp_path / "file"))
    with pytest.raises(GlotgateError, match=r"GLOTGATE_CACHE.*--no-cache"):
        new_run().read("model", [])


WRITER = """
import sys
from glotgate.models.engine.cache import AnswerCache
from glotgate.models.interface import TokenCount, TokenCountRequest
cache = AnswerCache(sys.exit)
print(flush=True)
sys.stdin.read()
for at in range(int(sys.argv[1]), 120, 4):
    cache.read("model", [TokenCountRequest("x" * at)])
    cache.write("model", [(TokenCountRequest("x" * at), TokenCount(at))])
"""


def test_concurrent_runs_lose_nothing():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([sys.executable, "-c", WRITER, str(at)], **pipes) for at in range(4)]
    for run in runs:
        with run.stdout:
            run.stdout.readline()
    for run in runs:
        run.stdin.close()
    assert [run.wait() for run in runs] == [0] * 4
    found = new_run().read("model", counts(120))
    assert [answer.tokens for answer in found.values()] == list(range(120))
