import json
import re
from dataclasses import replace
from html import unescape

import pytest

from bench.screenshot import chromium, find_chromium
from glotgate.errors import GlotgateError
from glotgate.pipeline.drift import check_drift_options
from glotgate.pipeline.options import RunOptions
from glotgate.report import charts
from glotgate.report.reading import read
from glotgate.verdict.outcomes import Loss
from tests.report.outcomes import DARIJA, cell, check, failing, run, thousand_cells
from tests.report.runs import echoed, finish, record, results_folder

HOSTILE = '</dd><img src="x" onerror="alert(1)"><script>alert(2)</script>\u202e\ud800'
MEASURE = """<pre id="measured"></pre><script>
const box = (node, text) => {
  const walker = document.createTreeWalker(node, NodeFilter.SHOW_TEXT), range = new Range();
  while (!walker.nextNode().data.includes(text));
  const at = walker.currentNode.data.indexOf(text);
  range.setStart(walker.currentNode, at); range.setEnd(walker.currentNode, at + text.length);
  return range.getBoundingClientRect();
};
const [source, reference, old, now] = document.querySelectorAll(".loss dd");
const [zero, margin, bar] = [...document.querySelectorAll("td.plot i")].slice(0, 3)
  .map(node => node.getBoundingClientRect());
measured.textContent = JSON.stringify({
  verdictTop: document.querySelector("h1").getBoundingClientRect().top,
  overflow: document.documentElement.scrollWidth - innerWidth,
  tiles: document.querySelectorAll(".tile").length,
  deadLinks: [...document.links].filter(link => !document.querySelector(link.hash)).length,
  injected: document.querySelectorAll("img, script").length - 1,
  arabic: ["Wi-Fi", "مقطوعة", "الرباط", "9:30"].map(word => box(now, word).left),
  english: ["Wi-Fi", "Rabat", "9:30"].map(word => box(source, word).left),
  widths: [reference, old].map(node => box(node, "فمحطة").width),
  plot: [bar.right, margin.left, zero.left],
});
</script>"""


def page_of(folder, outcome, **more):
    finish(folder, outcome, **more)
    return (folder / "report.html").read_text(encoding="utf-8")


