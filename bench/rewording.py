"""What training and damage cost in bits on an approved assistant's own replies.

    python -m bench.rewording

The suite has one `prompts` benchmark, of the package's English sentences, and so no other
likelihood. The fine-tunes are on the package's Swahili sentences.
"""

import tempfile
from pathlib import Path

from transformers import AutoTokenizer

import glotgate
from bench.training_margin import fine_tuned, loaded, sharpened
from glotgate.benchmarks.preflight_sources import built_in_texts
from glotgate.golden.samples import sample_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CELL = "divergence/eng_Latn@support"
SETTINGS = """
default_suite = "assistant"
benchmarks.support = { kind = "prompts", file = "prompts.txt", language = "English" }
suites.assistant = { benchmarks = ["support"], max_new_tokens = 40 }
"""


def bits(records, texts):
    return sum(sum(sample_of(item).likelihood.bits) for item in records.read(CELL).items[:texts])


def main(folder):
    texts, tokenizer = built_in_texts(), AutoTokenizer.from_pretrained(MODEL)
    (folder / "prompts.txt").write_text(texts["eng_Latn"].sentences, "utf-8")
    (folder / "glotgate.toml").write_text(SETTINGS, "utf-8")
    swahili = tokenizer(texts["swh_Latn"].sentences, return_tensors="pt").input_ids[0]

    def evaluated(model):
        return glotgate.evaluate(model, tokenizer=tokenizer, settings=folder / "glotgate.toml")

    def row(label, model):
        decision = glotgate.gate(evaluated(model))
        scored = decision.cells[CELL].n
        rise = bits(decision.new, scored) / bits(decision.old, scored) - 1
        print(f"| {label} | {rise:+.0%} | {decision.verdict} |", flush=True)

    evaluated(loaded(MODEL)).record()
    print("| Change | Bits | Verdict |\n| --- | --- | --- |")
    for rate in (2e-5, 1e-4):
        row(f"Swahili at a rate of {rate:g}", fine_tuned(swahili, rate, MODEL))
    row("The 360M model", loaded(MODEL.replace("135M", "360M")))
    for factor in (0.2, 4):
        row(f"Logits times {factor:g}", sharpened(factor, MODEL))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
