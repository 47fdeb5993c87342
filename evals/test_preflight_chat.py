"""Preflight: whether short chats end, in their language and with no new symptom."""

import pytest


@pytest.mark.cells("preflight_chat")
def test_preflight_chat(model, cell, golden):
    result = model.evaluate(cell)
    assert result.meets_thresholds
    assert result == golden