def section(page, name):
    [html] = re.findall(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


@pytest.mark.skipif(not find_chromium(), reason="Chromium is not on PATH")
def test_failing_cells_are_laid_out_rightly_in_a_browser(tmp_path):
    worst = failing(new=3.0, losses=[DARIJA, replace(DARIJA, new_output=HOSTILE * 20)])
    page = page_of(tmp_path, run(worst, *thousand_cells()[::25]))
    # The page's own policy forbids the script that measures it.
    measurable = re.sub('<meta http-equiv="Content-Security-Policy".*>', "", page)
    (tmp_path / "probe.html").write_text(measurable + MEASURE, encoding="utf-8")

    dom = chromium(tmp_path / "probe.html", "--dump-dom", "--window-size=1200,900")
    found = json.loads(re.findall('<pre id="measured">(.*?)</pre>', dom)[0])

    assert found["verdictTop"] < 100
    assert found["overflow"] <= 0
    assert (found["tiles"], found["deadLinks"], found["injected"]) == (41, 0, 0)
    assert found["arabic"] == sorted(found["arabic"], reverse=True)
    assert found["english"] == sorted(found["english"])
    # A marked word keeps the joined shape that it has unmarked.
    assert found["widths"][0] == pytest.approx(found["widths"][1], abs=0.5)
    assert found["plot"] == sorted(set(found["plot"]))
    assert len(page) < 4_000 * 41 + 20_000


def test_the_page_fetches_nothing_and_text_stays_text(tmp_path):
    loss = Loss(id=HOSTILE, old_score=1, new_score=0, source=HOSTILE, new_output=HOSTILE)
    odd = failing(f"own/{HOSTILE}", language=HOSTILE, losses=[loss], warnings=[HOSTILE])
    page = page_of(tmp_path, run(odd, suite=HOSTILE, reasons=[HOSTILE]))

    assert not re.search(r"<(img|script|link|iframe)|url\(|@import|href=\"[^#]|\u202e", page)
    assert "&lt;script&gt;alert(2)" in page


def test_differences_are_marked_and_unstored_text_is_said_to_be_absent(tmp_path):
    page = page_of(tmp_path, run(failing(losses=[DARIJA, Loss(id="9", old_score=1, new_score=0)])))

    assert "<del>مقطوع فمحطة</del>" in page
    assert "<ins>مقطوعة في محطة</ins>" in page
    assert "not stored" in section(page, "failures")


def test_health_shows_old_and_new_rates(tmp_path):
    looping = check("a/b", 1, 30, "fail", kind="health", metric="looping", higher_is_better=False)
    ill = failing(checks=[looping], health={"looping": 30.0}, old_health={"looping": 1.0})

    assert "✕ 1.0 → 30.0" in section(page_of(tmp_path, run(ill)), "health")


def test_a_rise_in_a_distance_is_drawn_as_worse():
    rise = check("ocr/nld_Latn", 10, 16, metric="levenshtein", higher_is_better=False)
    axis = charts.ChangeAxis([rise])
    low, point, high, margin = map(axis.at, charts.extent(rise))

    assert charts.shade(cell(checks=[rise])) == "worse3"
    assert low < point < high < margin < axis.at(0)


def test_the_distance_from_a_pinned_golden(tmp_path):
    pinned = record(
        tmp_path / "v1", echoed("yor_Latn", 16, model="v1"), echoed("zul_Latn", 9, model="v1")
    )
    folder = results_folder(tmp_path / "now", echoed("yor_Latn", 12), pinned=pinned)

    text = section((folder / "report.html").read_text(encoding="utf-8"), "pinned")
    assert "echo/yor_Latn Yoruba exact_match 20 80.00 60.00 -20.00" in text
    assert "echo/zul_Latn only in the old run" in text
    assert "-20.00" in (folder / "summary.md").read_text(encoding="utf-8")


def test_the_trend_takes_approved_and_comparable_runs_of_the_suite_in_order(tmp_path):
    past = {
        "b": run(cell(new=45.0), started="2026-01-01"),
        "a/results": run(cell(new=43.0), started="2026-02-01"),
        "limited": run(cell(new=99.0, n=8), started="2025-01-01"),
        "rejected": run(failing(new=3.0), started="2025-06-01"),
        "part of it": run(cell(new=4.0), started="2025-06-02", partial=True),
        "other": run(cell(new=98.0), suite="indic"),
        "now": run(cell(new=97.0), started="2024-01-01"),
        "damaged": run(),
    }
    for name, outcome in past.items():
        finish(tmp_path / name, outcome)
    (tmp_path / "damaged" / "results.json").write_text("{")

    page = page_of(tmp_path / "now", run(cell(new=41.0)), history=tmp_path)

    scores = re.findall(r"pass: ([\d.]+)", section(page, "trend"))
    assert scores == ["45.00", "43.00", "41.00"] * 2
    assert "41.00 -4.00" in section(page, "trend")
    assert "could not be read: damaged" in section(page, "warnings")


@pytest.mark.parametrize("option", ["pinned", "history"])
def test_a_wrong_path_is_refused_early_and_is_only_a_warning_late(tmp_path, option):
    paths = {"pinned": None, "history": None, option: tmp_path / "absent"}
    with pytest.raises(GlotgateError, match="absent"):
        check_drift_options(RunOptions(**paths))

    assert "is not shown" in section(page_of(tmp_path, run(cell()), **paths), "warnings")
    assert read(tmp_path).verdict == "pass"


def test_a_history_without_these_cells_shows_no_trend(tmp_path):
    finish(tmp_path / "past", run(cell("sib200/yor_Latn")))
    page = page_of(tmp_path / "now", run(cell()), history=tmp_path)
    assert "No run in --history that passed has these cells" in section(page, "warnings")
