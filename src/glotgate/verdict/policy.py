"""The `[policy]` table of `glotgate.toml`, and the rules that it gives each check."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import filterfalse
from typing import Annotated, Any

from pydantic import Field, field_validator

from glotgate.data.languages import all_languages, resolve
from glotgate.errors import GlotgateError, unknown
from glotgate.golden.record import UNKNOWN_METRIC, Header
from glotgate.metrics.base import Metric
from glotgate.metrics.divergence import KL
from glotgate.metrics.registry import METRICS
from glotgate.metrics.symptom_names import SYMPTOMS, is_symptom
from glotgate.suites.suite_table import Texts
from glotgate.tasks.base import Benchmark, Cell
from glotgate.tasks.foreign import TOOLS
from glotgate.tasks.likelihood import BITS_PER_BYTE
from glotgate.tasks.text import OF_INPUT
from glotgate.toml_table import TomlTable
from glotgate.verdict.outcomes import ChangeKind
from glotgate.verdict.waivers import Waiver

Number = Annotated[float, Field(strict=True)]
Points = Annotated[float, Field(ge=0, strict=True)]
Percent = Annotated[float, Field(ge=0, le=100, strict=True)]


class _AnyScope(TomlTable):
    margin: Points | None = None
    health_margin: Points | None = None
    likelihood_margin: Points | None = None
    floor: Number | None = None
    max_drop: Points | None = None
    max_symptoms: dict[str, Percent] | None = None
    advisory: bool | None = None

    @field_validator("max_symptoms")
    @classmethod
    def _refuse_unknown_symptoms(cls, limits: dict[str, float] | None) -> dict[str, float] | None:
        for name in filterfalse(is_symptom, limits or ()):
            raise ValueError(str(unknown("symptom", name, SYMPTOMS)))
        return limits


class _LanguageTable(_AnyScope):
    pooled_margin: Points | None = None
    strict: bool | None = None


class CellTable(_AnyScope):
    metric: str | None = None
    ceiling: Number | None = None


class _BenchmarkTable(_LanguageTable, CellTable):
    pass


class SuitePolicyTable(_LanguageTable):
    false_alarm: Annotated[float, Field(ge=1e-6, le=0.5, strict=True)] | None = None
    change: ChangeKind | None = None
    # Cell ids, benchmarks or patterns that a golden may hold although the suite runs them no more.
    retired: Texts = ()
    benchmark: dict[str, _BenchmarkTable] = Field(default_factory=dict)
    language: dict[str, _LanguageTable] = Field(default_factory=dict)
    cell: dict[str, CellTable] = Field(default_factory=dict)

    def by_kind(self) -> Mapping[str, Mapping[str, TomlTable]]:
        return {"benchmark": self.benchmark, "language": self.language, "cell": self.cell}


class PolicyTable(SuitePolicyTable):
    suite: dict[str, SuitePolicyTable] = Field(default_factory=dict)

    def for_suite(self, name: str) -> "Policy":
        return Policy((self, self.suite[name]) if name in self.suite else (self,))

    def check_names(self, benchmarks: Mapping[str, Benchmark], suite_names: Iterable[str]) -> None:
        """Refuse names that mean nothing."""
        _require("suite", self.suite, list(suite_names))
        for table in (self, *self.suite.values()):
            _require("benchmark", table.benchmark, [*benchmarks, *TOOLS])
            for cell_id in table.cell:
                if cell_id.partition("/")[0] not in TOOLS:
                    _check_cell_id(cell_id, benchmarks)
            if table.language:
                variants = (each for known in benchmarks.values() for each in known.variants())
                _check_languages(
                    table.language, {*all_languages(), *(v.language for v in variants)}
                )
            narrow = (*table.benchmark.values(), *table.cell.values())
            metrics = [each.metric for each in narrow if each.metric]
            _require("metric", [name for name in metrics if name not in METRICS], list(METRICS))
            for name in metrics:
                if name.startswith(OF_INPUT):
                    raise GlotgateError(
                        f"{name} scores the input and ignores the model, so any model would pass. "
                        f"Gate {name.removeprefix(OF_INPUT)} instead."
                    )

    def check_cells(self, suite_name: str, cells: Sequence[Cell]) -> list[str]:
        """Refuse rules that are meant for this suite and reach none of its cells.

        Rules for all suites may be meant for another, so they only get the warnings returned.
        """
        ids = [cell.id for cell in cells]
        present = {
            "benchmark": [cell.benchmark.id for cell in cells],
            "language": [cell.variant.language for cell in cells],
            "cell": ids,
        }
        if own := self.suite.get(suite_name):
            for kind, names in own.by_kind().items():
                _require(kind, names, present[kind], f"the policy of the {suite_name} suite")
        for cell_id in self.cell:
            alike = [id_ for id_ in ids if id_.partition("@")[0] == cell_id.partition("@")[0]]
            if alike and cell_id not in alike:
                raise GlotgateError(
                    f"The policy names the cell {cell_id}, but the {suite_name} suite has "
                    f"{' and '.join(alike)}. Correct the name or, if the rule is for another "
                    "suite, move it under [policy.suite.NAME]."
                )
        return [
            f"The policy's rules for the {kind} {name} reach no cell of the {suite_name} suite."
            for kind, names in self.by_kind().items()
            for name in names
            if name not in present[kind]
        ]


def _require(
    kind: str, names: Iterable[str], known: Sequence[str], where: str = "the policy"
) -> None:
    for name in names:
        if name not in known:
            raise GlotgateError(f"In {where}: {unknown(kind, name, known)}")


def _check_cell_id(cell_id: str, benchmarks: Mapping[str, Benchmark]) -> None:
    benchmark, _, name = cell_id.partition("/")
    _require("benchmark", [benchmark], list(benchmarks))
    try:
        variant = benchmarks[benchmark].variant(name.partition("@")[0])
    except GlotgateError as error:
        raise GlotgateError(f"In the policy, cell {cell_id}: {error}") from None
    _require("cell", [cell_id.partition("@")[0]], [f"{benchmark}/{variant.name}"])


def _check_languages(names: Iterable[str], codes: set[str]) -> None:
    for name in names:
        if name not in codes:
            try:
                hint = f"Unknown language {name!r}. Did you mean {resolve(name, sorted(codes))}?"
            except GlotgateError as error:
                hint = str(error)
            raise GlotgateError(f"In the policy: {hint}")


@dataclass(frozen=True, kw_only=True)
class CellRules:
    metric: Metric
    advisory: bool
    # None is the metric's default.
    margin: float | None = None
    health_margin: float = 2.0
    # In percent of the golden's bits per byte. None follows the change.
    likelihood_margin: float | None = None
    max_symptoms: Mapping[str, float] = field(default_factory=dict)
    # The 0-100 metric through which it enters pooled checks, if it does.
    pooled: Metric | None = None
    # A cell that is in no pool is held to this by itself.
    strict: bool = False
    floor: float | None = None
    ceiling: float | None = None
    max_drop: float | None = None
    # Rules that name this cell or its benchmark and cannot apply; and wider ones that pass it by.
    mistakes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Of another tool's task. Both are empty where the policy names the one metric to gate.
    also_gated: Sequence[str] = ()
    unreduced: Sequence[str] = ()

    def for_further(self, name: str) -> "CellRules":
        """For one of `also_gated`. Limits in points reach only a score that is in points."""
        alike = self.metric.percent and METRICS[name].percent
        margin, limit = (self.margin, self.max_drop) if alike else (None, None)
        return replace(self, metric=METRICS[name], margin=margin, max_drop=limit, strict=False)


@dataclass(frozen=True, kw_only=True)
class PoolRules:
    pooled_margin: float = 0.5
    strict: bool = False
    # Whether the policy asks more of this pool than any cell's own check gives.
    asked_for: bool = False


@dataclass(frozen=True)
class Policy:
    """The policy of one suite. The narrowest rule wins, and then the suite's own."""

    tables: tuple[SuitePolicyTable, ...] = ()
    # By cell id, a metric to test in place of the one that the tables give.
    metrics: Mapping[str, str] = field(default_factory=dict)
    waivers: Sequence[Waiver] = ()
    # The part of `false_alarm` that this run may spend, where it is one of several looks.
    share: float = 1.0
    # What `--change` says, which outranks the tables.
    flagged_change: ChangeKind | None = None
    # What `--max-loss` says, which outranks every margin on bits.
    max_loss: float | None = None

    def with_change(self, change: ChangeKind | None, max_loss: float | None = None) -> "Policy":
        """A loss that was accepted goes with the change that it was accepted for."""
        return replace(self, flagged_change=change, max_loss=max_loss) if change else self

    @property
    def change(self) -> ChangeKind | None:
        change: ChangeKind | None = _merged(self.tables, ["change"]).get("change")
        return change

    def named_metric(self, cell: Header) -> str | None:
        tables = [*self._named("benchmark", cell.benchmark), *self._named("cell", cell.id)]
        name: str | None = _merged(tables, ["metric"]).get("metric")
        return name

    def retires(self, cell: Header) -> bool:
        patterns = (pattern for table in self.tables for pattern in table.retired)
        return any(fnmatchcase(cell.id, each) or cell.benchmark == each for each in patterns)

    @property
    def false_alarm(self) -> float:
        return self.share * float(_merged(self.tables, ["false_alarm"]).get("false_alarm", 0.05))

    def for_pool(self, kind: str, subject: str) -> PoolRules:
        """The rules for the pooled check of a `benchmark` or a `language`."""
        own = self._named(kind, subject)
        values = _merged([*self.tables, *own], _POOL_KEYS)
        asked_for = values.get("strict", False) or bool(_merged(own, ["pooled_margin"]))
        return PoolRules(**values, asked_for=asked_for)

    def for_cell(self, cell: Header) -> CellRules:
        benchmark, own = self._named("benchmark", cell.benchmark), self._named("cell", cell.id)
        keys = list(CellTable.model_fields)
        language = self._named("language", cell.language)
        tables = [*self.tables, *benchmark, *language, *own]
        values = _merged(tables, keys)
        narrow = _merged([*benchmark, *own], [*keys, *_POOL_KEYS])
        if cell.id in self.metrics:
            narrow["metric"] = self.metrics[cell.id]
        metric, mistakes = _gated_metric(cell, narrow)
        advisory = values.get("advisory", cell.advisory)

        warnings = []
        for key in _narrow_only(metric):
            passed_by = key in values and key not in narrow
            if passed_by and not advisory and not metric.graded and metric.margin is None:
                warnings.append(
                    f"The policy's {key} does not apply to {metric.name}, which is on another "
                    f"scale. Set its limits under [policy.benchmark.{cell.benchmark}]."
                )
            values[key] = narrow.get(key)
        if advisory and "advisory" not in values and narrow.keys() & _MEANT_TO_BLOCK:
            mistakes.append("This cell is advisory, so its limits need advisory = false to block.")
        limits = (_merged([table], ["max_symptoms"]).get("max_symptoms", {}) for table in tables)
        pooled = metric.name if metric.percent and metric.margin is None else metric.pooled_as
        values |= {
            "metric": metric,
            "advisory": advisory,
            "max_symptoms": {name: most for each in limits for name, most in each.items()},
            "pooled": METRICS[pooled] if pooled in cell.signatures and not advisory else None,
            "strict": any(
                _merged([*self.tables, *each], ["strict"]).get("strict")
                for each in (benchmark, language)
            ),
        }
        if "metric" not in narrow:
            values |= {"also_gated": cell.also_gated, "unreduced": cell.unreduced}
        if self.max_loss:
            values["likelihood_margin"] = self.max_loss
            if metric.name in (KL, BITS_PER_BYTE):
                values["margin"] = None
        return CellRules(**values, mistakes=mistakes, warnings=warnings)

    def _named(self, kind: str, name: str) -> list[TomlTable]:
        groups = (table.by_kind()[kind] for table in self.tables)
        return [group[name] for group in groups if name in group]


