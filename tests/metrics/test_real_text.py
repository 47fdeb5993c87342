"""The metrics on published text."""

import csv
import json
import unicodedata

import pytest
from sacrebleu import TER

from glotgate.data.tables import read_lines
from glotgate.metrics.final_number import final_number
from tests.metrics.support import DISTANCES, SIMILARITIES, corpus_score


def test_ter_of_a_real_system_is_sacrebleus(shared_data):
    folder = shared_data / "wmt21" / "txt"
    outputs = read_lines(folder / "system-outputs" / "florestest2021.bn-hi.hyp.UEdin.hi")[:30]
    references = read_lines(folder / "references" / "florestest2021.bn-hi.ref.A.hi")[:30]
    rows = [(output, [text]) for output, text in zip(outputs, references, strict=True)]
    expected = TER().corpus_score(outputs, [references]).score
    assert corpus_score("ter", "hin_Deva", rows, "none") == pytest.approx(expected)


def test_flores_scores_itself_perfectly_and_half_of_itself_between(shared_data):
    paths = sorted((shared_data / "flores200").rglob("*.devtest"))
    assert paths
    for path in paths:
        lines = read_lines(path)[:2]
        same = [(unicodedata.normalize("NFD", line), [line]) for line in lines]
        half = [(line[: len(line) // 2], [line]) for line in lines]
        for name in [*SIMILARITIES, *DISTANCES]:
            perfect = 0 if name in DISTANCES else 100
            assert corpus_score(name, path.stem, same) == pytest.approx(perfect), (name, path.stem)
            if name not in ("exact_match", "levenshtein"):
                assert 20 < corpus_score(name, path.stem, half) < 80, (name, path.stem)


def test_mgsm_answers_and_worked_solutions_are_read(shared_data):
    with (shared_data / "mgsm" / "mgsm_en.tsv").open(encoding="utf-8") as file:
        answers = [row[1] for row in csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)]
    assert [final_number(text) for text in answers] == [
        int(text.replace(",", "")) for text in answers
    ]

    exemplars = json.loads((shared_data / "mgsm" / "exemplars.json").read_text(encoding="utf-8"))
    for language, solutions in exemplars["MGSM_EXEMPLARS"].items():
        found = [final_number(solution["a"]) for solution in solutions.values()]
        assert found == exemplars["EXEMPLAR_NUMBER_ANSWERS"], language
