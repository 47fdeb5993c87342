"""What the gate found. These records are `results.json`, so fields are only ever added."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

Verdict = Literal["pass", "fail", "incomplete"]
# What was done to the model since the golden.
Change = Literal["conversion", "training"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Proof that the model is worse outranks missing evidence."""
    seen = set(verdicts)
    return "fail" if "fail" in seen else "incomplete" if "incomplete" in seen else "pass"


@dataclass(frozen=True, kw_only=True)
class Check:
    """One comparison. Scores are on the metric's own scale, and `change` is new minus old."""

    kind: Literal["cell", "benchmark", "language", "health", "likelihood", "floor", "max_drop"]
    # A cell id, a benchmark or a language.
    subject: str
    # For a health check, the symptom.
    metric: str
    verdict: Verdict
    new: float
    old: float | None = None
    change: float | None = None
    higher_is_better: bool = True
    # Of the change, at 95%.
    interval: tuple[float, float] | None = None
    p: float | None = None
    # This check's share of the run's false-alarm budget.
    alpha: float | None = None
    # The margin, floor or hard limit.
    bound: float | None = None
    # The smallest drop that would have failed; None where none could.
    detectable: float | None = None
    underpowered: bool = False
    # Its verdict is reported, and does not block.
    advisory: bool = False
    lost: int | None = None
    gained: int | None = None
    # The drop is far beyond the margin, and there are too few items to prove it.
    undecided: bool = False
    # About how many items would settle an undecided check.
    items_needed: int | None = None
    # It failed, and is advisory only because the run records a new golden.
    accepted: bool = False
    # It is advisory only because a waiver covers its drop.
    waived: bool = False

    @property
    def drop(self) -> float:
        """How much worse it got, whichever way the metric runs."""
        return (self.change or 0.0) * (-1 if self.higher_is_better else 1)


@dataclass(frozen=True)
class PieceChange:
    """A token of a reference, or the fewest that end at one place in both runs."""

    text: str
    old_bits: float
    new_bits: float


@dataclass(frozen=True, kw_only=True)
class Loss:
    """An item that got worse. Its texts are None where outputs are not stored."""

    id: str
    old_score: float
    new_score: float
    source: str | None = None
    reference: str | None = None
    old_output: str | None = None
    new_output: str | None = None
    # For a loss of likelihood, the reference piece by piece.
    pieces: list[PieceChange] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CellOutcome:
    id: str
    benchmark: str
    language: str
    verdict: Verdict
    n: int = 0
    total_items: int = 0
    cached: int = 0
    shots_dropped: int = 0
    primary: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    # The golden's scores on the same items, where the two can be compared.
    old_metrics: dict[str, float] = field(default_factory=dict)
    signatures: dict[str, str] = field(default_factory=dict)
    # The primary metric by group, such as by subject.
    groups: dict[str, float] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    # The share of outputs with each symptom, on 0-100.
    health: dict[str, float] = field(default_factory=dict)
    old_health: dict[str, float] = field(default_factory=dict)
    # How many outputs are in each language that is not the cell's.
    drifted_to: dict[str, int] = field(default_factory=dict)
    # Items that were compared with the golden's.
    compared: int = 0
    # Items whose output or choice is the golden's.
    agreed: int | None = None
    checks: list[Check] = field(default_factory=list)
    # The items that lost most, worst first.
    losses: list[Loss] = field(default_factory=list)
    likelihood_losses: list[Loss] = field(default_factory=list)
    # What voids the comparison with the golden, such as "other data: ...".
    mismatches: list[str] = field(default_factory=list)
    # How the model differs from the golden's, such as "dtype: float32 -> bfloat16".
    differences: list[str] = field(default_factory=list)
    # The reason given in the waiver that covers its drop.
    waiver: str | None = None
    # Set where its test went wrong, as by an assertion of the user's. The last reason says how.
    mishap: Verdict | None = None
    # Why it did not pass, beyond what `checks` say.
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    name: str
    identity: dict[str, str]
    runtime: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RunOutcome:
    format: int = 1
    verdict: Verdict
    suite: str
    # Set on a run that approves nothing. Every output of the run repeats it.
    notice: str | None = None
    partial: bool = False
    release: bool = False
    recording: bool = False
    change: Change | None = None
    # ISO 8601, in UTC.
    started: str = field(default_factory=now)
    model: ModelSummary | None = None
    # The size of its weights on disk.
    model_bytes: int | None = None
    golden_model: ModelSummary | None = None
    seconds: dict[str, float] = field(default_factory=lambda: {"load": 0.0, "inference": 0.0})
    cells: list[CellOutcome] = field(default_factory=list)
    # The pooled checks.
    checks: list[Check] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    # Those of the reasons that hold against any golden, such as an interruption.
    troubles: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def verdict_of(checks: Iterable[Check], reasons: Sequence[str]) -> Verdict:
    blocking = [check.verdict for check in checks if not check.advisory]
    return worst([*blocking, "incomplete" if reasons else "pass"])
