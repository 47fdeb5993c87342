"""How many items each signal needs to catch rounded weights four times in five.

    python -m bench.sharpness --data DATA --work DIR

The model and its roundings answer the cells of sharpness.toml, and their records are kept in DIR.
Each trial draws items of one cell with replacement, and makes the gate's own check on them, with
the threshold that it has in a suite of that one cell under --change conversion.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

import glotgate
from bench.round_weights import save_rounded
from glotgate.golden.pairing import pair_up
from glotgate.golden.record import counts_of
from glotgate.golden.record_set import RecordSet
from glotgate.metrics.registry import METRICS
from glotgate.stats.effects import weigh
from glotgate.stats.paired import default_margin, paired_test
from glotgate.verdict.policy import Policy
from glotgate.verdict.thresholds import Thresholds

MODEL = "HuggingFaceTB/SmolLM2-135M"
SETTINGS = Path(__file__).with_name("sharpness.toml")
BITS = (8, 6, 5, 4)
SIZES = (6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
TRIALS = 200
POLICY = Policy().with_change("conversion")


def recorded(model, bits, data, work):
    folder = work / "records" / (f"{bits}bit" if bits else "original")
    if not folder.exists():
        if bits:
            source, model = model, work / f"smol-{bits}bit"
            if not model.exists():
                save_rounded(source, bits, model)
        drafts = work / "records" / "original"
        glotgate.evaluate(model, settings=SETTINGS, data=data, golden=drafts).record(folder)
    return RecordSet.open(folder)


def items_needed(old, new, name):
    """The first of `SIZES` that is enough, or None."""
    thresholds = Thresholds([old.header], POLICY)
    alpha = thresholds.score if name in (old.header.primary, "log_loss") else thresholds.likelihood
    pairing, random, metric = pair_up(old, new, [name]), np.random.default_rng(0), METRICS[name]
    was, now = counts_of(pairing.old, name), counts_of(pairing.new, name)

    def is_caught(items):
        drawn = random.integers(len(was), size=items)
        evidence, _ = weigh(metric, was[drawn], now[drawn], np.arange(items))
        margin = default_margin(metric, evidence.old)
        return paired_test(metric, evidence, alpha, margin).is_proved_worse

    enough = (n for n in SIZES if sum(is_caught(n) for _ in range(TRIALS)) >= 0.8 * TRIALS)
    return next(enough, None)


def entry(old, new, name):
    was, now = old.header.scores[name], new.header.scores[name]
    change = f"{now - was:+.1f}" if METRICS[name].percent else f"{now / was - 1:+.1%}"
    return f"{items_needed(old, new, name) or 'none'} ({change})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    run = partial(recorded, options.model, data=options.data, work=options.work)
    original, rounded = run(None), [run(bits) for bits in BITS]
    rows = [
        [id_, cell.n, name, f"{cell.scores[name]:.2f}"]
        + [entry(original.read(id_), each.read(id_), name) for each in rounded]
        for id_, cell in original.cells.items()
        for name in dict.fromkeys([cell.primary, "bits_per_byte", "log_loss"])
        if name in cell.scores
    ]
    headers = ["Cell", "Items run", "Signal", "Original", *(f"{bits} bits" for bits in BITS)]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
