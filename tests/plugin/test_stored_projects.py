"""Projects, goldens, results and waivers of the releases 88cbdec and 193d727 still open."""

import re
import shutil
from pathlib import Path

import pytest

from glotgate.report.reading import read
from glotgate.settings import load_project
from glotgate.verdict.cell import LEAKS
from glotgate.verdict.waivers import read_waivers
from tests.plugin.project import ITEMS, sentence, snapshot_of, translate
from tests.support.fake_server import arbitrary_logprob

# What each release wrote, with its own code. Never record them again.
RELEASES = Path(__file__).with_name("stored")
STORED = RELEASES / "88cbdec"


def approved(prompt):
    """Some picks change their mind, which that release read as the first letter."""
    if asked := re.search(r"Q: say(\d+)\nA:$", prompt):
        return f" {sentence('yor_Latn', int(asked[1]))}"
    if asked := re.search(r"pick(\d+)", prompt):
        return (
            " The answer is B." if int(asked[1]) % 3 else " The answer is B. No, the answer is C."
        )
    return translate(prompt)


def write_rows(project):
    said = "".join(f"say{n}\t{sentence('yor_Latn', n)}\n" for n in range(ITEMS))
    picks = "".join(f"pick{n}\tone\ttwo\tthree\tB\n" for n in range(ITEMS))
    project.write("text.tsv", f"input\tanswer\n{said}")
    project.write("picks.tsv", f"input\ta\tb\tc\tanswer\n{picks}")


@pytest.fixture
def released(new_project, server):
    shutil.copytree(STORED, new_project.folder, dirs_exist_ok=True)
    write_rows(new_project)
    server.write = approved
    return new_project


def test_it_gates_on_what_it_holds_and_asks_for_the_rest(released):
    run = released.decide("--release").ends("incomplete", "The golden has no likelihoods. Record")
    assert snapshot_of(released.folder / "golden") == snapshot_of(STORED / "golden")
    cells = {cell["benchmark"]: cell for cell in run.results["cells"]}
    assert "wrong_language" in cells["flores200"]["old_health"]
    # Stored outputs are read again. Without them, another reader's counts cannot be compared.
    assert (round(cells["picks"]["checks"][0]["old"]), cells["picks"]["verdict"]) == (67, "pass")
    assert cells["private"]["mismatches"][0].startswith("another metric")
    assert (cells["private"]["verdict"], LEAKS in cells["private"]["warnings"]) == (
        "incomplete",
        True,
    )

    released.approve().ends("pass")
    released.decide("--lang", "Yoruba").ends("pass")


def test_it_refuses_a_worse_model_in_every_cell(released, server):
    server.write, server.logprob = lambda prompt: " The answer is A.", arbitrary_logprob
    assert sorted(released.decide().ends("fail").verdicts.values()) == ["fail"] * 5


def test_its_results_still_open():
    outcome = read(STORED)
    assert (outcome.verdict, [cell.n for cell in outcome.cells]) == ("pass", [ITEMS] * 5)


def test_a_project_of_193d727_approves_its_own_model_and_refuses_a_worse_one(new_project, server):
    shutil.copytree(RELEASES / "193d727", new_project.folder, dirs_exist_ok=True)
    new_project.run("--model-identity", "v1", "--release").ends("pass")
    server.write = lambda prompt: translate(prompt)[:14]
    new_project.decide("--model-identity", "v3", "--cells", "flores200").ends("fail")
    assert snapshot_of(new_project.golden) == snapshot_of(RELEASES / "193d727/golden/mine")


def test_a_waiver_of_193d727_holds_until_its_cell_is_recorded_again(new_project, server):
    def gated_with_a_drop():
        server.write = lambda prompt: translate(prompt)[:-12]
        return new_project.decide("--model-identity", "v2", *only)

    shutil.copytree(RELEASES / "193d727", new_project.folder, dirs_exist_ok=True)
    only = ("--cells", "flores200/eng_Latn-yor_Latn")
    assert gated_with_a_drop().ends("pass").results["cells"][0]["waiver"] == "Agreed for v2"
    server.write = translate
    new_project.approve("--model-identity", "v1", *only).ends("pass")
    gated_with_a_drop().ends("fail", "The waiver is void")


def test_the_results_and_waivers_of_193d727_still_open():
    outcome = read(RELEASES / "193d727")
    failed = [check for cell in outcome.cells for check in cell.checks if check.blocks]
    assert (outcome.verdict, outcome.change) == ("fail", "training")
    assert [(check.metric, check.status) for check in failed] == [("chrf++", "fail")]
    [waiver] = read_waivers(RELEASES / "193d727/golden/mine")
    assert waiver.bounds == {"flores200/eng_Latn-yor_Latn": {"chrf++": 20.011}}


@pytest.mark.parametrize("release", ["88cbdec", "193d727"])
def test_the_settings_that_init_wrote_still_open(release):
    cells = load_project(RELEASES / release / "init.toml").suite("release").cells
    assert {"sib200/swh_Latn", "flores200/fra_Latn-eng_Latn"} <= {cell.id for cell in cells}
