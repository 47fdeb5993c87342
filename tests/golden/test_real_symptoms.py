"""Symptoms on published text, and on what real systems wrote."""

from dataclasses import replace

import pytest

from bench import symptoms as trial
from bench.build_profiles import flores
from glotgate.metrics.symptom_names import DEFECTS
from tests.golden.test_defects import chat, finder_of


@pytest.mark.parametrize("language", ["fra_Latn", "yor_Latn", "qaa_Latn"])
def test_eight_of_fifteen_prompts_answered_in_swahili(shared_data, language):
    """The last stands for a language with no profile."""
    own = flores(shared_data, language.replace("qaa", "vie"), "devtest")
    items = tuple(map(chat, own[:15]))
    outputs = flores(shared_data, "swh_Latn", "devtest")[100:108] + own[108:115]
    records = [{} for _ in items]
    for record, item, output in zip(records, items, outputs, strict=True):
        finder_of(language, items).note(record, item, output, cut_off=False)
    drifted = {"symptoms": ["wrong_language"], "drifted_to": "swh_Latn"}
    assert records[:8] == [drifted] * 8
    assert drifted not in records[8:]


def test_a_strong_models_real_replies_have_no_defect(shared_data):
    for sample in trial.chat_replies(shared_data):
        if sample.system == "gpt-4-turbo":
            found = {name for output in sample.outputs[:12] for name in sample.symptoms(0, output)}
            assert found.isdisjoint(DEFECTS), sample.variant.name


def test_faults_planted_in_real_translations_are_named(shared_data):
    for whole in trial.translations(shared_data):
        if whole.system == "TRANSSION":
            sample = replace(whole, items=whole.items[:30], outputs=whole.outputs[:30])
            assert trial.counts_row(sample, show=False)[-len(DEFECTS) :] == [0] * len(DEFECTS)
            for _, fault, _, planted, named, others in trial.planted_rows(sample):
                assert (named, others) == (planted, 0), fault
