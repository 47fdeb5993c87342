"""Reading `glotgate.toml`: the default suite, the user's suites and benchmarks, and the policy."""

import inspect
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from glotgate.data.tables import read_text
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.registry import register
from glotgate.suites.catalog import BENCHMARKS, BY_NAME_ONLY
from glotgate.suites.defined import defined_benchmark
from glotgate.suites.definitions import BenchmarkDefinition, definitions_in
from glotgate.suites.own import own_benchmark
from glotgate.suites.own_table import OwnTable
from glotgate.suites.suite import Suite, SuiteBuilder, built_in
from glotgate.suites.suite_table import SuiteTable, Texts
from glotgate.tasks.base import Benchmark
from glotgate.toml_table import TomlTable
from glotgate.verdict.policy import PolicyTable

# A name becomes part of a folder's name and of a pytest id.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


class _ProjectTable(TomlTable):
    default_suite: str = "sample"
    modules: Texts = ()
    suites: dict[str, SuiteTable] = Field(default_factory=dict)
    benchmarks: dict[str, OwnTable] = Field(default_factory=dict)
    policy: PolicyTable = Field(default_factory=PolicyTable)


@dataclass(frozen=True)
class Project:
    # The folder of glotgate.toml, or the working folder if there is none.
    root: Path
    default_suite: str
    policy: PolicyTable
    _builder: SuiteBuilder

    @property
    def benchmarks(self) -> Mapping[str, Benchmark]:
        """Built in, then the user's own."""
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
    values = _read(path) if path else {}
    # First, since the other tables may name the modules' metrics.
    modules = _validated(path, {"modules": values.get("modules", ())}).modules
    with _blaming(path, "modules"):
        defined = _run_modules([root / each for each in modules])
    table, benchmarks = _validated(path, values), dict(BENCHMARKS)

    def add(name: str, benchmark: Benchmark) -> None:
        _check_name(name, [id_ for id_, each in benchmarks.items() if each not in BY_NAME_ONLY])
        benchmarks[name] = benchmark

    for definition in defined:
        with _blaming(path, f"modules, {definition.name}"):
            add(definition.name, defined_benchmark(definition))
    for name, own in table.benchmarks.items():
        with _blaming(path, f"benchmarks.{name}"):
            add(name, own_benchmark(name, own, root))
    builder = SuiteBuilder(benchmarks, table.suites, root)
    for name in table.suites:
        with _blaming(path, f"suites.{name}"):
            _check_name(name, taken=[*built_in(), "full"])
            builder.build(name)
    with _blaming(path, "default_suite"):
        if table.default_suite not in builder.names:
            raise unknown("suite", table.default_suite, builder.names)
    with _blaming(path, "policy"):
        table.policy.check_names(benchmarks, builder.names)
    return Project(root, table.default_suite, table.policy, builder)


def _run_modules(paths: list[Path]) -> list[BenchmarkDefinition]:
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


def _validated(path: Path | None, values: Mapping[str, Any]) -> _ProjectTable:
    try:
        return _ProjectTable.model_validate(values)
    except ValidationError as error:
        problems = [_problem(path, each) for each in error.errors()]
        raise GlotgateError("\n".join(problems[:5])) from error


def _problem(path: Path | None, error: Mapping[str, Any]) -> str:
    key = "".join(f"[{at + 1}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
    message = {
        "missing": "This key is needed",
        "model_type": "This should be a table",
        "tuple_type": "This should be a list. Write a list of tables as [[NAME]]",
    }.get(error["type"], error["msg"].removeprefix("Value error, "))
    closing = "" if message.endswith((".", "?")) else "."
    return f"{path}{key.replace('.', ', ', 1)}: {message}{closing}"


def _check_name(name: str, taken: list[str]) -> None:
    if not _NAME.fullmatch(name):
        raise GlotgateError("Use only letters, digits, _ and - in its name.")
    if name.casefold() in map(str.casefold, taken):
        raise GlotgateError("That name is taken. Choose another.")


@contextmanager
def _blaming(path: Path | None, key: str) -> Iterator[None]:
    try:
        yield
    except GlotgateError as error:
        raise GlotgateError(f"{path}, {key}: {error}") from error
