"""One cell's verdict."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from glotgate.golden.pairing import Pairing, model_differences, pair_up
from glotgate.golden.record import CellRecord, Header
from glotgate.golden.record_set import RecordSet
from glotgate.golden.rescoring import rescored, shared_symptoms
from glotgate.golden.update import shrinkage
from glotgate.metrics.signatures import canonical
from glotgate.tasks.base import CellRun
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict import checks, limits, weak_golden
from glotgate.verdict.description import beside_golden, described, shown_items, with_losses
from glotgate.verdict.outcomes import CellOutcome, Check, verdict_of
from glotgate.verdict.policy import CellRules, Policy
from glotgate.verdict.pooled import PoolMember
from glotgate.verdict.thresholds import Thresholds, pooled_metric
from glotgate.verdict.waivers import with_waivers

NO_GOLDEN = "There is no golden for this cell."


@dataclass(frozen=True)
class Judgement:
    outcome: CellOutcome
    # None where the cell is in no pool, or cannot be compared.
    member: PoolMember | None = None


@dataclass(frozen=True)
class Referee:
    """Judges each cell of a run. A cell's verdict never depends on which others ran."""

    golden: RecordSet
    policy: Policy
    release: bool = False
    recording: bool = False

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.golden.cells.values(), self.policy)

    def judge(self, new: CellRecord, run: CellRun | None = None) -> Judgement:
        """`run` is what `new` was recorded from, where that is still at hand."""
        rules = self.policy.for_cell(new.header)
        old = self.golden.read(new.header.id)
        findings = _Findings(warnings=[*(run.warnings if run else ()), *rules.warnings])
        findings.reasons += rules.mistakes
        outcome, member = described(new, rules.metric.name, run), None
        if old is not None:
            outcome, member = self._compared(outcome, old, new, run, findings)
        if self.recording:
            findings.checks = accepted(findings.checks)
            findings.warnings += weak_golden.score_warnings(new.header, rules)
            findings.warnings += weak_golden.output_warnings(new, run)
            if old and (reason := shrinkage(old.header, new.header)):
                findings.reasons.append(reason)
        else:
            if self.release and new.header.n < new.header.total_items:
                total = new.header.total_items
                findings.reasons.append(f"A release needs all {total} items; {outcome.n} ran.")
            findings.reasons += [NO_GOLDEN] if old is None else findings.gaps
        made = [*findings.checks, *limits.floor_checks(new.header, rules)]
        made = [replace(check, advisory=check.advisory or rules.advisory) for check in made]
        made = [replace(check, accepted=False) if rules.advisory else check for check in made]
        outcome = replace(
            outcome,
            verdict=verdict_of(made, findings.reasons),
            checks=made,
            reasons=findings.reasons,
            warnings=findings.warnings,
        )
        if not self.recording:
            outcome = with_waivers(outcome, new.header.model.identity, self.policy.waivers)
        # An accepted drop in the score must not come back through an average.
        accepted_drop = any(check.waived for check in outcome.checks if check.kind == "cell")
        return Judgement(outcome, None if accepted_drop else member)

    def _compared(
        self,
        outcome: CellOutcome,
        old: CellRecord,
        new: CellRecord,
        run: CellRun | None,
        findings: "_Findings",
    ) -> tuple[CellOutcome, PoolMember | None]:
        rules = self.policy.for_cell(new.header)
        old = rescored(old, new, run)
        pooled = pooled_metric(new.header, rules)
        pairing = pair_up(old, new, [rules.metric.name, (pooled or rules.metric).name])
        scored = pairing
        if rules.metric.name in LIKELIHOOD_METRICS and not pairing.mismatches:
            scored = pairing.where_scored(rules.metric.name)
        mismatches = pairing.mismatches or ([] if scored.old else [_NONE_SCORED])
        differences = model_differences(old.header.model, new.header.model)
        outcome = replace(outcome, differences=differences, mismatches=mismatches)
        findings.gaps += [f"Not comparable with the golden, because of {m}." for m in mismatches]
        if mismatches:
            return outcome, None
        if lacking := new.header.n - len(pairing.new):
            findings.gaps.append(f"The golden lacks {lacking} of this run's {outcome.n} items.")

        made, scale = checks.score_checks(scored, rules, self.thresholds.cell, outcome.id)
        covered = limits.is_covered(rules, scale)
        if not self.policy.scores_only:
            made += self._likelihood(old.header, new.header, pairing, rules, findings)
            symptoms, alpha = shared_symptoms(old, new), self.thresholds.health
            made += checks.health_checks(symptoms, pairing, alpha, rules.health_margin, outcome.id)
        if self.release:
            # Only the score must be able to fail. The other checks are there to add to it.
            made = [limits.for_release(c, covered=covered or c.kind == "health") for c in made]
        elif self.policy.needs_evidence:
            made = [limits.for_release(check, covered=True) for check in made]
        findings.checks += made
        if not self.recording:
            findings.warnings += _doubts(made)
            findings.warnings += weak_golden.score_warnings(old.header, rules)
        outcome = beside_golden(outcome, old, new, pairing)
        outcome = with_losses(outcome, made, pairing, shown_items(new, run))
        member = PoolMember.of(new.header, pairing, pooled, covered=covered) if pooled else None
        return outcome, member

    def _likelihood(
        self, old: Header, new: Header, pairing: Pairing, rules: CellRules, findings: "_Findings"
    ) -> list[Check]:
        """The check beside the score, or a word on why there is none."""
        if new.likelihood is None or rules.advisory or rules.metric.name in LIKELIHOOD_METRICS:
            return []
        signatures = [canonical(side.signatures.get(BITS_PER_BYTE, "")) for side in (old, new)]
        if "unavailable" in (old.likelihood, new.likelihood):
            lack = _NO_LIKELIHOOD if new.likelihood == "unavailable" else _NONE_IN_GOLDEN
        elif signatures[0] != signatures[1]:
            findings.warnings += [] if self.recording else [_OLDER_GOLDEN]
            return []
        elif (scored := pairing.where_scored(BITS_PER_BYTE)).old:
            check = checks.likelihood_check(scored, rules, self.thresholds.likelihood, new.id)
            return [replace(check, advisory=not rules.gates_likelihood)]
        else:
            lack = f"Likelihood is not checked, because of {_NONE_SCORED}."
        if rules.gates_likelihood:
            findings.gaps.append(f"{lack} The policy's `change`, or --change, asks for that check.")
        elif not self.recording:
            findings.warnings.append(lack)
        return []


