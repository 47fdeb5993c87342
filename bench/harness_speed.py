"""Five lm-eval tasks on `--model hf` and on `--model glotgate`: their scores, and their time.

python -m bench.harness_speed ../shared/data --logs /tmp/logs

Each figure is one call of `simple_evaluate`, with the model loaded and glotgate's cache off.
"""

import argparse
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench.harness_tasks import stay_offline, write_tasks

ITEMS = {"choice": 48, "filters": 8, "translation": 8, "rolling": 24, "ifeval": 6}
# On a CPU, padded batches help lm-eval only where it generates.
PEER_BATCHES = {"choice": 1, "rolling": 1}


def clocks() -> tuple[float, float]:
    """CPU seconds of this process and of its engine, and the wall's."""
    cpu = 0.0
    for process in (own := psutil.Process(), *own.children(recursive=True)):
        with suppress(psutil.Error):
            cpu += sum(process.cpu_times()[:2])
    return cpu, time.perf_counter()


def timed(model, name: str, folder: Path, shots: int, logs: Path | None) -> tuple[dict, list]:
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    manager = TaskManager(include_path=str(folder), include_defaults=False)
    # So that neither side pays for converting the data.
    manager.load([name])
    tracker = EvaluationTracker(output_path=str(logs)) if logs else None
    before = clocks()
    results = simple_evaluate(
        model,
        model_args="pretrained=model",
        tasks=[name],
        num_fewshot=shots,
        task_manager=manager,
        evaluation_tracker=tracker,
        bootstrap_iters=0,
    )
    seconds = [after - then for after, then in zip(clocks(), before, strict=True)]
    samples = results.pop("samples")
    answers = [row["resps"] for row in samples[name]]
    if tracker:
        tracker.save_results_aggregated(results=results, samples=samples)
        tracker.save_results_samples(task_name=name, samples=samples[name])
    own = results["results"][name].items()
    scores = {key: score for key, score in own if "," in key and "_stderr" not in key}
    return {"scores": scores, "answers": answers}, seconds


def compare(arguments: argparse.Namespace, folder: Path) -> None:
    import lm_eval.evaluator
    from lm_eval.models.huggingface import HFLM

    from glotgate.lm_eval import GlotgateLM

    # It lists the machine's packages, which takes seconds on either side.
    lm_eval.evaluator.add_env_info = lambda results: None
    items = dict(each.split("=") for each in arguments.items) or ITEMS
    names = write_tasks(arguments.data, folder, {kind: int(n) for kind, n in items.items()})
    ours = GlotgateLM(arguments.model, dtype="float32", device=arguments.device, no_cache=True)
    peer = HFLM(arguments.model, dtype="float32", device=arguments.device)
    ours.get_model_info()
    print(
        "| Task | Items | hf CPU s | glotgate CPU s | Ratio | Wall ratio | Largest gap in a score |"
    )
    for kind, name in names.items():
        peer.batch_size_per_gpu = arguments.batch or PEER_BATCHES.get(kind, 8)
        shots = arguments.shots if kind == "choice" else 0
        (theirs, slow), (mine, fast) = (
            timed(model, name, folder, shots, arguments.logs and arguments.logs / side)
            for side, model in (("hf", peer), ("glotgate", ours))
        )
        gap = max(
            abs(mine["scores"][key] - score) / (abs(score) or 1)
            for key, score in theirs["scores"].items()
        )
        print(
            f"| {name} | {items[kind]} | {slow[0]:.1f} | {fast[0]:.1f} | {slow[0] / fast[0]:.1f} "
            f"| {slow[1] / fast[1]:.1f} | {gap:.0e} | {theirs['scores']}"
            f"{'; the same answers' if mine['answers'] == theirs['answers'] else ''}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--items", nargs="*", default=[], metavar="KIND=N", help=str(ITEMS))
    parser.add_argument("--shots", type=int, default=5, help="for the choice task")
    parser.add_argument("--batch", type=int, help="lm-eval's batch size")
    parser.add_argument("--logs", type=Path, help="keep each side's logs here")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= stay_offline(Path(scratch))
        compare(parser.parse_args(), Path(scratch, "tasks"))
