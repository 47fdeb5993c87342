"""Scheduling, with replicas that count characters."""

import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glotgate.errors import GlotgateError
from glotgate.models.engine.children import in_background
from glotgate.models.engine.pool import MOST_REPLICAS_LOST, Pool
from glotgate.models.engine.replicas import RemoteReplica, ReplicaServer
from glotgate.models.engine.slices import SLICE_REQUESTS, Job, ReplicaLostError
from glotgate.models.interface import Capability, ModelInfo, TokenCount
from glotgate.models.spec import ModelSpec
from tests.models.engine.helpers import PATIENCE, counts, eventually

MODEL, JUDGE = ModelSpec("model"), ModelSpec("judge")
INFO = ModelInfo("model", {"weights": "abc", "dtype": "float32"}, cache_key="key")


class Counting:
    """`before(length)` runs ahead of each answer."""

    def __init__(self, name="cpu", info=INFO, before=lambda length: None):
        self.name, self.info, self.before = name, info, before
        self.opened, self.batches, self.models = [], [], []
        self.threads = set()

    def open(self, spec):
        self.threads.add(threading.current_thread())
        if spec not in self.opened:
            self.opened.append(spec)
        if isinstance(self.info, Exception):
            raise self.info
        return self.info

    def stream(self, spec, requests):
        self.threads.add(threading.current_thread())
        self.models.append(spec)
        self.batches.append([len(request.text) for request in requests])
        for at, request in enumerate(requests):
            self.before(len(request.text))
            yield at, TokenCount(len(request.text))


def behind_a_server(replica):
    return RemoteReplica(replica.name, ReplicaServer(replica).handle)


near_and_far = pytest.mark.parametrize("reach", [lambda replica: replica, behind_a_server])


def serving(replicas, warn=lambda warning: None):
    pool = Pool(replicas, warn)
    for replica in replicas:
        in_background(pool.serve, replica)
    return pool


def submit(pool, number, spec=MODEL):
    job = Job()
    pool.submit(spec, job.slices(counts(number)))
    return job


def finish(job, number):
    answers = []
    eventually(lambda: answers.extend(job.collect()) or len(answers) >= number)
    return [answer.tokens for _, answer in sorted(answers, key=lambda pair: pair[0])]


def dying_at(fatal, at_work=True):
    def before(length):
        if length == fatal:
            raise ReplicaLostError("ran out of memory", at_work=at_work)

    return before


