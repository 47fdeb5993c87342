import json

import pytest

from tests.cli.commands import glotgate


@pytest.fixture
def explain(tmp_path, monkeypatch):
    """Runs the command on the package's own text, and gives its figures."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()

    def run(model, baseline, *more, status=0):
        options = ("--data=data", "--results=out", "--devices=cpu", "--plain", "--limit=2")
        printed = glotgate(
            "explain", "--model", model, "--baseline", baseline, *options, *more, status=status
        )
        if status:
            return printed
        return json.loads((tmp_path / "out/explain.json").read_text()) | {"printed": printed}

    return run
