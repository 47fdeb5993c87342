"""How far a GGUF file's log-probabilities are from its checkpoint's under transformers.

    python bench/gguf_gap.py HuggingFaceTB/SmolLM2-135M-Instruct model-f32.gguf --data DATA

Both are asked the first items of SIB-200 and FLORES-200, as chats with a system prompt. Gaps are
in nats. The exit status is 1 if a choice's or a piece's exceeds --most, as suits a float32 file.
"""

import argparse
import math
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from glotgate.data.sources import DataFiles
from glotgate.models.gguf.backend import GgufBackend
from glotgate.models.interface import ChoiceAnswer, ChoiceRequest, Decoding, TextRequest
from glotgate.models.local.backend import open_local
from glotgate.models.spec import ModelSpec
from glotgate.suites.catalog import BENCHMARKS
from glotgate.tasks.base import Cell
from glotgate.tasks.running import questions_of

SYSTEM = "You are a careful multilingual assistant."
LANGUAGES = ("swh_Latn", "yor_Latn", "ary_Arab", "hin_Deva", "amh_Ethi", "zho_Hans")
NEW_TOKENS = 24
HEADERS = ("Cell", "Scores", "Largest gap", "Whole reference", "Bits, change in %", "Same answer")


def requests_of(name: str, variant: str, files: DataFiles, items: int) -> list:
    benchmark = BENCHMARKS[name]
    settings = replace(benchmark.defaults, chat=True, system=SYSTEM, shots=1)
    questions = questions_of(Cell(benchmark, benchmark.variant(variant), settings), files, items)
    return [
        ChoiceRequest(each.prompt, each.item.choices)
        if each.item.choices
        else TextRequest(each.prompt, Decoding(NEW_TOKENS), reference=each.item.references[0])
        for each in questions
    ]


def logprobs(answer) -> list[float]:
    """Of each choice, or of each piece of the reference."""
    if isinstance(answer, ChoiceAnswer):
        return list(answer.logprobs)
    return [-bits * math.log(2) for bits in answer.likelihood.bits]


def compare(local: list, served: list) -> list:
    pairs = [(logprobs(one), logprobs(other)) for one, other in zip(local, served, strict=True)]
    gaps = [abs(a - b) for one, other in pairs for a, b in zip(one, other, strict=True)]
    if isinstance(local[0], ChoiceAnswer):
        same = sum(one.index(max(one)) == other.index(max(other)) for one, other in pairs)
        return [len(gaps), max(gaps), None, None, f"{same}/{len(pairs)}"]
    whole = max(abs(sum(one) - sum(other)) for one, other in pairs)
    change = 100 * (sum(sum(other) for _, other in pairs) / sum(sum(one) for one, _ in pairs) - 1)
    same = sum(one.output == other.output for one, other in zip(local, served, strict=True))
    return [len(gaps), max(gaps), whole, change, f"{same}/{len(pairs)}"]


def answers(backend, requests: list) -> list:
    return [answer for _, answer in sorted(backend.stream(requests), key=lambda pair: pair[0])]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("gguf")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--items", type=int, default=4)
    parser.add_argument("--most", type=float, default=0.01)
    arguments = parser.parse_args()
    cells = [("sib200", code) for code in LANGUAGES]
    cells += [("flores200", f"eng_Latn-{code}") for code in LANGUAGES]
    files, rows = DataFiles(arguments.data), []
    with (
        closing(open_local(ModelSpec(arguments.checkpoint, devices=("cpu",)))) as local,
        closing(GgufBackend(ModelSpec(arguments.gguf, devices=("cpu",)))) as served,
    ):
        for name, variant in cells:
            requests = requests_of(name, variant, files, arguments.items)
            figures = compare(answers(local, requests), answers(served, requests))
            rows.append([f"{name}/{variant}", *figures])
    print(tabulate(rows, HEADERS, "github", floatfmt=".4f"))
    return int(max(row[2] for row in rows) > arguments.most)


if __name__ == "__main__":
    sys.exit(main())
