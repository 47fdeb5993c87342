import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bench.build_profiles import build
from glotgate.data.languages import all_languages
from glotgate.metrics.drift.examples import Examples
from glotgate.metrics.drift.ngrams import count_runs, runs_of, words_of
from glotgate.metrics.drift.profiles import shipped_profiles

WORDS = st.lists(st.text("abcé字", min_size=1, max_size=8), min_size=1, max_size=8)


@given(WORDS)
def test_counts_hold_nothing_of_the_order_of_words(words):
    assert np.array_equal(count_runs(words), count_runs(sorted(words)))


@given(st.lists(WORDS.map(" ".join), min_size=1, max_size=4, unique=True))
def test_leaving_a_text_out_is_the_same_as_never_counting_it(texts):
    runs = runs_of(words_of(texts[0]))
    left_out = Examples(texts).counts_of(runs, without=texts[:1])
    assert np.array_equal(left_out, Examples(texts[1:]).counts_of(runs, without=[]))


def test_profiles_have_known_codes_and_weights_whose_sums_fit_a_byte():
    profiles = shipped_profiles()
    assert set(profiles.languages) <= set(all_languages())
    assert int(profiles.weights.max()) * len(runs_of(["a"]).buckets) < 256


def test_the_profiles_are_rebuilt_exactly(shared_data):
    assert build(shared_data).digest == shipped_profiles().digest
