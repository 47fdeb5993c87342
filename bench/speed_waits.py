"""The rows of bench/speed.py that time whole commands, each beside its peer."""

import json
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import Measured, measure

from glotgate.pipeline.starting import SAMPLE_MODEL

HERE = Path(__file__).parent
SENTENCES, REPEATS = 48, 3
# The least that any program on transformers does before its first answer.
ONE_PASS = f"""
import os, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained("{SAMPLE_MODEL}")
model = transformers.AutoModelForCausalLM.from_pretrained("{SAMPLE_MODEL}", dtype=torch.float32)
model.requires_grad_(False)(**tokenizer("Habari", return_tensors="pt"))
os._exit(0)
"""


class Gated(NamedTuple):
    process: Measured
    results: Path
    outcome: dict


def gate(scratch: Path, *options: object, checkout: Path = HERE.parent) -> Gated:
    """One real `pytest evals`, whose cache is in `scratch`. Every cell must give its items."""
    results = Path(tempfile.mkdtemp(dir=scratch))
    command = ["env", f"PYTHONPATH={checkout / 'src'}", f"GLOTGATE_CACHE={scratch / 'cache'}"]
    command += [sys.executable, "-m", "pytest", checkout / "evals", "--rootdir", checkout]
    process = measure([*command, "--results", results, *options])
    outcome = json.loads((results / "results.json").read_bytes())
    if not outcome["cells"] or not all(cell["n"] for cell in outcome["cells"]):
        sys.exit(process.output)
    return Gated(process, results, outcome)


def row(work: str, ours: float, peer: str, theirs: float) -> dict[str, object]:
    return {"work": work, "ours, s": ours, "peer": peer, "its, s": theirs, "ratio": ours / theirs}


def medians(*timers: Callable[[], float]) -> list[float]:
    """They take turns, since a shared machine's speed drifts."""
    rounds = [[timer() for timer in timers] for _ in range(REPEATS)]
    return list(map(median, zip(*rounds, strict=True)))


def seconds_of(*command: object) -> float:
    process = measure(list(command))
    if process.status:
        sys.exit(process.output)
    return process.seconds


def gguf(arguments: Namespace, scratch: Path) -> list[dict]:
    """llama-perplexity drops its last chunk and half of its logits, which can only flatter it."""
    options = ["--settings", HERE / "speed.toml", "--data", arguments.data, "-k", "text"]
    options += ["--golden", scratch / "text", "--snapshot-update", "--limit", SENTENCES]
    options += ["--model", arguments.gguf, "--no-cache"]
    items = gate(scratch, *options).results / "items/text/swh_Latn.jsonl"
    lines = items.read_bytes().splitlines()
    text = scratch / "swahili.txt"
    text.write_text("\n".join(json.loads(line)["reference"] for line in lines), encoding="utf-8")
    ours, theirs = medians(
        lambda: gate(scratch, *options).process.seconds,
        lambda: seconds_of("llama-perplexity", "--model", arguments.gguf, "--file", text),
    )
    work = f"Likelihood of {SENTENCES} Swahili sentences, GGUF"
    return [row(work, ours, "llama-perplexity", theirs)]


def first_item(arguments: Namespace, scratch: Path) -> list[dict]:
    def seconds(checkout: Path) -> float:
        started = time.time()
        options = ["-k", "sib200 and yor", "--limit", 1, "--no-cache"]
        options += ["--settings", checkout / "glotgate.toml"]
        [items] = gate(scratch, *options, checkout=checkout).results.glob("items/*/*")
        return items.stat().st_mtime - started

    peers = {"one pass in transformers": lambda: seconds_of(sys.executable, "-c", ONE_PASS)}
    if arguments.before:
        peers["--before"] = lambda: seconds(arguments.before)
    ours, *theirs = medians(lambda: seconds(HERE.parent), *peers.values())
    return [row("To the first item", ours, *pair) for pair in zip(peers, theirs, strict=True)]


def sample(arguments: Namespace, scratch: Path) -> list[dict]:
    def seconds(workers: int) -> float:
        return gate(Path(tempfile.mkdtemp(dir=scratch)), "-n", workers).process.seconds

    alone, eight = medians(lambda: seconds(0), lambda: seconds(8))
    gate(scratch)
    [cached] = medians(lambda: gate(scratch).process.seconds)
    return [
        row("The sample, all cached", cached, "no answer cached", alone),
        row("The sample at -n 8", eight, "-n 0", alone),
    ]


WAITS = {"gguf": gguf, "first-item": first_item, "sample": sample}
