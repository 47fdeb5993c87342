"""How near `divergence` comes to the exact KL, and how often its verdict errs.

    python -m bench.divergence rounded HuggingFaceTB/SmolLM2-135M-Instruct WORK --bits 8 6 5 4
    python -m bench.divergence gguf WORK f32.gguf Q8_0.gguf Q4_K_M.gguf
    python -m bench.divergence looks WORK

`rounded` records the model's text in WORK, and gates copies with rounded weights on it. The exact
KL is over the whole vocabulary, at the same positions. `gguf` gates files on that text, beside
`llama-perplexity --kl-divergence` from the first file. That program joins the texts, and scores
the second half of each window. `looks` draws from the rounded copies' texts to count its errors.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tabulate import tabulate

from glotgate.data.sources import DataFiles
from glotgate.golden.pairing import Pairing, pair_up
from glotgate.golden.record_file import dumps, record_path
from glotgate.golden.record_set import RecordSet
from glotgate.golden.recorder import record_of
from glotgate.golden.samples import sample_of
from glotgate.metrics.divergence import KL, nats_lost
from glotgate.metrics.registry import METRICS
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.interface import LikelihoodRequest, Models
from glotgate.models.spec import ModelSpec
from glotgate.stats.looks import sizes_of_looks
from glotgate.suites.catalog import BENCHMARKS
from glotgate.tasks.base import Cell
from glotgate.tasks.fitted import fitted
from glotgate.tasks.running import evaluate, items_of
from glotgate.tasks.selection import limited
from glotgate.verdict.divergence import measure
from glotgate.verdict.policy import CellRules

LANGUAGES = ("eng_Latn", "swh_Latn", "hin_Deva")
APPROVED = "approved"
FILES = DataFiles(None)
RULES = CellRules(metric=METRICS[KL], advisory=False)
# A cell's share of the false alarms in preflight.
ALPHA = 0.005
WINDOW = 64
BATCH = 8


class Asking:
    def __init__(self, backend):
        self.backend, self.info = backend, backend.info

    def ask(self, requests):
        answers = dict(self.backend.stream(requests))
        return [answers[at] for at in range(len(requests))]


class Exact(Asking):
    """Scores with `model` in plain passes, which also give the KL from the first that it had."""

    def __init__(self, backend, encoder, model):
        super().__init__(backend)
        self.encoder, self.model = encoder, model
        self.approved, self.kl = {}, []

    def ask(self, requests):
        if not isinstance(requests[0], LikelihoodRequest):
            return super().ask(requests)
        self.kl = []
        rated = self.encoder.rated_texts(requests)
        ratings = self._ratings([job for each in rated for job in each.jobs])
        return [
            self.encoder.speller.likelihood(each, [r for job in each.jobs for r in ratings[job]])
            for each in rated
        ]

    def _ratings(self, jobs):
        import torch

        from glotgate.models.local.jobs import Rating

        jobs, ratings = sorted(jobs, key=lambda job: len(job.context + job.tokens)), {}
        for batch in (jobs[at : at + BATCH] for at in range(0, len(jobs), BATCH)):
            rows = [torch.tensor(job.context + job.tokens[:-1]) for job in batch]
            with torch.no_grad():
                # No token attends to the padding after it.
                given = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
                states = self.model.base_model(given, use_cache=False).last_hidden_state
                own = [states[at, : len(rows[at])][-len(j.tokens) :] for at, j in enumerate(batch)]
                chances = self.model.lm_head(torch.cat(own)).log_softmax(dim=1)
            for job, now in zip(batch, chances.split(list(map(len, own))), strict=True):
                was = self.approved.setdefault((job.context, job.tokens), now)
                self.kl += (was.exp() * (was - now)).sum(dim=1).tolist()
                ratings[job] = [Rating(float(now[at, x]), 1) for at, x in enumerate(job.tokens)]
        return ratings


def cell_of(language, old=None):
    benchmark = BENCHMARKS["divergence"]
    if old:
        benchmark = benchmark.of_samples({item["id"]: sample_of(item) for item in old.items})
    return Cell(benchmark, benchmark.variant(language), benchmark.defaults)


def recorded(model, language, texts, folder, old=None):
    cell = fitted(cell_of(language, old), FILES, model, None)
    record = record_of(evaluate(cell, FILES, Models(model, None, None), texts), True)
    path = record_path(folder, cell.id)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dumps(record), encoding="utf-8")
    return record


def gated(old, new):
    """The estimate, and the rest of its row."""
    measured = measure(pair_up(old, new, [KL]), RULES, "conversion", ALPHA)
    finding = measured.findings[0]
    figures = finding.figures
    interval = "{:.3g} to {:.3g}".format(*figures.interval)
    share = f"{figures.drop / figures.base:.2%}"
    return figures.drop, [measured.tokens, share, finding.found, interval, figures.drop]


def rounded(arguments):
    from transformers import AutoModelForCausalLM

    from bench.round_weights import round_weights
    from glotgate.cli.tokens import encoder_of
    from glotgate.models.local.backend import open_local

    spec, work, rows = ModelSpec(arguments.model, dtype="float32"), arguments.work, []
    load = partial(AutoModelForCausalLM.from_pretrained, spec.name, dtype="float32")
    with closing(open_local(spec)) as backend:
        model = Exact(backend, encoder_of(spec), load())
        olds = [recorded(model, code, arguments.texts, work / APPROVED) for code in LANGUAGES]
        for bits in arguments.bits:
            del model.model
            model.model = round_weights(load(), bits)
            for code, old in zip(LANGUAGES, olds, strict=True):
                new = recorded(model, code, arguments.texts, work / f"{bits}-bits", old)
                (estimate, row), exact = gated(old, new), float(np.mean(model.kl))
                rows.append([bits, code, *row, exact, f"{estimate / exact - 1:+.0%}"])
                print(*rows[-1], file=sys.stderr)
    header = ["Bits", "Language", "Tokens", "Loss", "Found", "Interval", "KL", "Exact KL", "Error"]
    print(tabulate(rows, header, floatfmt=".3g"))


def gguf(arguments):
    golden, rows = RecordSet.open(arguments.work / APPROVED), []
    olds = [golden.read(f"divergence/{code}") for code in LANGUAGES]
    with tempfile.TemporaryDirectory() as scratch:
        logits = [Path(scratch, code) for code in LANGUAGES]
        for old, path in zip(olds, logits, strict=True):
            sampled = {item["id"]: item["sampled"] for item in old.items}
            items = limited(items_of(cell_of(old.header.language), FILES), arguments.texts)
            text = "\n\n".join(item.prompt + sampled[item.id] for item in items)
            path.with_suffix(".txt").write_text(text, encoding="utf-8")
            perplexity(arguments.base, path, "-f", path.with_suffix(".txt"))
        for file in arguments.files:
            with closing(GgufBackend(ModelSpec(str(file)))) as backend:
                for code, old, path in zip(LANGUAGES, olds, logits, strict=True):
                    folder = arguments.work / file.stem
                    new = recorded(Asking(backend), code, arguments.texts, folder, old)
                    said = perplexity(file, path, "--kl-divergence")
                    theirs = re.search(r"Mean\s+KLD:\s+(\S+)\s+±\s+(\S+)", said).groups()
                    rows.append([file.stem, code, *gated(old, new)[1], *map(float, theirs)])
                    print(*rows[-1], file=sys.stderr)
    header = ["File", "Language", "Tokens", "Loss", "Found", "Interval", "KL", "llama.cpp's", "±"]
    print(tabulate(rows, header, floatfmt=".3g"))


def perplexity(model, logits, *more):
    command = ["llama-perplexity", "-m", model, "-c", WINDOW, "--kl-divergence-base", logits, *more]
    command += ["--threads", os.environ.get("OMP_NUM_THREADS", "-1")]
    done = subprocess.run(list(map(str, command)), capture_output=True, check=True)
    return (done.stdout + done.stderr).decode(errors="replace")


def verdict_in_looks(old, new, percent, alpha=ALPHA):
    """What a run finds on these items at this margin, and how many of them it takes."""
    rules = replace(RULES, likelihood_margin=percent)
    for size in sizes_of_looks(len(old)):
        found = measure(Pairing(old[:size], new[:size], []), rules, "conversion", alpha)
        if found.findings[0].found != "unproven":
            break
    return found.findings[0].found, size


def looks(arguments):
    """A copy's own texts stand for all that there are, so its true loss is known."""
    golden, random, rows = RecordSet.open(arguments.work / APPROVED), np.random.default_rng(0), []
    pools = []
    for folder in sorted(arguments.work.glob("*-bits")):
        for id_, header in (news := RecordSet.open(folder)).cells.items():
            pairing = _normalised(pair_up(golden.read(id_), news.read(id_), [KL]))
            figures = measure(pairing, RULES, "conversion", ALPHA).findings[0].figures
            pools.append((pairing, 100 * figures.drop / figures.base))
            print(f"{folder.name} {header.language}: pieces vary by {_variation(pairing):.1f}")
    for texts in (48, 96):
        for times in (0.5, 0.75, 1.0, 1.5, 2.0):
            found, taken = Counter(), []
            for run in range(arguments.runs):
                pairing, loss = pools[run % len(pools)]
                drawn = random.integers(len(pairing.old), size=texts)
                old, new = ([side[at] for at in drawn] for side in (pairing.old, pairing.new))
                verdict, size = verdict_in_looks(old, new, loss / times)
                found[verdict] += 1
                taken.append(size)
            shares = [f"{found[each] / len(taken):.1%}" for each in ("pass", "unproven", "fail")]
            rows.append([texts, times, *shares, round(np.mean(taken))])
    print(tabulate(rows, ["Texts", "Loss over margin", "Pass", "Incomplete", "Fail", "Taken"]))


