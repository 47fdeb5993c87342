"""Marker words in a confidential project reach nothing that a run writes, prints or sends."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import glotgate
from glotgate.cli import main
from glotgate.errors import GlotgateError
from glotgate.hashing import fingerprint
from glotgate.suites.own import OwnText
from tests.plugin.project import snapshot_of
from tests.support.fake_server import FakeServer, Reply

MARKER = "zebrafish"
SYSTEM = f"You sort {MARKER} cases."
LABELS = [f"{MARKER}yes", f"{MARKER}no"]
SETTINGS = f"""
default_suite = "mine"

[benchmarks.sort]
kind = "classification"
file = "cases.tsv"
language = "English"
answer = "label"
labels = {json.dumps(LABELS)}
positive = "{LABELS[0]}"
metrics = ["macro_f1", "f1"]
id = "name"
group = "ward"
BENCHMARK

[benchmarks.say]
kind = "qa"
file = "cases.tsv"
language = "English"
id = "name"
group = "ward"
BENCHMARK

[suites.mine]
SUITE

[[suites.mine.run]]
benchmark = ["sort", "say"]
chat = true
system = "{SYSTEM}"
answers = "generated"
stop = ["\\n", "End of {MARKER}"]
"""
WAYS = {"BENCHMARK": "confidential = true", "SUITE": "store_outputs = false"}


def replying(offset):
    def write(prompt):
        number = int(found[1]) + offset if (found := re.search(r"case (\d+)", prompt)) else 0
        return LABELS[number % 2] if "one of these labels" in prompt else f"{MARKER}{number}"

    return write


def set_up(project, server, way):
    settings = re.sub("|".join(WAYS), lambda key: WAYS[way] * (key[0] == way), SETTINGS)
    project.write("glotgate.toml", settings)
    rows = (
        f"{MARKER}id{n}\t{MARKER} case {n}\t{LABELS[n % 2]}\t{MARKER}{n}\t{MARKER}ward{n % 3}\n"
        for n in range(24)
    )
    project.write("cases.tsv", "name\tinput\tlabel\tanswer\tward\n" + "".join(rows))
    server.chats, server.write = True, replying(0)


def cached_answers():
    """They are compressed, so a search of the files' bytes would miss them."""
    count = 0
    for path in Path(os.environ["GLOTGATE_CACHE"]).rglob("*.sqlite*"):
        with closing(sqlite3.connect(path)) as database:
            count += database.execute("SELECT count(*) FROM answers").fetchone()[0]
    return count


def served(server, **options):
    return glotgate.evaluate(server.name, endpoint=server.url, **options)


@pytest.mark.parametrize("way", WAYS)
def test_no_marker_leaves_a_failing_gate(new_project, server, monkeypatch, capsys, way):
    set_up(new_project, server, way)
    monkeypatch.chdir(new_project.folder)
    served(server, model_identity="approved").record()
    server.write = replying(1)
    with FakeServer(intercept=lambda call: Reply(body={})) as webhook:
        options = ["--notify", webhook.url.replace("http://", "json://"), "--model-identity=worse"]
        options += ["--pinned=golden/mine", "-vv", *(["-n", "2"] if way == "SUITE" else [])]
        run = new_project.run(*options).ends("fail", "no.1")
    assert set(run.verdicts.values()) == {"fail"}
    assert main(["compare", "golden/mine", ".glotgate/results", "--results=compared"]) == 1
    compared = capsys.readouterr().out
    assert "FAIL" in compared

    [alert] = webhook.calls
    written = {"terminal": run.output + compared, "alert": json.dumps(alert.body)}
    written["junit"] = (new_project.folder / "junit.xml").read_text()
    for folder in ("golden", ".glotgate", "compared", os.environ["GLOTGATE_CACHE"]):
        files = snapshot_of(new_project.folder / folder).items()
        written |= {f"{folder}/{name}": content.decode("latin-1") for name, content in files}
    assert {"golden/mine/sort/eng_Latn.jsonl", ".glotgate/results/report.html"} <= written.keys()
    assert "not at hand" not in written[".glotgate/results/report.html"]
    secrets = (MARKER, fingerprint(SYSTEM), fingerprint(f"{MARKER}id0", length=12))
    assert [name for name, text in written.items() if any(each in text for each in secrets)] == []
    assert cached_answers() == 0


def test_the_search_finds_what_is_not_confidential(new_project, server, monkeypatch):
    set_up(new_project, server, "SUITE")
    new_project.edit("glotgate.toml", WAYS["SUITE"], "")
    monkeypatch.chdir(new_project.folder)
    served(server, model_identity="approved").record()
    assert cached_answers() >= 48
    assert all(MARKER.encode() in text for text in snapshot_of(new_project.golden / "say").values())


def test_stored_runs_are_compared_with_their_data_or_say_that_it_is_missing(
    new_project, server, monkeypatch
):
    new_project.configure("[suites.mine]\nstore_outputs = false\n")
    monkeypatch.chdir(new_project.folder)
    options = {"data": "data", "cells": ["flores200/eng_Latn-yor_Latn"]}
    served(server, **options).record()
    server.write = lambda prompt: " ko"
    live = glotgate.gate(served(server, limit=20, **options))
    live.write("results")

    [stored], [cell] = glotgate.gate("results", data="data").cells.values(), live.cells.values()
    assert (stored.verdict, stored.checks) == ("fail", cell.checks)
    (new_project.folder / "empty").mkdir()
    [blind] = glotgate.gate("results", data="empty").cells.values()
    assert blind.verdict == "incomplete"
    assert "confidential data that is not at hand" in blind.reasons[0]


def test_an_unforeseen_error_is_told_without_its_message(new_project, server, monkeypatch):
    set_up(new_project, server, "BENCHMARK")
    monkeypatch.chdir(new_project.folder)
    monkeypatch.setattr(OwnText, "generate", lambda _, cell, asked, model: {}[asked[0].item.source])
    with pytest.raises(GlotgateError, match=r"KeyError at test_confidential\.py") as raised:
        served(server, cells=["say"])
    assert MARKER not in str(raised.getrepr(style="short"))
