import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from importlib import metadata

import pytest
import yaml

from bench.synthetic import cell_of
from glotgate.cli.origin import address_of, installed_from
from glotgate.cli.own_text import own_text_table
from glotgate.cli.quick_suite import LIMIT
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.data_check import files_for
from glotgate.settings import load_project
from glotgate.tasks.running import questions_of
from tests.cli.commands import glotgate
from tests.verdict.runs import decided, quiz

WORKFLOW = ".github/workflows/glotgate.yml"
PREFLIGHT = ("preflight_text", "preflight_chat", "long_recall", "divergence")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def workflow_of(folder):
    return yaml.safe_load((folder / WORKFLOW).read_text())


def gate_command(folder):
    """The arguments that the workflow gives pytest, once a shell has read them."""
    job = workflow_of(folder)["jobs"]["gate"]
    [script] = [step["run"] for step in job["steps"] if step.get("id") == "gate"]
    variables = {"MODEL": "my model; true", "JUDGE": "judge", "DATA": "data"}
    variables["SUITE"] = job["env"]["SUITE"].split("'")[1]
    shell = ["sh", "-c", script.replace("pytest", r"printf '%s\n'", 1)]
    done = subprocess.run(shell, env=os.environ | variables, capture_output=True, text=True)
    return done.stdout.splitlines()


def cells_of(folder, suite="release"):
    return {cell.id for cell in load_project(folder / "glotgate.toml").suite(suite).cells}


@pytest.mark.parametrize("options", [[], ["--lang", "fr,sw"], ["--lang", "yo,Khmer"]])
def test_a_new_project_needs_no_account_and_has_only_what_its_suites_use(tmp_path, options):
    text = glotgate("init", tmp_path, *options)

    project = load_project(tmp_path / "glotgate.toml")
    used = {cell.benchmark for cell in project.suite("release").cells}
    assert not {each.dataset.folder for each in used} & {"flores200", "flores_plus"}
    assert "FLORES-200 adds translation" in text
    modules = {path.stem.removeprefix("test_") for path in (tmp_path / "evals").iterdir()}
    assert modules == {"own_benchmarks", *(each.id for each in used)}
    assert (project.default_suite, (tmp_path / "golden").exists()) == ("sample", False)
    assert tomllib.loads((tmp_path / "glotgate.toml").read_text())["policy"] == {}
    command = shlex.join(gate_command(tmp_path))
    assert "--suite release --release --model 'my model; true'" in command


def add_flores(folder):
    settings = folder / "glotgate.toml"
    settings.write_text(settings.read_text().replace("# { benchmark", "{ benchmark"))


def test_pytest_takes_the_workflows_command_and_finds_the_users_cells(tmp_path):
    glotgate("init", tmp_path, "--lang", "Yoruba,HAU")
    # These have no test module of their own.
    add_flores(tmp_path)
    command = [sys.executable, "-m", "pytest", *gate_command(tmp_path), "--collect-only", "-q"]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("::test_") == len(cells_of(tmp_path))
    assert {"belebele/yor_Latn", "flores200/eng_Latn-hau_Latn", "sib200/eng_Latn"} < cells_of(
        tmp_path
    )
    assert "pytest evals --suite release {posargs}" in (tmp_path / "tox.ini").read_text()


@pytest.mark.parametrize(
    ("options", "cell"),
    [
        (["--suite", "indic", "--lang", "ta"], "xquad_in/tam_Taml"),
        (["--suite", "archives", "--lang", "Dutch"], "amble_ocr/nld_Latn"),
        (["--suite", "indic", "--lang", "ta"], "text/tam_Taml"),
        (["--suite", "text", "--lang", "ta"], "text/tam_Taml"),
        (["--lang", "pt-BR"], "wmt24pp/eng_Latn-por_Latn_BR"),
        (["--lang", "en"], "belebele/eng_Latn"),
        (["--lang", "efi"], "smolsent/eng_Latn-efi_Latn"),
        (["--lang", "pcm"], "smolsent/eng_Latn-pcm_Latn"),
        (["--lang", "Erzya,efi,haw,hi"], "smolsent/efi_Latn-eng_Latn"),
        (["--lang", "Hawaiian"], "global_piqa/haw_Latn"),
        (["--lang", "Erzya"], "flores_plus/myv_Cyrl-eng_Latn"),
        (["--suite", "irokobench", "--lang", "yo"], "afrixnli/yor_Latn"),
    ],
)
def test_languages_make_a_suite(tmp_path, options, cell):
    glotgate("init", tmp_path, *options)
    assert cell in cells_of(tmp_path)


