"""The real huggingface_hub client, against a stand-in."""

import io
import socket
from dataclasses import replace

import pyarrow
import pytest
from huggingface_hub import constants
from pyarrow import parquet

from glotgate.data.missing import MissingFilesError, merged
from glotgate.data.sources import DataFiles, Dataset
from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.settings import load_project
from glotgate.tasks.running import evaluate, questions_of
from tests.benchmarks.cells import cell_of
from tests.support.scripted import ScriptedModel, models_of

WORDS = Dataset("words", "makers/words", "CC0", "its makers")
BAD_TOKEN = "Invalid credentials in Authorization header"


def test_the_current_commit_is_recorded_and_kept_for_later_files(hub):
    first = hub.publish(WORDS.repo, {"data/a.txt": b"old a", "b.txt": b"old b"})
    files = DataFiles()
    assert files.path(WORDS, "data/a.txt").read_text() == "old a"
    hub.publish(WORDS.repo, {"data/a.txt": b"new a", "b.txt": b"new b"})
    assert files.path(WORDS, "b.txt").read_text() == "old b"
    assert files.revisions == {WORDS.repo: first}
    assert DataFiles().path(WORDS, "b.txt").read_text() == "new b"


def test_a_pinned_commit_is_read_and_then_needs_no_request(hub):
    pinned = {WORDS.repo: hub.publish(WORDS.repo, {"a.txt": b"old"})}
    hub.publish(WORDS.repo, {"a.txt": b"new"})
    assert DataFiles(None, pinned).path(WORDS, "a.txt").read_text() == "old"
    hub.requests.clear()
    assert DataFiles(None, pinned).path(WORDS, "a.txt").read_text() == "old"
    assert hub.requests == []


@pytest.mark.parametrize("pinned", [False, True])
def test_what_was_fetched_is_found_offline(hub, monkeypatch, pinned):
    commit = hub.publish(WORDS.repo, {"a.txt": b"a", "b.txt": b"b"})
    pins = {WORDS.repo: commit} if pinned else {}
    assert DataFiles(None, pins).downloaded(WORDS) == []
    DataFiles(None, pins).path(WORDS, "absent.txt", "a.txt")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    files = DataFiles(None, pins)
    assert [path.name for path in files.downloaded(WORDS)] == ["a.txt"]
    assert files.find(WORDS, "absent.txt") is None
    assert files.path(WORDS, "absent.txt", "a.txt").read_text() == "a"
    assert files.revisions == {WORDS.repo: commit}
    with pytest.raises(GlotgateError, match="glotgate fetch"):
        files.path(WORDS, "b.txt")


def test_a_gated_data_set_says_how_to_get_in(hub, monkeypatch):
    hub.publish(WORDS.repo, {"a.txt": b"a"})
    hub.tokens[WORDS.repo] = "right-token"
    monkeypatch.setenv("HF_TOKEN", "wrong-token")
    with pytest.raises(GlotgateError, match=r"Gated.*HF_TOKEN.*--data") as caught:
        DataFiles().path(WORDS, "a.txt")
    assert "wrong-token" not in str(caught.value)
    monkeypatch.setenv("HF_TOKEN", "right-token")
    assert DataFiles().path(WORDS, "a.txt").read_text() == "a"


def test_whatever_is_missing_is_named(hub):
    with pytest.raises(GlotgateError, match="or private: makers/words"):
        DataFiles().path(WORDS, "a.txt")
    hub.publish(WORDS.repo, {"a.txt": b"a"})
    with pytest.raises(GlotgateError, match=r"Not on the Hub: makers/words \(b\.txt\)"):
        DataFiles().path(WORDS, "b.txt")
    with pytest.raises(GlotgateError, match="no longer has the commit"):
        DataFiles(None, {WORDS.repo: "0" * 40}).path(WORDS, "a.txt")


@pytest.mark.parametrize(
    ("status", "headers", "said"),
    [
        (401, {"X-Error-Code": "GatedRepo"}, "Gated, and no token is set.*HF_TOKEN"),
        (403, {"X-Error-Code": "GatedRepo"}, "Gated, and your account has no access"),
        (401, {"X-Error-Message": BAD_TOKEN}, "valid token.*HF_TOKEN"),
        (403, {"X-Error-Message": "See your fine-grained token settings"}, "fine-grained token"),
        (403, {}, "HTTP 403.*HF_TOKEN.*proxy"),
        (400, {}, "HTTP 400"),
        (403, {"X-Error-Message": "Access to this resource is disabled."}, "Disabled by the Hub"),
    ],
)
def test_a_refusal_says_why_and_is_not_asked_for_again(hub, status, headers, said):
    hub.failing_with, hub.failure_headers = status, headers
    files = DataFiles()
    for name in ("a.txt", "b.txt"):
        with pytest.raises(GlotgateError, match=said) as caught:
            files.path(WORDS, name)
    assert ("Gated" in str(caught.value)) == ("X-Error-Code" in headers)
    assert not any("b.txt" in request for request in hub.requests)


def test_a_closed_flores_names_the_ways_forward(hub):
    hub.publish("facebook/flores", {})
    hub.tokens["facebook/flores"] = "token"
    with pytest.raises(GlotgateError, match=r"HF_TOKEN.*--download-rest.*archive.*flores_plus"):
        questions_of(cell_of("text", "yor_Latn"), DataFiles())


