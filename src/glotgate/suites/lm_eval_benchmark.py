"""`kind = "lm-eval"`: lm-eval builds a task's requests and scores the answers, and we answer."""

import copy
import io
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np
from pydantic import Field

from glotgate.data.languages import UNDETERMINED
from glotgate.data.sources import DataFiles
from glotgate.data.task_names import codes_in, languages_of_task
from glotgate.errors import GlotgateError, quoted, some
from glotgate.hashing import fingerprint
from glotgate.models.interface import Answer, Capability, Model, Models, TextAnswer, TextRequest
from glotgate.suites.lm_eval_index import TaskFinder
from glotgate.suites.suite_table import Texts
from glotgate.tasks import lm_eval_requests as asking
from glotgate.tasks import lm_eval_rows as rows
from glotgate.tasks.base import Benchmark, Cell, Item, Question, Responses, Settings, Variant
from glotgate.tasks.foreign import variant_of
from glotgate.tasks.likelihood import scored_text
from glotgate.toml_table import TomlTable

# lm-eval's defaults: for Python's generator, and for numpy's and the choice of shots.
_SEED, _OTHER_SEED = 0, 1234
_LOCAL_FORMATS = ("json", "csv", "parquet", "text", "arrow")


class LmEvalTable(TomlTable):
    kind: Literal["lm-eval"]
    # Tasks, groups or tags.
    task: Texts = Field(min_length=1)
    include_path: str | None = None
    # In place of what the tasks' names show.
    language: str | None = None
    confirm_run_unsafe_code: bool = False
    confidential: bool = False


@dataclass(frozen=True)
class _Built:
    task: Any
    config: rows.Config
    items: list[Item]
    # By item id.
    instances: Mapping[str, Sequence[Any]]


