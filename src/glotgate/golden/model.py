"""The model behind a record."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    name: str
    identity: dict[str, str]
    runtime: dict[str, str] = field(default_factory=dict)
    # What a run on it leaves untested, in noun phrases.
    untested: list[str] = field(default_factory=list)