_POOL_KEYS = ("pooled_margin", "strict")
_MEANT_TO_BLOCK = {"floor", "ceiling", "max_drop", *_POOL_KEYS}


def _gated_metric(cell: Header, narrow: Mapping[str, Any]) -> tuple[Metric, list[str]]:
    """The metric, and what is wrong with the rules for it."""
    mistakes = []
    name = narrow.get("metric", cell.primary)
    if name not in cell.signatures:
        mistakes.append(f"In the policy: {unknown(f'{cell.id} metric', name, cell.signatures)}")
        name = cell.primary
    if name not in METRICS:
        raise GlotgateError(f"{cell.id} is gated on {name}, which is unknown. {UNKNOWN_METRIC}")
    right, wrong = ("floor", "ceiling") if METRICS[name].higher_is_better else ("ceiling", "floor")
    if wrong in narrow:
        mistakes.append(f"The policy sets a {wrong} on {name}, which needs a {right}.")
    return METRICS[name], mistakes


def _narrow_only(metric: Metric) -> list[str]:
    """Rules that span benchmarks speak of 0-100 scores, and their floors of rising ones."""
    if not metric.percent or metric.margin is not None:
        return ["margin", "max_drop", "floor"]
    return [] if metric.higher_is_better else ["floor"]


def _merged(tables: Iterable[TomlTable], keys: Sequence[str]) -> dict[str, Any]:
    pairs = (pair for table in tables for pair in table)
    return {key: value for key, value in pairs if key in keys and value is not None}