@pytest.mark.parametrize(
    ("options", "name", "code"),
    [
        (["--lang", "Khmer"], "release", "khm_Khmr"),
        (["--lang", "Khmer,Hawaiian"], "release", "khm_Khmr"),
        (["--suite", "darija"], "darija", "ary_Arab"),
        (["--suite", "archives"], "archives", "zho_Hans"),
        (["--suite", "preflight", "--lang", "yo"], "release", "yor_Latn"),
    ],
)
def test_every_suite_has_preflight_and_a_release_has_a_longer_text(tmp_path, options, name, code):
    glotgate("init", tmp_path, *options)
    release, quick = cells_of(tmp_path, name), cells_of(tmp_path, "quick")
    assert {f"{each}/{code}" for each in PREFLIGHT} <= quick < release
    assert f"long_recall/{code}@16k" in release - quick
    assert "preflight_text/haw_Latn" not in release


@pytest.mark.parametrize("languages", ["Hawaiian", "Khmer,Hawaiian"])
def test_a_language_with_no_text_is_named_and_the_advice_gives_it_preflight(tmp_path, languages):
    text = glotgate("init", tmp_path, "--lang", languages)
    assert "Preflight is left out in Hawaiian, where" in text
    assert ("FLORES-200 adds" in text) == ("Khmer" in languages)

    [file] = re.findall(r"such as (\S+\.txt)", text)
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("".join(f"Aloha kākou {at}.\n" for at in range(24)))
    keys = "\n".join(re.findall(r'\w+ = (?:"data"|true)', text))
    rows = "\n".join(re.findall(r"\{ benchmark.*", text))
    settings = tmp_path / "glotgate.toml"
    settings.write_text(settings.read_text().replace("run = [", f"{keys}\nrun = [\n{rows}"))

    assert {f"{each}/haw_Latn" for each in PREFLIGHT} < cells_of(tmp_path)
    suite = load_project(settings).suite("release")
    [cell] = [cell for cell in suite.cells if cell.id == "preflight_text/haw_Latn"]
    assert len(questions_of(cell, files_for(suite, RecordSet()))) == 24
    assert "left out" not in glotgate("init", tmp_path)


def test_a_suite_that_downloads_nothing_needs_text_even_where_the_hub_has_some(tmp_path):
    text = glotgate("init", tmp_path, "--suite", "archives", "--lang", "Dutch")
    assert "Preflight is left out in Dutch, where" in text
    assert "FLORES" not in text
    assert "text/nld_Latn.txt in the data folder" in text
    assert "download_rest" not in text


def test_of_two_benchmarks_with_the_same_items_a_language_gets_one(tmp_path):
    glotgate("init", tmp_path, "--lang", "Swahili,Amharic,Erzya")
    add_flores(tmp_path)
    cells = cells_of(tmp_path)
    assert {cell for cell in cells if cell.startswith(("global_mmlu", "flores_plus"))} == {
        "global_mmlu_lite/swh_Latn",
        "global_mmlu_lite/eng_Latn",
        "global_mmlu/amh_Ethi",
        "flores_plus/eng_Latn-myv_Cyrl",
        "flores_plus/myv_Cyrl-eng_Latn",
    }
    assert {"afrimmlu/amh_Ethi", "wmt24pp/eng_Latn-swh_Latn_TZ"} < cells


def test_quick_is_a_small_part_of_release_and_init_says_how_small(tmp_path):
    text = glotgate("init", tmp_path, "--lang", "Swahili,Amharic")
    project = load_project(tmp_path / "glotgate.toml")
    quick = project.suite("quick").cells
    assert {cell.benchmark.id for cell in quick} == {"sib200", "wmt24pp", "smolsent", *PREFLIGHT}
    release = {cell.id: cell.settings for cell in project.suite("release").cells}
    assert all(cell.settings == replace(release[cell.id], limit=100) for cell in quick)
    assert "quick (19 cells, about 1,400 items, of which 448 need generated text)" in text


