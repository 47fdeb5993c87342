"""Rules of the policy that can apply to none of the cells that they are set for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from glotgate.golden.record import Header
from glotgate.tasks.likelihood import BITS_PER_BYTE
from glotgate.toml_table import TomlTable
from glotgate.verdict.policy import CellRules, Policy
from glotgate.verdict.symptom_checks import rates_of

_APPLIES: Mapping[str, Callable[[Header, CellRules], object]] = {
    "margin": lambda _, rules: rules.margin is not None,
    "max_drop": lambda _, rules: rules.max_drop is not None,
    "floor": lambda _, rules: rules.floor is not None,
    "pooled_margin": lambda _, rules: rules.pooled or rules.advisory,
    "health_margin": lambda cell, _: cell.health,
    "likelihood_margin": lambda cell, _: cell.likelihood or BITS_PER_BYTE in cell.signatures,
}
# At the top of the policy the other keys are only defaults, and promise no protection.
_LIMITS = ("max_drop", "floor", "max_symptoms")


def idle_rules(policy: Policy, cells: Sequence[Header]) -> Iterator[str]:
    """`cells` are all of the suite's."""
    # A margin that --max-loss outranks is no mistake.
    policy = replace(policy, max_loss=None)
    ruled = [(cell, policy.for_cell(cell)) for cell in cells]
    for table in policy.tables:
        for key in _idle_keys(table, ruled):
            if key.startswith(_LIMITS):
                yield _mistake(key, "the suite")
        for kind, named in table.by_kind().items():
            field = "id" if kind == "cell" else kind
            for name, own in named.items():
                reached = [pair for pair in ruled if getattr(pair[0], field) == name]
                yield from (_mistake(key, name) for key in _idle_keys(own, reached))


def _idle_keys(table: TomlTable, ruled: Sequence[tuple[Header, CellRules]]) -> Iterator[str]:
    values = {key: value for key, value in table if value is not None and ruled}
    for key, applies in _APPLIES.items():
        if key in values and not any(applies(cell, rules) for cell, rules in ruled):
            yield key
    for symptom in values.get("max_symptoms", ()):
        if not any(symptom in rates_of(cell) for cell, _ in ruled):
            yield f"max_symptoms.{symptom}"


def _mistake(key: str, where: str) -> str:
    return (
        f"The policy sets {key} for {where}, but no cell there measures what that key limits. "
        "Remove it, set it for one benchmark, or move it under [policy.suite.NAME]."
    )
