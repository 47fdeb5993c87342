"""How often the gate raises a false alarm, and what it catches: python -m bench.calibration

Every verdict comes from `glotgate.verdict`, with the default policy. Two common practices are
judged on the same draws: a 5% relative tolerance, and an unpaired test per cell with Bonferroni's
correction. The output is the Markdown tables of docs/measurements.md.
"""

import argparse
import itertools
import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv

from bench.synthetic import cell_of, choice_run, paired_check, replies_run
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.metrics.registry import METRICS, counter
from glotgate.verdict import decision
from glotgate.verdict.policy import Policy, PoolRules
from glotgate.verdict.thresholds import Thresholds

SEED = 2021
ACCURACY = METRICS["accuracy"]
GOLDEN_ACCURACY = 0.6
# Where languages are correlated, the share of a cell's items that take the fate common to all.
SHARED_FATE = 0.8
POLICY = Policy()
COLUMNS = ("Gate", "Gate with no margins", "5% tolerance", "Unpaired test")


@dataclass(frozen=True)
class Case:
    benchmarks: int
    languages: int
    items: int = 204
    flipping: float = 0.03
    correlated: bool = False
    # In points, on average. It hits the first cell alone, or every cell.
    drop: float = 0.0
    everywhere: bool = False

    @property
    def cells(self):
        return self.benchmarks * self.languages

    @property
    def in_one_cell(self):
        return self.drop > 0 and not self.everywhere


def draw(case, random):
    """Which items the golden and the candidate get right, by benchmark, language and item."""
    shape = (1, 1) if case.in_one_cell else (case.benchmarks, case.languages)
    fate = random.random((*shape, case.items), dtype=np.float32)
    if case.correlated:
        common = random.random(case.items, dtype=np.float32)
        fate = np.where(random.random(fate.shape, dtype=np.float32) < SHARED_FATE, common, fate)
    each_way = case.flipping / 2
    old = fate < GOLDEN_ACCURACY
    new = (fate >= each_way + case.drop / 100) & (fate < GOLDEN_ACCURACY + each_way)
    return old, new


def cells_of(benchmarks, languages):
    places = itertools.product(range(benchmarks), range(languages))
    return {(b, at): cell_of(f"b{b}", f"l{at}", corpus="shared") for b, at in places}


@cache
def budget_of(benchmarks, languages):
    runs = (choice_run(cell, [True]) for cell in cells_of(benchmarks, languages).values())
    return Thresholds([record_of(run, True).header for run in runs], POLICY)


def checks_in_full(old, new):
    """Through records, as a run makes them."""
    cells = cells_of(*old.shape[:2]).items()
    was, now = (
        RecordSet.of(record_of(choice_run(cell, side[place]), True) for place, cell in cells)
        for side in (old, new)
    )
    outcome = decision.decide(now, was, POLICY, decision.RunFacts())
    return [cell.checks[0] for cell in outcome.cells] + outcome.checks


def checks_in_short(old, new, budget):
    """The same checks without records, less pools that are too close to no change to matter."""
    tallies = zip((old & ~new).sum(2).flat, (new & ~old).sum(2).flat, strict=True)
    checks = [cell_check(old.shape[2], int(lost), int(won), budget.score) for lost, won in tallies]
    if len(checks) == 1:
        return checks
    changes = new.astype(np.int16) - old
    for kind, across in (("benchmark", 1), ("language", 0)):
        nets = changes.sum(across)
        # A total within one standard deviation of zero has a tail above 5%, whatever its terms.
        for at in np.flatnonzero(-nets.sum(1) > np.linalg.norm(nets, axis=1)):
            if alpha := budget.pools.get((kind, f"{kind[0]}{at}")):
                sides = (side.take(at, axis=1 - across) for side in (old, new))
                checks.append(check_of(*sides, alpha, PoolRules().pooled_margin))
    return checks


