import pytest

from glotgate.metrics.patterns import compiled


@pytest.mark.parametrize(
    "pattern", ["a{100000}", "(a{100}){1000}", "a{9999}b{9999}", "a{0,999999}"]
)
def test_repeats_up_to_the_limit_are_compiled(pattern):
    assert compiled(pattern).pattern == pattern


@pytest.mark.parametrize(
    "pattern", ["b{2}a{100001}", "(a{101}){1000}", "((ab){400}){400}", "a{99999999999}"]
)
def test_repeats_that_multiply_beyond_it_are_refused(pattern):
    with pytest.raises(ValueError, match="multiply to more than 100,000"):
        compiled(pattern)


def test_a_malformed_pattern_is_named_as_such():
    with pytest.raises(ValueError, match="no regular expression"):
        compiled("(a")
