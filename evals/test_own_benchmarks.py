"""The benchmarks that glotgate.toml defines, and any other that has no module in this folder."""

import pytest


@pytest.mark.cells
def test_own_benchmarks(model, cell, golden):
    result = model.evaluate(cell)
    assert result.meets_thresholds
    assert result == golden