def _bits(items):
    return np.concatenate([sample_of(item).likelihood.bits for item in items])


def _normalised(pairing):
    """Over all that there is, the candidate's probabilities add up as the approved model's do."""
    shift = math.log2(np.mean(2 ** (_bits(pairing.old) - _bits(pairing.new))))

    def shifted(item):
        known = sample_of(item).likelihood
        pieces = zip(known.lengths, known.bits, strict=True)
        return {**item, "pieces": " ".join(f"{size}:{bits + shift}" for size, bits in pieces)}

    return replace(pairing, new=list(map(shifted, pairing.new)))


def _variation(pairing):
    pairs = zip(_bits(pairing.old), _bits(pairing.new), strict=True)
    each = [nats_lost([was], [now]) for was, now in pairs]
    return np.std(each) / np.mean(each)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    own = {run: commands.add_parser(run.__name__) for run in (rounded, gguf, looks)}
    own[rounded].add_argument("model")
    for run, command in own.items():
        command.add_argument("work", type=Path)
        command.set_defaults(run=run)
    own[rounded].add_argument("--bits", type=int, nargs="+", default=[8, 6, 5, 4])
    own[gguf].add_argument("base", type=Path)
    own[gguf].add_argument("files", type=Path, nargs="+")
    own[looks].add_argument("--runs", type=int, default=2000)
    for run in (rounded, gguf):
        own[run].add_argument("--texts", type=int, default=96)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