@cache
def cell_check(items, lost, gained, alpha):
    """A verdict on accuracy depends on these numbers alone, so it is asked for once."""
    at = np.arange(items)[None]
    return check_of(at >= gained, at < items - lost, alpha, None)


def check_of(old, new, alpha, margin):
    """Cells of equal size, a row each, with an item's translations in one cluster."""
    cells, items = old.shape
    counts = [np.column_stack([side.sum(0), np.full(items, cells)]) for side in (old, new)]
    return paired_check(ACCURACY, *counts, range(items), alpha, margin)


def alarms(checks, old_scores, new_scores, variances, cells):
    """Whether each of `COLUMNS` turns the run red."""
    drops = np.asarray(old_scores) - new_scores
    z = -NormalDist().inv_cdf(POLICY.false_alarm / cells)
    return (
        any(check.verdict == "fail" for check in checks),
        any(check.p <= check.alpha and check.change < 0 for check in checks),
        bool((drops > 0.05 * np.asarray(old_scores)).any()),
        bool((drops > z * np.sqrt(variances)).any()),
    )


def rates(case, runs, seed=SEED):
    """How many runs each of `COLUMNS` turns red. A drop in one cell must be found in that cell."""
    random = np.random.default_rng(seed)
    budget = budget_of(case.benchmarks, case.languages)
    red = np.zeros(len(COLUMNS), dtype=int)
    for run in range(runs):
        old, new = draw(case, random)
        checks = checks_in_short(old, new, budget)
        if run == 0 and case.cells <= 100 and not case.in_one_cell:
            _require_same(checks, checks_in_full(old, new))
        was, now = old.mean(2), new.mean(2)
        variances = (was * (1 - was) + now * (1 - now)) / case.items
        red += alarms(checks, was, now, variances, case.cells)
    return red.tolist()


def _require_same(short, full):
    """The short cut must give the gate's own verdicts and p-values, wherever they could matter."""

    def telling(checks):
        return sorted(
            (check.alpha, check.bound, check.verdict, float(f"{check.p:.6g}"))
            for check in checks
            if check.p < 0.05
        )

    if telling(short) != telling(full):
        raise SystemExit(f"The short cut differs:\n{telling(short)}\n{telling(full)}")


def wmt_systems(folder, pair, metric):
    """Each system's counts, a row per line."""
    (reference,) = (folder / "txt/references").glob(f"florestest2021.{pair}.ref.A.*")
    references = reference.read_text("utf-8").removesuffix("\n").split("\n")
    count = counter(metric, None).count
    for path in sorted((folder / "txt/system-outputs").glob(f"florestest2021.{pair}.*")):
        lines = zip(path.read_text("utf-8").removesuffix("\n").split("\n"), references, strict=True)
        yield np.array([count(output, [wanted]) for output, wanted in lines], dtype=float)


def swapped_rates(systems, metric, runs, seed=SEED):
    """Each run takes the next two systems, and swaps each of their lines on a coin."""
    random = np.random.default_rng(seed)
    rows = [np.column_stack([counts, _influence(metric, counts)]) for counts in systems]
    pairs = itertools.cycle(itertools.combinations(rows, 2))
    red = np.zeros(len(COLUMNS), dtype=int)
    for first, second in itertools.islice(pairs, runs):
        swap = random.random((len(first), 1)) < 0.5
        old, new = np.where(swap, first, second), np.where(swap, second, first)
        lines = range(len(old))
        check = paired_check(metric, old[:, :-1], new[:, :-1], lines, budget_of(1, 1).score)
        variance = len(old) * (old[:, -1].var() + new[:, -1].var())
        red += alarms([check], check.old, check.new, variance, 1)
    return red.tolist()


def _influence(metric, counts):
    """Each line's jackknife value, whose variance is the unpaired test's."""
    totals = counts.sum(0)
    whole = metric.score(totals.tolist())
    return [whole - metric.score((totals - row).tolist()) for row in counts]


