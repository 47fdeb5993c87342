"""Small runs and goldens for the gate's tests."""

import tomllib
from dataclasses import replace

from bench.synthetic import cell_of, choice_run, run_of, store
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.metrics.registry import counter
from glotgate.tasks.base import Item, Response
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import PolicyTable

QUIZ = cell_of("quiz", "yor_Latn")
TRANSLATION = cell_of("mt", "swh_Latn")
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


def translation(outputs=REFERENCES, cell=TRANSLATION, metrics=("chrf", "bleu"), model="approved"):
    counters = {name: counter(name, cell.variant.output_language) for name in metrics}
    items = [
        Item(f"s{at}", f"s{at}", f"Translate: {SOURCES[at]}", (REFERENCES[at],), SOURCES[at])
        for at in range(len(outputs))
    ]
    responses = [
        Response(
            item.prompt,
            {name: each.count(output, item.references) for name, each in counters.items()},
            output,
        )
        for item, output in zip(items, outputs, strict=True)
    ]
    return run_of(cell, items, responses, model)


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


def pool(folder, olds, news, toml="", release=False):
    """The pooled checks by subject."""
    return {c.subject: c for c in decided(folder, olds, news, toml, release=release).checks}


def check_of(outcome, kind, metric=None):
    (check,) = (
        check for check in outcome.checks if check.kind == kind and metric in (None, check.metric)
    )
    return check