class LmEvalBenchmark(Benchmark):
    # So that it is asked in plain text, as lm-eval asks, unless a chat is chosen.
    continues_text = True
    picks_own_shots = True

    def __init__(
        self, name: str, table: LmEvalTable, root: Path, languages: Mapping[str, str]
    ) -> None:
        self.id, self.confidential, self._table, self._root = name, table.confidential, table, root
        self._languages = {"*": table.language} if table.language else languages
        if table.language:
            codes_in(table.language)

    def variants(self) -> list[Variant]:
        return [variant for variant, _ in self._tasks.values()]

    @property
    def task_names(self) -> list[str]:
        return list(self._tasks)

    @property
    def writes_text(self) -> bool:  # type: ignore[override]
        return any(_generates(config) for _, config in self._tasks.values())

    @property
    def warning(self) -> str | None:  # type: ignore[override]
        if unknown := [each.name for each in self.variants() if each.language == UNDETERMINED]:
            return f"The names of {some(unknown)} show no language. Set it under [task_languages]."
        return None

    def takes(self, setting: str, settings: Settings) -> bool:
        of_generating = self.writes_text and setting in ("max_new_tokens", "stop", "temperature")
        return of_generating or setting in ("shots", "chat", "limit")

    def needs(self, settings: Settings) -> set[Capability]:
        needed = super().needs(settings)
        if not all(_generates(config) for _, config in self._tasks.values()):
            needed.add(Capability.CHAT_CHOICES if settings.chat else Capability.CHOICES)
        return needed

    def items(self, files: DataFiles, cell: Cell) -> list[Item]:
        return self._built(cell).items

    def as_run(self, cell: Cell) -> Cell:
        config = self._built(cell).config
        options = rows.options_of(config)
        settings = replace(cell.settings, shots=config["num_fewshot"], options=options)
        return replace(cell, settings=settings)

    def respond(self, cell: Cell, questions: Sequence[Question], models: Models) -> Responses:
        built = self._built(cell)
        # Copies, since the built task may serve another model next.
        instances = [
            [replace(each, resps=[], filtered_resps={}) for each in built.instances[asked.item.id]]
            for asked in questions
        ]
        answers = _answers(cell, questions, instances, models.candidate, built.config)
        with _as_lm_eval(cell.variant.name):
            responses = _scored(built, questions, instances)
        each = []
        for response, own in zip(responses.each, answers, strict=True):
            response = replace(response, cached=all(answer.cached for answer in own))
            if isinstance(first := own[0], TextAnswer):
                response = replace(
                    response,
                    prompt=first.prompt,
                    cut_off=first.cut_off,
                    likelihood=first.likelihood,
                )
            each.append(response)
        return replace(responses, each=each)

    @cached_property
    def _finder(self) -> TaskFinder:
        path = self._table.include_path
        return TaskFinder(self._root / Path(path).expanduser() if path else None)

    @cached_property
    def _tasks(self) -> dict[str, tuple[Variant, rows.Config]]:
        """Each one's variant, and its config without its functions."""
        tasks: dict[str, tuple[Variant, rows.Config]] = {}
        for name, member in self._finder.members(self._table.task).items():
            config = member.config()
            metrics = [str(each["metric"]) for each in config.get("metric_list") or ()]
            scored_by = (metrics or ["exact_match"]) if _generates(config) else None
            languages = languages_of_task(name, self._languages)
            tasks[name] = variant_of(name, languages, scored_by), config
        return tasks

    def _built(self, cell: Cell) -> _Built:
        settings = cell.settings
        if settings.template_kwargs:
            raise GlotgateError(f"{cell.id} cannot take `template_kwargs`.")
        generation = {
            "max_new_tokens": ("max_gen_toks", settings.max_new_tokens),
            "stop": ("until", list(settings.stop)),
            "temperature": ("temperature", settings.temperature),
        }
        changes = dict(pair for key, pair in generation.items() if key in cell.chosen)
        shots = settings.shots if "shots" in cell.chosen else None
        name, system = cell.variant.name, settings.system
        return self._build(name, shots, json.dumps(changes), system, chat=settings.chat)

    # A cell is built to check its data, and again to run it.
    @lru_cache(maxsize=8)  # noqa: B019
    def _build(
        self, name: str, shots: int | None, generation: str, system: str | None, *, chat: bool
    ) -> _Built:
        from lm_eval.tasks import TaskManager

        # Before its code is imported, which may be enough to run some.
        self._require_consent(name, self._tasks[name][1].get("unsafe_code"))
        with _as_lm_eval(name), TemporaryDirectory() as scratch:
            member = self._finder.members(self._table.task, with_code=True)[name]
            config = member.config(with_code=True)
            loading = config.get("dataset_kwargs") or {}
            if config.get("dataset_path") in _LOCAL_FORMATS and not config.get("custom_dataset"):
                # Or `datasets` would keep a copy of the user's files, which may be confidential.
                config["dataset_kwargs"] = loading | {"cache_dir": scratch, "keep_in_memory": True}
            [task] = TaskManager(include_defaults=False).load([config])["tasks"].values()
            self._require_consent(name, getattr(task, "UNSAFE_CODE", False))
            if getattr(task, "MULTIMODAL", False):
                raise GlotgateError(f"{name} has images or sound, and glotgate asks in text alone.")
            _configure(task, shots, json.loads(generation))
            task.build_all_requests(
                system_instruction=system,
                apply_chat_template=chat,
                fewshot_as_multiturn=True,
                chat_template=asking.as_chat if chat else None,
            )
            return _with_items(task)

    def _require_consent(self, name: str, is_unsafe: object) -> None:
        if is_unsafe and not self._table.confirm_run_unsafe_code:
            raise GlotgateError(
                f"{name} runs code that the model writes. To allow that on this machine, put "
                f"confirm_run_unsafe_code = true under [benchmarks.{self.id}]."
            )


def _generates(config: rows.Config) -> bool:
    return bool(config.get("output_type", rows.GENERATE) == rows.GENERATE)


@contextmanager
def _as_lm_eval(name: str) -> Iterator[None]:
    """Seeded as lm-eval seeds it, with no progress bars. The generators are then restored."""
    states = random.getstate(), np.random.get_state()
    random.seed(_SEED)
    np.random.seed(_OTHER_SEED)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    except GlotgateError:
        raise
    except Exception as error:
        said = quoted(str(error), 300)
        raise GlotgateError(f"lm-eval raised {type(error).__name__} in {name}: {said}") from error
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _configure(task: Any, shots: int | None, generation: dict[str, Any]) -> None:
    """As `simple_evaluate` does. A task that says that it has no shots keeps to that."""
    own = task.get_config("num_fewshot")
    task.set_config("num_fewshot", (own or 0) if shots is None or own == 0 else shots)
    task.set_fewshot_seed(_OTHER_SEED)
    if generation and task.get_config("generation_kwargs"):
        if "temperature" in generation:
            generation["do_sample"] = bool(generation["temperature"])
        task.set_config("generation_kwargs", generation, update=True)


