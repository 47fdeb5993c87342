import pytest

import glotgate
from glotgate.errors import GlotgateError
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.run import Run

SETTINGS = """
[benchmarks.secret]
kind = "classification"
file = "rows.csv"
language = "sw"
labels = ["yes", "no"]
confidential = true

[suites.mine]
benchmarks = ["secret", "flores200"]
languages = ["sw"]
shots = 1
data = "data"

[suites.mixed]
extends = "mine"
download_rest = true
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "rows.csv").write_text("input,answer\nOne?,yes\nTwo?,salary\n")
    (tmp_path / "glotgate.toml").write_text(SETTINGS)
    return tmp_path / "glotgate.toml"


def test_every_fault_of_the_data_is_told_before_a_model_is_looked_for(settings, tmp_path):
    with pytest.raises(GlotgateError, match="3 cells") as caught:
        glotgate.evaluate(tmp_path / "no model", settings=settings, suite="mine")
    _, missing, bad_row = str(caught.value).splitlines()
    for name in ("eng_Latn.devtest", "swh_Latn.devtest", "eng_Latn.dev,", "swh_Latn.dev)"):
        assert missing.count(name) == 1
    assert "rows.csv, line 3" in bad_row
    assert "salary" not in bad_row


@pytest.mark.parametrize(
    ("options", "downloads"),
    [
        ({"suite": "mine"}, False),
        ({"suite": "mixed"}, True),
        ({"suite": "mixed", "data": "other"}, False),
        ({"suite": "mine", "data": "other", "download_rest": True}, True),
    ],
)
def test_data_alone_never_downloads(settings, options, downloads):
    plan = Plan.of(RunOptions.of({"settings": settings, **options}), settings.parent)
    assert plan.suite.download_rest == downloads


def test_a_language_with_no_text_leaves_the_others_to_run(settings, tmp_path):
    options = {"suite": "preflight", "lang": ["Wolof"], "data": tmp_path / "data", "model": "any"}
    run = Run(Plan.of(RunOptions.of(options), settings.parent, tmp_path / "scratch"))
    run.prepare(gating=False, all_data=False)
    assert "preflight_text/eng_Latn" in run.data.items
    assert "preflight_text/wol_Latn" in run.data.lacking
    assert "A language has no text: Wolof." in run.troubles[0]