def test_quick_fails_a_model_that_loses_the_little_that_guessing_had_got(tmp_path):
    cells = [cell_of("sib200", f"l{letter}x_Latn") for letter in "abcdefghij"]
    approved = [quiz(LIMIT, LIMIT // 7, cell=cell) for cell in cells]
    broken = [quiz(LIMIT, 0, cell=cells[0], model="new")]
    broken += [quiz(LIMIT, LIMIT // 7, cell=cell, model="new") for cell in cells[1:]]
    outcome = decided(tmp_path, approved, broken, release=True)
    assert [cell.verdict for cell in outcome.cells] == ["fail", *["pass"] * 9]


def test_a_users_own_quick_suite_and_benchmark_names_are_left_alone(tmp_path):
    own = '[benchmarks.afrixnli]\nkind = "qa"\nlanguage = "yo"\nfile = "a.csv"\n'
    (tmp_path / "glotgate.toml").write_text(f'[suites.quick]\nextends = "sea"\n{own}')
    text = glotgate("init", tmp_path, "--lang", "yo")
    assert ("afrimmlu" in text, "afrixnli" in text, "[suites.quick]" in text) == (
        True,
        False,
        False,
    )


def test_the_workflow_runs_once_ends_in_time_and_uploads_no_weights(tmp_path):
    glotgate("init", tmp_path)
    workflow = workflow_of(tmp_path)
    # YAML reads the key `on` as true.
    assert set(workflow[True]) == {"workflow_call", "workflow_dispatch"}
    job = workflow["jobs"]["gate"]
    [gate] = [step for step in job["steps"] if step.get("id") == "gate"]
    assert gate["timeout-minutes"] < job["timeout-minutes"] <= 360
    restore, save = (step["with"] for step in job["steps"] if "/cache/" in step.get("uses", ""))
    assert restore["path"] == save["path"] == gate["env"]["GLOTGATE_CACHE"]
    assert "github.run_id" in restore["restore-keys"]


def run_step(folder, name, **variables):
    """What the step hands on to later ones."""
    steps = workflow_of(folder)["jobs"]["gate"]["steps"]
    [script] = [step["run"] for step in steps if step.get("id") == name]
    handed = folder / "handed"
    handed.write_text("")
    variables |= dict.fromkeys(("GITHUB_OUTPUT", "GITHUB_PATH"), str(handed))
    subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | variables, check=True)
    return handed.read_text().strip()


def test_each_model_of_a_matrix_has_its_own_artifact_and_cache(tmp_path):
    glotgate("init", tmp_path)
    models = ["org/model", "org-model", 'a,b:"c"\nẹ', "x" + "/long" * 200, "y" + "/long" * 200]
    jobs = [("quick", models[0]), *(("release", model) for model in models)]
    names = {run_step(tmp_path, "name", SUITE=suite, MODEL=model) for suite, model in jobs}
    assert len(names) == len(jobs)
    assert all(re.fullmatch(r"gate=[\w.-]{1,100}", name, re.ASCII) for name in names)
    given = [step.get("with", {}) for step in workflow_of(tmp_path)["jobs"]["gate"]["steps"]]
    [restore], [upload] = (
        [each for each in given if key in each] for key in ("restore-keys", "name")
    )
    for name in (restore["key"], restore["restore-keys"], upload["name"]):
        assert "steps.name.outputs.gate" in name


def test_the_workflow_installs_into_an_empty_environment(tmp_path):
    glotgate("init", tmp_path)
    (tmp_path / "requirements-evals.txt").write_text("")
    stale = tmp_path / "temp/glotgate-env/bin/glotgate"
    stale.parent.mkdir(parents=True)
    stale.touch()
    variables = {"RUNNER_TEMP": str(tmp_path / "temp"), "PIP_NO_INDEX": "1"}
    assert run_step(tmp_path, "install", **variables) == str(stale.parent)
    assert (stale.exists(), stale.with_name("pip").exists()) == (False, True)


def test_the_workflow_of_a_confidential_suite_caches_nothing(tmp_path):
    glotgate("init", tmp_path, "--suite", "archives")
    assert "actions/cache" not in (tmp_path / WORKFLOW).read_text()


@pytest.mark.parametrize(("language", "code"), [("sw", "swh_Latn"), ("br-FR", "bre_Latn")])
@pytest.mark.parametrize("name", ["mine.txt", "mine.csv"])
def test_a_users_sentences_join_the_suite(tmp_path, language, code, name):
    (tmp_path / name).write_text("sentence\nHabari.\n")
    glotgate("init", tmp_path / "gate", "--lang", language, "--text", tmp_path / name)
    suite = load_project(tmp_path / "gate/glotgate.toml").suite("release")
    [cell] = [cell for cell in suite.cells if cell.id == f"own_text/{code}"]
    assert questions_of(cell, DataFiles())[-1].item.source == "Habari."


@pytest.mark.parametrize(("suite", "option"), [("darija", "--judge"), ("archives", "--data")])
def test_the_workflow_passes_what_a_suite_cannot_run_without(tmp_path, suite, option):
    glotgate("init", tmp_path, "--suite", suite)
    assert {suite, option} <= set(gate_command(tmp_path))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
@pytest.mark.parametrize("suite", ["african", "darija", "archives"])
def test_actionlint_accepts_the_workflow(tmp_path, suite):
    glotgate("init", tmp_path, "--suite", suite)
    done = subprocess.run(["actionlint", tmp_path / WORKFLOW], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    "options",
    [
        ["--suite", "sample"],
        ["--suite", "afrcan"],
        ["--lang", "xx"],
        ["--text", "a.txt"],
        ["--lang", "sw", "--text", "absent.txt"],
        ["--lang", "sw,yo", "--text", __file__],
    ],
)
def test_a_wrong_choice_writes_nothing(tmp_path, options):
    glotgate("init", tmp_path, *options, status=2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("rows", "said"), [("line\nHabari", "one of: text, sentence"), ("id,sentence\n1,", "is empty")]
)
def test_a_table_of_sentences_is_refused_for_its_own_fault(tmp_path, rows, said):
    (file := tmp_path / "news.csv").write_text(rows)
    with pytest.raises(GlotgateError, match=said):
        own_text_table(file, ["sw"], tmp_path)


def test_a_checkout_that_was_never_installed_is_its_own_origin(monkeypatch):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "distribution", absent)
    assert installed_from() == bundled("evals").parent.resolve().as_uri()


def test_a_second_init_changes_nothing_and_asks_for_nothing(tmp_path):
    glotgate("init", tmp_path, "--lang", "yo")
    before = contents(tmp_path)

    for options in ([], ["--lang", "yo"]):
        text = glotgate("init", tmp_path, *options)
        assert ("wrote" in text, "Add to it" in text) == (False, False)
    other = ("--suite", "release", "--lang", "sw")
    assert "Set the languages of [suites.release]" in glotgate("init", tmp_path, *other, status=2)
    assert "is a file" in glotgate("init", tmp_path / "glotgate.toml", status=2)
    assert contents(tmp_path) == before


def test_existing_files_are_kept_and_the_user_is_told_what_to_add(tmp_path):
    names = [
        "conftest.py",
        "glotgate.toml",
        "tox.ini",
        ".gitignore",
        "evals/test_sib200.py",
        WORKFLOW,
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("# mine\n")
    (tmp_path / "pyproject.toml").write_text('[tool.pytest.ini_options]\naddopts = "-q"\n')
    (tmp_path / "requirements-evals.txt").symlink_to(tmp_path / "elsewhere")
    before = contents(tmp_path)

    text = glotgate("init", tmp_path, "--lang", "yo")

    after = contents(tmp_path)
    assert before.items() <= after.items()
    assert {path.parent.name for path in after.keys() - before.keys()} == {"evals"}
    for addition in ("pytest_plugins", "-p glotgate.plugin", "[suites.release]", "[testenv:evals]"):
        assert addition in text
    assert "kept   pyproject.toml. Add to it" in text


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("https://me:token@example.com/g.git?key=token", "git+https://example.com/g.git@abc"),
        ("https://token@example.com:8443/g.git", "git+https://example.com:8443/g.git@abc"),
        ("ssh://git@example.com/g.git", "git+ssh://git@example.com/g.git@abc"),
        ("file:///src/glotgate", "git+file:///src/glotgate@abc"),
    ],
)
def test_the_install_address_is_pinned_and_holds_no_credential(url, address):
    assert address_of({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}) == address
