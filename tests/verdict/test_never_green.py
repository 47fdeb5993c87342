"""Whatever the golden, the policy and the suite, no model with nothing right is released."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bench.synthetic import cell_of
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import PolicyTable
from tests.verdict.runs import REFERENCES, quiz, translation

LANGUAGES = ("swh_Latn", "yor_Latn")
METRICS = {"quiz": None, "mt": ["chrf"], "cer": ["cer"], "ocr": ["levenshtein", "cer"]}
POINTS = st.sampled_from([0, 1, 5, 30, 99, 100, 1000])
RULES = st.fixed_dictionaries(
    {},
    optional={
        "margin": POINTS,
        "max_drop": POINTS,
        "health_margin": POINTS,
        "pooled_margin": POINTS,
        "advisory": st.booleans(),
        "strict": st.booleans(),
    },
)
POLICIES = st.fixed_dictionaries(
    {
        "false_alarm": st.sampled_from([1e-6, 0.05, 0.5]),
        "benchmark": st.dictionaries(st.sampled_from(list(METRICS)), RULES),
        "language": st.dictionaries(st.sampled_from(LANGUAGES), RULES),
    },
    optional={"change": st.sampled_from(["conversion", "training"])},
)
# Each cell's number of items, and the share of them that the golden has right.
SUITES = st.dictionaries(
    st.tuples(st.sampled_from(list(METRICS)), st.sampled_from(LANGUAGES)),
    st.tuples(st.sampled_from([1, 2, 5, 12, 40]), st.sampled_from([0, 0.03, 0.2, 0.7, 1])),
    min_size=1,
    max_size=3,
)


def records(cells):
    return RecordSet.of(record_of(run, True) for run in cells)


def answered(benchmark, language, items, share, wrong):
    cell, right = cell_of(benchmark, language), round(items * share)
    if benchmark == "quiz":
        return quiz(items, right, cell=cell)
    return translation(REFERENCES[:right] + [wrong] * (items - right), cell, METRICS[benchmark])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SUITES, RULES, POLICIES, st.sampled_from(["", "ж", "ж" * 200]))
def test_a_candidate_with_everything_wrong_never_passes_a_release(suite, top, tables, wrong):
    old = records(answered(*cell, items, share, "") for cell, (items, share) in suite.items())
    new = records(answered(*cell, items, 0, wrong) for cell, (items, _) in suite.items())
    policy = PolicyTable.model_validate(top | tables).for_suite("any")
    assert decide(new, old, policy, RunFacts(release=True)).verdict != "pass"
