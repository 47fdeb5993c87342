"""Five of lm-eval's tasks, unchanged but for their data paths, which lead to local files.

python -m bench.harness_tasks ../shared/data /tmp/tasks --items 20
"""

import argparse
import csv
import json
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path

# By kind of task, its file in lm-eval.
TASKS = {
    "choice": "belebele/belebele_eng_Latn.yaml",
    "filters": "mgsm/direct/mgsm_direct_sw.yaml",
    "translation": "afrobench/flores/prompt_1/african-english/flores_swh_Latn-eng_Latn.yaml",
    "rolling": "wikitext/wikitext.yaml",
    "ifeval": "ifeval/ifeval.yaml",
}
# Model-written, for IFEval's checkers. None needs NLTK's data.
INSTRUCTIONS = [
    ("Name the capital of Kenya in one sentence. Use no commas.", "punctuation:no_comma", {}),
    (
        "In one short sentence that has the word river, say what the Nile is.",
        "keywords:existence",
        {"keywords": ["river"]},
    ),
    (
        "Say in under 20 words what tea is.",
        "length_constraints:number_words",
        {"relation": "less than", "num_words": 20},
    ),
    ("Say hello, and wrap your whole reply in double quotes.", "startend:quotation", {}),
    (
        "Name one fruit. Do not use the word apple.",
        "keywords:forbidden_words",
        {"forbidden_words": ["apple"]},
    ),
    (
        "Thank me in one sentence, and end with the exact words: Good day.",
        "startend:end_checker",
        {"end_phrase": "Good day."},
    ),
]


def stay_offline(folder: Path) -> dict[str, str]:
    """The environment in which lm-eval asks no server for anything."""
    # IFEval's module downloads this folder, unless it is there.
    (folder / "nltk/tokenizers/punkt_tab").mkdir(parents=True, exist_ok=True)
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    return offline | {"NLTK_DATA": str(folder / "nltk"), "HF_DATASETS_CACHE": str(folder / "sets")}


def redirect(folder: Path, task_file: str, splits: dict[str, list[dict]]) -> str:
    """Write a task that includes lm-eval's own and reads these rows. Returns its name."""
    original = Path(find_spec("lm_eval").origin).parent / "tasks" / task_file
    lines = original.read_text("utf-8").splitlines()
    [name] = [line.split()[1].strip('"') for line in lines if line.startswith("task:")]
    files = {split: str(folder / f"{name}.{split}.jsonl") for split in splits}
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in splits.items():
        Path(files[split]).write_text("".join(json.dumps(row) + "\n" for row in rows))
    config = {
        "include": str(original),
        "dataset_path": "json",
        "dataset_name": None,
        "dataset_kwargs": {"data_files": files},
    }
    (folder / f"{name}.yaml").write_text(json.dumps(config))
    return name


def write_tasks(data: Path, folder: Path, items: dict[str, int]) -> dict[str, str]:
    """The task's name for each kind in `items`, which says how many documents it gets."""
    rows = _rows(data)
    return {
        kind: redirect(
            folder,
            TASKS[kind],
            {split: list(islice(cycle(own), count)) for split, own in rows[kind].items()},
        )
        for kind, count in items.items()
    }


def instruction_rows() -> list[dict]:
    return [
        {"key": key, "prompt": prompt, "instruction_id_list": [checker], "kwargs": [arguments]}
        for key, (prompt, checker, arguments) in enumerate(INSTRUCTIONS)
    ]


def _rows(data: Path) -> dict[str, dict[str, list[dict]]]:
    def lines(path: str) -> list[str]:
        return (data / path).read_text("utf-8").rstrip("\n").split("\n")

    def flores(split: str, code: str) -> list[str]:
        return lines(f"flores200/flores200_dataset/{split}/{code}.{split}")

    def pairs(split: str) -> list[dict]:
        sides = zip(flores(split, "swh_Latn"), flores(split, "eng_Latn"), strict=True)
        return [{"sentence_swh_Latn": one, "sentence_eng_Latn": other} for one, other in sides]

    problems = csv.reader(lines("mgsm/mgsm_sw.tsv"), delimiter="\t", quoting=csv.QUOTE_NONE)
    sums = [
        {"question": text, "answer": None, "answer_number": int(number.replace(",", ""))}
        for text, number in problems
    ]
    english = flores("devtest", "eng_Latn")
    pages = [{"page": " ".join(english[at : at + 3])} for at in range(0, len(english), 3)]
    return {
        "choice": {"test": list(map(json.loads, lines("belebele/rebuilt/eng_Latn.jsonl")))},
        "filters": {"train": sums[::-1], "test": sums},
        "translation": {"dev": pairs("dev"), "devtest": pairs("devtest")},
        "rolling": dict.fromkeys(("train", "validation", "test"), pages),
        "ifeval": {"train": instruction_rows()},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=20)
    arguments = parser.parse_args()
    counts = dict.fromkeys(TASKS, arguments.items)
    print(*write_tasks(arguments.data, arguments.folder.absolute(), counts).values(), sep="\n")
