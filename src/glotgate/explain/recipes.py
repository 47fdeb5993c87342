"""Which tensors to keep in higher precision, in the words of the tool that made the candidate."""

import json
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glotgate.explain.budget import Choice, Spending, spend
from glotgate.explain.explanation import Recipe
from glotgate.explain.gguf_weights import LARGE_BLOCK, bits_of
from glotgate.explain.request import Order
from glotgate.explain.weights import StoredTensor, Weights

# llama-quantize makes all of these without an importance matrix.
LARGE_BLOCK_TYPES = ("Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_0")
SMALL_BLOCK_TYPES = ("Q5_0", "Q8_0")
UNQUANTISED, INT8 = "unquantised", "int8"
W4A16 = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group"}
USUAL_GROUP = 128
# vLLM joins these into one matrix, which has one type.
JOINED = ((r"\.[qkv]_proj\.", ".qkv_proj."), (r"\.(gate|up)_proj\.", ".gate_up_proj."))


def recipe_for(
    weights: Weights, shares: Mapping[str, float], linear: Sequence[str], order: Order
) -> Recipe:
    """`linear` names the matrices that a checkpoint's quantiser would round."""
    if weights.method == "gguf":
        return _llama_quantize(weights, shares, order)
    matrices = [each for each in weights.tensors if each.parameter in linear]
    if weights.method == "bitsandbytes":
        return _bitsandbytes(weights, matrices, shares, order)
    return _llm_compressor(weights, matrices, shares, order)


def _llama_quantize(weights: Weights, shares: Mapping[str, float], order: Order) -> Recipe:
    quantised = [each for each in weights.tensors if each.bits < 16]
    choices = []
    for each in quantised:
        kinds = SMALL_BLOCK_TYPES if each.shape[-1] % LARGE_BLOCK else LARGE_BLOCK_TYPES
        choices.append(_choice([each], shares, {kind: bits_of(kind) for kind in kinds}))
    spent = _spent(choices, weights, order)
    # All are named: llama-quantize counts layers as it mixes types, and skips those that are named.
    lines = [
        f"^{re.escape(each.name)}$={spent.raised.get(each.name, each.type).lower()}\n"
        for each in quantised
    ]
    calibration, recipe = (shlex.quote(str(path)) for path in (order.calibration, order.path))
    kind = weights.settings["type"]
    steps = [
        f"llama-imatrix -m UNQUANTISED.gguf -f {calibration} -o imatrix.gguf",
        f"llama-quantize --imatrix imatrix.gguf --tensor-type-file {recipe} UNQUANTISED.gguf "
        f"REPAIRED.gguf {kind if re.fullmatch('[A-Z0-9_]+', kind) else 'Q4_0'}",
    ]
    return _recipe("llama-quantize", "".join(lines), weights, spent, steps)


def _bitsandbytes(
    weights: Weights, matrices: list[StoredTensor], shares: Mapping[str, float], order: Order
) -> Recipe:
    choices = [_choice(group, shares, {UNQUANTISED: 16}) for group in _joined(matrices)]
    spent = _spent(choices, weights, order)
    # A list of one's own takes the place of the usual one, which holds the output layer.
    skipped = weights.settings.get("llm_int8_skip_modules") or ["lm_head"]
    settings = {key: value for key, value in weights.settings.items() if key[0] != "_"}
    settings["llm_int8_skip_modules"] = [*skipped, *_modules(spent, UNQUANTISED)]
    config = f"BitsAndBytesConfig.from_dict(json.load(open({str(order.path)!r})))"
    steps = [f"AutoModelForCausalLM.from_pretrained(UNQUANTISED, quantization_config={config})"]
    return _recipe("bitsandbytes", _json(settings), weights, spent, steps)


def _llm_compressor(
    weights: Weights, matrices: list[StoredTensor], shares: Mapping[str, float], order: Order
) -> Recipe:
    steps = [
        f"llmcompressor.oneshot(model=UNQUANTISED, recipe=open({str(order.path)!r}).read(), "
        f"dataset=datasets.Dataset.from_text({str(order.calibration)!r}), max_seq_length=512, "
        "output_dir=REPAIRED)"
    ]
    settings: Mapping[str, Any] = weights.settings
    if weights.method != "compressed-tensors":
        steps.append("# The candidate is not in its format, so all else is set to W4A16.")
        # llm-compressor refuses rows that do not divide into groups.
        size = math.gcd(USUAL_GROUP, *(each.shape[-1] for each in matrices))
        whole = {"targets": ["Linear"], "weights": W4A16 | {"group_size": size}}
        settings = {"config_groups": {"group_0": whole}, "ignore": ["lm_head"]}
        saved = sum(math.prod(each.shape) * (each.bits - 4) / 8 for each in matrices)
        weights = replace(weights, size_bytes=round(weights.size_bytes - saved))
        matrices = [replace(each, bits=4) for each in matrices]
    groups = {
        name: {key: value for key, value in group.items() if key != "format"}
        for name, group in settings["config_groups"].items()
    }
    usual = next(iter(groups.values()))
    is_integer = (usual.get("weights") or {}).get("type", "int") == "int"
    types = {UNQUANTISED: 16.0} | ({INT8: 8.0} if is_integer else {})
    spent = _spent([_choice(group, shares, types) for group in _joined(matrices)], weights, order)
    for name, group in list(groups.items()):
        group["targets"] = [
            each for each in group["targets"] if f"{each}.weight" not in spent.raised
        ]
        if not group["targets"]:
            del groups[name]
    if raised := _modules(spent, INT8):
        # A module's own name outranks a pattern or a class.
        eight_bits = {**usual, "targets": raised, "weights": {**usual["weights"], "num_bits": 8}}
        groups[next(f"raised_{n}" for n in range(99) if f"raised_{n}" not in groups)] = eight_bits
    modifier = {
        "config_groups": groups,
        "ignore": [*(settings.get("ignore") or ()), *_modules(spent, UNQUANTISED)],
        "kv_cache_scheme": settings.get("kv_cache_scheme"),
    }
    kind = "GPTQModifier" if is_integer else "QuantizationModifier"
    # JSON is also YAML, so the file may be named as either.
    text = _json({"quant_stage": {"quant_modifiers": {kind: modifier}}})
    return _recipe("llm-compressor", text, weights, spent, steps)


def _joined(matrices: Sequence[StoredTensor]) -> list[list[StoredTensor]]:
    """The quantised ones, in the groups that must share a type."""
    groups = defaultdict(list)
    for each in matrices:
        name = each.name
        for parts, whole in JOINED:
            name = re.sub(parts, whole, name)
        groups[name, each.bits].append(each)
    return [group for (_, bits), group in groups.items() if bits < 16]


def _choice(
    group: Sequence[StoredTensor], shares: Mapping[str, float], types: Mapping[str, float]
) -> Choice:
    names = tuple(each.name for each in group)
    share = sum(shares.get(name, 0.0) for name in names)
    return Choice(names, share, sum(math.prod(each.shape) for each in group), group[0].bits, types)


def _spent(choices: Sequence[Choice], weights: Weights, order: Order) -> Spending:
    return spend(choices, weights.size_bytes * order.extra_percent / 100)


def _modules(spent: Spending, kind: str) -> list[str]:
    return sorted(name.removesuffix(".weight") for name, its in spent.raised.items() if its == kind)


def _json(value: object) -> str:
    return json.dumps(value, indent=1) + "\n"


def _recipe(tool: str, text: str, weights: Weights, spent: Spending, steps: list[str]) -> Recipe:
    return Recipe(tool, text, spent.raised, weights.size_bytes, spent.cost, spent.gain, steps)
