"""The loaders of WMT24++, Global-MMLU-Lite and DarijaBench, on real rows."""

import shutil
from collections import Counter

import pytest

from glotgate.data.scripts import in_another_script
from glotgate.suites.catalog import BENCHMARKS
from tests.benchmarks.cells import scores
from tests.benchmarks.running import FIXTURES, cell_of, items, oracle, questions, run
from tests.support.scripted import ScriptedModel


@pytest.mark.parametrize("target", ["hin_Deva", "swh_Latn_KE"])
def test_a_limit_on_wmt_spreads_over_its_domains_and_documents(shared_data, target):
    result = run(cell_of(f"wmt24pp/eng_Latn-{target}"), ScriptedModel(), shared_data, limit=100)
    taken = [question.item for question in result.questions]
    assert (result.total_items, result.warnings) == (960, ())
    groups = Counter(item.group for item in taken)
    assert groups == {"social": 51, "literary": 21, "news": 16, "speech": 12}
    assert max(Counter(item.cluster for item in taken).values()) <= 3


@pytest.mark.parametrize(
    ("target", "warns"),
    [("#rain #Nairobi", False), ("@user7 https://example.com", False), ("#rain barish", True)],
)
def test_hashtags_and_handles_are_in_no_script(tmp_path, target, warns):
    (tmp_path / "wmt24pp").mkdir()
    (tmp_path / "wmt24pp/en-hi_IN.jsonl").write_text(
        '{"segment_id": 1, "document_id": "a", "domain": "social", "is_bad_source": false, '
        f'"source": "#rain", "target": "{target}"}}'
    )
    assert (
        bool(run(cell_of("wmt24pp/eng_Latn-hin_Deva"), ScriptedModel(), tmp_path).warnings) == warns
    )


@pytest.mark.parametrize(("language", "count"), [("eng_Latn", 400), ("mya_Mymr", 399)])
def test_global_mmlu_lite_is_read_but_for_an_empty_question(shared_data, language, count):
    cell = cell_of(f"global_mmlu_lite/{language}", shots=5)
    result = run(cell, oracle(cell, shared_data), shared_data)
    assert (result.total_items, len(result.left_out)) == (count, 400 - count)
    assert scores(result) == {"accuracy": 100}


def test_welsh_has_no_dev_and_takes_other_test_rows_as_shots(tmp_path):
    (folder := tmp_path / "global_mmlu_lite/cy").mkdir(parents=True)
    shutil.copy(FIXTURES / "global_mmlu_lite/sw/test-00000-of-00001.parquet", folder)
    for question in questions(cell_of("global_mmlu_lite/cym_Latn", shots=2), tmp_path):
        assert len({shot.question for shot in question.prompt.shots} - {question.item.prompt}) == 2


def test_darija_bench_has_rows_in_each_direction_without_their_instruction(shared_data):
    directions = BENCHMARKS["darija_translation"].variants()[:6]
    found = [items(cell_of(f"darija_translation/{each.name}"), shared_data) for each in directions]
    assert list(map(len, found)) == [2, 1, 1, 1, 1, 1]
    for variant, (item, *_) in zip(directions, found, strict=True):
        assert item.prompt.endswith(f":\n{item.source}")
        assert not in_another_script(item.references, variant.output_language)
