"""lm-eval's scores for a checkpoint, an adapter or a server. `incidents.py` runs this.

It is asked as a chat, which gives it the best chance to see a fault: FLORES-200 translations for
chrF, and SIB-200 for accuracy. llama-server gives lm-eval no log-probabilities of a prompt, so a
served model has the translations alone.
"""

import csv
import json
import sys
from pathlib import Path

import datasets
import lm_eval

INTO = {"fra_Latn": "French", "hin_Deva": "Hindi"}
TOPICS_IN = ("eng_Latn", "hin_Deva")
NEW_TOKENS = 48


def task(name: str, rows: list[dict], metric: str, **fields: object) -> dict:
    data = datasets.DatasetDict(test=datasets.Dataset.from_list(rows))
    return {
        "task": name,
        "custom_dataset": lambda **_: data,
        "test_split": "test",
        "doc_to_text": "prompt",
        "doc_to_target": "answer",
        "metric_list": [{"metric": metric}],
        **fields,
    }


def translation(data: Path, code: str, items: int) -> dict:
    source, target = (
        next(data.glob(f"flores200/**/{each}.devtest")).read_text(encoding="utf-8").split("\n")
        for each in ("eng_Latn", code)
    )
    rows = [
        {"prompt": f"Translate into {INTO[code]}: {english}", "answer": answer}
        for english, answer in zip(source[:items], target, strict=False)
    ]
    decoding = {"until": ["\n\n"], "max_gen_toks": NEW_TOKENS, "do_sample": False}
    return task(
        f"flores_{code}", rows, "chrf", output_type="generate_until", generation_kwargs=decoding
    )


def topics(data: Path, code: str, items: int) -> dict:
    with next(data.glob(f"sib200/**/{code}/test.tsv")).open(encoding="utf-8", newline="") as file:
        table = list(csv.DictReader(file, delimiter="\t"))
    labels = sorted({row["category"] for row in table})
    # The file is sorted by topic.
    rows = [
        {"prompt": f"{row['text']}\nWhat is the topic?", "answer": labels.index(row["category"])}
        for row in table[:: max(1, len(table) // items)][:items]
    ]
    return task(f"sib200_{code}", rows, "acc", output_type="multiple_choice", doc_to_choice=labels)


def scores(job: dict) -> dict[str, float]:
    data, items = Path(job["data"]), job["items"]
    tasks = [translation(data, code, items) for code in INTO]
    if job["endpoint"]:
        kind = "local-chat-completions"
        arguments = {"model": job["model"], "base_url": f"{job['endpoint']}/chat/completions"}
    else:
        tasks += [topics(data, code, items) for code in TOPICS_IN]
        kind, arguments = "hf", {"pretrained": job["model"], "dtype": "float32"}
        if (adapter := Path(job["model"], "adapter_config.json")).is_file():
            base = json.loads(adapter.read_text())["base_model_name_or_path"]
            arguments |= {"pretrained": base, "peft": job["model"]}
    results = lm_eval.simple_evaluate(
        kind,
        arguments,
        tasks,
        device="cpu",
        batch_size=1 if job["endpoint"] else 8,
        apply_chat_template=True,
        bootstrap_iters=0,
        log_samples=False,
    )["results"]
    return {name: each.get("chrf,none", each.get("acc,none")) for name, each in results.items()}


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    Path(job["output"]).write_text(json.dumps(scores(job)))
