"""Settings and goldens of own benchmarks, as earlier releases wrote them."""

from pathlib import Path

import pytest

from glotgate.data.sources import DataFiles
from glotgate.golden.pairing import pair_up
from glotgate.golden.record_file import loads
from glotgate.golden.recorder import record_of
from glotgate.models.interface import Likelihood, LikelihoodRequest
from glotgate.settings import load_project
from glotgate.tasks.running import evaluate
from tests.support.scripted import ScriptedModel, models_of

# Each golden is named RELEASE.SUITE.BENCHMARK.
STORED = Path(__file__).with_name("stored_own")
DELETED_FORM = STORED / "golden/193d727.plain-prompts-in-a-chat.ask.jsonl"


class Reader(ScriptedModel):
    def _answer(self, request):
        if isinstance(request, LikelihoodRequest):
            return Likelihood(bits=(8.0,), lengths=(len(request.text),), log_rank=1.0)
        return super()._answer(request)


def mismatches(path):
    release, suite, benchmark = path.stem.split(".")
    cells = load_project(STORED / f"{release}.toml").suite(suite).cells
    [cell] = [each for each in cells if each.benchmark.id == benchmark]
    old = loads(path.read_text("utf-8"), path)
    run = evaluate(cell, DataFiles(), models_of(Reader(lambda request: "Nairobi")))
    return pair_up(old, record_of(run, old.header.store_outputs, old), []).mismatches


@pytest.mark.parametrize(
    "path", sorted({*STORED.glob("golden/*")} - {DELETED_FORM}), ids=lambda path: path.stem
)
def test_a_stored_golden_pairs_with_a_new_run(path):
    assert mismatches(path) == []


def test_a_chat_that_was_asked_with_plain_prompts_is_not_compared():
    assert any(each.startswith("other prompts") for each in mismatches(DELETED_FORM))
