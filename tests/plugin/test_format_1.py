"""A project and a golden of the first release, 88cbdec, still approve and still refuse."""

import re
import shutil
from pathlib import Path

import pytest

from glotgate.report.reading import read
from glotgate.verdict.cell import LEAKS
from tests.plugin.project import ITEMS, sentence, snapshot_of, translate
from tests.support.fake_server import arbitrary_logprob

STORED = Path(__file__).with_name("format_1")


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
