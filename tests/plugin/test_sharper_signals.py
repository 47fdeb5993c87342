"""Likelihood and --fail-fast, through pytest. tests/pipeline has their finer cases."""

from tests.plugin.project import ITEMS, sentence, translate

YORUBA = "flores200/eng_Latn-yor_Latn"


def less_likely(language, factor):
    return {sentence(language, number): factor for number in range(ITEMS)}


def test_the_same_outputs_with_a_lower_likelihood_fail_a_conversion(project, server):
    server.bits_times = less_likely("yor_Latn", 1.05)
    project.decide("--cells", "flores200").ends(
        "pass", "Gated as training, because the server does not say"
    )
    run = project.run("-k", "flores200", "--change", "conversion").ends("fail", "bits_per_byte")
    assert run.verdicts == {"flores200/eng_Latn-hau_Latn": "pass", YORUBA: "fail"}
    assert "References that became hardest to predict" in run.output


def test_fail_fast_refuses_on_a_few_items_and_a_pass_still_needs_everything(project, server):
    options = ("--fail-fast", "--change", "conversion", "--release")
    whole = project.decide(*options).ends("pass")
    assert [cell["n"] for cell in whole.results["cells"]] == [ITEMS] * 4
    asked = len(server.calls)
    server.bits_times = {"": 1.5}
    stopped = project.run(*options, "-n", "2").ends("fail", "3 other cells did not run")
    assert stopped.junit == {"release_gate": "failure"}
    assert len(server.calls) - asked < asked / 10


def test_fail_fast_stops_at_the_first_cell_that_fails_whole(project, server):
    server.logprob = lambda before, token: -0.1 if "geo" in token else -5.0 - len(token)
    run = project.decide("--fail-fast", "--cells", "sib200").ends("fail")
    assert run.verdicts == {"sib200/hau_Latn": "fail"}
    stopped = project.run("--fail-fast", "-k", "sib200").ends("fail", "1 other cell did not run")
    assert stopped.verdicts == run.verdicts


def test_fail_fast_refuses_worse_outputs_on_a_few_items_without_likelihood(new_project, server):
    for language in ("eng_Latn", "yor_Latn"):
        lines = "".join(f"{sentence(language, number)}\n" for number in range(60))
        new_project.write(f"data/flores200/devtest/{language}.devtest", lines)
    server.echo = False
    new_project.approve("--cells", YORUBA).ends("pass")
    server.write = lambda prompt: translate(prompt)[:18]
    [cell] = new_project.decide("--cells", YORUBA, "--fail-fast").ends("fail").results["cells"]
    assert cell["n"] <= 30
    # The last run's record of that cell is not taken for this one's.
    assert not list(new_project.folder.glob(".glotgate/results/records/*/*"))
