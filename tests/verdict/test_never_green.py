"""Whatever the policy, the flags and the suite, a model ruined in one language never passes."""

from dataclasses import replace
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st

from bench.synthetic import cell_of, replies_run
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import PolicyTable
from tests.verdict.runs import (
    REFERENCES,
    SOURCES,
    counting,
    labelled,
    plain_text,
    translation,
    with_bits,
)

RUINED, SOUND = "swh_Latn", "yor_Latn"
METRICS = {"topics": None, "text": None, "mt": ["chrf"], "cer": ["cer"]}
METRICS |= {"ocr": ["levenshtein", "cer"], "chat": [], "replies": None}
POINTS = st.sampled_from([0, 1, 5, 30, 99, 100, 1000])
RULES = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(("margin", "max_drop", "health_margin", "likelihood_margin"), POINTS),
        "pooled_margin": POINTS,
        "strict": st.booleans(),
        "max_symptoms": st.dictionaries(
            st.sampled_from(["empty", "wrong_language", "same_answer"]), st.sampled_from([5, 100])
        ),
    },
)
CHANGES = st.sampled_from([None, "conversion", "training"])
POLICIES = st.fixed_dictionaries(
    {
        "false_alarm": st.sampled_from([1e-6, 0.05, 0.5]),
        "benchmark": st.dictionaries(st.sampled_from(list(METRICS)), RULES, max_size=2),
        "language": st.dictionaries(st.sampled_from([RUINED, SOUND]), RULES, max_size=1),
        "cell": st.dictionaries(st.just(f"text/{RUINED}"), st.just({"metric": "log_rank"})),
        "change": CHANGES,
    }
)
# Each cell's number of items, and the share of them that the golden has right.
CELLS = st.dictionaries(
    st.sampled_from(list(METRICS)),
    st.tuples(st.sampled_from([1, 2, 5, 12, 40]), st.sampled_from([0.6, 0.8, 1])),
    min_size=1,
    max_size=3,
)
OUTPUTS = {
    "wrong": lambda at: f"ж{at}",
    "rambling": lambda at: f"ж{at} " * 100,
    "constant": lambda at: "Sijui jibu.",
    "empty": lambda at: "",
    "foreign": SOURCES.__getitem__,
}
SOUND_TEXT = record_of(plain_text(cell=cell_of("text", SOUND)), True)
RUINS = st.sampled_from([*OUTPUTS, "tripled bits"])


def answered(benchmark, items, share, ruin=None):
    """None where that ruin means nothing for the benchmark."""
    cell, right = cell_of(benchmark, RUINED), round(items * share)
    times = 3 if ruin == "tripled bits" else 1
    if benchmark == "text":
        text = counting(plain_text(items, times, cell), log_rank=lambda at: (50, 60))
        return text if ruin in (None, "tripled bits") else None
    if benchmark == "chat":
        # A ruined model ends its turn more often than the golden did.
        outputs = list(map(OUTPUTS.get(ruin, REFERENCES.__getitem__), range(max(items, 2))))
        chat = translation(outputs, cell, [])
        chat = counting(chat, ends_turn=lambda at: (int(bool(ruin) or at < right), 1))
        return None if ruin == "tripled bits" else chat
    if benchmark == "replies":
        # A weak golden gives one stock reply to two thirds of the prompts.
        items = max(items, 2)
        stock = 2 * items // 3 if share < 1 else 0
        sound = REFERENCES[:1] * stock + REFERENCES[stock:items]
        replies = list(map(OUTPUTS.get(ruin, sound.__getitem__), range(items)))
        return None if ruin == "tripled bits" else replies_run(replies, RUINED)
    if benchmark == "topics":
        truths = [at % 7 for at in range(items)]
        sound = [truth if at < right else (truth + 1) % 7 for at, truth in enumerate(truths)]
        ruined = {"wrong": [(truth + 2) % 7 for truth in truths], "constant": [6] * items}
        choices = ruined.get(ruin) if ruin else sound
        return choices and labelled(choices, truths, cell)
    outputs = REFERENCES[:right] + [f"Hapana {at}" for at in range(right, items)]
    if ruin in OUTPUTS:
        outputs = list(map(OUTPUTS[ruin], range(items)))
    return with_bits(translation(outputs, cell, METRICS[benchmark]), times)


@cache
def recorded(*case):
    run = answered(*case)
    return run and record_of(run, True)


def of_model(record, identity):
    model = replace(record.header.model, identity=identity)
    return replace(record, header=replace(record.header, model=model))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(CELLS, RUINS, RULES, POLICIES, CHANGES, st.booleans(), st.booleans())
def test_a_model_ruined_in_one_language_never_passes(
    cells, ruin, top, tables, flag, release, quantised
):
    if not any(recorded(name, *size, ruin) for name, size in cells.items()):
        cells, ruin = cells | {"text": (12, 1)}, "tripled bits"
    identity = {"weights": "new", **({"quantization": "nf4"} if quantised else {})}
    olds = [recorded(name, *size) for name, size in cells.items()]
    news = [recorded(name, *size, ruin) or recorded(name, *size) for name, size in cells.items()]
    old = RecordSet.of([*olds, SOUND_TEXT])
    new = RecordSet.of(of_model(record, identity) for record in [*news, SOUND_TEXT])
    policy = PolicyTable.model_validate(top | tables).for_suite("any")
    outcome = decide(new, old, replace(policy, flagged_change=flag), RunFacts(release=release))
    # A rule that cannot apply stops a run too, and must not be what stops this one.
    unguarded = any("No check could have failed" in reason for reason in outcome.reasons)
    assert unguarded or any(cell.verdict != "pass" for cell in outcome.cells)
    assert outcome.verdict != "pass"