def test_a_folder_is_mixed_with_downloads_only_on_request_and_by_whole_data_sets(hub, tmp_path):
    other = Dataset("other", "makers/other", "CC0", "its makers")
    hub.publish(WORDS.repo, {"a.txt": b"hub", "b.txt": b"hub"})
    commit = hub.publish(other.repo, {"a.txt": b"hub"})
    (tmp_path / "Words").mkdir()
    (tmp_path / "Words/a.txt").write_text("mine")
    with pytest.raises(GlotgateError, match="--download-rest"):
        DataFiles(tmp_path).path(other, "a.txt")
    files = DataFiles(tmp_path, download_rest=True)
    with pytest.raises(GlotgateError, match=r"Words/ \(b\.txt\)"):
        files.path(WORDS, "b.txt")
    assert hub.requests == []
    assert [files.path(each, "a.txt").read_text() for each in (WORDS, other)] == ["mine", "hub"]
    assert files.revisions == {other.repo: commit}


def test_offline_each_cell_takes_a_commit_that_has_all_its_files(hub, monkeypatch):
    def run(language, shots, **pins):
        cell = cell_of("sib200", language, shots=shots)
        return evaluate(cell, DataFiles(**pins), models_of(ScriptedModel()))

    folder, repo = bundled("fixtures") / "sib200", "Davlan/sib200"
    published = {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/*/*")}
    old = hub.publish(repo, published)
    yoruba = run("yor_Latn", 1)
    new = hub.publish(repo, {**published, "README.md": b""})
    run("yor_Latn", 0), run("amh_Ethi", 1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    assert run("yor_Latn", 1).revisions == {repo: old}
    assert run("amh_Ethi", 1).revisions == {repo: new}
    assert run("yor_Latn", 0, recorded={"sib200/yor_Latn": yoruba}).revisions == {repo: old}
    [warning] = run("amh_Ethi", 1, recorded={"sib200/amh_Ethi": yoruba}).warnings
    assert f"not in the cache, so {new} was read" in warning
    with pytest.raises(GlotgateError, match=f"Not downloaded.* at the commit {old[:10]}"):
        run("tha_Thai", 0, recorded={"sib200/tha_Thai": yoruba})


def message_for(suite, files):
    errors = []
    for cell in load_project(None).suite(suite).narrowed(["Yoruba", "Amharic"]).cells:
        with pytest.raises(MissingFilesError) as caught:
            questions_of(cell, files)
        errors.append(caught.value)
    [error] = merged(errors)
    return str(error)


def test_a_hub_that_is_down_is_waited_for_once(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda seconds: None)
    hub.failing_with = 503
    message = message_for("african", DataFiles())
    assert len({request for request in hub.requests if "/datasets/" in request}) == 1
    assert message.count("HTTP 503") == 1


def test_with_no_network_nothing_is_retried_and_one_message_names_each_data_set(hub, monkeypatch):
    waits = []
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", waits.append)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(hub.url, url)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        message = message_for("african", DataFiles())
    assert waits == []
    assert [message.count(each) for each in ("facebook/flores", "Davlan/sib200", "fetch")] == [
        1
    ] * 3
    assert len(message) < 400


def test_each_cause_and_each_remedy_is_said_once(hub, tmp_path):
    hub.publish("facebook/flores", {})
    hub.tokens["facebook/flores"] = "token"
    message = message_for("african", DataFiles())
    assert [message.count(each) for each in ("Gated", "private", "HF_TOKEN", "--data")] == [1] * 4
    assert message_for("african", DataFiles(tmp_path)).count("--download-rest") == 1


def test_a_bad_file_is_reported_beside_those_that_are_missing(tmp_path):
    errors = [GlotgateError("A bad row.")] * 2
    for number in range(9):
        with pytest.raises(MissingFilesError) as caught:
            DataFiles(tmp_path).path(WORDS, f"{number}.txt")
        errors.append(caught.value)
    missing, bad = map(str, merged(errors))
    assert ("4.txt, 5.txt and 3 more" in missing, bad) == (True, "A bad row.")


def test_a_file_is_named_however_many_data_sets_lack_one(tmp_path):
    errors = []
    for number in range(9):
        with pytest.raises(MissingFilesError) as caught:
            DataFiles(tmp_path).path(replace(WORDS, folder=f"set{number}"), f"{number}.txt")
        errors.append(caught.value)
    [error] = merged(errors)
    assert all(f"set{number}/ ({number}.txt)" in str(error) for number in range(9))


def test_each_cell_records_only_the_data_sets_that_it_read(hub):
    files, models = DataFiles(), models_of(ScriptedModel())
    for benchmark, name in (
        ("belebele", "data/ary_Arab.jsonl"),
        ("sib200", "data/ary_Arab/test.tsv"),
    ):
        cell = cell_of(benchmark, "ary_Arab")
        repo = cell.benchmark.dataset.repo
        commit = hub.publish(repo, {name: (bundled("fixtures") / benchmark / name).read_bytes()})
        run = evaluate(cell, files, models)
        assert run.revisions == {repo: commit}
        assert run.questions == questions_of(cell, DataFiles(bundled("fixtures")))


def test_flores_gives_the_same_questions_from_parquet_as_from_lines(hub):
    published = {}
    for path in (bundled("fixtures") / "flores200").glob("*/*"):
        rows = [
            {"id": number, "sentence": line}
            for number, line in enumerate(path.read_text("utf-8").splitlines(), start=1)
        ]
        parquet.write_table(pyarrow.Table.from_pylist(rows[::-1]), buffer := io.BytesIO())
        name = f"data/language/{path.stem}/{path.parent.name}-00000-of-00001.parquet"
        published[name] = buffer.getvalue()
    hub.publish("facebook/flores", published)
    cell = cell_of("flores200", "amh_Ethi-tha_Thai", shots=2)
    assert questions_of(cell, DataFiles()) == questions_of(cell, DataFiles(bundled("fixtures")))
