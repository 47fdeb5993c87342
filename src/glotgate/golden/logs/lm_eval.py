"""What `lm_eval --log_samples` writes: a dated results file, and one of samples for each task."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from glotgate.errors import GlotgateError
from glotgate.golden.logs.logged import LoggedRun, LoggedTask, form_of
from glotgate.hashing import fingerprint
from glotgate.models.interface import Prompt
from glotgate.tasks import lm_eval_rows as rows
from glotgate.tasks.base import Question, Settings
from glotgate.tasks.foreign import LM_EVAL

_DATE = r"(?P<date>\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)"
RESULTS = re.compile(rf".*_{_DATE}\.json")
SAMPLES = re.compile(rf"samples_(?P<task>.+)_{_DATE}\.jsonl")


def refuse_renamed(files: Iterable[Path]) -> None:
    """Or samples under another name would be taken for a damaged golden."""
    for path in files:
        if path.suffix == ".jsonl":
            with suppress(OSError), path.open("rb") as file:
                if b'{"doc_id":' in file.read(16):
                    raise GlotgateError(
                        f"{path} holds lm-eval's samples. Keep the name that lm-eval gave it, "
                        "samples_TASK_DATE.jsonl, and the results_DATE.json beside it."
                    )


def read_run(path: Path) -> LoggedRun:
    """From a results file or, for that task alone, from a file of samples."""
    if samples := SAMPLES.fullmatch(path.name):
        beside = list(path.parent.glob(f"*_{samples['date']}.json"))
        if not beside:
            raise GlotgateError(
                f"{path} is lm-eval's, and needs the results_{samples['date']}.json that was "
                "written beside it, which says how each metric is scored."
            )
        run = read_run(beside[0])
        return replace(run, tasks={samples["task"]: run.tasks[samples["task"]]})
    results = from_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    date = path.stem.rpartition("_")[2]
    tasks = {
        name: partial(_task, results, name, path.with_name(f"samples_{name}_{date}.jsonl"))
        for name in results["n-samples"]
    }
    model = str(results.get("model_name") or results["config"]["model"])
    identity = form_of(model, results["config"].get("model_args")) | _identity(results)
    return LoggedRun(LM_EVAL, path, date, model, identity, tasks)


def _identity(results: Mapping[str, Any]) -> dict[str, str]:
    known = {
        "backend": results.get("model_source"),
        "dtype": str(results["config"].get("model_dtype") or "").removeprefix("torch."),
        "chat_template": (results.get("chat_template_sha") or "")[:12],
    }
    return {key: str(value) for key, value in known.items() if value}


def _task(results: Mapping[str, Any], name: str, path: Path) -> LoggedTask:
    if not path.is_file():
        raise GlotgateError(f"{path.name} is missing. Run lm-eval with --log_samples.")
    config, sizes = results["configs"][name], results["n-samples"][name]
    reported = {
        key: score
        for key, score in results["results"][name].items()
        if "," in key and "_stderr," not in key
    }
    chat = bool(results.get("chat_template_sha"))
    documents: dict[object, rows.Document] = {}
    questions, seen = [], set()
    for row in _rows(path):
        id_, filter_ = row["doc_id"], row["filter"]
        if (id_, filter_) in seen:
            raise GlotgateError(f"{path.name} has document {id_} twice under one filter.")
        seen.add((id_, filter_))
        if id_ not in documents:
            documents[id_] = document = _document(config, row, chat=chat)
            # A template is part of the model under test, so what it changes voids nothing.
            asked = "" if chat else f"{row['prompt_hash']}{document.item.choices}"
            questions.append(Question(document.item, Prompt(asked)))
        documents[id_].values.update((f"{key},{filter_}", row[key]) for key in row["metrics"])
    wanted = sizes["effective"] * len({key.partition(",")[2] for key in reported})
    if len(seen) < wanted or not seen:
        raise GlotgateError(f"{path.name} is cut short: it has {len(seen)} of {wanted} rows.")
    directions = results["higher_is_better"].get(name, {})
    return LoggedTask(
        questions,
        rows.responses_of(config, list(documents.values()), reported, directions),
        _settings(results, name, chat=chat),
        max(sizes["original"], len(documents)),
        [key.partition(",")[0] for key in reported]
        if config["output_type"] == rows.GENERATE
        else None,
    )


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        for number, line in enumerate(filter(bytes.strip, file), start=1):
            try:
                yield from_json(line.removeprefix(b"\xef\xbb\xbf"), cache_strings="keys")
            except ValueError:
                raise GlotgateError(f"{path.name} is damaged at row {number}.") from None


def _document(config: rows.Config, row: Mapping[str, Any], *, chat: bool) -> rows.Document:
    arguments = [list(each.values()) for each in row["arguments"].values()]
    digest = fingerprint(row["doc_hash"], row["target_hash"], length=12)
    item = rows.item_of(config, row, arguments, digest)
    answers = [each[0][0] if isinstance(each[0], list) else each[0] for each in row["resps"]]
    if config["output_type"] == rows.GENERATE:
        # The token budget may have ended it within a character, which is no defect.
        answers = [answers[0].rstrip("\ufffd")]
    # A template's control tokens would excuse the same in an output.
    return rows.Document(replace(item, prompt=item.source) if chat else item, answers)


def _settings(results: Mapping[str, Any], name: str, *, chat: bool) -> Settings:
    config = results["configs"][name]
    options = rows.options_of(config)
    if chat:
        ways = ("system_instruction_sha", "fewshot_as_multiturn")
        options["system_and_turns"] = rows.fingerprint_of(results, ways)
        if config.get("num_fewshot"):
            options["fewshot_seed"] = str(results["config"].get("fewshot_seed"))
    else:
        # The prompts themselves are compared.
        del options["wording"]
    return Settings(shots=config.get("num_fewshot") or 0, chat=chat, options=options)
