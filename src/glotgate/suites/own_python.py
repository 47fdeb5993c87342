"""`glotgate.benchmark` and `glotgate.metric`, and loading the modules that use them."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import module_from_spec, spec_from_file_location
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError

from glotgate.data.rows import DataRow
from glotgate.data.soundness import MOST_SCORED, MOST_SHOWN, require_sound
from glotgate.errors import GlotgateError, blaming_user_code
from glotgate.hashing import fingerprint
from glotgate.metrics.user import UserMetric
from glotgate.suites.own_table import OwnKeys
from glotgate.suites.suite_table import Count, Texts
from glotgate.tasks.base import Cell, Item, Settings
from glotgate.toml_table import TomlTable

MOST_ITEMS = 1_000_000
Rows = Callable[[str], Iterable[Mapping[str, Any]]]


@dataclass(frozen=True)
class UserBenchmark:
    rows: Rows
    # Those of a `FunctionTable`, which is checked once the module's metrics are known.
    keys: Mapping[str, Any]
    metrics: Sequence[UserMetric]

    def __call__(self, language: str) -> Iterable[Mapping[str, Any]]:
        return self.rows(language)


def metric(
    *, version: int | str, higher_is_better: bool = True
) -> Callable[[Callable[..., float]], UserMetric]:
    """Make a metric of a function from an output and its references to a value from 0 to 1.

    It may also take `row`, the item's columns, and `golden`, the approved model's output.
    The score is the mean, on 0-100. Change `version` whenever the function's values change.
    """
    return lambda function: UserMetric(function.__name__, function, version, higher_is_better)


def benchmark(
    *,
    version: int | str,
    languages: str | Sequence[str],
    kind: Literal["qa", "choice"] = "qa",
    metrics: str | UserMetric | Sequence[str | UserMetric] = (),
    max_new_tokens: int = 256,
    stop: str | Sequence[str] = "\n",
    confidential: bool = False,
) -> Callable[[Rows], UserBenchmark]:
    """Make a benchmark of a function from a language's code to its items.

    An item is a dict of `prompt` and `answer`, and may have `choices`, `id`, `cluster` and `group`.
    """
    listed = [metrics] if isinstance(metrics, str | UserMetric) else list(metrics)
    if not all(isinstance(each, str | UserMetric) for each in listed):
        raise GlotgateError("`metrics` takes names, and functions marked with @glotgate.metric.")
    keys = {
        "version": str(version),
        "language": languages if isinstance(languages, str) else list(languages),
        "kind": kind,
        "metrics": [each if isinstance(each, str) else each.name for each in listed],
        "max_new_tokens": max_new_tokens,
        "stop": stop,
        "confidential": confidential,
    }
    own_metrics = [each for each in listed if isinstance(each, UserMetric)]
    return lambda rows: UserBenchmark(rows, {**keys, "rows": rows}, own_metrics)


def definitions_in(path: Path) -> tuple[list[UserMetric], list[UserBenchmark]]:
    """Run the user's module. It may import the modules beside it."""
    spec = spec_from_file_location(f"glotgate_user_{fingerprint(str(path))}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise GlotgateError(f"{path} is not a Python file.")
    module = sys.modules[spec.name] = module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with blaming_user_code(path.name):
        # Not through the loader, whose cache misses an edit within one second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    values = list({id(each): each for each in vars(module).values()}.values())
    benchmarks = [each for each in values if isinstance(each, UserBenchmark)]
    values += [each for defined in benchmarks for each in defined.metrics]
    metrics = list(dict.fromkeys(each for each in values if isinstance(each, UserMetric)))
    if not metrics and not benchmarks:
        raise GlotgateError(f"{path.name} has no @glotgate.benchmark and no @glotgate.metric.")
    return metrics, benchmarks


class _Row(TomlTable):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    prompt: str
    answer: str | tuple[str, ...]
    choices: tuple[str, ...] = ()
    id: str | None = None
    cluster: str | None = None
    group: str | None = None


class FunctionTable(OwnKeys):
    kind: Literal["qa", "choice"]
    rows: Rows
    version: str
    max_new_tokens: Count
    stop: Texts

    @property
    def chosen_metrics(self) -> tuple[str, ...]:
        return self.metrics or ("exact_match" if self.generates else "accuracy",)

    @property
    def defaults(self) -> Settings:
        if "" in self.stop:
            raise GlotgateError("`stop` takes texts that are not empty.")
        stop, budget = (self.stop, self.max_new_tokens) if self.generates else ((), None)
        return Settings(stop=stop, max_new_tokens=budget, options={"version": self.version})

    def items(self, cell: Cell) -> list[Item]:
        with blaming_user_code(f"The benchmark {cell.benchmark.id}"):
            rows = list(islice(self.rows(cell.variant.language), MOST_ITEMS + 1))
        if len(rows) > MOST_ITEMS:
            raise GlotgateError(f"{cell.id} has more than {MOST_ITEMS:,} items.")
        items: dict[str, Item] = {}
        texts = []
        for number, row in enumerate(rows, start=1):
            item = self._item(row, place := f"{cell.id}, item {number}")
            if items.setdefault(item.id, item) is not item:
                raise GlotgateError(f"{place}: an earlier item has its id or prompt.")
            fields = {"prompt": item.prompt, "answer": [*item.references]}
            texts.append(DataRow(Path(cell.id), number, fields, "item"))
        require_sound(texts, "prompt", cell.variant.language, MOST_SHOWN, may_be_broken=True)
        require_sound(texts, "answer", cell.variant.language, MOST_SCORED)
        return list(items.values())

    def _item(self, given: object, place: str) -> Item:
        try:
            row = _Row.model_validate(given)
        except ValidationError as error:
            problem = error.errors()[0]
            said = [*problem["loc"][:1], problem["msg"].removeprefix("Value error, ")]
            raise GlotgateError(f"{place}: {': '.join(map(str, said))}") from None
        answers = (row.answer,) if isinstance(row.answer, str) else row.answer
        if self.generates and row.choices:
            raise GlotgateError(f'{place} has choices. Give the benchmark kind="choice".')
        if not self.generates and (len(set(row.choices)) < 2 or set(answers) - set(row.choices)):
            raise GlotgateError(f"{place} needs two `choices` or more, with its answer among them.")
        if not row.prompt.strip() or not answers:
            raise GlotgateError(f"{place} has an empty prompt, or no answer.")
        key = self._name(row.id) if row.id else fingerprint(row.prompt, row.choices, length=12)
        cluster = self._name(row.cluster) if row.cluster else key
        item = Item(key, cluster, row.prompt, answers, row.prompt, row.choices, group=row.group)
        return replace(item, row=dict(row))

    def _name(self, given: str) -> str:
        return fingerprint(given, length=12) if self.confidential else given