def _doubts(made: Iterable[Check]) -> Iterator[str]:
    for check in made:
        if check.undecided and check.verdict == "pass" and check.kind != "max_drop":
            yield (
                f"{check.metric} went from {check.old:.1f} to {check.new:.1f}, which is far beyond "
                f"the margin and is not proved. About {check.items_needed:,} items would settle "
                "it. Under --release it is incomplete."
            )
        elif checks.is_excused(check):
            yield (
                f"{check.metric} rose by more than its margin, from {check.old:.2f} to "
                f"{check.new:.2f}. It passes because the right tokens kept their ranks, so only "
                "the model's confidence has changed. Sampled outputs may still differ."
            )


_NONE_SCORED = "other references: none fits the window in both runs"
_NO_LIKELIHOOD = (
    "The model gave no log-probabilities for the references, so likelihood is not checked."
)
_NONE_IN_GOLDEN = (
    "The golden's model gave no log-probabilities for the references, so likelihood is not checked."
)
_OLDER_GOLDEN = "The golden has no likelihoods. Recording it again would sharpen the gate."


@dataclass
class _Findings:
    checks: list[Check] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    # What is missing from the comparison. It stops a pass, and does not stop a recording.
    gaps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def accepted(made: Iterable[Check]) -> list[Check]:
    """A recording shows how it differs from the golden that it replaces, and is not stopped."""
    return [
        replace(check, advisory=True, accepted=check.verdict == "fail" and not check.advisory)
        for check in made
    ]
