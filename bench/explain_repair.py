"""What a recipe from `glotgate explain` buys with real llama.cpp, and the memory that it takes.

    python bench/explain_repair.py HuggingFaceTB/SmolLM2-360M-Instruct model-f32.gguf WORK \
        --data DATA --type Q3_K_M --standard Q3_K_L Q4_K_S

The recipe is chosen on SIB-200's `train` split. KL is `llama-perplexity`'s, from the unquantised
file, on the `test` split. The random recipe spends the same bytes on tensors drawn by lot. With
--imatrix, each file is also made with an importance matrix from explain's calibration text.
Each step's output is kept in WORK, and is not made again.
"""

import argparse
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import gguf
from measure import measure
from tabulate import tabulate

from glotgate.benchmarks.sib200 import Sib200
from glotgate.data.sources import DataFiles
from glotgate.explain.gguf_weights import bits_of
from glotgate.explain.recipes import recipe_for
from glotgate.explain.request import Order
from glotgate.explain.weights import StoredTensor, Weights
from glotgate.tasks.base import Cell

LANGUAGES = ("eng_Latn", "swh_Latn", "hin_Deva")
# Only the second half of each window is scored.
WINDOW = 256
MEAN_KL = re.compile(r"Mean\s+KLD:\s+([\d.]+) ±\s+([\d.]+)")


def once(log: Path, *command: object) -> str:
    if not log.exists():
        words = list(map(str, command))
        done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=True)
        log.write_bytes(done.stdout)
    return log.read_text(errors="replace")


def glotgate(log: Path, *arguments: object) -> str:
    """Its last line is the peak memory of all its processes."""
    if not log.exists():
        run = measure([sys.executable, "-m", "glotgate.cli", *arguments])
        if run.status not in (0, 1) or "Traceback" in run.output:
            sys.exit(run.output)
        log.write_text(f"{run.output}Peak memory of {arguments[0]}: {run.peak_gb:.2f} GB\n")
    return log.read_text()


def random_recipe(plain: Path, path: Path) -> None:
    tensors, chance = [], random.Random(0)
    shares = {}
    for each in gguf.GGUFReader(plain).tensors:
        kind, shape = each.tensor_type.name, tuple(each.shape[::-1].tolist())
        tensors.append(StoredTensor(each.name, "", None, kind, bits_of(kind), shape))
        # In proportion to its size, so that a small tensor is no likelier than a large one.
        shares[each.name] = chance.random() * int(each.n_elements) * (bits_of(kind) < 8)
    weights = Weights(plain.name, plain.stat().st_size, tensors, "gguf", {"type": ""})
    path.write_text(recipe_for(weights, shares, (), Order(path, path, 10)).text)


class Trial:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, self.work, self.whole = arguments, arguments.work, arguments.gguf
        self.threads = arguments.threads

    def quantised(self, name: str, kind: str, *options: object) -> Path:
        path = self.work / f"{name}.gguf"
        command = ("llama-quantize", *options, self.whole, path, kind, self.threads)
        once(path.with_suffix(".log"), *command)
        return path

    def kl(self, file: Path, code: str) -> tuple[float, float]:
        """With its standard error."""
        text, benchmark = self.work / f"{code}.txt", Sib200()
        cell = Cell(benchmark, benchmark.variant(code), benchmark.defaults)
        sentences = [item.source for item in benchmark.items(DataFiles(self.arguments.data), cell)]
        text.write_text("\n".join(random.Random(0).sample(sentences, len(sentences))))
        shared = ("llama-perplexity", "-c", WINDOW, "-b", WINDOW, "-t", self.threads, "--no-warmup")
        shared += ("--kl-divergence-base", text.with_suffix(".logits"))
        whole = ("-m", self.whole, "-f", text, "--chunks", self.arguments.windows)
        once(text.with_suffix(".log"), *shared, *whole)
        said = once(self.work / f"{file.stem}.{code}.log", *shared, "-m", file, "--kl-divergence")
        mean, error = MEAN_KL.search(said).groups()
        return float(mean), float(error)

    def row(self, file: Path, plain: Path) -> list:
        own, usual = ([self.kl(each, code) for code in LANGUAGES] for each in (file, plain))
        size = file.stat().st_size
        change = sum(kl for kl, _ in own) / sum(kl for kl, _ in usual) - 1
        figures = [f"{kl:.4f} ± {error:.4f}" for kl, error in own]
        growth = f"{size / plain.stat().st_size - 1:+.1%}"
        return [file.stem, f"{size / 1e6:.1f}", growth, *figures, f"{change:+.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("gguf", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--type", default="Q3_K_M")
    parser.add_argument("--standard", nargs="*", default=["Q4_K_S"])
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--imatrix", action="store_true")
    arguments = parser.parse_args()
    work, kind, trial = arguments.work, arguments.type, Trial(arguments)
    work.mkdir(parents=True, exist_ok=True)
    recipe, lot, matrix = work / "recipe.txt", work / "random.txt", work / "imatrix.gguf"

    plain = trial.quantised(kind, kind)
    run = ("--baseline", arguments.checkpoint, "--data", arguments.data)
    run += ("--suite", "preflight", "--lang", ",".join(LANGUAGES))
    explain = ("explain", "--model", plain, *run, "--recipe", recipe, "--results", work / "explain")
    print(glotgate(work / "explain.log", *explain))
    expected = json.loads((work / "explain/explain.json").read_text())["recipe"]["expected_gain"]
    random_recipe(plain, lot)
    makes = {kind: (kind,), "recipe": (kind, "--tensor-type-file", recipe)}
    makes |= {each: (each,) for each in arguments.standard}
    files = [trial.quantised(name, *how) for name, how in makes.items()]
    files.insert(2, trial.quantised("random", kind, "--tensor-type-file", lot))
    if arguments.imatrix:
        text = ("-f", work / "explain/calibration.txt", "--chunks", 8, "--no-ppl")
        command = ("llama-imatrix", "-m", trial.whole, *text, "-o", matrix, "-t", trial.threads)
        once(matrix.with_suffix(".log"), *command)
        for name, how in makes.items():
            files.append(trial.quantised(f"{name}+imatrix", *how, "--imatrix", matrix))
    headers = ("File", "MB", "Size", *LANGUAGES, "KL")
    rows = [trial.row(file, plain) for file in files]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    print(f"explain expected {-expected:+.0%} of the recipe.")


if __name__ == "__main__":
    main()
