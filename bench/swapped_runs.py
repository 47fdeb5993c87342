"""False alarms of all the checks together, on real records.

    python -m bench.swapped_runs RUN OTHER_RUN

Each trial swaps the two runs' answers to each source item on a coin. That makes two equally good
models, which differ item by item as the real two do. They are gated as a conversion, with
the early looks of --fail-fast, under the default policy, and again as training with no margins.
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from random import Random

from glotgate.golden.record import CellRecord, share_of_commonest
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.stored import open_stored
from glotgate.report.queries import all_checks, blocking
from glotgate.verdict import early_look
from glotgate.verdict.cell import Gate
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import Policy, SuitePolicyTable

MARGINS = ("margin", "pooled_margin", "health_margin", "likelihood_margin")
POLICIES = {
    "Default margins": Policy().with_change("conversion"),
    # No conversion could be proved to lose nothing at all.
    "No margins": Policy(
        (SuitePolicyTable(**dict.fromkeys(MARGINS, 0.0)),), flagged_change="training"
    ),
}
KINDS = {"health": "symptom", "benchmark": "pool", "language": "pool"}


def swapped(pairs, random):
    coins = defaultdict(lambda: random.random() < 0.5)
    sides = [], []
    for one, other in pairs:
        both = zip(one.items, other.items, strict=True)
        mixed = [(b, a) if coins[a["cluster"]] else (a, b) for a, b in both]
        for side, items in zip(sides, zip(*mixed, strict=True), strict=True):
            same = one.header.same_answer and share_of_commonest([i["output"] for i in items])
            side.append(CellRecord(replace(one.header, same_answer=same), items))
    return map(RecordSet.of, sides)


def fails_early(old, new, policy):
    gate = Gate(old, policy)
    for id_, header in old.cells.items():
        items = new.read(id_).items[: early_look.items_to_look_at(gate, header)]
        for primary in {header.primary, "bits_per_byte"} & header.signatures.keys():
            look = CellRecord(replace(header, n=len(items), primary=primary), items)
            if early_look.early_failure(gate, look, None):
                return True
    return False


def alarms(old, new, policy):
    """The kinds of check that turn this run red."""
    outcome = decide(new, old, policy, RunFacts())
    found = {"early look"} if fails_early(old, new, policy) else set()
    for check in blocking(all_checks(outcome)):
        if check.undecided:
            found.add("undecided")
        elif check.p is None:
            found.add("hard limit")
        else:
            kind = "likelihood" if check.metric == "bits_per_byte" else "score"
            found.add(KINDS.get(check.kind, kind))
    return found | ({"not proved"} if outcome.reasons else set())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs=2)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    one, other = (open_stored(path).records for path in options.runs)
    pairs = [(one.read(id_), other.read(id_)) for id_ in one.cells]
    columns = ("any", "score", "likelihood", "symptom", "pool", "early look", "hard limit")
    columns += ("undecided", "not proved")
    print("| Policy |", " | ".join(columns), "|\n" + "| --- " * (len(columns) + 1) + "|")
    for name, policy in POLICIES.items():
        random, red = Random(0), Counter()
        for _ in range(options.trials):
            found = alarms(*swapped(pairs, random), policy)
            red.update(found | {"any"} if found else ())
        shares = (f"{red[column] / options.trials:.1%}" for column in columns)
        print("|", " | ".join([name, *shares]), "|", flush=True)


if __name__ == "__main__":
    main()