def detectable_drop(items, flipping, alpha, runs=20_000):
    """The smallest drop, in tenths of a point, that one cell's check catches four times in five."""

    # By the number gained, the fewest losses that fail. It never falls as gains rise.
    gains = np.random.default_rng(SEED).binomial(items, flipping / 2, runs)
    fewest, lost = np.zeros(gains.max() + 1), 0
    for gained in range(gains.min(), gains.max() + 1):
        lost = max(lost, gained)
        while lost < items - gained and cell_check(items, lost, gained, alpha).verdict != "fail":
            lost += 1
        fewest[gained] = lost

    def is_caught(tenths):
        share = (flipping / 2 + tenths / 1000) / (1 - flipping / 2)
        losses = np.random.default_rng(SEED + 1).binomial(items - gains, share)
        return np.mean(losses >= fewest[gains]) >= 0.8

    return bisect_left(range(600), True, key=is_caught) / 10


@cache
def sixty_percent_check(items, lost, gained, alpha):
    """One cell's check, where the golden has `GOLDEN_ACCURACY` of its items right."""
    at, right = np.arange(items), round(GOLDEN_ACCURACY * items)
    sides = (at < right, (at >= lost) & (at < right + gained))
    counts = (np.column_stack([side, np.ones(items)]) for side in sides)
    return paired_check(ACCURACY, *counts, range(items), alpha)


def undecided_runs(case, runs, seed=SEED):
    """How many runs of an equally good model have a cell that is undecided."""
    random, alpha = np.random.default_rng(seed), budget_of(case.benchmarks, case.languages).score
    right, each_way = round(GOLDEN_ACCURACY * case.items), case.flipping / 2 * case.items
    lost, gained = (
        random.binomial(among, each_way / among, (runs, case.cells)).tolist()
        for among in (right, case.items - right)
    )
    return sum(
        any(
            sixty_percent_check(case.items, *tally, alpha).undecided
            for tally in zip(*run, strict=True)
        )
        for run in zip(lost, gained, strict=True)
    )


@cache
def replies_records(prompts):
    """Of an assistant that answers every prompt, and of one that declines them all."""
    replies = ("Bus {} leaves from the north gate.", "I cannot help you with bus {}.")
    return [record_of(replies_run(map(each.format, range(prompts))), True) for each in replies]


@cache
def verdict_on_refusals(prompts, declined, lost, gained):
    """The golden declines the first prompts. A verdict depends on these numbers alone."""
    records = replies_records(prompts)

    def declining(those):
        items = [records[at in those].items[at] for at in range(prompts)]
        return RecordSet.of([replace(records[0], items=items)])

    old, new = declining(range(declined)), declining(range(lost, declined + gained))
    return decision.decide(new, old, POLICY, decision.RunFacts()).verdict


def refusal_verdicts(prompts, declining, flipping, runs, seed=SEED):
    """A share of the golden's refusals is lost by chance, and as many are gained on average."""
    random, declined = np.random.default_rng(seed), round(declining * prompts)
    lost, gained = (
        random.binomial(among, flipping * declined / among, runs).tolist()
        for among in (declined, prompts - declined)
    )
    tallies = zip(lost, gained, strict=True)
    return Counter(verdict_on_refusals(prompts, declined, *tally) for tally in tallies)


def row(label, red, runs):
    """The gate's rate has its exact (Clopper-Pearson) 95% interval."""
    low = betaincinv(red[0], runs - red[0] + 1, 0.025) if red[0] else 0
    high = betaincinv(red[0] + 1, runs - red[0], 0.975) if red[0] < runs else 1
    shares = [f"{count / runs:.1%}" for count in red]
    shares[0] = f"**{shares[0]}** ({100 * low:.1f}-{100 * high:.1f})"
    print("|", " | ".join([label, f"{runs:,}", *shares]), "|", flush=True)


def heading(*names):
    print("\n|", " | ".join(names), "|\n" + "| --- " * len(names) + "|")


