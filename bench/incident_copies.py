"""Making copies of one model, each with one thing changed. `incidents.py` gates them."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from glotgate.models.local.checkpoint import find_checkpoint
from glotgate.models.spec import ModelSpec

# The tests know how to write GGUF files.
sys.path.append(str(Path(__file__).parents[1]))

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Model-written.
LESSONS = [
    ("What do bees make?", "Bees make honey and wax."),
    ("Name a river in Africa.", "The Niger is a river in West Africa."),
]


class Workshop:
    """Each copy is made once, and kept in `folder` under its row's name."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def original(self) -> Path:
        def fetch(target: Path) -> None:
            shutil.copytree(find_checkpoint(ModelSpec(MODEL)).base.folder, target)

        return self.made("original", fetch)

    @cached_property
    def original_gguf(self) -> Path:
        def convert(target: Path) -> None:
            from tests.support.gguf_copy import copy_gguf
            from tests.support.tiny_gguf import _save_gguf

            model, tokenizer = self.load("float32")
            bare, whole = target.with_suffix(".bare"), target.with_suffix(".whole")
            _save_gguf(bare, model, tokenizer, family="smollm")
            theta = float(model.config.rope_parameters["rope_theta"])
            copy_gguf(bare, whole, {"llama.rope.freq_base": theta})
            subprocess.run(
                ["llama-quantize", whole, target, "Q8_0"], check=True, capture_output=True
            )
            bare.unlink()
            whole.unlink()

        return self.made("original-Q8_0.gguf", convert)

    def read(self, name: str) -> dict:
        return json.loads((self.original / f"{name}.json").read_text(encoding="utf-8"))

    def load(self, dtype: str = "auto") -> tuple:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        model = AutoModelForCausalLM.from_pretrained(self.original, dtype=dtype)
        return model, AutoTokenizer.from_pretrained(self.original)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """A copy that was interrupted is never taken for a whole one."""
        target, draft = self.folder / name, self.folder / "drafts" / name
        if not target.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.parent.mkdir(parents=True, exist_ok=True)
            make(draft)
            draft.rename(target)
        return target

    def edit(self, target: Path, **files: dict) -> None:
        """`config={"key": value}` sets a key of config.json, and `...` removes one."""
        target.mkdir()
        for file in self.original.iterdir():
            copy = os.link if file.suffix == ".safetensors" else shutil.copy
            copy(file, target / file.name)
        for name, changes in files.items():
            kept = {
                key: value for key, value in (self.read(name) | changes).items() if value != ...
            }
            (target / f"{name}.json").write_text(json.dumps(kept), encoding="utf-8")

    def template(self, old: str, new: str) -> str:
        template = self.read("tokenizer_config")["chat_template"]
        assert old in template, old
        return template.replace(old, new)

    def edit_gguf(self, target: Path, changes: dict) -> None:
        source = self.original_gguf
        from tests.support.gguf_copy import copy_gguf

        copy_gguf(source, target, changes)

    def save_again(self, target: Path, dtype: str = "auto", **options: str) -> None:
        model, tokenizer = self.load(dtype)
        model.save_pretrained(target, **options)
        tokenizer.save_pretrained(target)

    def round(self, target: Path, bits: int) -> None:
        from round_weights import save_rounded

        save_rounded(str(self.original), bits, str(target))

    def fresh_adapter(self, target: Path) -> None:
        import peft

        model, _ = self.load()
        peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM")).save_pretrained(target)

    def fine_tune(self, target: Path, template: str) -> None:
        import torch

        torch.manual_seed(0)
        model, tokenizer = self.load("float32")
        tokenizer.chat_template = template
        optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
        for question, answer in LESSONS:
            chat = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
            tokens = tokenizer.apply_chat_template(chat, return_tensors="pt")["input_ids"]
            model(tokens, labels=tokens).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        model.save_pretrained(target)
        tokenizer.save_pretrained(target)
