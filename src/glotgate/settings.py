"""Reading `glotgate.toml`: the default suite, the user's suites and benchmarks, and the policy."""

import inspect
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PlainValidator, ValidationError

from glotgate.data.tables import read_text
from glotgate.data.task_names import codes_in
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.registry import register
from glotgate.suites.catalog import BENCHMARKS
from glotgate.suites.lm_eval_benchmark import LmEvalBenchmark, LmEvalTable
from glotgate.suites.own import own_benchmark
from glotgate.suites.own_python import FunctionTable, UserBenchmark, definitions_in
from glotgate.suites.own_table import OwnTable
from glotgate.suites.suite import Suite, SuiteBuilder
from glotgate.suites.suite_table import SuiteTable, Texts
from glotgate.tasks.base import Benchmark
from glotgate.tasks.foreign import LM_EVAL, TOOLS
from glotgate.toml_table import TomlTable
from glotgate.verdict.policy import PolicyTable

# A name becomes part of a folder's name and of a pytest id.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_Table = TypeVar("_Table", bound=TomlTable)


def _of_its_kind(given: object) -> OwnTable | LmEvalTable:
    """lm-eval's kind has keys of its own."""
    is_lm_eval = isinstance(given, dict) and given.get("kind") == LM_EVAL
    return (LmEvalTable if is_lm_eval else OwnTable).model_validate(given)


_BenchmarkTable = Annotated[OwnTable | LmEvalTable, PlainValidator(_of_its_kind)]


class _ProjectTable(TomlTable):
    default_suite: str = "sample"
    modules: Texts = ()
    suites: dict[str, SuiteTable] = Field(default_factory=dict)
    benchmarks: dict[str, _BenchmarkTable] = Field(default_factory=dict)
    policy: PolicyTable = Field(default_factory=PolicyTable)
    task_languages: dict[str, str] = Field(default_factory=dict)
    score_directions: dict[str, Literal["higher", "lower"]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Project:
    # The folder of glotgate.toml, or the working folder if there is none.
    root: Path
    default_suite: str
    policy: PolicyTable
    _builder: SuiteBuilder
    # By a pattern of the names of other tools' tasks.
    task_languages: Mapping[str, str]
    # By a pattern of the keys of Inspect's scores.
    score_directions: Mapping[str, str]
    # Those that are confidential, by their own key or by a suite's.
    _confidential: Collection[Benchmark]

    @property
    def confidential_tasks(self) -> set[str]:
        """The names of lm-eval's tasks whose logs are as confidential as their cells."""
        own = (each for each in self._confidential if isinstance(each, LmEvalBenchmark))
        return {name for each in own for name in each.task_names}

    @property
    def benchmarks(self) -> Mapping[str, Benchmark]:
        """A project's own definition takes its name, even from one that is built in."""
        return self._builder.benchmarks

    def is_own(self, benchmark: str) -> bool:
        return self.benchmarks[benchmark] is not BENCHMARKS.get(benchmark)

    @property
    def suite_names(self) -> list[str]:
        return self._builder.names

    def suite(self, name: str | None = None) -> Suite:
        return self._builder.build(name or self.default_suite)


def load_project(path: Path | None) -> Project:
    """Every table is checked, in use or not, so that a mistake shows on the day it is made."""
    root = path.absolute().parent if path else Path.cwd()
    values = _migrated(_read(path)) if path else {}
    # First, since the other tables may name the modules' metrics.
    modules = _validated(_ProjectTable, path, {"modules": values.get("modules", ())}).modules
    with _blaming(path, "modules"):
        functions = _run_modules([root / each for each in modules])
    table, own = _validated(_ProjectTable, path, values), dict[str, Benchmark]()
    with _blaming(path, "task_languages"):
        for typed in table.task_languages.values():
            codes_in(typed)
    for function in functions:
        name = function.rows.__name__
        keys = _validated(FunctionTable, f"{path}, modules, {name}", function.keys)
        with _blaming(path, f"modules, {name}"):
            own[_checked(name, own)] = own_benchmark(name, keys, root)
    for name, described in table.benchmarks.items():
        with _blaming(path, f"benchmarks.{name}"):
            own[_checked(name, own)] = (
                LmEvalBenchmark(name, described, root, table.task_languages)
                if isinstance(described, LmEvalTable)
                else own_benchmark(name, described, root)
            )
    builder = SuiteBuilder({**BENCHMARKS, **own}, table.suites, root)
    confidential = {each for each in own.values() if each.confidential}
    for name in table.suites:
        with _blaming(path, f"suites.{name}"):
            suite = builder.build(_checked(name, table.suites.keys() - {name}))
        confidential |= {cell.benchmark for cell in suite.cells if not suite.store_outputs(cell)}
    with _blaming(path, "default_suite"):
        if table.default_suite not in builder.names:
            raise unknown("suite", table.default_suite, builder.names)
    with _blaming(path, "policy"):
        table.policy.check_names(builder.benchmarks, [*builder.names, *TOOLS])
    of_logs = (table.task_languages, table.score_directions, confidential)
    return Project(root, table.default_suite, table.policy, builder, *of_logs)


def _migrated(values: dict[str, Any]) -> dict[str, Any]:
    """Without `chat_prompts`, which `init` once wrote. A chat now always has prompts for it."""
    suites = values.get("suites")
    for suite in suites.values() if isinstance(suites, dict) else ():
        runs = suite.get("run") if isinstance(suite, dict) else None
        for table in (suite, *(runs if isinstance(runs, list) else ())):
            if isinstance(table, dict):
                table.pop("chat_prompts", None)
    return values


def _run_modules(paths: list[Path]) -> list[UserBenchmark]:
    """Register their metrics, and return their benchmarks."""
    found = [definitions_in(path) for path in paths]
    versions: dict[str, object] = {}
    for metric in (metric for metrics, _ in found for metric in metrics):
        # A module that another imports is run twice.
        source = (inspect.unwrap(metric.function).__code__, metric.version)
        if versions.setdefault(metric.name, source) != source:
            raise GlotgateError(f"Two metrics are named {metric.name}.")
        register(metric)
    return [benchmark for _, benchmarks in found for benchmark in benchmarks]


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise GlotgateError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError as error:
        raise GlotgateError(f"{path} is nested too deeply.") from error


def _validated(table: type[_Table], place: object, values: Mapping[str, Any]) -> _Table:
    try:
        return table.model_validate(values)
    except ValidationError as error:
        problems = [_problem(place, each) for each in error.errors()]
        raise GlotgateError("\n".join(problems[:5])) from error


def _problem(place: object, error: Mapping[str, Any]) -> str:
    key = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
    message = {
        "missing": "This key is needed",
        "model_type": "This should be a table",
        "tuple_type": "This should be a list. Write a list of tables as [[NAME]]",
    }.get(error["type"], error["msg"].removeprefix("Value error, "))
    closing = "" if message.endswith((".", "?")) else "."
    return f"{place}{key.replace('.', ', ', 1)}: {message}{closing}"


def _checked(name: str, taken: Iterable[str]) -> str:
    if not _NAME.fullmatch(name):
        raise GlotgateError("Use only letters, digits, _ and - in its name.")
    if name.casefold() in map(str.casefold, taken):
        raise GlotgateError("That name is taken. Choose another.")
    return name


@contextmanager
def _blaming(path: Path | None, key: str) -> Iterator[None]:
    try:
        yield
    except GlotgateError as error:
        raise GlotgateError(f"{path}, {key}: {error}") from error
