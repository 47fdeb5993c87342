"""Inspect's logs, as its own reader gives them."""

import math
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from glotgate.data.languages import UNDETERMINED
from glotgate.data.task_names import languages_of_task
from glotgate.errors import GlotgateError
from glotgate.golden.logs.logged import LoggedRun, LoggedTask, form_of
from glotgate.hashing import fingerprint
from glotgate.metrics.reducing import Measure
from glotgate.models.interface import Prompt
from glotgate.tasks.base import Item, Question, Response, Responses, Settings
from glotgate.tasks.foreign import INSPECT, with_scores

_OPENING_OF_JSON = re.compile(rb'\s*{\s*"version":\s*\d+,\s*"status":\s*"\w+",\s*"eval":')
# Metrics that say how sure a score is.
_SPREAD = re.compile(r"(.*[_/])?(stderr|std|var|ci)(_.*|\d*)")
# Keys of scores that are better when higher: any accuracy, and those of Inspect's own scorers.
_RISING = re.compile(
    r"accuracy,.*|[^,]*,(answer|choice|exact|f1|includes|match|math|model_graded_(fact|qa)|pattern)"
    r"\d*(/.*)?"
)
_DECODING = {"max_tokens", "temperature", "top_p", "top_k", "stop_seqs", "system_message"}
_LANGUAGE_ARGUMENT = re.compile("lang|locale")


def is_log(path: Path) -> bool:
    if path.suffix != ".json" or not path.is_file():
        return path.suffix == ".eval"
    with path.open("rb") as file:
        return bool(_OPENING_OF_JSON.match(file.read(200)))


def read_run(path: Path, directions: Mapping[str, str]) -> LoggedRun:
    """`directions` has "higher" or "lower", by a pattern of scores' keys."""
    log = _read(path, header_only=True).eval
    provider, _, model = log.model.partition("/")
    model = str(log.model_args.get("model_path") or model or provider)
    tasks = {_name_of(log.task, log.task_args_passed): partial(_task, path, directions)}
    date, identity = _in_utc(log.created), {"backend": provider, **form_of(model, log.model_args)}
    return LoggedRun(INSPECT, path, date, model, identity, tasks, attempt_of=log.task_id)


def _in_utc(created: str) -> str:
    return datetime.fromisoformat(created).astimezone(UTC).strftime("%Y-%m-%dT%H-%M-%S")


def _read(path: Path, **options: Any) -> Any:
    try:
        from inspect_ai.log import read_eval_log
    except ImportError:
        raise GlotgateError(
            f"{path} is a log of Inspect. To read it, install glotgate[inspect]."
        ) from None
    try:
        return read_eval_log(path.absolute(), **options)
    except Exception as error:
        raise GlotgateError(f"Inspect cannot read {path}: {type(error).__name__}.") from error


def _name_of(task: str, arguments: Mapping[str, Any]) -> str:
    """One task with other arguments is another cell. They may be private, so they are hashed."""
    name, others = task.rpartition("/")[2], {}
    for key, value in arguments.items():
        [word] = value if isinstance(value, list) and len(value) == 1 else [value]
        named = f"{name}_{word}"
        is_code = _LANGUAGE_ARGUMENT.search(key) and re.fullmatch(r"[\w-]{2,20}", str(word))
        if is_code and languages_of_task(named, {}).under_test != UNDETERMINED:
            name = named
        else:
            others[key] = value
    return f"{name}@{int(fingerprint(others, length=8), 16)}" if others else name


