"""What training does to likelihood, and whether the model got worse.

    python -m bench.training_margin --data DATA --text SWAHILI.txt

Each row changes the model in one way, and compares it in memory with the original. Fine-tuning
updates every weight on the given text, which must not be a benchmark's. French to English is a
skill that the training does not ask for, so its chrF++ shows whether anything was forgotten.
"""

import argparse
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import glotgate
from bench.sharpness import MODEL, SETTINGS

RATES = (2e-5, 1e-4, 3e-4, 6e-4)
STEPS, BATCH, TOKENS = 40, 4, 64
TRANSLATION = "flores200/fra_Latn-eng_Latn"
CELLS = [TRANSLATION, "text/eng_Latn", "text/swh_Latn"]


def loaded(name=MODEL):
    return AutoModelForCausalLM.from_pretrained(name, dtype="float32")


def sharpened(factor, name=MODEL):
    """The same greedy outputs, with more confidence in them."""
    model = loaded(name)
    model.model.norm.weight.data *= factor
    return model


def fine_tuned(tokens, rate, name=MODEL):
    torch.manual_seed(0)
    model = loaded(name).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
    for starts in torch.randint(len(tokens) - TOKENS, (STEPS, BATCH, 1)):
        batch = tokens[starts + torch.arange(TOKENS)]
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return model.eval()


def row(label, old, new):
    def rise(cell, metric):
        return f"{new.cells[cell].metrics[metric] / old.cells[cell].metrics[metric] - 1:+.1%}"

    decision = glotgate.gate(new, against=old, change="training")
    score = decision.cells[TRANSLATION].checks[0]
    rises = [f"{rise(cell, 'bits_per_byte')} / {rise(cell, 'log_rank')}" for cell in CELLS]
    checks = [check for cell in decision.cells.values() for check in cell.checks]
    likelihood = any(c.verdict == "fail" and c.metric == "bits_per_byte" for c in checks)
    chrf = f"{score.change:+.1f} ({score.verdict})"
    print("|", " | ".join([label, chrf, *rises, "fail" if likelihood else "pass"]), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--text", type=Path, required=True)
    arguments = parser.parse_args()
    data, tokenizer = arguments.data, AutoTokenizer.from_pretrained(MODEL)
    tokens = tokenizer(arguments.text.read_text("utf-8"), return_tensors="pt").input_ids[0]

    def evaluated(model):
        options = {"settings": SETTINGS, "data": data, "cells": CELLS, "limit": 96}
        return glotgate.evaluate(model, tokenizer=tokenizer, **options)

    original = evaluated(loaded())
    print("| Change | chrF++ |", " | ".join(CELLS), "| Likelihood |\n" + "| --- " * 6 + "|")
    row("Logits times 1.3", original, evaluated(sharpened(1.3)))
    row("Logits times 2", original, evaluated(sharpened(2)))
    row("Instruction tuning", original, evaluated(loaded(f"{MODEL}-Instruct")))
    for rate in RATES:
        row(f"Swahili at a rate of {rate:g}", original, evaluated(fine_tuned(tokens, rate)))


if __name__ == "__main__":
    main()
