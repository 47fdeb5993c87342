"""Recall of a code from far back in a long text, a cell for each language and length."""

import pytest


@pytest.mark.cells("long_recall")
def test_long_recall(model, cell, golden):
    result = model.evaluate(cell)
    assert result.meets_thresholds
    assert result == golden
