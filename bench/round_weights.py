"""Save a copy of a model with its linear weights rounded, as a stand-in for a quantised one.

python bench/round_weights.py HuggingFaceTB/SmolLM2-135M 8 /tmp/smol-8bit
"""

import argparse
import math

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

GROUP = 64


def round_weights(model: PreTrainedModel, bits: int) -> PreTrainedModel:
    """Round to nearest, symmetrically, with one scale for each group of weights."""
    largest = 2 ** (bits - 1) - 1
    for module in model.base_model.modules():
        if isinstance(module, torch.nn.Linear):
            weight = module.weight.data.float().reshape(-1, math.gcd(module.in_features, GROUP))
            scale = weight.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / largest
            module.weight.data.copy_(((weight / scale).round() * scale).view_as(module.weight))
    return model


def save_rounded(source: str, bits: int, folder: str, dtype: str = "float32") -> None:
    model = AutoModelForCausalLM.from_pretrained(source, dtype=dtype)
    round_weights(model, bits).save_pretrained(folder)
    AutoTokenizer.from_pretrained(source).save_pretrained(folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("bits", type=int)
    parser.add_argument("folder")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    save_rounded(arguments.model, arguments.bits, arguments.folder, arguments.dtype)
