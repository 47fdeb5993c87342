"""Belebele, SIB-200, FLORES-200 and fertility, on real data."""

import json
import shutil
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import jinja2
import pytest
import sacrebleu
import yaml

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.files import bundled
from glotgate.suites.catalog import BENCHMARKS
from glotgate.tasks.running import evaluate, questions_of
from tests.benchmarks.cells import cell_of, run_perfectly, scores
from tests.support.scripted import ScriptedModel, models_of


@pytest.fixture
def files(shared_data):
    return DataFiles(shared_data)


def lm_eval_task(name):
    """A task's configuration, and its templates rendered as lm-eval renders them."""
    path = Path(find_spec("lm_eval").origin).parent / "tasks" / name
    config = yaml.load(path.read_bytes(), yaml.BaseLoader)
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, keep_trailing_newline=True)
    templates = [key for key in ("doc_to_text", "doc_to_target") if key in config]
    return config | {key: environment.from_string(config[key]).render for key in templates}


@pytest.mark.parametrize("name", ["rebuilt/eng_Latn", "rebuilt/deu_Latn", "data/npi_Deva"])
def test_belebele_asks_what_lm_eval_asks(files, shared_data, name):
    task = lm_eval_task("belebele/_default_template_yaml")
    with (shared_data / "belebele" / f"{name}.jsonl").open(encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    run = run_perfectly(cell_of("belebele", name[-8:]), files)
    assert scores(run) == {"accuracy": 100}
    for row, response in zip(rows, run.responses.each, strict=True):
        assert response.prompt == task["doc_to_text"](row)
        assert response.choices == tuple(f" {letter}" for letter in task["doc_to_choice"])
        assert response.choice == int(task["doc_to_target"](row))


def test_belebele_has_the_same_items_in_every_language(files):
    def ids(code, limit):
        return {each.item.id for each in questions_of(cell_of("belebele", code), files, limit)}

    assert ids("eng_Latn", 50) == ids("deu_Latn", 50)
    assert len({name.partition("-")[0] for name in ids("eng_Latn", None)}) == 488


@pytest.mark.parametrize(("option", "code"), [("same", "deu_Latn"), ("English", "eng_Latn")])
def test_belebele_shots_never_show_the_items_passage_in_any_language(files, option, code):
    passages = {
        each.item.prompt: each.item.cluster
        for each in questions_of(cell_of("belebele", code), files)
    }
    questions = questions_of(
        cell_of("belebele", "deu_Latn", {"shots_language": option}, shots=5), files
    )
    for question in questions:
        shown = [passages[shot.question] for shot in question.prompt.shots]
        assert len(shown) == 5
        assert question.item.cluster not in shown
    assert Counter(question.prompt.shots for question in questions).most_common(1)[0][1] >= 894


def test_sib200_asks_what_lm_eval_asks(files):
    task = lm_eval_task("afrobench/sib/prompt_1/sib_yor.yaml")
    labels = lm_eval_task("afrobench/sib/prompt_1/sib")["doc_to_choice"]
    for question in questions_of(cell_of("sib200", "yor_Latn"), files):
        assert question.prompt.text == task["doc_to_text"](text=question.item.source)
        assert list(question.item.choices) == labels


def test_sib200_reads_every_language_and_the_largest_class_scores_a_quarter(files, shared_data):
    folders = [path for path in (shared_data / "sib200/data/annotated").iterdir() if path.is_dir()]
    assert len(folders) == 19
    for folder in folders:
        run = evaluate(cell_of("sib200", folder.name, shots=5), files, models_of(ScriptedModel()))
        assert (run.total_items, scores(run)["accuracy"]) == (204, 25)
        assert run.responses.chance == 25


def test_a_file_sorted_by_label_still_gives_a_limit_and_shots_every_label(files):
    questions = questions_of(cell_of("sib200", "ary_Arab", shots=7), files, limit=40)
    assert len({question.item.references for question in questions}) == 7
    assert len({shot.answer for shot in questions[0].prompt.shots}) == 7


def test_flores_asks_what_lm_eval_asks_but_for_the_closing_space(files):
    task = lm_eval_task("afrobench/flores/prompt_1/english-african/flores_eng_Latn-yor_Latn.yaml")
    run = run_perfectly(cell_of("flores200", "eng_Latn-yor_Latn"), files, limit=20)
    assert run.total_items == 1012
    assert scores(run) == pytest.approx({"chrf++": 100, "chrf": 100, "bleu": 100})
    for question, response in zip(run.questions, run.responses.each, strict=True):
        assert response.prompt + " " == task["doc_to_text"](sentence_eng_Latn=question.item.source)


def test_flores_scores_any_pair_as_sacrebleu_does(files):
    cell = cell_of("flores200", "Arabic-Darija", shots=5, normalize="none")
    copier = ScriptedModel(lambda request: f" {request.translation.text}\nmore")
    run = evaluate(cell, files, models_of(copier), limit=50)
    items = [question.item for question in run.questions]
    expected = sacrebleu.corpus_chrf(
        [item.source for item in items], [[item.references[0] for item in items]], word_order=2
    )
    assert cell.id == "flores200/arb_Arab-ary_Arab"
    assert next(iter(scores(run).items())) == ("chrf++", pytest.approx(expected.score))


def test_flores_tests_the_language_that_is_not_english():
    variants = BENCHMARKS["flores200"].variants()
    assert set(Counter(variant.language for variant in variants).values()) == {2}
    assert len(variants) == 2 * 203


@pytest.mark.parametrize(("text", "said"), [("one\n", "do not line up"), ("a\n\nb\n", "line 2")])
def test_flores_files_that_slip_out_of_line_are_refused(tmp_path, text, said):
    shutil.copytree(bundled("fixtures") / "flores200", tmp_path / "flores200")
    (tmp_path / "flores200/devtest/yor_Latn.devtest").write_text(text)
    with pytest.raises(GlotgateError, match=said):
        questions_of(cell_of("flores200", "en-yo"), DataFiles(tmp_path))


def test_blank_lines_at_the_end_of_a_flores_file_are_no_sentences(tmp_path):
    shutil.copytree(bundled("fixtures") / "flores200", tmp_path / "flores200")
    cell, path = cell_of("flores200", "en-yo"), tmp_path / "flores200/devtest/yor_Latn.devtest"
    clean = questions_of(cell, DataFiles(tmp_path))
    path.write_bytes(path.read_bytes() + b"\n \n")
    assert questions_of(cell, DataFiles(tmp_path)) == clean


def test_fertility_of_a_byte_tokenizer(files, shared_data):
    def size(code):
        path = shared_data / f"flores200/flores200_dataset/devtest/{code}.devtest"
        return sum(len(line.strip().encode()) for line in path.read_text("utf-8").split("\n"))

    thai, english = (
        scores(evaluate(cell_of("fertility", code), files, models_of(ScriptedModel())))
        for code in ("tha_Thai", "eng_Latn")
    )
    assert thai["tokens_vs_english"] == pytest.approx(size("tha_Thai") / size("eng_Latn"))
    assert english["tokens_vs_english"] == 1
    assert 5 < english["fertility"] < 7
