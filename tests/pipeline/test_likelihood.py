"""When a loss of likelihood blocks, and what happens where there is none to compare."""

import glotgate
from tests.plugin.project import ITEMS, sentence

YORUBA = "flores200/eng_Latn-yor_Latn"


def verdicts(new, old):
    return [
        glotgate.gate(new, old, change=each).verdict for each in (None, "conversion", "training")
    ]


def test_the_margin_follows_what_was_done_to_the_model(served, server):
    old, found = served(cells=[YORUBA]), {}
    for factor in (0.9, 1.005, 1.05, 1.6):
        server.bits_times = {"": factor}
        found[factor] = verdicts(served(cells=[YORUBA]), old)
    assert found == {
        0.9: ["pass", "pass", "pass"],
        1.005: ["pass", "pass", "pass"],
        1.05: ["pass", "fail", "pass"],
        1.6: ["fail", "fail", "fail"],
    }


def test_a_model_that_gives_no_log_probabilities(served, server):
    old = served(cells=[YORUBA])
    server.echo = False
    new = served(cells=[YORUBA])
    assert verdicts(new, old) == ["incomplete"] * 3
    # Where the approved model gave none either, scores can approve training and no conversion.
    assert verdicts(new, new) == verdicts(old, new) == ["pass", "incomplete", "pass"]
    assert "Not tested: likelihood in yor_Latn;" in str(glotgate.gate(new, new)).splitlines()[-1]


def test_plain_text_guards_a_language(served, server, new_project):
    new_project.write("glotgate.toml", '[suites.plain]\nbenchmarks = ["text"]\nlanguages = ["yor"]')
    old = served(suite="plain")
    assert glotgate.gate(old, old, release=True).verdict == "pass"
    server.bits_times = {"": 1.05}
    assert verdicts(served(suite="plain"), old) == ["pass", "fail", "pass"]


def test_the_report_names_the_words_that_lost_unless_outputs_are_not_stored(
    served, server, new_project, tmp_path
):
    words = [sentence("yor_Latn", number).split()[3] for number in range(ITEMS)]
    pages = []
    for stored in ("true", "false"):
        new_project.configure(f"[suites.mine]\nstore_outputs = {stored}\n")
        server.bits_times = {}
        old = served(cells=["flores200"])
        server.bits_times = dict.fromkeys(words, 3.0)
        decision = glotgate.gate(served(cells=["flores200"]), old, change="conversion")
        assert decision.cells[YORUBA].verdict == "fail"
        decision.write(tmp_path / stored)
        pages.append((tmp_path / stored / "report.html").read_text("utf-8"))
        for loss in decision.cells[YORUBA].likelihood_losses * (stored == "true"):
            worst = max(loss.pieces, key=lambda piece: piece.new_bits - piece.old_bits)
            assert worst.text.strip() in words
    shown, hidden = pages
    assert shown.index("Yoruba") < shown.index("Hausa")
    assert any(word in shown for word in words)
    assert not any(word in hidden for word in words)


def test_the_advice_for_an_unguarded_language_guards_it(served, server, new_project):
    new_project.write("intents.csv", "input,answer\nMo fẹ́ san owó,payment\nKáàdì mi sọnù,card\n")
    settings = (
        '[benchmarks.intents]\nkind = "classification"\nfile = "intents.csv"\n'
        'language = "Yoruba"\nlabels = ["payment", "card"]\n'
        '[suites.support]\nbenchmarks = ["intents"]\n'
    )
    new_project.write("glotgate.toml", settings)
    assert 'benchmark = "preflight_text"' in served(suite="support").record().warnings[0]

    advised = '[[suites.support.run]]\nbenchmark = "preflight_text"\nlanguages = ["Yoruba"]'
    new_project.write("glotgate.toml", settings + advised)
    old = served(suite="support")
    assert glotgate.gate(old, old).verdict == "pass"
    server.bits_times = {"": 3}
    assert glotgate.gate(served(suite="support"), old).verdict == "fail"
