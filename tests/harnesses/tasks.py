"""Small lm-eval tasks on model-written rows, which between them have every kind of metric."""

import json

from bench.harness_tasks import instruction_rows, redirect

NUMBERS = ["moja", "mbili", "tatu", "nne", "tano", "sita", "saba", "nane", "tisa", "kumi"]
ROWS = [
    {
        "question": f"Swali la {at}: ni nambari gani inafuata {NUMBERS[at % 9]}?",
        "options": [f"ni {NUMBERS[(at + shift) % 9 + 1]}" for shift in (-(at % 2), 1 - at % 2)],
        "label": at % 2,
        "number": str(at % 9 + 2),
        "english": f"The teacher bought {at} new books for the children at the market.",
        "swahili": f"Mwalimu alinunua vitabu vipya {at} kwa ajili ya watoto sokoni.",
    }
    for at in range(40)
]
_SHORT = {"until": ["\n"], "max_gen_toks": 8}
TASKS = {
    "quiz_sw": {
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "options",
        "doc_to_target": "label",
        "metrics": ["acc", "acc_norm", "f1", "mcc", "brier_score", "acc_mutual_info"],
    },
    "sums_sw": {
        "doc_to_text": "question",
        "doc_to_target": "number",
        "generation_kwargs": _SHORT,
        "filter_list": [
            {"name": "strict", "filter": [{"function": "take_first"}]},
            {
                "name": "flexible",
                "filter": [
                    {"function": "regex", "regex_pattern": r"(\d+)"},
                    {"function": "take_first"},
                ],
            },
        ],
        "metrics": ["exact_match"],
    },
    "news_en-sw": {
        "doc_to_text": "English: {{english}}\nSwahili:",
        "doc_to_target": "swahili",
        "generation_kwargs": _SHORT,
        "metrics": ["bleu", "chrf", "ter"],
    },
    "pages_swahili": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "swahili",
        "metrics": ["word_perplexity", "byte_perplexity", "bits_per_byte"],
    },
    "cloze": {
        "output_type": "loglikelihood",
        "doc_to_text": "{{question}}\n",
        "doc_to_target": "{{options[label]}}",
        "metrics": ["perplexity", "acc"],
    },
}


def write_task(folder, name, **changes):
    config = {"task": name, "test_split": "test", "fewshot_split": "test"}
    config |= {**TASKS.get(name, {}), **changes}
    config["dataset_path"] = "json"
    config["dataset_kwargs"] = {"data_files": {"test": str(folder / "rows.jsonl")}}
    config.setdefault("metric_list", [{"metric": each} for each in config.pop("metrics", ())])
    folder.mkdir(exist_ok=True)
    if not (folder / "rows.jsonl").exists():
        (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    (folder / f"{name}.yaml").write_text(json.dumps(config))


def write_tasks(folder):
    for name in TASKS:
        write_task(folder, name)
    redirect(folder, "ifeval/ifeval.yaml", {"train": instruction_rows()})
    return folder


def run_lm_eval(model, folder, tasks, output=None, **options):
    """What `lm_eval --log_samples --output_path` does."""
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    tracker = EvaluationTracker(output_path=str(output)) if output else None
    manager = TaskManager(include_path=str(folder), include_defaults=False)
    results = simple_evaluate(
        model,
        tasks=list(tasks),
        task_manager=manager,
        evaluation_tracker=tracker,
        bootstrap_iters=0,
        **options,
    )
    if tracker:
        samples = results.pop("samples")
        tracker.save_results_aggregated(results=results, samples=samples)
        for name, own in samples.items():
            tracker.save_results_samples(task_name=name, samples=own)
    return results


def in_lm_evals_terms(scores):
    """glotgate's scores of one cell, by lm-eval's keys and on its scales."""
    from glotgate.metrics.registry import METRICS

    found = {}
    for name, score in scores.items():
        is_share = METRICS[name].percent and not name.startswith(("chrf", "bleu", "ter"))
        key = "bits_per_byte,none" if name == "bits_per_byte" else name.partition(":")[0]
        found[key] = score / 100 if is_share else score
    return found


def reported(results, task):
    own = results["results"][task].items()
    return {key: score for key, score in own if "," in key and "_stderr" not in key}
