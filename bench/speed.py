"""Time glotgate beside lm-eval, on the same prompts and with the cache off.

    python bench/speed.py --data DIR          # SmolLM2-135M in float32, on the CPU
    python bench/speed.py --data DIR --gpu    # a random 1.2B Llama in bfloat16, on one GPU
    python bench/speed.py --data DIR --random qwen3_moe --work sib200    # another architecture
    python bench/speed.py --data DIR --gguf FILE --before CHECKOUT      # with those peers too

Each figure is one whole process: a real `pytest evals`, or bench/speed_peer.py. With --gpu,
both are also timed on vLLM, where that is installed.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from measure import Measured, measure
from round_weights import save_rounded
from speed_machine import ARCHITECTURES, LLAMA_1B, SMALL, matmul_rate, save_random, useful_flops
from speed_waits import WAITS, gate
from tabulate import tabulate

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Work:
    cell: str
    # lm-eval's batch sizes to try.
    on_cpu: tuple[int, ...]
    on_gpu: tuple[int, ...]
    golden: bool = False
    bits: int | None = None


INTO_ENGLISH = Work("flores200/fra_Latn-eng_Latn", (4, 8, 16, 32, 64), (128, 512))
INTO_FRENCH = replace(INTO_ENGLISH, cell="flores200/eng_Latn-fra_Latn")
WORK = {
    "sib200": Work("sib200/eng_Latn", (1, 4, 16), (16, 64)),
    "belebele": Work("belebele/eng_Latn", (1, 4, 16), (16, 64)),
    "fr-en": INTO_ENGLISH,
    "fr-en+golden": replace(INTO_ENGLISH, golden=True),
    "en-fr": INTO_FRENCH,
    "en-fr+golden": replace(INTO_FRENCH, golden=True),
    "fr-en+golden,8bit": Work(INTO_ENGLISH.cell, (), (), golden=True, bits=8),
    "fr-en,4bit": Work(INTO_ENGLISH.cell, (), (), bits=4),
    "fr-en+golden,4bit": Work(INTO_ENGLISH.cell, (), (), golden=True, bits=4),
}


@dataclass(frozen=True)
class Timing:
    process: Measured
    inference: float
    answers: list


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.device, self.dtype = ("cuda:0", "bfloat16") if arguments.gpu else ("cpu", "float32")
        self.base = arguments.model
        if arguments.random or arguments.gpu:
            kind = arguments.random or "llama"
            shape = SMALL | ARCHITECTURES[kind] if arguments.random else LLAMA_1B
            self.base = save_random(scratch / kind, kind, shape, self.base, self.device, self.dtype)
        self.model, self.ours, self.peer = cache(self.model), cache(self.ours), cache(self.peer)

    def model(self, bits: int | None) -> str:
        if bits:
            save_rounded(self.base, bits, str(self.scratch / f"{bits}-bit"), self.dtype)
        return str(self.scratch / f"{bits}-bit") if bits else self.base

    def ours(
        self, cell: str, bits: int | None, golden: bool, backend: str, before: bool
    ) -> tuple[Timing, Path, dict]:
        """A run with no golden records one, which the runs with a golden then use."""
        if golden:
            self.ours(cell, None, False, backend, before)
        folder = self.scratch / f"{cell}-{backend}-{None if golden else bits}-{before}"
        options = ["-k", cell.replace("/", " and "), "--settings", HERE / "speed.toml"]
        options += ["--data", self.arguments.data, "--limit", self.arguments.items]
        options += ["--model", self.model(bits), "--dtype", self.dtype, "--devices", self.device]
        options += ["--golden", folder, "--backend", backend, "--no-cache", "--no-chat"]
        options += [] if golden else ["--snapshot-update"]
        checkout = self.arguments.before if before else HERE.parent
        process, results, outcome = gate(self.scratch, *options, checkout=checkout)
        items = results / "items" / f"{cell}.jsonl"
        answers = [item.get("logprobs", item.get("output")) for item in _read(items)]
        _, *lines = (folder / f"{cell}.jsonl").read_bytes().splitlines(keepends=True)
        found = outcome["cells"][0] | {"golden_bytes": sum(map(len, lines)) // len(lines)}
        return Timing(process, outcome["seconds"]["inference"], answers), items, found

    def peer(self, cell: str, bits: int | None, batch: int | str, backend: str) -> Timing:
        _, items, outcome = self.ours(cell, bits, bool(bits), "transformers", False)
        output = self.scratch / "peer.json"
        job = {"model": self.model(bits), "dtype": self.dtype, "device": self.device}
        job |= {"items": str(items), "settings": outcome["settings"], "batch": batch}
        job |= {"output": str(output), "backend": backend}
        process = measure([sys.executable, HERE / "speed_peer.py", json.dumps(job)])
        if process.status:
            sys.exit(process.output)
        timing = Timing(process, **json.loads(output.read_text()))
        print(f"lm-eval on {backend}, {cell}, batch {batch}: {timing.inference:.1f} s", flush=True)
        return timing

    def row(self, name: str, rate: float) -> dict[str, object]:
        work = WORK[name]
        ours, items, outcome = self.ours(work.cell, work.bits, work.golden, "transformers", False)
        share = useful_flops(self.base, _read(items)) / ours.inference / rate
        row = {"work": name, "items": outcome["n"], "ours": _figures(ours), "rate": f"{share:.0%}"}
        row |= {"as the golden": outcome["agreed"], "golden": outcome["golden_bytes"]}
        if self.arguments.before:
            old, _, was = self.ours(work.cell, work.bits, work.golden, "transformers", True)
            row |= {"before": _figures(old), "golden before": was["golden_bytes"]}
        sizes = work.on_gpu if self.arguments.gpu else work.on_cpu
        if sizes and not self.arguments.no_peer:
            sizes = self.arguments.batch or sizes
            # Rounding changes no shape, so the best size is found once, on the original weights.
            best = min(
                sizes, key=lambda size: self.peer(work.cell, None, size, "transformers").inference
            )
            peer = self.peer(work.cell, work.bits, best, "transformers")
            row |= {"lm-eval": _figures(peer), "batch": best}
            row["times faster"] = f"{peer.inference / ours.inference:.1f}"
            row["agreement"] = _agreement(ours.answers, peer.answers)
        if self.arguments.gpu and find_spec("vllm"):
            try:
                row |= self.on_vllm(
                    work, ours, with_peer=bool(sizes) and not self.arguments.no_peer
                )
            except SystemExit as failure:
                # The other figures took long, and stand without these.
                print(failure, file=sys.stderr)
                row["ours on vLLM"] = "a run on vLLM failed"
        print(row, flush=True)
        return row

    def on_vllm(self, work: Work, ours: Timing, *, with_peer: bool) -> dict[str, object]:
        """vLLM forms its own batches, so lm-eval hands it all requests at once."""
        on_vllm, _, _ = self.ours(work.cell, work.bits, work.golden, "vllm", False)
        columns = {"ours on vLLM": _figures(on_vllm)}
        if with_peer:
            peer = self.peer(work.cell, work.bits, "auto", "vllm")
            ratios = (f"{peer.inference / each.inference:.1f}" for each in (ours, on_vllm))
            columns["lm-eval on vLLM"] = _figures(peer)
            columns["times faster than that"] = "{}, and {} on vLLM".format(*ratios)
            columns["agreement on vLLM"] = _agreement(on_vllm.answers, peer.answers)
        return columns


def _read(items: Path) -> list[dict]:
    return list(map(json.loads, items.read_text(encoding="utf-8").splitlines()))


def _figures(timing: Timing) -> str:
    process = timing.process
    return f"{timing.inference:.2f} s, {process.seconds:.1f} s, {process.peak_gb:.2f} GB"


def _agreement(ours: list, theirs: list) -> str:
    pairs = list(zip(ours, theirs, strict=True))
    if isinstance(ours[0], str):
        return f"{sum(a.strip() == b.strip() for a, b in pairs)} of {len(pairs)} outputs"
    gap = max(abs(a - b) for pair in pairs for a, b in zip(*pair, strict=True))
    return f"within {gap:.1g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="holds sib200/, belebele/ and flores200/")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--gpu", action="store_true", help="--model then gives only the tokenizer")
    parser.add_argument("--random", choices=ARCHITECTURES, help="about 135M random weights")
    parser.add_argument("--items", type=int, help="default: 64, or 512 on a GPU")
    parser.add_argument("--work", choices=[*WORK, *WAITS], action="append", help="default: all")
    parser.add_argument("--gguf", help="a GGUF file, to time beside llama-perplexity")
    parser.add_argument("--before", type=Path, help="a checkout of an earlier glotgate")
    parser.add_argument("--no-peer", action="store_true", help="time glotgate alone")
    parser.add_argument(
        "--batch", type=int, action="append", help="a batch size for lm-eval to try; default: many"
    )
    arguments = parser.parse_args()
    arguments.items = arguments.items or (512 if arguments.gpu else 64)
    names = arguments.work or [name for name in WORK | WAITS if name != "gguf" or arguments.gguf]
    if "gguf" in names and not arguments.gguf:
        parser.error("--work gguf needs --gguf")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        waits = [row for name in names if name in WAITS for row in WAITS[name](arguments, scratch)]
        print(tabulate(waits, headers="keys", tablefmt="github", floatfmt=".2f"), flush=True)
        if not WORK.keys() & names:
            return
        bench = Bench(arguments, scratch)
        rate = matmul_rate(bench.device, bench.dtype)
        rows = [bench.row(name, rate) for name in names if name in WORK]
    print("\nFigures are inference time, whole-process time and peak host memory.")
    print("A golden's size is in bytes an item, which is kB for 1,000 items.")
    print(f"Rate is the share of this machine's {rate / 1e9:,.0f} GFLOP/s spent on needed work.\n")
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
