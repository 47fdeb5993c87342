"""KL divergence from the approved model, on its own text, a cell for each language."""

import pytest


@pytest.mark.cells("divergence")
def test_divergence(model, cell, golden):
    result = model.evaluate(cell)
    assert result.meets_thresholds
    assert result == golden
