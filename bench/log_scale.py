"""Time `glotgate compare` on two runs of 100 lm-eval tasks with 1,000 items each.

python -m bench.log_scale ../shared/data

lm-eval logs three tasks for a model whose answers are scripted, and those are copied under other
names: a choice, sums under two filters, and a translation scored by BLEU and chrF. Copies repeat
one chance difference many times over, so the verdict means nothing.
"""

import argparse
import json
import os
import random
import resource
import sys
import tempfile
from pathlib import Path

from bench.harness_tasks import stay_offline, write_tasks
from bench.measure import measure

ITEMS = 1000


def scripted(seed: int):
    from lm_eval.api.model import LM

    draw = random.Random(seed)

    def text(doc: dict) -> str:
        if "question" in doc:
            return f"{doc['question'][:120]} Jibu ni {doc['answer_number'] + draw.randrange(2)}."
        return " ".join(word for word in doc["sentence_eng_Latn"].split() if draw.random() > 0.2)

    class Scripted(LM):
        def loglikelihood(self, requests):
            right = (each.idx + 1 == int(each.doc["correct_answer_num"]) for each in requests)
            return [(draw.random() + is_right / 2 - 2, False) for is_right in right]

        def generate_until(self, requests):
            return [text(each.doc) for each in requests]

        loglikelihood_rolling = None

    return Scripted()


def write_run(folder: Path, tasks: Path, copies: dict[str, int], seed: int) -> None:
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    tracker = EvaluationTracker(output_path=str(folder / "results.json"))
    results = simple_evaluate(
        scripted(seed),
        model_args="pretrained=scripted",
        tasks=list(copies),
        task_manager=TaskManager(include_path=str(tasks), include_defaults=False),
        evaluation_tracker=tracker,
        bootstrap_iters=0,
        torch_random_seed=None,
    )
    samples = results.pop("samples")
    tracker.save_results_aggregated(results=results, samples=samples)
    [path] = folder.glob("results_*.json")
    written = json.loads(path.read_text())
    for name, count in copies.items():
        tracker.save_results_samples(task_name=name, samples=samples[name])
        [original] = folder.glob(f"samples_{name}_*")
        for copy in (f"{name}_{number}" for number in range(1, count)):
            original.with_name(original.name.replace(name, copy)).hardlink_to(original)
            for table in ("results", "configs", "higher_is_better", "n-samples"):
                written[table][copy] = written[table][name]
    path.write_text(json.dumps(written))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--mix", nargs=3, type=int, default=[60, 20, 20], help="tasks of each kind")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = arguments.keep or Path(scratch)
        os.environ |= stay_offline(root)
        kinds = dict.fromkeys(("choice", "filters", "translation"), ITEMS)
        names = write_tasks(arguments.data, root / "tasks", kinds).values()
        copies = {name: n for name, n in zip(names, arguments.mix, strict=True) if n}
        for seed, side in enumerate(("old", "new")):
            write_run(root / side, root / "tasks", copies, seed)
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        ran = measure([sys.executable, "-m", "glotgate.cli", "compare", root / "old", root / "new"])
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(ran.output.splitlines()[-1])
    print(f"{ran.seconds:.0f} s, {cpu:.0f} CPU seconds, {ran.peak_gb:.2f} GB")
