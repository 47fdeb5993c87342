"""What a declared difference does to the verdict. The cells themselves are unchanged."""

from dataclasses import replace

import pytest

from bench.synthetic import cell_of, run_of
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.models.declared import probes
from glotgate.models.declared.declaration import Declaration, Tokenising
from glotgate.tasks.base import Item, Response, Settings
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.waivers import Waiver
from tests.verdict.runs import by, plain_text, policy_of, quiz

WORD = probes.texts_in("swh_Latn")[0]
APPROVED = Declaration(
    format="transformers",
    tokenizer=Tokenising(tokens={WORD: "1 2"}),
    chats={probes.ONE_QUESTION: f"user: {probes.QUESTION} bot:"},
    decoding={},
    config={"max_position_embeddings": 8192, "rope_theta": 1e5, "hidden_act": "silu"},
)
TEMPLATE = {"chats": {probes.ONE_QUESTION: f"Q: {probes.QUESTION} A:"}}
SPLIT = {"tokenizer": Tokenising(tokens={WORD: "3"})}
HOT = {"decoding": {"temperature": 2}}
ROPE = {"config": APPROVED.config | {"rope_theta": 1e4}}
ACTIVATION = {"config": APPROVED.config | {"hidden_act": "gelu"}}
OLD, TRAINED = {"weights": "a"}, {"weights": "b"}


def perfect(benchmark, metric, **options):
    cell = replace(cell_of(benchmark, "swh_Latn"), settings=Settings(options=options))
    items = [Item(str(at), str(at), f"{at}?", ("",), f"{at}.") for at in range(60)]
    return run_of(cell, items, [Response("", {metric: (1, 1)}) for _ in items])


SWAHILI_QUIZ = quiz(cell=cell_of("quiz", "swh_Latn"))
CHAT = perfect("preflight_chat", "ends_turn")
SHORT, LONG = (perfect("long_recall", "code_recall", tokens=n) for n in (2048, 16384))


def gated(changes, runs, identity=TRAINED, *, old=OLD, approved=APPROVED, policy=None, **facts):
    golden, new = (
        RecordSet.of(record_of(by(run, **each), True) for run in runs) for each in (old, identity)
    )
    new = new.declaring(APPROVED.model_copy(update=changes))
    return decide(new, golden.declaring(approved), policy or policy_of(), RunFacts(**facts))


@pytest.mark.parametrize(
    ("changes", "blind", "exercising"),
    [
        (TEMPLATE, [plain_text()], [CHAT]),
        (HOT, [SWAHILI_QUIZ], [CHAT]),
        (SPLIT, [SWAHILI_QUIZ, plain_text(cell=cell_of("text", "yor_Latn"))], [plain_text()]),
        (ROPE, [plain_text(), SHORT], [LONG]),
    ],
)
def test_after_training_a_change_needs_a_cell_that_exercises_it(changes, blind, exercising):
    unseen = gated(changes, blind)
    [difference] = unseen.differences
    assert (unseen.verdict, unseen.causes) == ("incomplete", [difference.sentence])
    assert "glotgate accept" in unseen.reasons[0]

    seen = gated(changes, blind + exercising)
    assert (seen.verdict, seen.causes, seen.differences[0].status) == ("pass", [], "shown")

    waiver = Waiver(
        reason="meant", model="", identity={}, bounds={}, differences={difference.key: ""}
    )
    accepted = replace(policy_of(), waivers=(waiver,))
    assert gated(changes, blind, policy=accepted).verdict == "pass"
    assert gated(changes | {"vocabulary": "other"}, blind, policy=accepted).verdict == "incomplete"


@pytest.mark.parametrize(("times", "causes", "warnings"), [(1, 0, 1), (3, 1, 0)])
def test_a_change_that_is_left_to_the_cells_is_told_once(times, causes, warnings):
    old, new = (record_of(each, True) for each in (plain_text(), plain_text(40, times, model="b")))
    golden = RecordSet.of([old]).declaring(APPROVED)
    records = RecordSet.of([new]).declaring(APPROVED.model_copy(update=SPLIT))
    outcome = decide(records, golden, policy_of(), RunFacts())
    assert (len(outcome.causes), len(outcome.warnings)) == (causes, warnings)


def test_an_advisory_cell_exercises_nothing():
    policy = policy_of("[benchmark.preflight_chat]\nadvisory = true")
    assert gated(HOT, [plain_text(), CHAT], policy=policy).verdict == "incomplete"


@pytest.mark.parametrize("changes", [TEMPLATE, HOT, SPLIT, ROPE, ACTIVATION])
@pytest.mark.parametrize("identity", [OLD, TRAINED | {"quantization": "gptq"}])
def test_behind_the_same_weights_or_in_a_conversion_it_fails(changes, identity):
    assert gated(changes, [plain_text(), CHAT, LONG], identity).verdict == "fail"


def test_no_flag_makes_the_same_weights_a_training():
    policy = policy_of().with_change("training")
    assert gated(ACTIVATION, [plain_text()], OLD, policy=policy).verdict == "fail"
    assert gated(ACTIVATION, [plain_text()], policy=policy).verdict == "pass"


def test_a_gguf_file_with_other_metadata_has_the_same_weights():
    approved = APPROVED.model_copy(update={"tensors": "t"})
    assert gated(HOT | {"tensors": "t"}, [CHAT], approved=approved).verdict == "fail"


@pytest.mark.parametrize(
    "changes",
    [
        {"chats": {}},
        {"idle_adapter": True},
        {"fixed_lengths": {"truncation.max_length": 64}},
        {"tokenizer": Tokenising(tokens={WORD: "1 2"}, read_back={WORD: "x"})},
    ],
)
def test_what_is_broken_passes_under_no_waiver(changes):
    [broken] = gated(changes, [plain_text(), CHAT]).differences
    waiver = Waiver(reason="meant", model="", identity={}, bounds={}, differences={broken.key: ""})
    policy = replace(policy_of(), waivers=(waiver,))
    assert gated(changes, [plain_text(), CHAT], policy=policy).verdict == "fail"


def test_a_recording_accepts_a_change_and_says_so():
    outcome = gated(HOT, [plain_text()], OLD, recording=True)
    assert outcome.verdict == "pass"
    assert "`temperature`" in outcome.warnings[0]


@pytest.mark.parametrize("part", ["tokenizer", "template", "config"])
def test_an_older_golden_gates_on_its_hashes(part):
    old = OLD | {part: "1"}
    same = gated({}, [plain_text()], TRAINED | {part: "1"}, old=old, approved=None)
    assert same.verdict == "pass"
    assert same.untested == ["what the model declares, which the golden does not hold"]
    other = gated({}, [plain_text()], TRAINED | {part: "2"}, old=old, approved=None)
    assert other.verdict == "incomplete"
    assert part in other.reasons[0]
    assert "Record the golden again" in other.reasons[0]
