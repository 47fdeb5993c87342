import json
import shutil
from pathlib import Path

import pytest

from glotgate.data.sources import DataFiles
from glotgate.explain import texts
from glotgate.explain.budget import Choice, spend
from glotgate.files import bundled
from tests.explain.models import QUERY, calm_model, rounded
from tests.support.tiny import save_checkpoint, tiny_tokenizer

TYPES = {"five": 5, "eight": 8}


def test_bytes_go_where_they_remove_the_most():
    choices = [
        Choice(("large",), 0.5, 8000, 4, TYPES),
        Choice(("small",), 0.3, 80, 4, TYPES),
        Choice(("middling",), 0.2, 800, 4, TYPES),
        Choice(("blameless",), 0, 8, 4, TYPES),
    ]

    spent = spend(choices, 150)

    assert (spent.raised, spent.cost) == ({"small": "eight", "middling": "five"}, 140)
    assert spent.gain == pytest.approx(0.3 * 255 / 256 + 0.2 * 3 / 4)
    assert spend(choices, 0).raised == {}


def test_a_recipe_is_chosen_and_calibrated_on_text_that_is_not_gated(explain):
    spare = [f"Spare sentence {number} is about nothing." for number in range(12)]
    gated = [f"Gated sentence {number} is about nothing." for number in range(12)]
    own = {"text": gated, "calibration": [*spare, f'"{gated[0].upper()}"', "A question of mine?"]}
    for folder, sentences in own.items():
        Path("data", folder).mkdir()
        Path("data", folder, "eng_Latn.txt").write_text("\n".join(sentences))
    Path("mine.csv").write_text("input,answer\nA question of mine?,Yes\n")
    Path("glotgate.toml").write_text(
        '[benchmarks.mine]\nkind = "qa"\nfile = "mine.csv"\nlanguage = "eng_Latn"\n'
        '[suites.release]\nextends = "preflight"\nrun = [{ benchmark = "mine" }]\n'
    )
    new = save_checkpoint("new", rounded(calm_model(), {QUERY: 2}))

    old = save_checkpoint("old", calm_model())
    found = explain(new, old, "--suite", "release", "--recipe", "recipe.json", "--budget", 2)

    lines = Path("out/calibration.txt").read_text().splitlines()
    assert sorted(line for line in lines if "sentence" in line.lower()) == sorted(spare)
    assert "A question of mine?" not in lines
    # Hindi has only the package's text, which is gated.
    assert len(lines) > len(spare)
    assert "All the text in Hindi is gated" in found["printed"]
    assert [each["source"] for each in found["languages"]] == ["own calibration", "approved model"]
    recipe = json.loads(Path("recipe.json").read_text())["quant_stage"]["quant_modifiers"]
    raised = recipe["GPTQModifier"]["config_groups"]["raised_0"]
    # vLLM joins the three.
    assert set(raised["targets"]) >= {f"model.layers.0.self_attn.{each}_proj" for each in "qkv"}
    assert raised["weights"]["num_bits"] == 8


def test_calibration_takes_only_so_much_of_sib200s_training_split(tmp_path, monkeypatch):
    shutil.copytree(bundled("fixtures") / "sib200", tmp_path / "sib200")
    train = tmp_path / "sib200/data/yor_Latn/train.tsv"
    train.write_text("text\n" + "".join(f"Gbólóhùn {at} nìyí.\n" for at in range(12)), "utf-8")
    monkeypatch.setattr(texts, "TOKENS_IN_A_LANGUAGE", 1)
    spare = texts.spare_text(DataFiles(tmp_path), [], "yor_Latn")
    assert spare.source == "sib200 train"
    calibration = texts.calibration_text({"yor_Latn": spare.sentences}, tiny_tokenizer())
    assert calibration.splitlines() == spare.sentences[:1]
