"""Preflight from recording to verdict, on real models that are tiny and random."""

import json

import pytest
import torch

import glotgate
from tests.cli import commands
from tests.support.tiny import tiny_model, tiny_tokenizer

CHAT = {"eos_token_id": [1, 2]}


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glotgate.toml").write_text("")
    (tmp_path / "no_data").mkdir()

    def run(model):
        options = {"suite": "preflight", "data": "no_data", "cells": ["*/eng_Latn"]}
        return glotgate.evaluate(model, tokenizer=tiny_tokenizer(), **options)

    return run


def verdicts(decision):
    return {id_.partition("/")[0]: cell.verdict for id_, cell in decision.cells.items()}


def test_a_base_model_with_a_short_window_gets_a_verdict(evaluate, tmp_path):
    model = tiny_model(max_position_embeddings=1024)
    evaluate(model).record()
    same = glotgate.gate(evaluate(model))
    assert same.verdict == "pass"
    assert "not_asked" in same.cells["preflight_chat/eng_Latn"].metrics
    assert "code_recall" in same.cells["long_recall/eng_Latn"].metrics
    same.write("results")
    items = (tmp_path / "results/items/long_recall/eng_Latn.jsonl").read_text().splitlines()
    item = json.loads(items[0])
    show = f"show long_recall/eng_Latn --suite preflight --data no_data --item {item['id']}"
    assert f"-\n{item['prompt']}\n-" in commands.glotgate(*show.split())

    with torch.no_grad():
        model.lm_head.weight *= 3
    worse = glotgate.gate(evaluate(model))
    assert (worse.verdict, verdicts(worse)["preflight_text"]) == ("fail", "fail")


def test_a_run_that_was_asked_no_chats_cannot_pass_for_one_that_was(evaluate):
    chatting, silent = evaluate(tiny_model(**CHAT)), evaluate(tiny_model())
    assert verdicts(glotgate.gate(chatting, chatting))["preflight_chat"] == "pass"
    assert verdicts(glotgate.gate(silent, chatting))["preflight_chat"] == "incomplete"