def _task(path: Path, directions: Mapping[str, str]) -> LoggedTask:
    log = _read(path, exclude_fields={"events", "store", "attachments"})
    if log.status != "success" or log.invalidated or not log.results:
        state = "invalidated" if log.invalidated else log.status
        raise GlotgateError(f"{path.name} is not a finished log: its status is {state}.")
    if not log.samples:
        raise GlotgateError(f"{path.name} has no samples. Run Inspect without --no-log-samples.")
    scorers = list(dict.fromkeys(score.scorer for score in log.results.scores))
    samples = [each for each in log.samples if _is_scored(each, scorers)]
    unscored = (score.unscored_samples or 0 for score in log.results.scores)
    lacking = max(log.results.total_samples - len(samples), *unscored, 0)
    lack = f"{lacking} of the {log.results.total_samples} samples in {path.name} have no score."
    if not samples:
        raise GlotgateError(lack)
    responses = [
        Response("", {}, sample.output.completion, cut_off=_was_cut_off(sample.output))
        for sample in samples
    ]
    epochs = log.eval.config.epochs or 1
    decoding = log.plan.config.model_dump(include=_DECODING, exclude_none=True)
    options = {
        "version": str(log.eval.task_version),
        "epochs": epochs,
        "generation": fingerprint(decoding, length=8),
        "scoring": fingerprint([str(score.params) for score in log.results.scores], length=8),
        "solvers": fingerprint([step.solver for step in log.plan.steps], length=8),
    }
    if roles := log.eval.model_roles:
        # A more lenient grader would hide a loss.
        options["model_roles"] = fingerprint(
            {role: _names_of(models) for role, models in roles.items()}, length=8
        )
    measures = list(_measures(log, samples, directions))
    return LoggedTask(
        list(map(_question, samples)),
        with_scores(Responses(responses, {}), measures, INSPECT),
        Settings(chat=True, options=options),
        max((log.eval.dataset.samples or 0) * epochs, log.results.total_samples),
        scorers,
        lack if lacking else None,
        [each.key for each in measures if not _direction(each.key, directions)],
    )


def _names_of(models: Any) -> list[str]:
    return [each.model for each in (models if isinstance(models, list) else [models])]


def _direction(key: str, chosen: Mapping[str, str]) -> str | None:
    """A log does not say. The last of the user's patterns that fits outranks the name."""
    fitting = [way for pattern, way in chosen.items() if fnmatchcase(key, pattern)]
    return fitting[-1] if fitting else "higher" if _RISING.fullmatch(key) else None


def _is_scored(sample: Any, scorers: list[str]) -> bool:
    scores = sample.scores or {}
    values = [scores[name].value if name in scores else math.nan for name in scorers]
    unscored = any(isinstance(value, float) and math.isnan(value) for value in values)
    return not (sample.error or unscored)


def _was_cut_off(output: Any) -> bool:
    return bool(output.choices) and output.stop_reason in ("max_tokens", "model_length")


def _question(sample: Any) -> Question:
    given = [sample.input] if isinstance(sample.input, str) else [m.text for m in sample.input]
    targets = [sample.target] if isinstance(sample.target, str) else sample.target
    # What follows the model's first reply depends on the model.
    opening = [each.text for each in takewhile(lambda m: m.source != "generate", sample.messages)]
    item = Item(
        id=f"{sample.id}#{sample.epoch}",
        cluster=str(sample.id),
        prompt="\n".join(opening),
        references=tuple(filter(None, targets)),
        source=given[-1],
        digest=fingerprint(given, targets, sample.choices, length=12),
    )
    return Question(item, Prompt(item.prompt))


def _measures(log: Any, samples: list[Any], directions: Mapping[str, str]) -> Iterator[Measure]:
    from inspect_ai.scorer import value_to_float

    to_float = value_to_float()
    for score in log.results.scores:
        values = [sample.scores[score.scorer].value for sample in samples]
        reducer = score.reducer if score.reducer != "mean" else None
        for reduction in (log.reductions or ()) if reducer else ():
            if (reduction.scorer, reduction.reducer) == (score.scorer, reducer):
                # Such as the best of its epochs, which each of them then counts as.
                by_id = {each.sample_id: each.value for each in reduction.samples}
                values = [by_id.get(sample.id) for sample in samples]
        values = [value.get(score.name) if isinstance(value, dict) else value for value in values]
        numbers = [to_float(v) if isinstance(v, str | int | float) else None for v in values]
        scorer = "/".join(dict.fromkeys(filter(None, (score.scorer, score.name, reducer))))
        for name, metric in score.metrics.items():
            if not _SPREAD.fullmatch(name):
                key = f"{name},{scorer}"
                rising = _direction(key, directions) != "lower"
                yield Measure(key, "mean", rising, numbers, metric.value)
