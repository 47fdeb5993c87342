"""Small runs and goldens for the gate's tests."""

import tomllib
from dataclasses import replace
from functools import cache

from bench.synthetic import cell_of, choice_run, run_of, store
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.metrics.registry import counter
from glotgate.tasks.base import Item, Response, Responses
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import PolicyTable

QUIZ = cell_of("quiz", "yor_Latn")
TRANSLATION = cell_of("mt", "swh_Latn")
TEXT = cell_of("text", "swh_Latn")
# Model-written.
SOURCES = [
    f"On day {day} the farmers carried maize to the market by the river." for day in range(40)
]
REFERENCES = [f"Siku ya {day} wakulima walibeba mahindi hadi soko la mtoni." for day in range(40)]


def policy_of(toml=""):
    return PolicyTable.model_validate(tomllib.loads(toml)).for_suite("main")


def quiz(items=200, right=120, lost=0, gained=0, cell=QUIZ, model="approved", skip=0):
    """The first `right` are right, less `lost` of them after the first `skip`, plus `gained`."""
    hits = [at < right + gained and not skip <= at < skip + lost for at in range(items)]
    return choice_run(cell, hits, model)


@cache
def counts_of(metric, language, output, references):
    return counter(metric, language).count(output, references)


def translation(outputs=REFERENCES, cell=TRANSLATION, metrics=("chrf", "bleu"), model="approved"):
    language = cell.variant.output_language
    items = [
        Item(f"s{at}", f"s{at}", f"Translate: {SOURCES[at]}", (REFERENCES[at],), SOURCES[at])
        for at in range(len(outputs))
    ]
    responses = [
        Response(
            item.prompt,
            {name: counts_of(name, language, output, item.references) for name in metrics},
            output,
        )
        for item, output in zip(items, outputs, strict=True)
    ]
    return run_of(cell, items, responses, model)


def counting(run, **metrics):
    """With more metrics, each a function from an item's position to its counts."""
    each = [
        replace(one, counts={**one.counts, **{name: count(at) for name, count in metrics.items()}})
        for at, one in enumerate(run.responses.each)
    ]
    signatures = {**run.responses.signatures, **{name: name for name in metrics}}
    return replace(run, responses=replace(run.responses, each=each, signatures=signatures))


def with_bits(run, times=1.0, scored=None):
    """With the likelihood of its first `scored` references, each costing `times` its usual bits."""

    def bits(at):
        return ((200 + at) * times, 60) if scored is None or at < scored else (0, 0)

    return counting(run, bits_per_byte=bits)


def plain_text(items=40, times=1.0, cell=TEXT, model="approved"):
    """A cell of likelihood alone."""
    run = translation(REFERENCES[:items], cell, model=model)
    each = [Response("", {}) for _ in range(items)]
    return with_bits(replace(run, responses=Responses(each, {})), times)


def labelled(choices, truths, cell=QUIZ, model="approved"):
    """Seven-way questions."""
    labels = tuple("ABCDEFG")
    items = [
        Item(f"q{at}", f"q{at}", f"Topic {at}?", (labels[truth],), f"Text {at}.", labels)
        for at, truth in enumerate(truths)
    ]
    responses = [
        Response("", {"accuracy": (int(choice == truth), 1)}, choice=choice)
        for choice, truth in zip(choices, truths, strict=True)
    ]
    return run_of(cell, items, responses, model)


def by(run, **identity):
    return replace(run, model=replace(run.model, identity=identity))


def limited(run, items):
    responses = replace(run.responses, each=run.responses.each[:items])
    return replace(run, questions=run.questions[:items], responses=responses)


def with_first_question(run, **changes):
    first = replace(run.questions[0], **changes)
    return replace(run, questions=[first, *run.questions[1:]])


def decided(folder, olds, news, toml="", store_outputs=True, **facts):
    golden = store(folder, olds, store_outputs)
    records = RecordSet.of(record_of(new, store_outputs) for new in news)
    facts = RunFacts(runs={new.cell.id: new for new in news}, **facts)
    return decide(records, golden, policy_of(toml), facts)


def judge(folder, old, new, toml="", store_outputs=True, **facts):
    return decided(folder, [old] if old else [], [new], toml, store_outputs, **facts).cells[0]


def pool(folder, olds, news, toml=""):
    """The pooled checks by subject."""
    return {c.subject: c for c in decided(folder, olds, news, toml).checks}


def check_of(outcome, kind, metric=None):
    (check,) = (
        check for check in outcome.checks if check.kind == kind and metric in (None, check.metric)
    )
    return check
