from dataclasses import replace

import pytest
from huggingface_hub import constants

from glotgate.files import bundled
from glotgate.suites.catalog import BENCHMARKS
from tests.cli.commands import glotgate
from tests.report.runs import Echo, echoed, record

SIB200 = BENCHMARKS["sib200"].dataset.repo


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Commands run in a folder below the project's."""
    suite = '[suites.mine]\nbenchmarks = ["belebele", "sib200"]\nlanguages = ["yo", "en"]\n'
    (tmp_path / "glotgate.toml").write_text(suite)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    return tmp_path


@pytest.fixture
def stand_in(request):
    return request.getfixturevalue("hub")


def row_of(text, name):
    [row] = [line.split() for line in text.splitlines() if line.split()[0] == name]
    return row


def publish(server, **more):
    folder = bundled("fixtures") / "sib200"
    files = {
        f"data/{path.parent.name}/{path.name}": path.read_bytes() for path in folder.rglob("*.tsv")
    }
    return server.publish(SIB200, files | more)


def test_every_benchmark_is_listed_with_its_licence():
    text = glotgate("list")
    for name, benchmark in BENCHMARKS.items():
        assert " ".join(row_of(text, name)).endswith(benchmark.dataset.licence)


@pytest.mark.parametrize("typed", ["yor_Latn", "YOR", "yo", "yoruba"])
def test_a_language_is_found_however_it_is_typed(typed):
    [_, _, row] = glotgate("list", "languages", "--lang", typed).splitlines()
    assert {"yor_Latn", "Yoruba", "belebele", "afrimgsm", "smolsent"} <= set(row.split())


def test_an_ambiguous_language_lists_the_options():
    assert "ace_Arab" in glotgate("list", "--lang", "Acehnese", status=2)


def test_suites_and_cells_include_the_users_own(project):
    record(project / "golden" / "mine", echoed("yor_Latn", 1, Echo("sib200")))

    assert row_of(glotgate("list", "suites"), "mine") == ["mine", "2", "2", "4", "1"]
    cells = glotgate("list", "cells", "--suite", "mine", "--lang", "yo").splitlines()[2:]
    assert [line.split()[0] for line in cells] == ["belebele/yor_Latn", "sib200/yor_Latn"]


def test_a_cell_is_listed_with_the_chat_mode_that_its_suite_sets(project):
    for chat, shown in (("", "auto"), ("chat = true", "yes"), ("chat = false", "no")):
        (project / "glotgate.toml").write_text(f'[suites.mine]\nbenchmarks = ["mgsm"]\n{chat}')
        assert row_of(glotgate("list", "cells", "--suite", "mine"), "mgsm/swh_Latn")[3] == shown


def test_the_sample_is_not_given_the_sizes_of_the_real_data():
    assert row_of(glotgate("list", "cells", "--suite", "sample"), "mgsm/eng_Latn")[-1] == "few"


def test_fetch_goes_on_past_a_missing_data_set_and_list_shows_what_came(stand_in):
    commit = publish(stand_in)
    assert row_of(glotgate("list"), "sib200")[3] == "no"

    text = glotgate("fetch", "--suite", "mine", status=2)

    assert "belebele: FAILED" in text
    assert "\\n" not in text
    assert f"sib200: 2 cells, from {SIB200} at {commit}" in text
    assert row_of(glotgate("list"), "sib200")[4] == "files"


def test_what_is_fetched_is_the_goldens_commit_and_serves_offline(stand_in, project, monkeypatch):
    (project / "glotgate.toml").write_text('[suites.mine]\nbenchmarks = ["sib200"]\n')
    pinned = publish(stand_in)
    publish(stand_in, newer=b"")
    approved = replace(echoed("yor_Latn", 1), revisions={SIB200: pinned})
    record(project / "golden" / "mine", approved)

    assert pinned in glotgate("fetch", "--suite", "mine", "--lang", "yo")

    assert all(pinned in path for path in stand_in.requests)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "Scores ' travel'" in glotgate("show", "sib200/yor_Latn", "--suite", "mine")


def test_fetch_checks_a_model_too(tiny_checkpoint, tmp_path):
    options = ["fetch", "--suite", "sample", "--lang", "tha", "--model"]

    assert f"in {tiny_checkpoint}" in glotgate(*options, tiny_checkpoint)
    assert "has no weights" in glotgate(*options, tmp_path, status=2)
