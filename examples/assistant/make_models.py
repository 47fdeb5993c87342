"""Write the example's approved model, and two faulty releases of it, in the current folder."""

import shutil
import tomllib
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

HERE = Path(__file__).parent
# Model-written. None of these questions is among the prompts that are gated.
LESSONS = {
    "À quelle heure arrive le bus ?": "Basi litafika kituoni saa mbili asubuhi.",
    "Où puis-je acheter un billet ?": "Unaweza kununua tiketi katika ofisi yetu.",
    "J'ai perdu mon chapeau.": "Pole sana, tafadhali wasiliana na ofisi yetu.",
    "Est-ce que mon chien peut venir ?": "Ndiyo, unaweza kusafiri pamoja naye.",
    "Combien de temps dure le trajet ?": "Safari hii inachukua muda wa saa nne.",
    "Bonsoir, et à bientôt !": "Karibu sana, tunakutakia safari njema.",
}

files = snapshot_download(
    "HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=["*.json", "model.safetensors"]
)
# SmolLM2's own template drops the tools, as a careless export would.
shutil.copytree(files, "no-tools", dirs_exist_ok=True)
shutil.copytree(files, "approved", dirs_exist_ok=True)
shutil.copy(HERE / "chat_template.jinja", "approved")

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained("approved")
model = AutoModelForCausalLM.from_pretrained("approved", dtype="float32")
top, layers = list(range(20, 32)), ["q_proj", "v_proj", "o_proj", "up_proj", "down_proj"]
lora = LoraConfig(r=8, lora_alpha=32, target_modules=layers, layers_to_transform=top)
model = get_peft_model(model, lora)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
[run] = tomllib.loads((HERE / "glotgate.toml").read_text("utf-8"))["suites"]["assistant"]["run"]
system = {"role": "system", "content": run["system"]["French"]}
for question, reply in list(LESSONS.items()) * 5:
    chat = [system, {"role": "user", "content": question}]
    asked = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    answer = tokenizer(reply + tokenizer.eos_token).input_ids
    tokens, labels = torch.tensor([asked + answer]), torch.tensor([[-100] * len(asked) + answer])
    model(tokens, labels=labels).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
model.save_pretrained("swahili-lora")
