"""A tiny training that ruins its model. Run as a script, it trains in two processes."""

import json
import os
import sys
from functools import partial
from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from transformers import Trainer, TrainingArguments, default_data_collator

import glotgate
from glotgate.importing import import_for_good
from tests.support.forking import exit_codes
from tests.support.tiny import tiny_model, tiny_tokenizer

ROWS = [{"input_ids": [200 + at % 3] * 8, "labels": [200 + at % 3] * 8} for at in range(16)]
SETTINGS = """
default_suite = "mine"

[benchmarks.prose]
kind = "text"
file = "data/flores200/devtest/yor_Latn.txt"
language = "yor_Latn"

[[suites.mine.run]]
benchmark = "prose"

[[suites.writing.run]]
benchmark = "flores200"
variants = ["eng_Latn-yor_Latn"]
shots = 0
max_new_tokens = 2
"""


def callback_for(folder, **more):
    """On the plain path unless told otherwise, since each look checks a fast path anew."""
    options = {"settings": folder / "glotgate.toml", "data": folder / "data", "plain": True}
    return glotgate.GateCallback(change="conversion", **options | more)


def trainer_of(folder, *callbacks, lora=False, **changes):
    model = tiny_model(attention_dropout=0.3)
    if lora:
        model = get_peft_model(model, LoraConfig(target_modules="all-linear", lora_dropout=0.1))
    settings = {"max_steps": 4, "eval_strategy": "steps", "eval_steps": 2, "logging_steps": 1}
    settings |= {"learning_rate": 0.3, "per_device_train_batch_size": 2, "use_cpu": True}
    settings |= {"save_strategy": "no", "disable_tqdm": True, "report_to": "none"}
    return Trainer(
        model,
        TrainingArguments(str(folder / "out"), **settings | changes),
        data_collator=default_data_collator,
        train_dataset=ROWS,
        eval_dataset={"one": ROWS[:2], "two": ROWS[:2]},
        processing_class=tiny_tokenizer(),
        callbacks=list(callbacks),
    )


def losses(trainer):
    trainer.train()
    return [
        (entry["step"], entry["loss"]) for entry in trainer.state.log_history if "loss" in entry
    ]


def likelihood_in(decision):
    [cell] = decision.cells.values()
    return next(check for check in cell.checks if check.metric == "bits_per_byte")


def train_as(rank, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
    store = (folder / "store").as_uri()
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    callback = callback_for(folder, stop=True)
    trainer = trainer_of(folder, callback, ddp_backend="gloo")
    trainer.train()
    ending = {"step": trainer.state.global_step, "looks": list(callback.decisions)}
    (folder / f"rank-{rank}.json").write_text(json.dumps(ending))


if __name__ == "__main__":
    # Importing is most of the cost, so both processes share one import.
    import_for_good("glotgate.models.local.backend")
    import_for_good("glotgate.training.callback")
    sys.exit(any(exit_codes(*(partial(train_as, rank, Path(sys.argv[1])) for rank in (0, 1)))))
