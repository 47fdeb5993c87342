"""Built-in suites, and those in glotgate.toml."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.settings import load_project
from glotgate.suites.catalog import BENCHMARKS
from glotgate.tasks.running import evaluate
from tests.support.scripted import ScriptedModel, models_of

BUILT_IN = load_project(None)


@pytest.fixture
def project(tmp_path):
    def load(text):
        (tmp_path / "glotgate.toml").write_text(text, encoding="utf-8")
        return load_project(tmp_path / "glotgate.toml")

    return load


def settings(suite):
    return {cell.id: cell.settings for cell in suite.cells}


def test_the_sample_runs_with_no_second_model():
    suite, model = BUILT_IN.suite(), ScriptedModel()
    assert "approves nothing" in suite.notice
    assert len({cell.benchmark for cell in suite.cells}) > 20
    for cell in suite.cells:
        run = evaluate(cell, DataFiles(suite.data), models_of(model))
        assert run.total_items >= 4
        assert "bertscore" not in run.responses.signatures
    prompts = [request.prompt for request in model.requests if hasattr(request, "prompt")]
    assert any(prompt.shots for prompt in prompts)
    assert not any(prompt.chat for prompt in prompts)
    assert {
        each.decoding.max_new_tokens for each in model.requests if hasattr(each, "decoding")
    } == {32}


@pytest.mark.parametrize("name", ["darija", "african", "indic", "sea"])
def test_regional_suites_watch_english_and_fertility(name):
    suite = BUILT_IN.suite(name)
    assert {"belebele/eng_Latn", "fertility/eng_Latn"} <= settings(suite).keys()
    assert suite.notice is suite.data is None


@pytest.mark.parametrize("name", ["african", "indic", "sea"])
def test_regional_suites_have_a_five_shot_and_a_zero_shot_form(name):
    five, zero = settings(BUILT_IN.suite(name)), settings(BUILT_IN.suite(f"{name}-0shot"))
    assert five.keys() == zero.keys()
    assert five["sib200/eng_Latn"].shots == 5
    assert {each.shots for each in zero.values()} == {0}


def test_full_has_every_public_variant_and_archives_stores_no_outputs():
    public = [benchmark for benchmark in BENCHMARKS.values() if benchmark.dataset.repo]
    assert len(settings(BUILT_IN.suite("full"))) == sum(len(each.variants()) for each in public)
    archives = BUILT_IN.suite("archives")
    assert [archives.store_outputs(cell) for cell in archives.cells] == [False] * 4


def test_a_pattern_reaches_every_benchmark(project):
    suite = project('[suites.a]\nbenchmarks = "afri*"').suite("a")
    assert {cell.benchmark.id for cell in suite.cells} == {"afrimgsm", "afrimmlu", "afrixnli"}


def test_a_projects_own_definition_takes_the_name_but_changes_no_built_in_suite(project):
    mine = project("""
        [suites.irokobench]
        benchmarks = "include"
        [suites.translation]
        extends = "translation"
        languages = "Zulu"
        [benchmarks.include]
        kind = "qa"
        language = "yo"
        file = "a.csv"
    """)
    assert list(settings(mine.suite("irokobench"))) == ["include/yor_Latn"]
    assert mine.is_own("include")
    assert mine.suite("translation").cells == BUILT_IN.suite("translation").narrowed(["zu"]).cells
    assert mine.suite("knowledge") == BUILT_IN.suite("knowledge")
    assert mine.suite_names == BUILT_IN.suite_names


def test_building_a_suite_loads_no_heavy_library():
    heavy = {"torch", "transformers", "pyarrow", "openpyxl", "huggingface_hub"}
    code = (
        "import sys; from glotgate.settings import load_project; load_project(None).suite('full'); "
        f"print(sorted({heavy} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_narrowing_takes_what_users_type():
    african = BUILT_IN.suite("african")
    narrow = african.narrowed(["YO, swa", "Amharic"])
    assert {cell.variant.language for cell in narrow.cells} == {"yor_Latn", "swh_Latn", "amh_Ethi"}
    assert {"flores200/yor_Latn-eng_Latn", "mgsm/swh_Latn"} <= settings(narrow).keys()
    assert african.narrowed([]) == african
    with pytest.raises(GlotgateError, match="nothing in tha_Thai"):
        african.narrowed(["yo", "Thai"])


def test_overrides_reach_only_the_benchmarks_that_can_take_them():
    darija = BUILT_IN.suite("darija")
    before, after = settings(darija), settings(darija.overridden(2, True, "generated"))
    assert list(after) == list(before)
    assert darija.overridden() == darija
    assert {
        name: (after[name].shots, after[name].chat, after[name].answers)
        for name in (
            "belebele/ary_Arab@5shot",
            "darija_hellaswag/ary_Arab",
            "darija_summarization/ary_Arab",
            "fertility/ary_Arab",
        )
    } == {
        "belebele/ary_Arab@5shot": (2, True, "generated"),
        "darija_hellaswag/ary_Arab": (2, True, "logprobs"),
        "darija_summarization/ary_Arab": (0, True, "logprobs"),
        "fertility/ary_Arab": (0, False, "logprobs"),
    }


def test_a_suite_narrows_another_and_adds_runs(project, tmp_path):
    suite = project("""
        default_suite = "release"
        [suites.release]
        extends = "african"
        benchmarks = ["sib200"]
        languages = ["Yoruba", "en"]
        shots = 2
        data = "data"
        store_outputs = false
        [[suites.release.run]]
        benchmark = "sib200"
        languages = "yo"
        shots = 1
        [[suites.release.run]]
        benchmark = "flores200"
        variants = ["French-Darija", "eng_Latn-*"]
        [[suites.release.run]]
        benchmark = "belebele"
        label = "@english"
        options = { shots_language = "en" }
    """).suite()
    assert {name: each.shots for name, each in settings(suite).items()} == {
        "sib200/eng_Latn": 2,
        "sib200/yor_Latn": 1,
        "flores200/fra_Latn-ary_Arab": 2,
        "flores200/eng_Latn-yor_Latn": 2,
        "belebele/eng_Latn@english": 2,
        "belebele/yor_Latn@english": 2,
    }
    assert suite.cells[-1].settings.options == {"shots_language": "en"}
    assert (suite.data, suite.store_outputs(suite.cells[0])) == (tmp_path / "data", False)


def test_a_suite_leaves_out_benchmarks_and_cells(project):
    text = '[suites.a]\nextends = "darija"\nexclude = ["darija_*", "*@5shot", "fertility"]'
    assert list(settings(project(text).suite("a"))) == ["belebele/ary_Arab", "belebele/eng_Latn"]


def test_archives_run_in_any_language(project):
    suite = project('[suites.a]\nextends = "archives"\nlanguages = ["French"]').suite("a")
    assert [cell.variant.name for cell in suite.cells] == ["fra_Latn"] * 4


def test_a_suite_on_the_sample_data_keeps_its_notice(project):
    assert project('[suites.a]\nextends = "sample"').suite("a").notice == BUILT_IN.suite().notice


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[suite.a]", ": Unknown key 'suite'. Did you mean suites"),
        ('default_suite = "afrcan"', "default_suite: .*Did you mean african"),
        ('[suites.a]\nextends = "sea"\nexclude = "mgms"', "Did you mean mgsm"),
        ('[suites.a]\nextends = "sea"\nexclude = "*"', "leaves no cells"),
        ("x = ", "not valid TOML"),
        pytest.param("x = " + "[" * 5000, "nested too deeply", id="deep"),
        ("suites = { a = 3 }", r"suites\.a: "),
        ("[suites.a]", "suites.a: A suite needs"),
        ('[suites."../a"]\nextends = "sea"', "Use only letters"),
        ('[suites.a]\nextends = "b"\n[suites.b]\nextends = "a"', "extends itself"),
        ('[suites.a]\nextends = "sea"\nshot = 1', "suites.a: .*Did you mean shots"),
        ('[suites.a]\nextends = "sea"\nshots = -1', r"suites\.a\.shots: "),
        ('[suites.a]\nextends = "sea"\nlanguages = "Thia"', "Did you mean .*Thai"),
        ('[suites.a]\nbenchmarks = "belebel"', "Did you mean belebele"),
        ('[suites.a]\nbenchmarks = ["sib200", "mgsm"]\nlanguages = "yo"', "mgsm has none"),
        ('[suites.a]\nbenchmarks = "sib200"\ntemperature = 1', "`temperature` does not apply"),
        (
            '[suites.a]\nbenchmarks = "belebele"\noptions.shot_language = "en"',
            "mean shots_language",
        ),
        ('[suites.a]\nbenchmarks = "belebele"\noptions.shots_language = 1', "takes a value like"),
        ('[[suites.a.run]]\nbenchmark = "fertility"\nshots = 1', "`shots` does not apply"),
        ('[[suites.a.run]]\nbenchmark = "flores200"\nvariants = "yo"', "not a pair"),
        ('[[suites.a.run]]\nbenchmark = "mgsm"\n' * 2, "run twice"),
        ("[[suites.a.run]]\nshots = 1", r"suites\.a\.run\[1\]\.benchmark: This key is needed"),
        ("[policy.benchmark.belebel]\nmargin = 1", "policy: .*Did you mean belebele"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(project, text, said):
    with pytest.raises(GlotgateError, match=rf"glotgate\.toml.*{said}"):
        project(text)


@pytest.mark.parametrize("page", ["suites.md", "own-data.md"])
def test_the_manuals_examples_load(project, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert len(examples) >= 2
    # Later examples build on earlier ones.
    loaded = project("\n".join(examples))
    for name in re.findall(r"^\[suites\.([\w-]+)]", "".join(examples), re.MULTILINE):
        assert loaded.suite(name).overridden().cells