def _with_items(task: Any) -> _Built:
    from lm_eval.utils import handle_non_serializable

    config = task.dump_config() | {"output_type": task.OUTPUT_TYPE}
    config["metadata"] = {"version": task.VERSION}
    instances = defaultdict(list)
    for instance in task.instances:
        instances[str(instance.doc_id)].append(instance)
    items = []
    for id_, own in instances.items():
        own.sort(key=lambda instance: instance.idx)
        doc, target = own[0].doc, str(task.doc_to_target(own[0].doc))
        digest = fingerprint(json.dumps(doc, default=handle_non_serializable), target, length=12)
        arguments = [list(each.args) for each in own]
        prompt = asking.prompt_of(arguments[0][0])
        said = [*(turn.content for turn in prompt.history), prompt.text]
        arguments[0][0] = "\n\n".join(said + [prompt.reply_opening] * bool(prompt.reply_opening))
        row = {"doc_id": id_, "doc": doc, "target": target}
        items.append(rows.item_of(config, row, arguments, digest))
    return _Built(task, config, items, instances)


def _answers(
    cell: Cell,
    questions: Sequence[Question],
    instances: Sequence[Sequence[Any]],
    model: Model,
    config: rows.Config,
) -> list[list[Answer]]:
    """Each question's answers, which are also given to its instances."""
    repeated = [(at, e) for at, own in enumerate(instances) for e in own for _ in range(e.repeats)]
    writing = [pair for pair in repeated if pair[1].request_type == rows.GENERATE]
    rating = [pair for pair in repeated if pair[1].request_type != rows.GENERATE]
    answers: list[list[Answer]] = [[] for _ in questions]
    if writing:
        requests = asking.text_requests([instance for _, instance in writing])
        for index, (at, _) in enumerate(writing):
            requests[index] = _with_hints(requests[index], questions[at], cell, model)
        for (at, instance), written in zip(writing, asking.ask(model, requests), strict=True):
            instance.resps.append(written.output)
            answers[at].append(written)
    if rating:
        _require_ranks(cell, config, model)
        rated = asking.ask(model, [asking.likelihood_request(each.args) for _, each in rating])
        for (at, instance), likelihood in zip(rating, rated, strict=True):
            instance.resps.append(asking.result_of(instance.request_type, likelihood))
            answers[at].append(likelihood)
    return answers


def _with_hints(request: TextRequest, question: Question, cell: Cell, model: Model) -> TextRequest:
    """The golden's output as a draft, and a reference whose likelihood can guard a conversion."""
    request, prompt = replace(request, draft=question.draft), request.prompt
    needed = Capability.CHAT_LIKELIHOOD if prompt.chat else Capability.LIKELIHOOD
    if not cell.variant.output_language or needed not in model.info.capabilities:
        return request
    prompt = replace(prompt, continued=prompt.text[-1:].isspace())
    return replace(request, prompt=prompt, reference=scored_text(question.item) or None)


def _require_ranks(cell: Cell, config: rows.Config, model: Model) -> None:
    metrics = [each["metric"] for each in config.get("metric_list") or ()]
    kind = config["output_type"]
    of_greedy = kind == "loglikelihood" or (kind == rows.CHOICE and "exact_match" in metrics)
    if of_greedy and Capability.RANKS not in model.info.capabilities:
        raise GlotgateError(
            f"{cell.id} asks whether the model would write a given text, and this server gives no "
            "token's rank. Gate the model's files instead."
        )


def _scored(
    built: _Built, questions: Sequence[Question], instances: Sequence[Sequence[Any]]
) -> Responses:
    """As lm-eval's `evaluate` filters, scores and aggregates."""
    task = copy.copy(built.task)
    task._instances = [instance for own in instances for instance in own]
    task.apply_filters()
    documents, values = [], defaultdict(list)
    for question, own in zip(questions, instances, strict=True):
        firsts = [instance.resps[0] for instance in own]
        answers = [first[0] if isinstance(first, tuple) else first for first in firsts]
        documents.append(document := rows.Document(question.item, answers))
        for filter_ in own[0].filtered_resps:
            results = [instance.filtered_resps[filter_] for instance in own]
            for metric, value in task.process_results(own[0].doc, results).items():
                document.values[f"{metric},{filter_}"] = value
                values[metric, filter_].append(value)
    reported = {
        f"{metric},{filter_}": task.aggregation().get(metric, fmean)(own)
        for (metric, filter_), own in values.items()
    }
    return rows.responses_of(built.config, documents, reported, task.higher_is_better())