@given(st.integers(0, 2100), st.sets(st.integers(0, 2100)))
def test_slices_cover_the_ask_and_cached_answers_do_not_move_their_bounds(number, answered):
    whole = [list(part.unanswered) for part in Job().slices(counts(number))]
    assert [at for part in whole for at in part] == list(range(number))
    assert all(min(number, SLICE_REQUESTS // 2) <= len(part) <= SLICE_REQUESTS for part in whole)
    rest = [list(part.unanswered) for part in Job().slices(counts(number), answered)]
    assert rest == [left for part in whole if (left := [at for at in part if at not in answered])]


@pytest.mark.parametrize("number_of_replicas", [1, 2, 5])
def test_batches_depend_neither_on_replicas_nor_on_other_asks(number_of_replicas):
    replicas = [Counting() for _ in range(number_of_replicas)]
    pool = serving(replicas)
    long, short = submit(pool, 1200), submit(pool, 3)
    assert (finish(long, 1200), finish(short, 3)) == (list(range(1200)), [0, 1, 2])
    batches = sorted(batch for replica in replicas for batch in replica.batches)
    assert batches == [[0, 1, 2], *(list(range(at, at + 400)) for at in (0, 400, 800))]


def test_a_long_ask_keeps_several_replicas_busy_at_once():
    meeting = threading.Barrier(3, timeout=PATIENCE)
    replicas = [Counting(before=lambda length: length % 400 or meeting.wait()) for _ in range(3)]
    assert finish(submit(serving(replicas), 1200), 1200) == list(range(1200))


@near_and_far
def test_a_model_is_loaded_once_and_always_run_on_the_same_thread(reach):
    replica = Counting()
    pool = serving([reach(replica)])
    for _ in range(3):
        assert pool.open(MODEL) == INFO
        assert finish(submit(pool, 5), 5) == list(range(5))
    assert replica.opened == [MODEL]
    assert len(replica.threads) == 1


def test_a_replica_keeps_to_one_model_while_it_has_work():
    replica = Counting()
    pool = Pool([replica], print)
    jobs = [submit(pool, 1, spec) for spec in (JUDGE, MODEL, JUDGE, MODEL)]
    in_background(pool.serve, replica)
    for job in jobs:
        finish(job, 1)
    assert replica.models == [JUDGE, JUDGE, MODEL, MODEL]


@near_and_far
def test_a_closed_job_gives_up_its_running_and_waiting_slices(reach):
    seen, closed = [], threading.Event()

    def before(length):
        seen.append(length)
        if length:
            closed.wait(PATIENCE)
            threading.Event().wait(0.02)

    replica = Counting(before=before)
    pool = serving([reach(replica)])
    job = submit(pool, 1200)
    eventually(job.collect)
    job.close()
    closed.set()
    assert finish(submit(pool, 1), 1) == [0]
    assert [len(batch) for batch in replica.batches] == [400, 1]
    assert len(seen) < 400


@near_and_far
def test_an_unexpected_error_keeps_its_cause_and_the_answers_before_it(reach):
    pool = serving([reach(Counting(before=lambda length: 1 / (length - 3)))])
    job = submit(pool, 5)
    assert finish(job, 3) == [0, 1, 2]
    with pytest.raises(GlotgateError, match=r"ZeroDivisionError.*test_pool\.py") as caught:
        eventually(job.collect)
    assert "1 / (length - 3)" in caught.value.__notes__[0]
    assert finish(submit(pool, 2), 2) == [0, 1]


@near_and_far
def test_a_model_that_skips_a_request_is_an_error_and_no_hang(reach):
    class Forgetful(Counting):
        def stream(self, spec, requests):
            return super().stream(spec, requests[:-1])

    with pytest.raises(GlotgateError, match="left 1 requests unanswered"):
        finish(submit(serving([reach(Forgetful())]), 3), 3)


def test_only_the_unfinished_work_of_a_lost_replica_goes_to_another():
    frail, sound, warnings = Counting("cuda:0", before=dying_at(3)), Counting("cuda:1"), []
    pool = Pool([frail, sound], warnings.append)
    job = submit(pool, 6)
    pool.serve(frail)
    in_background(pool.serve, sound)
    assert finish(job, 6) == list(range(6))
    assert sound.batches == [[3, 4, 5]]
    assert warnings == [
        "The replica on cuda:0 ran out of memory. Its work went to the other replicas."
    ]
    assert pool.open(JUDGE) == INFO


def test_a_request_that_kills_replicas_does_not_get_them_all():
    replicas = [Counting(before=dying_at(3)) for _ in range(MOST_REPLICAS_LOST + 1)]
    pool = serving(replicas)
    with pytest.raises(GlotgateError, match=r"3 replicas died on the same .* out of memory"):
        finish(submit(pool, 6), 6)
    assert finish(submit(pool, 2), 2) == [0, 1]


def test_the_idle_replicas_of_a_dead_node_do_not_count_against_the_work():
    dead, sound = [Counting(before=dying_at(0, at_work=False)) for _ in range(8)], Counting()
    pool = Pool([*dead, sound], lambda warning: None)
    job = submit(pool, 2)
    for replica in dead:
        pool.serve(replica)
    in_background(pool.serve, sound)
    assert finish(job, 2) == [0, 1]


def test_with_no_replica_left_everything_is_an_error():
    replica = Counting(before=dying_at(0))
    pool = Pool([replica], print)
    running, waiting = submit(pool, 1), submit(pool, 1)
    pool.serve(replica)
    for act in running.collect, waiting.collect, lambda: submit(pool, 1), lambda: pool.open(JUDGE):
        with pytest.raises(GlotgateError, match=r"No replica .* cpu ran out of memory"):
            act()


@near_and_far
def test_a_load_that_fails_on_any_replica_is_an_error(reach):
    pool = serving([Counting(), reach(Counting(info=GlotgateError("No such folder.")))])
    with pytest.raises(GlotgateError, match=r"^No such folder\.$"):
        pool.open(MODEL)


def test_a_replica_lost_while_loading_leaves_the_others():
    lost = Counting(info=ReplicaLostError("ran out of memory", at_work=False))
    assert serving([lost, Counting()]).open(MODEL) == INFO


def test_replicas_with_different_models_are_refused():
    other = replace(INFO, identity={**INFO.identity, "weights": "xyz"})
    with pytest.raises(GlotgateError, match="on a and b differ in the weights of model"):
        serving([Counting("a"), Counting("b", other)]).open(MODEL)


def test_unlike_replicas_do_not_store_answers_under_the_key_of_either():
    def key_of(*keys):
        replicas = [Counting(info=replace(INFO, cache_key=key)) for key in keys]
        return serving(replicas).open(MODEL).cache_key

    assert key_of("one", "one") == "one"
    assert key_of("one", "two") == key_of("two", "one") not in ("one", "two", None)
    assert key_of("one", None) is None


def test_replicas_share_every_warning_and_only_what_all_can_do():
    other = replace(INFO, capabilities=frozenset({Capability.CHOICES}), warnings=("No FP8.",))
    info = serving([Counting("a"), Counting("b", other)]).open(MODEL)
    assert (info.capabilities, info.warnings) == (other.capabilities, other.warnings)


@near_and_far
def test_a_warning_that_arises_in_a_slice_is_given_before_the_slice_ends(reach):
    replica, warnings = Counting(), []
    replica.before = lambda _: setattr(replica, "info", replace(INFO, warnings=("fell back",)))
    pool = serving([reach(replica)], warnings.append)
    assert pool.open(MODEL) == INFO
    finish(submit(pool, 5), 5)
    assert warnings == ["fell back"]
