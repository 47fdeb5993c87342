"""The rows of bench/speed.py that time whole commands, each beside its peer."""

import json
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import Measured, measure

HERE = Path(__file__).parent
SENTENCES, REPEATS = 48, 3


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


def gguf(arguments: Namespace, scratch: Path) -> list[dict]:
    """llama-perplexity drops its last chunk and half of its logits, which can only flatter it."""
    options = ["--settings", HERE / "speed.toml", "--data", arguments.data, "-k", "text"]
    options += ["--golden", scratch / "text", "--snapshot-update", "--limit", SENTENCES]
    ours = gate(scratch, *options, "--model", arguments.gguf, "--no-cache")
    lines = (ours.results / "items/text/swh_Latn.jsonl").read_bytes().splitlines()
    text = scratch / "swahili.txt"
    text.write_text("\n".join(json.loads(line)["reference"] for line in lines), encoding="utf-8")
    peer = measure(["llama-perplexity", "--model", arguments.gguf, "--file", text])
    if peer.status:
        sys.exit(peer.output)
    work = f"Likelihood of {SENTENCES} Swahili sentences, GGUF"
    return [row(work, ours.process.seconds, "llama-perplexity", peer.seconds)]


def first_item(arguments: Namespace, scratch: Path) -> list[dict]:
    def seconds(checkout: Path) -> float:
        started = time.time()
        options = ["-k", "sib200 and yor", "--limit", 1, "--no-cache"]
        options += ["--settings", checkout / "glotgate.toml"]
        [items] = gate(scratch, *options, checkout=checkout).results.glob("items/*/*")
        return items.stat().st_mtime - started

    checkouts = [HERE.parent, arguments.before or HERE.parent]
    rounds = [list(map(seconds, checkouts)) for _ in range(REPEATS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    return [row("To the first item", ours, "--before" if arguments.before else "itself", theirs)]


def sample(arguments: Namespace, scratch: Path) -> list[dict]:
    alone = gate(scratch, "-n", 0).process.seconds
    cached = median(gate(scratch, "-n", 0).process.seconds for _ in range(REPEATS))
    eight = gate(Path(tempfile.mkdtemp(dir=scratch)), "-n", 8).process.seconds
    return [
        row("The sample, all cached", cached, "no answer cached", alone),
        row("The sample at -n 8", eight, "-n 0", alone),
    ]


WAITS = {"gguf": gguf, "first-item": first_item, "sample": sample}
