"""lm-evaluation-harness builds its requests from our sample files, and ours must be the same."""

import csv
import sys
from pathlib import Path
from types import ModuleType

import datasets
import lm_eval.tasks
import pytest
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._yaml_loader import load_yaml
from pyarrow import parquet

from glotgate.benchmarks import afrimgsm, global_mmlu, global_piqa, include
from glotgate.benchmarks.darija_mmlu import SUBJECTS
from tests.benchmarks.running import FIXTURES, cell_of, items, run
from tests.support.scripted import ScriptedModel

TASKS = Path(lm_eval.tasks.__file__).parent


def their_task(config_name, folder, *splits, shots=0):
    def local_splits(**_):
        paths = {split: FIXTURES / folder / f"{split}-00000-of-00001.parquet" for split in splits}
        return {split: datasets.Dataset(parquet.read_table(path)) for split, path in paths.items()}

    return task_on(config_name, local_splits, shots)


def their_task_on_tsv(config_name, path):
    """Labels are numbers, as the Hub's loader makes them."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows = [row | {"label": int(row["label"])} if "label" in row else row for row in rows]
    split = datasets.Dataset.from_list(rows)
    return task_on(config_name, lambda **_: {"test": split, "validation": split})


def task_on(config_name, local_splits, shots=0):
    config = load_yaml(TASKS / f"{config_name}.yaml")
    # Some tasks name metrics that work only within their group. Requests do not depend on them.
    del config["metric_list"]
    task = ConfigurableTask(config=config | {"custom_dataset": local_splits, "num_fewshot": shots})
    task.set_fewshot_seed(0)
    task.build_all_requests()
    return task


def assert_same_choices(task, cell, data=FIXTURES):
    ours = run(cell, ScriptedModel(), data)
    asked = [(each.prompt, choice) for each in ours.responses.each for choice in each.choices]
    assert asked == [instance.args for instance in task.instances]
    for question, document in zip(ours.questions, task.eval_docs, strict=True):
        target = task.doc_to_target(document)
        gold = task.doc_to_choice(document)[target] if isinstance(target, int) else target
        assert question.item.references == (gold,)


@pytest.mark.parametrize("shots", [0, 3])
@pytest.mark.parametrize("subject", ["biology", "geography"])
def test_mmlu(subject, shots):
    folder = f"darija_mmlu/{subject}"
    task = their_task(f"darijammlu/darijammlu_{subject}", folder, "test", "dev", shots=shots)
    assert_same_choices(task, cell_of("darija_mmlu/ary_Arab", {"subjects": subject}, shots=shots))


def test_mmlu_subjects():
    configs = (TASKS / "darijammlu").glob("darijammlu_*.yaml")
    assert {load_yaml(path)["dataset_name"] for path in configs} == set(SUBJECTS)


def test_hellaswag():
    folder = "darija_hellaswag/data"
    task = their_task("darijahellaswag/darijahellaswag", folder, "validation", "train")
    assert_same_choices(task, cell_of("darija_hellaswag/ary_Arab"))


@pytest.mark.parametrize("corpus", ["mac", "myc"])
def test_sentiment(corpus):
    config = f"darija_bench/darija_sentiment/darija_sentiment_{corpus}"
    task = their_task(config, "darija_bench/data", corpus)
    assert_same_choices(task, cell_of(f"darija_sentiment/{corpus}-ary_Arab"))


@pytest.mark.parametrize(
    ("cell_id", "config", "split"),
    [
        ("darija_translation/doda-eng_Latn-ary_Arab", "doda_translation_en_dr", "doda"),
        ("darija_translation/doda-ary_Arab-fra_Latn", "doda_translation_dr_fr", "doda"),
        ("darija_translation/doda-arb_Arab-ary_Arab", "doda_translation_msa_dr", "doda"),
        ("darija_transliteration/ary_Arab-ary_Latn", "translation_dr_ar", "transliteration"),
        ("darija_transliteration/ary_Latn-ary_Arab", "translation_ar_dr", "transliteration"),
        ("darija_summarization/ary_Arab", "summarization", "marsum"),
    ],
)
def test_generation(cell_id, config, split, monkeypatch):
    # These tasks import it for BERTScore, which no request needs, and that takes seconds.
    monkeypatch.setitem(sys.modules, "evaluate", ModuleType("evaluate"))
    cell = cell_of(cell_id)
    task = their_task(f"darija_bench/{cell.benchmark.id}/{config}", "darija_bench/data", split)
    ours = run(cell, ScriptedModel())
    assert [each.prompt for each in ours.responses.each] == [one.args[0] for one in task.instances]
    references = [question.item.references[0] for question in ours.questions]
    assert references == [task.doc_to_target(document) for document in task.eval_docs]
    decoding = task.instances[0].args[1]
    assert list(cell.settings.stop) == decoding["until"]
    assert cell.settings.max_new_tokens == decoding.get("max_new_tokens", 256)


@pytest.mark.parametrize(
    ("language", "short"), [("eng_Latn", "en"), ("swh_Latn", "sw"), ("tha_Thai", "th")]
)
def test_mgsm(language, short):
    task = their_task(f"mgsm/native_cot/mgsm_native_cot_{short}", f"mgsm/{short}", "test", "train")
    ours = run(cell_of(f"mgsm/{language}"), ScriptedModel())
    assert [each.prompt for each in ours.responses.each] == [one.args[0] for one in task.instances]


@pytest.mark.parametrize(
    ("benchmark_id", "config", "path"),
    [
        ("afrimmlu", "direct/prompt_1/afrimmlu_direct_swa", "swa/test.tsv"),
        ("afrixnli", "direct/prompt_1/afrixnli_swa", "swa/test.tsv"),
        ("global_piqa", "nonparallel_cloze/swh_latn", "nonparallel_swh_latn.tsv"),
    ],
)
def test_choices_from_tables(benchmark_id, config, path):
    task = their_task_on_tsv(f"{benchmark_id}/{config}", FIXTURES / benchmark_id / "data" / path)
    assert_same_choices(task, cell_of(f"{benchmark_id}/swh_Latn"))


def test_afrimmlu_on_the_makers_file(shared_data):
    config = "afrimmlu/direct/prompt_1/afrimmlu_direct_amh"
    task = their_task_on_tsv(config, shared_data / "afrimmlu/amh/test.tsv")
    assert_same_choices(task, cell_of("afrimmlu/amh_Ethi"), shared_data)


def test_global_piqa_with_generated_answers():
    path = FIXTURES / "global_piqa/data/nonparallel_swh_latn.tsv"
    task = their_task_on_tsv("global_piqa/nonparallel_generation/swh_latn", path)
    cell = cell_of("global_piqa/swh_Latn", answers="generated")
    theirs = [(one.args[0], (task.doc_to_target(one.doc),)) for one in task.instances]
    assert [(item.prompt, item.references) for item in items(cell)] == theirs
    assert cell.settings.max_new_tokens == task.instances[0].args[1]["max_gen_toks"]


@pytest.mark.parametrize(
    ("cell_id", "folder", "configs"),
    [
        (
            "global_mmlu/swh_Latn",
            "global_mmlu/sw",
            "global_mmlu/full/sw/global_mmlu_full_sw_:elementary_mathematics high_school_geography",
        ),
        (
            "global_mmlu_lite/swh_Latn",
            "global_mmlu_lite/sw",
            "global_mmlu/default/sw/global_mmlu_sw_:stem social_sciences",
        ),
        (
            "include/ind_Latn",
            "include/Indonesian",
            "include/default/Indonesian/include_base_44_indonesian_:stem social_science",
        ),
    ],
)
def test_exams_that_lm_eval_splits_by_subject(cell_id, folder, configs):
    stem, subjects = configs.split(":")
    splits = ["test", "dev"] if "mmlu" in folder else ["test"]
    tasks = [their_task(stem + subject, folder, *splits) for subject in subjects.split()]
    ours = run(cell_of(cell_id), ScriptedModel())
    asked = [(each.prompt, choice) for each in ours.responses.each for choice in each.choices]
    assert asked == [instance.args for task in tasks for instance in task.instances]
    targets = [task.doc_to_target(document) for task in tasks for document in task.eval_docs]
    letters = ["ABCD"[target] if isinstance(target, int) else target for target in targets]
    assert [question.item.references[0] for question in ours.questions] == letters


def test_the_languages_are_those_of_lm_eval():
    def named(pattern):
        return {path.stem for path in TASKS.glob(pattern) if not path.name.startswith("_")}

    irokobench = {afrimgsm.FOLDERS.get(code, code[:3]) for code in afrimgsm.LANGUAGES}
    for benchmark in ("afrimmlu", "afrixnli"):
        assert {name[-3:] for name in named(f"{benchmark}/direct/prompt_1/*.yaml")} == irokobench
    assert named("global_piqa/nonparallel_cloze/*.yaml") == set(global_piqa.VARIETY_OF.values())
    assert named("global_mmlu/full/*") == set(global_mmlu.FOLDERS.values())
    assert named("global_mmlu/default/*") < set(global_mmlu.LITE_FOLDERS.values())
    assert named("include/default/*") == set(include.FOLDERS.values())
