"""Time and memory of gating stored cells: python -m bench.gate_scale

Half the cells are choices, of which 3% flip. Half are translations, scored by chrF++, chrF and
BLEU, of which every one differs from the golden's. Each size is gated in a fresh process, by the
calls that a run makes. Building the records is not timed.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

from bench.synthetic import cell_of, choice_run, run_of
from glotgate.files import write_whole
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.metrics.registry import counter
from glotgate.tasks.base import Item, Response
from glotgate.verdict.decision import RunFacts, decide
from glotgate.verdict.policy import Policy

BENCHMARKS = 4


def translations(items, seed):
    """Made-up sentences of 22 words, of which the model gets about half."""
    random, guess = Random(0), Random(seed)
    words = [
        "".join(random.choices("abdefgiklmnorstuwy", k=random.randint(2, 8))) for _ in range(999)
    ]
    counters = {name: counter(name, None) for name in ("chrf++", "chrf", "bleu")}
    asked, responses = [], []
    for at in range(items):
        source, reference = (" ".join(random.choices(words, k=22)) for _ in range(2))
        output = " ".join(guess.choice([word, guess.choice(words)]) for word in reference.split())
        counts = {name: each.count(output, [reference]) for name, each in counters.items()}
        asked.append(Item(f"q{at}", f"q{at}", source, (reference,), source))
        responses.append(Response(source, counts, output))
    return asked, responses


def write_records(folder, cells, items, model, seed):
    """Cells of a kind share their items: the gate does the same work on each."""
    cell, random, flips = cell_of("any", "any_Latn"), Random(0), Random(seed)
    right = [(random.random() < 0.6) ^ (flips.random() < 0.015) for _ in range(items)]
    runs = choice_run(cell, right, model), run_of(cell, *translations(items, seed), model)
    records = [record_of(run, store_outputs=True) for run in runs]
    for at in range(cells):
        benchmark, language = f"b{at % BENCHMARKS}", f"l{at // BENCHMARKS}_Latn"
        record = records[at % 2]
        header = replace(
            record.header, id=f"{benchmark}/{language}", benchmark=benchmark, language=language
        )
        write_whole(record_path(folder, header.id), dumps(replace(record, header=header)))


def gate(folder):
    """The seconds taken, the checks made and the peak memory in bytes."""
    started = time.perf_counter()
    golden, run = RecordSet.open(folder / "golden"), RecordSet.open(folder / "run")
    golden.require_one_model()
    outcome = decide(run, golden, Policy(), RunFacts(release=True))
    seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    checks = len(outcome.checks) + sum(len(cell.checks) for cell in outcome.cells)
    return seconds, checks, peak * (1 if sys.platform == "darwin" else 1024)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--items", type=int, default=1000)
    arguments = parser.parse_args()
    for cells in (arguments.cells // 10, arguments.cells):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_records(folder / "golden", cells, arguments.items, "approved", seed=1)
            write_records(folder / "run", cells, arguments.items, "candidate", seed=2)
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                seconds, checks, peak = fresh.apply(gate, (folder,))
        print(
            f"{cells:,} cells of {arguments.items:,} items: {checks:,} checks in {seconds:.1f} s, "
            f"peak memory {peak / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    main()
