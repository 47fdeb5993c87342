"""Preflight: the bits per byte of a few sentences, a cell for each language."""

import pytest


@pytest.mark.cells("preflight_text")
def test_preflight_text(model, cell, golden):
    result = model.evaluate(cell)
    assert result.meets_thresholds
    assert result == golden
