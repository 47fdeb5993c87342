import json
import shutil
import sys
import time
from functools import partial

import pytest

import glotgate
from glotgate.cli import main
from glotgate.files import bundled
from glotgate.verdict.waivers import read_waivers
from tests.cli import commands
from tests.plugin.project import CELLS, snapshot_of, translate
from tests.support.direct import without_engine
from tests.support.fake_server import arbitrary_logprob
from tests.support.forking import exit_codes

REASON = "Agreed <b>for</b> v2"


def shortens_yoruba(prompt):
    text = translate(prompt)
    return text[:-16] if prompt.endswith("Yoruba:") else text


def test_a_waived_drop_is_released_and_shown_in_every_report(project, server, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    accept = ["accept", "--lang", "Yoruba", "--reason", REASON]
    assert main(accept) == 2
    server.write = shortens_yoruba
    options = ("--release", "--model-identity", "v2", "--results", ".glotgate/results")
    project.run(*options).ends(
        "fail", "glotgate accept --results .glotgate/results --lang yor_Latn"
    )
    assert main([*accept, "--max-drop", "1"]) == main(["accept", "--reason", REASON]) == 2
    assert main(["accept", "--lang", "Hausa", "--reason", REASON]) == 2
    assert main(accept) == 0
    assert "chrf++ worse by" in capsys.readouterr().out

    run = project.run(*options, "-n", "2", "--fail-fast").ends("pass", REASON, "a drop is waived")
    assert set(run.junit.values()) == {"ok"}
    for name in ("results.json", "summary.md", "report.html", "../../junit.xml"):
        text = (project.folder / ".glotgate/results" / name).read_text()
        assert "Agreed" in text
        assert name in ("results.json", "summary.md") or "<b>for" not in text


@pytest.fixture
def refused(project, server, monkeypatch):
    """Gates a model that is worse in every cell, and leaves its results."""
    monkeypatch.chdir(project.folder)
    server.write, server.logprob = lambda prompt: translate(prompt)[:-32], arbitrary_logprob
    with without_engine(server):
        new = glotgate.evaluate(server.name, endpoint=server.url, data="data", model_identity="v2")
    glotgate.gate(new).write(".glotgate/results")
    return new


def test_several_commands_at_once_all_reach_the_file_behind_a_link(project, refused):
    (project.golden / "waivers.json").symlink_to(project.folder / "reviewed.json")

    def accept(cell):
        # A slow disk, so that each would read the file before another has written it.
        sys.addaudithook(lambda event, _: event == "os.rename" and time.sleep(0.1))
        sys.exit(main(["accept", "--cells", cell, "--reason", cell]))

    assert exit_codes(*(partial(accept, cell) for cell in CELLS)) == [0] * 4
    assert (project.golden / "waivers.json").is_symlink()
    assert sorted(each.reason for each in read_waivers(project.golden)) == sorted(CELLS)
    assert glotgate.gate(refused).verdict == "pass"


def test_a_folder_that_is_not_the_runs_golden_is_refused(project, refused, capsys):
    refused.record("golden/other")
    before = snapshot_of(project.folder), snapshot_of(bundled("golden"))
    accept = ["accept", "--lang", "Yoruba", "--reason", REASON, "--golden"]
    for golden in ("golden/mien", "golden", "golden/other", str(bundled("golden") / "sample")):
        assert main([*accept, golden]) == 2
    assert "part of the glotgate package" in capsys.readouterr().err
    assert (snapshot_of(project.folder), snapshot_of(bundled("golden"))) == before
    assert main([*accept, str(shutil.copytree(project.golden, "elsewhere"))]) == 0


def test_a_drop_that_is_not_known_or_not_named_is_not_waived(project, server, refused):
    def refusal(*options):
        return commands.glotgate("accept", "--reason", REASON, "--cells", *options, status=2)

    assert "--reason is empty" in refusal(CELLS[3], "--reason", " ")
    assert "Did you mean sib200/yor_Latn" in refusal("sib200/yor_Latm")
    with pytest.raises(SystemExit):
        refusal(CELLS[3], "--max-drop", "inf")
    # An earlier release did not say which golden a drop was measured from.
    results = project.folder / ".glotgate/results/results.json"
    fields = json.loads(results.read_bytes())
    fields["cells"] = [cell | {"basis": None} for cell in fields["cells"]]
    project.write("earlier/results.json", json.dumps(fields))
    assert "an earlier glotgate" in refusal(CELLS[3], "--results", "earlier")

    project.decide("--cells", CELLS[3])
    assert "with --model-identity" in refusal(CELLS[3])
    project.decide("--cells", CELLS[3], "--model-identity", "v2", "--limit", "12")
    assert "Only 12 of the 24 items" in refusal(CELLS[3])
    assert not read_waivers(project.golden)


def test_max_drop_is_the_bound_that_is_written(project, refused):
    commands.glotgate("accept", "--cells", CELLS[3], "--reason", REASON, "--max-drop", "99.5")
    [waiver] = read_waivers(project.golden)
    assert waiver.bounds[CELLS[3]]["chrf++"] == 99.5
    assert glotgate.gate(refused).cells[CELLS[3]].verdict == "pass"
