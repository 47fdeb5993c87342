"""What the gate found. These records are `results.json`, so fields are only ever added."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from glotgate.golden.model import ModelSummary
from glotgate.stats.figures import Figures

Verdict = Literal["pass", "fail", "incomplete"]
ChangeKind = Literal["conversion", "training"]
ChangeSource = Literal["flag", "policy", "inferred"]
CheckKind = Literal["cell", "benchmark", "language", "health", "likelihood", "floor", "max_drop"]
# `underpowered` could never have failed. `undecided` is a large drop that chance could explain,
# and `unproven` a drop beyond the margin that a strict rule or a divergence needs ruled out.
Found = Literal["pass", "underpowered", "fail", "undecided", "unproven"]
# Why a finding that would block does not. A recording has `accepted` it.
Excuse = Literal["advisory", "waived", "accepted"]
# `broken` can never pass. One that is `shown` is left to the cells, which exercise it.
DifferenceStatus = Literal["broken", "fail", "undecided", "shown", "waived", "accepted"]
BLOCKING = ("fail", "undecided", "unproven")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """Proof that the model is worse outranks missing evidence."""
    seen = set(verdicts)
    return "fail" if "fail" in seen else "incomplete" if "incomplete" in seen else "pass"


@dataclass(frozen=True, kw_only=True)
class Check(Figures):
    kind: CheckKind
    # A cell id, a benchmark or a language.
    subject: str
    # For a health check, the symptom.
    metric: str
    status: Found | Excuse
    # About how many items would settle a large drop that is not proved.
    items_needed: int | None = None

    @property
    def blocks(self) -> bool:
        return self.status in BLOCKING

    @property
    def verdict(self) -> Verdict:
        """What it found, whether or not that blocks."""
        if self.status in ("pass", "underpowered"):
            return "pass"
        return "incomplete" if self.undecided or self.status in BLOCKING[1:] else "fail"

    @property
    def advisory(self) -> bool:
        return self.verdict != "pass" and not self.blocks

    @property
    def underpowered(self) -> bool:
        return self.p is not None and self.detectable is None

    @property
    def undecided(self) -> bool:
        return self.items_needed is not None

    @property
    def accepted(self) -> bool:
        return self.status == "accepted"

    @property
    def waived(self) -> bool:
        return self.status == "waived"


@dataclass(frozen=True)
class PieceChange:
    """A token of a reference, or the fewest that end at one place in both runs."""

    text: str
    old_bits: float
    new_bits: float


@dataclass(frozen=True, kw_only=True)
class ShownItem:
    """Its texts are None where outputs are not stored."""

    id: str
    source: str | None = None
    reference: str | None = None
    old_output: str | None = None
    new_output: str | None = None


@dataclass(frozen=True, kw_only=True)
class SymptomExample(ShownItem):
    symptom: str
    # The parts of the new output that show it, where they can be named.
    parts: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReplyPair(ShownItem):
    """An assistant's reply that is not the golden's."""

    # Those that the golden's reply did not have, and those that it had.
    symptoms: list[str] = field(default_factory=list)
    old_symptoms: list[str] = field(default_factory=list)
    # The higher, the worse.
    harm: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Loss(ShownItem):
    """An item that got worse."""

    old_score: float
    new_score: float
    # For a loss of likelihood, the reference piece by piece.
    pieces: list[PieceChange] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class CellOutcome:
    id: str
    benchmark: str
    language: str
    verdict: Verdict
    # That of its references, where it has any.
    output_language: str | None = None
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
    # The tokens behind a divergence.
    tokens: int | None = None
    # Items whose output or choice is the golden's.
    agreed: int | None = None
    checks: list[Check] = field(default_factory=list)
    # The items that lost most, worst first.
    losses: list[Loss] = field(default_factory=list)
    likelihood_losses: list[Loss] = field(default_factory=list)
    # A few outputs for each symptom that did not pass. None of a confidential cell.
    symptom_examples: list[SymptomExample] = field(default_factory=list)
    # An assistant's worst changed replies. None of a confidential cell.
    replies: list[ReplyPair] = field(default_factory=list)
    # What voids the comparison with the golden, such as "other data: ...".
    mismatches: list[str] = field(default_factory=list)
    # How the model differs from the golden's, such as "dtype: float32 -> bfloat16".
    differences: list[str] = field(default_factory=list)
    # The reason given in the waiver that covers its drop.
    waiver: str | None = None
    # Where something dropped, the fingerprint of the golden and items that a waiver is tied to.
    basis: str | None = None
    # Set where its test went wrong, as by an assertion of the user's. The last reason says how.
    mishap: Verdict | None = None
    # Why it did not pass, beyond what `checks` say.
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DeclaredDifference:
    """A way in which the model declares itself otherwise than the golden's."""

    # Such as `template`, `config.rope_theta` or `tokenizer.yor_Latn`.
    id: str
    sentence: str
    # What a waiver knows it by.
    key: str
    status: DifferenceStatus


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
    # What was done to the model since the golden, who says so, and why.
    change: ChangeKind | None = None
    change_source: ChangeSource = "policy"
    change_reason: str | None = None
    # The rise in bits that `--max-loss` accepted, in percent.
    max_loss: float | None = None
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
    differences: list[DeclaredDifference] = field(default_factory=list)
    # What is known to be wrong with the model, a sentence each. Reports open with these.
    causes: list[str] = field(default_factory=list)
    # What the verdict does not cover, in noun phrases.
    untested: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def verdict_of(checks: Iterable[Check], reasons: Sequence[str]) -> Verdict:
    blocking = [check.verdict for check in checks if check.blocks]
    return worst([*blocking, "incomplete" if reasons else "pass"])


def as_json(outcome: RunOutcome) -> dict[str, Any]:
    """With each check's verdict and qualities beside its status."""
    derived = ("verdict", "advisory", "underpowered", "undecided", "accepted", "waived")
    fields = asdict(outcome)
    checks = [outcome.checks, *(cell.checks for cell in outcome.cells)]
    for made, written in zip(checks, (fields, *fields["cells"]), strict=True):
        for check, its_fields in zip(made, written["checks"], strict=True):
            its_fields.update((name, getattr(check, name)) for name in derived)
    return fields
