import pytest

from glotgate.settings import load_project


@pytest.fixture
def own_cells(tmp_path):
    """The cells of a user's own benchmark, from its keys and its file."""

    def build(keys, rows, suite="", file="rows.csv", language='"Yoruba"'):
        (tmp_path / file.replace("{language}", "yo")).write_text(rows, encoding="utf-8")
        (tmp_path / "glotgate.toml").write_text(
            f'[benchmarks.mine]\nfile = "{file}"\nlanguage = {language}\n{keys}\n'
            f'[suites.ours]\nbenchmarks = "mine"\n{suite}',
            encoding="utf-8",
        )
        return load_project(tmp_path / "glotgate.toml").suite("ours").cells

    return build
