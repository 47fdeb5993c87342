"""How often `glotgate explain` ranks first a tensor that was damaged on purpose.

    python bench/explain_plantings.py HuggingFaceTB/SmolLM2-135M-Instruct --bits 2

Every linear weight is rounded to 8 bits, and one, drawn at random, to --bits. The text is the
package's own, in English and Swahili by turns. The exit status is 1 below 19 in 20.
"""

import argparse
import math
import random
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import torch
from tabulate import tabulate

from glotgate.benchmarks.preflight_sources import built_in_texts
from glotgate.explain.blame import blame
from glotgate.explain.blend import Blend
from glotgate.explain.opening import approved_model
from glotgate.explain.passages import Passages
from glotgate.explain.run import ranked
from glotgate.explain.shelf import Shelf
from glotgate.explain.weights import StoredTensor, Weights
from glotgate.models.local.encoding import Encoder
from glotgate.models.spec import ModelSpec

GROUP = 64
LANGUAGES = ("eng_Latn", "swh_Latn")
HEADERS = ("Planted in", "Text", "Tokens", "KL", "Rank", "Share")


def rounded(weight: torch.Tensor, bits: int) -> torch.Tensor:
    groups = weight.reshape(-1, math.gcd(weight.shape[-1], GROUP))
    scale = groups.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
    return ((groups / scale).round() * scale).view_as(weight)


def at_eight_bits(model) -> Weights:
    tensors = []
    for name, weight in model.named_parameters():
        read = partial(rounded, weight, 8) if "_proj" in name else weight.clone
        tensors.append(StoredTensor(name, name, read, "int8", 8, tuple(weight.shape)))
    return Weights("rounded", 0, tensors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--bits", type=int, default=2)
    parser.add_argument("--plantings", type=int, default=20)
    parser.add_argument("--sentences", type=int, default=2)
    arguments = parser.parse_args()
    scratch, chance, rows = Path(tempfile.gettempdir()), random.Random(0), []
    _, loaded, _ = approved_model(ModelSpec(arguments.checkpoint), scratch)
    encoder = Encoder(loaded)
    with closing(Shelf(scratch)) as shelf:
        blend = Blend(loaded.model, at_eight_bits(loaded.model), shelf)
        for number, name in enumerate(chance.sample(list(blend.changed), arguments.plantings)):
            code, planted = LANGUAGES[number % 2], blend.changed[name]
            pool = built_in_texts()[code].sentences.splitlines()
            text = Passages(chance.sample(pool, arguments.sentences), encoder, shelf)
            old, usual = shelf.get(planted.old), shelf.get(planted.step)
            shelf.put(planted.step, rounded(old, arguments.bits) - old)
            found = blame(blend, {code: text}, lambda step: None, swaps=0)
            tensors = ranked(blend, found)
            rank = [each.name for each in tensors].index(name)
            rows.append([name, code, text.tokens, found.kl[code], rank + 1, tensors[rank].share])
            print(*rows[-1], file=sys.stderr)
            shelf.put(planted.step, usual)
            blend.move(0)
    first = sum(row[4] == 1 for row in rows)
    print(tabulate(rows, HEADERS, "github", floatfmt=".3f"))
    print(f"Ranked first in {first} of {len(rows)}.")
    return int(first < 0.95 * len(rows))


if __name__ == "__main__":
    sys.exit(main())
