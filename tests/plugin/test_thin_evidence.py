"""Drops that a paired test cannot prove, and goldens that would guard nothing."""

import pytest

from tests.plugin.numbered import answer, benchmark, first_right, scripted, suite
from tests.plugin.project import Project
from tests.support.fake_server import FakeServer


def nearly_right(number):
    return answer(number)[: -1 if number % 2 else None]


def running_away(number):
    return " ".join(map(answer, range(40))) if number < 4 else nearly_right(number)


def cell_of(run, name):
    [cell] = (cell for cell in run.results["cells"] if cell["benchmark"] == name)
    return cell


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A recording, and then a release of a worse model. Each benchmark is a case of its own."""
    approved = scripted(hard=first_right(4), ocr=nearly_right, tiny=first_right(8))
    with FakeServer(write=approved) as server:
        project = Project.served_by(server, tmp_path_factory.mktemp("thin")).create()
        tables = [
            benchmark(project, "hard", 250, "Hausa"),
            benchmark(project, "ocr", 200, "Yoruba", "correction", 'metrics = ["cer"]'),
            benchmark(project, "tiny", 12, "Zulu"),
        ]
        policy = "[policy.benchmark.hard]\nmax_drop = 5"
        project.write("glotgate.toml", suite("hard", "ocr", "tiny", more=policy) + "".join(tables))
        recording = project.approve().ends("pass")
        server.write = scripted(hard=first_right(0), ocr=running_away, tiny=first_right(3))
        return recording, project.decide("--release")


def test_a_hard_limit_that_cannot_trip_covers_nothing(runs):
    recording, release = runs
    assert "not even a total loss would break the hard limit" in recording.output
    assert [check["status"] for check in cell_of(release, "hard")["checks"][:2]] == [
        "underpowered"
    ] * 2


def test_a_few_runaway_outputs_break_the_default_hard_limit(runs):
    cell = cell_of(runs[1].ends("fail"), "ocr")
    paired, limit = cell["checks"][:2]
    assert cell["old_metrics"]["cer"] < 2 < 70 < cell["metrics"]["cer"]
    assert (paired["verdict"] != "fail", limit["kind"], limit["verdict"]) == (
        True,
        "max_drop",
        "fail",
    )
    assert paired["detectable"] <= limit["bound"]


def test_a_large_drop_on_few_items_is_undecided_and_says_how_many_would_settle_it(runs):
    cell = cell_of(runs[1], "tiny")
    check = cell["checks"][0]
    assert (cell["verdict"], round(check["old"], 1), check["new"]) == ("incomplete", 66.7, 25)
    assert check["items_needed"] > 12
    assert f"about {check['items_needed']} items would settle it" in runs[1].output


def test_recording_warns_of_outputs_that_mean_nothing(new_project, server):
    names = {"copies": "Hausa", "rambles": "Yoruba", "loops": "Zulu"}
    tables = [benchmark(new_project, name, 24, language) for name, language in names.items()]
    new_project.write(
        "glotgate.toml", suite(*names, more="shots = 1\nmax_new_tokens = 20") + "".join(tables)
    )
    others = scripted(
        copies=answer,
        rambles=lambda number: " ".join(map(answer, range(number, number + 9))),
        loops=lambda number: f"word{number} " * 12 if number % 4 else answer(number),
    )

    def write(prompt):
        copying = prompt.startswith("copies") and not prompt.endswith(("m1 =", "m2 =", "m3 ="))
        return prompt.partition("=")[2].partition("\n")[0] if copying else others(prompt)

    server.write = write
    new_project.approve().ends(
        "pass",
        "outputs are the same copy of a shot's answer",
        "100% of the outputs are cut off by the token budget. Raise `max_new_tokens`",
        "75% of the outputs repeat themselves in a loop",
    )
