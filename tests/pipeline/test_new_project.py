"""The suite that `init` writes, against a chat model that was tuned well or badly."""

import zlib

import glotgate
from glotgate.cli import main
from tests.assistants.texts import SWAHILI
from tests.support.direct import without_engine

# The others need a data set.
CELLS = ["preflight*/swh_Latn", "long_recall/swh_Latn", "divergence/swh_Latn"]


def chatting(wording, endless=0):
    """Of every four replies, about `endless` run out of tokens."""

    def write(prompt):
        at = zlib.crc32(f"{wording}{prompt}".encode())
        return " ".join(SWAHILI[(at + n) % 24] for n in range(24 if at % 4 < endless else 1))

    return write


def test_a_sound_fine_tune_passes_and_a_ruined_one_fails(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    assert main(["init", ".", "--lang", "Swahili"]) == 0
    (tmp_path / "no_data").mkdir()

    def evaluated(name, write, bits):
        server.write, server.bits_times, server.chats = write, {"": bits}, True
        options = {"suite": "release", "cells": CELLS, "data": "no_data", "model_identity": name}
        with without_engine(server):
            return glotgate.evaluate(server.name, endpoint=server.url, **options)

    evaluated("approved", chatting("one", endless=1), 1).record()
    assert glotgate.gate(evaluated("tuned", chatting("another", endless=1), 1.05))
    assert glotgate.gate(evaluated("constant", lambda _: SWAHILI[0], 1)).verdict == "fail"
    few = evaluated("few replies", lambda prompt: SWAHILI[zlib.crc32(prompt.encode()) % 3], 1)
    [chat] = (cell for cell in glotgate.gate(few).cells.values() if cell.verdict != "pass")
    assert [check.metric for check in chat.checks if check.blocks] == ["stock_reply"]
    assert glotgate.gate(evaluated("unsure", chatting("one", endless=1), 3)).verdict == "fail"