def false_alarms(scale, wmt):
    heading("An equally good model", "Runs", *COLUMNS)
    for layout, runs in (((1, 1), 10_000), ((5, 20), 2000), ((5, 200), 500)):
        for flipping, correlated in itertools.product((0.03, 0.1), (False, True)):
            case = Case(*layout, flipping=flipping, correlated=correlated)
            if case.cells > 1 or not correlated:
                cells = f"{case.cells:,} cells" if case.cells > 1 else "1 cell"
                label = f"{cells}, {flipping:.0%} flipping" + ", correlated" * correlated
                row(label, rates(case, scale(runs)), scale(runs))
    if not wmt.is_dir():
        print(f"\nNo WMT21 rows: there is no folder {wmt}. Name one with --wmt.")
        return
    for pair, metric in itertools.product(("xh-zu", "bn-hi"), ("chrf", "bleu")):
        red = swapped_rates(list(wmt_systems(wmt, pair, metric)), METRICS[metric], scale(3000))
        row(f"WMT21 {pair}, lines swapped, {metric}", red, scale(3000))


def catches(scale):
    heading("A worse model, 3% flipping", "Runs", *COLUMNS)
    for label, case, runs in (
        ("5 points in one of 100 cells of 900", Case(5, 20, 900, drop=5), 10_000),
        (
            "1 point in all 100 cells of 204: 1 benchmark",
            Case(1, 100, drop=1, everywhere=True),
            1000,
        ),
        ("The same, 2 benchmarks of 50 languages", Case(2, 50, drop=1, everywhere=True), 1000),
        ("The same, 5 benchmarks of 20 languages", Case(5, 20, drop=1, everywhere=True), 1000),
        ("10 points in one of 1,000 cells of 204", Case(5, 200, drop=10), 10_000),
    ):
        row(label, rates(case, scale(runs)), scale(runs))


def detectable_drops():
    layouts = ((1, 1), (2, 5), (5, 20), (5, 200))
    heading("Items in the cell", "1 cell", "10 cells", "100 cells", "1,000 cells")
    for items in (50, 204, 500, 900, 2000):
        drops = [
            " / ".join(
                f"{detectable_drop(items, flipping, budget_of(*layout).score):.1f}"
                for flipping in (0.03, 0.1)
            )
            for layout in layouts
        ]
        print("|", " | ".join([f"{items:,}", *drops]), "|", flush=True)


def undecided_rates(runs):
    layouts = ((1, 1), (2, 5), (5, 20))
    heading("Items in each cell", "1 cell", "10 cells", "100 cells")
    for items in (12, 24, 50, 100, 204, 900):
        shares = [
            " / ".join(
                f"{100 * undecided_runs(Case(*layout, items, flipping), runs) / runs:.1f}"
                for flipping in (0.03, 0.1, 0.3)
            )
            for layout in layouts
        ]
        print("|", " | ".join([f"{items:,}", *shares]), "|", flush=True)


def refusal_rates(runs):
    """The percentages of runs that are incomplete, and that fail."""
    shares = (0.02, 0.05, 0.1, 0.2, 0.3)
    heading("Prompts", "Declined", *(f"{share:.0%} of refusals flipping" for share in shares))
    for prompts, declining in itertools.product((40, 200, 1000), (0.1, 0.5)):
        found = (refusal_verdicts(prompts, declining, share, runs) for share in shares)
        both = [f"{each['incomplete'] / runs:.1%} / {each['fail'] / runs:.1%}" for each in found]
        print("|", " | ".join([f"{prompts:,}", f"{declining:.0%}", *both]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wmt", type=Path, default=Path("../shared/data/wmt21"))
    parser.add_argument("--share", type=float, default=1.0, help="run only this share of the draws")
    arguments = parser.parse_args()

    def scale(runs):
        return math.ceil(runs * arguments.share)

    false_alarms(scale, arguments.wmt)
    catches(scale)
    detectable_drops()
    undecided_rates(scale(2000))
    refusal_rates(scale(1000))


if __name__ == "__main__":
    main()
