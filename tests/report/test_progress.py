"""A run's size, and the time left as worked out from made-up clock readings."""

from glotgate.data.sources import DataFiles
from glotgate.models.engine.messages import Progress
from glotgate.pipeline.data_check import _bytes_in_hub_cache
from glotgate.report.progress import LINES_REMEMBERED, TimeLeft
from tests.benchmarks.running import cell_of

TOPICS, TRANSLATION = "sib200/yor_Latn", "flores200/eng_Latn-yor_Latn"


def time_left(ended):
    cells = [cell_of(TOPICS), cell_of(TRANSLATION)]
    return TimeLeft(cells, {TOPICS: 200, TRANSLATION: 100}, ended.__contains__)


def test_the_size_counts_a_file_that_two_commits_share_once(hub):
    cell = cell_of(TOPICS)
    dataset = cell.benchmark.dataset
    for other in (b"old", b"new"):
        hub.publish(dataset.repo, {"a.tsv": b"x" * 300_000, "other": other})
        DataFiles().path(dataset, "a.tsv")
    assert _bytes_in_hub_cache([cell]) == 300_000


def test_the_estimate_needs_progress_and_weighs_generation():
    ended = set()
    left = time_left(ended)
    assert left.describe(0, [Progress(TOPICS, 100, 200)]) == "0/2 cells"
    assert left.describe(30, [Progress(TOPICS, 100, 200)]) == "0/2 cells"
    ended.add(TOPICS)
    assert left.describe(60, [Progress("early look", 5, 9)]) == "1/2 cells, roughly 10 min left"


def test_a_second_ask_of_a_cell_undoes_nothing():
    left = time_left(set())
    left.describe(0, [])
    first = left.describe(600, [Progress(TRANSLATION, 100, 100)])
    assert left.describe(600, [Progress(TRANSLATION, 0, 100)]) == first
    assert first == "0/2 cells, roughly 2 min left"


def test_a_fast_start_from_the_cache_is_forgotten():
    ended = set()
    left = time_left(ended)
    left.describe(0, [])
    ended.add(TOPICS)
    for minute in range(1, LINES_REMEMBERED + 1):
        said = left.describe(60 * minute, [Progress(TRANSLATION, minute, 100)])
    assert said == f"1/2 cells, roughly {100 - LINES_REMEMBERED} min left"
