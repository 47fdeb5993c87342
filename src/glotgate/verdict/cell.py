"""One cell's verdict."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

from glotgate.golden.pairing import Pairing, model_differences, pair_up
from glotgate.golden.record import CellRecord, Header, share_of_commonest
from glotgate.golden.record_set import RecordSet
from glotgate.golden.relating import related
from glotgate.golden.rescoring import rescored, shared_symptoms
from glotgate.golden.samples import is_own_text
from glotgate.golden.update import shrinkage
from glotgate.metrics.divergence import KL
from glotgate.metrics.signatures import canonical
from glotgate.metrics.symptom_names import JUDGED_WORSE, REFUSED
from glotgate.stats.looks import sizes_of_looks
from glotgate.tasks.base import CellRun
from glotgate.tasks.foreign import irreducible
from glotgate.tasks.likelihood import BITS_PER_BYTE, LIKELIHOOD_METRICS
from glotgate.verdict import divergence, score_checks, symptom_checks, weak_golden
from glotgate.verdict.change import change_between
from glotgate.verdict.description import beside_golden, described, with_losses
from glotgate.verdict.findings import Finding
from glotgate.verdict.losses import shown_items, symptom_examples
from glotgate.verdict.outcomes import BLOCKING, CellOutcome, ChangeKind, Excuse, verdict_of
from glotgate.verdict.policy import CellRules, Policy
from glotgate.verdict.pooled import PoolMember
from glotgate.verdict.refusal_turnover import turnover_gaps
from glotgate.verdict.reply_pairs import reply_pairs
from glotgate.verdict.scale import Scale
from glotgate.verdict.thresholds import Thresholds
from glotgate.verdict.waivers import basis_of, waiver_in_force

NO_GOLDEN = "There is no golden for this cell."
RECORD_AGAIN = "Record the golden again from the approved model, with --snapshot-update."
LEAKS = (
    "The golden of this confidential cell is not sealed, so its labels and outputs can be worked "
    f"out from it. {RECORD_AGAIN} Version control will still hold the old file."
)
_NAME_A_METRIC = (
    "To gate one of the other scores alone, name it as the cell's `metric` in the policy."
)
# The share of the golden's scored references that may fall out of the window, as when the
# tokenizer has changed.
_MOST_UNSCORED = 0.05


@dataclass(frozen=True)
class Judgement:
    outcome: CellOutcome
    # None where the cell is in no pool, or cannot be compared.
    member: PoolMember | None = None
    # Whether one of its blocking checks could have failed a model that lost the language.
    guards: bool = False
    # Whether the approved model's own text costs over twice the bits that it did.
    is_far: bool = False


@dataclass(frozen=True)
class Gate:
    """Judges each cell of a run. A cell's verdict never depends on which others ran."""

    golden: RecordSet
    policy: Policy
    # A recording shows how it differs from the golden that it replaces, and is not stopped by that.
    recording: bool = False

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(self.golden.cells.values(), self.policy)

    def judge(self, new: CellRecord, run: CellRun | None = None) -> Judgement:
        """`run` is what `new` was recorded from, where that is still at hand."""
        cell, rules = new.header, self.policy.for_cell(new.header)
        old = was = self.golden.read(cell.id)
        compared = _Comparison(rules, self.thresholds, described(new, rules.metric.name, run))
        if old is None:
            compared.gaps.append(NO_GOLDEN)
        # In a recording each model writes its own text, so there is no divergence to compare.
        elif not (self.recording and cell.primary == KL):
            change = change_between(old.header.model, cell.model, self.policy).kind
            if new.key and self.golden.folder and not (old.sealed or old.key):
                compared.warnings.append(LEAKS)
            was, new, compared.gaps = related(rescored(old, new, run), new, run)
            # A new golden is held to no limit on how it differs from the last.
            cell = cell if self.recording else new.header
            compared.make(was, new, run, change)

        reasons, warnings = [*rules.mistakes], [*(run.warnings if run else ()), *rules.warnings]
        dropped = any(each.figures.drop > 0 for each in compared.findings)
        waiver, basis = None, basis_of(old) if old and dropped else None
        if self.recording:
            warnings += weak_golden.score_warnings(cell, rules)
            warnings += weak_golden.output_warnings(new, run)
            reasons += filter(None, [shrinkage(old.header, cell) if old else None])
        else:
            waiver, void = waiver_in_force(self.policy.waivers, cell, old, basis, compared.findings)
            reasons += compared.gaps
            warnings += [*compared.warnings, *void]
        waived = waiver.bounds[cell.id] if waiver else {}

        def excuse(metric: str) -> Excuse | None:
            if rules.advisory or self.recording:
                return "advisory" if rules.advisory else "accepted"
            return "waived" if metric in waived else None

        fixed = score_checks.floor_findings(cell, rules)
        fixed += symptom_checks.ceiling_findings(cell, rules)
        checks = [each.as_check(cell.id, excuse(each.metric)) for each in compared.findings]
        checks += [each.as_check(cell.id, "advisory" if rules.advisory else None) for each in fixed]
        outcome = replace(
            compared.outcome,
            verdict=verdict_of(checks, reasons),
            checks=checks,
            symptom_examples=symptom_examples(
                checks, was if compared.outcome.compared else None, new, run
            ),
            replies=reply_pairs(checks, was, new, run) if was and compared.outcome.compared else [],
            waiver=waiver.reason if waiver else None,
            basis=basis,
            reasons=reasons,
            warnings=warnings,
        )
        # An accepted drop in the score must not come back through an average.
        member = None if rules.metric.name in waived else compared.member
        blocks = not rules.advisory
        return Judgement(outcome, member, compared.guards and blocks, compared.is_far and blocks)


@dataclass
class _Comparison:
    """What one cell shows beside its golden."""

    rules: CellRules
    thresholds: Thresholds
    outcome: CellOutcome
    findings: list[Finding] = field(default_factory=list)
    # What is missing from the comparison. It stops a pass, and does not stop a recording.
    gaps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    member: PoolMember | None = None
    guards: bool = False
    is_far: bool = False

    def make(
        self, old: CellRecord, new: CellRecord, run: CellRun | None, change: ChangeKind
    ) -> None:
        rules, metric = self.rules, self.rules.metric
        pairing = pair_up(old, new, [metric.name, (rules.pooled or metric).name, *rules.also_gated])
        if rules.unreduced and not rules.advisory:
            self.gaps.append(f"{irreducible(rules.unreduced)} {_NAME_A_METRIC}")
        differences = model_differences(old.header.model, new.header.model)
        self.outcome = replace(self.outcome, differences=differences, mismatches=pairing.mismatches)
        self.gaps += [
            f"Not comparable with the golden, because of {m}." for m in pairing.mismatches
        ]
        if pairing.is_outdated:
            self._roughly(old, new, pairing, change)
        if pairing.mismatches:
            return
        if new.header.primary == KL:
            self._divergence(old, new, pairing, change)
            return
        if lacking := new.header.n - len(pairing.new):
            self.gaps.append(f"The golden lacks {lacking} of this run's {new.header.n} items.")
        scored = self._scored(pairing, metric.name)
        if not scored.old:
            return

        alpha = self._score_alpha(new)
        score = score_checks.score_findings(scored, rules, change, alpha)
        likelihood = self._likelihood(old.header, new.header, pairing, change)
        self.findings += [*score, *likelihood]
        for further in map(rules.for_further, rules.also_gated):
            self.findings += score_checks.score_findings(pairing, further, change, alpha)
        self._undirected(new.header, pairing, change, alpha)
        self._symptoms(old, new, pairing)
        self.outcome = beside_golden(self.outcome, old, new, pairing)
        if not symptom_checks.has_learnt(new.header, self.outcome.old_metrics):
            self._collapse(old, new, pairing)

        self.outcome = with_losses(self.outcome, self.findings, pairing, shown_items(new, run))
        self.warnings += filter(None, map(_excused_sharpness, self.findings))
        self.warnings += weak_golden.score_warnings(old.header, rules)
        # A default hard limit only backs up the test. The policy's own stands in for it.
        chosen = score if rules.max_drop is not None else score[:1]
        informed = not weak_golden.is_uninformed(old.header, new.header, rules, score[0].figures)
        varied = not symptom_checks.is_one_reply_to_all(new.header)
        informed &= varied
        able = [*(chosen if informed else ()), *likelihood]
        self.guards = any(each.found != "underpowered" for each in able)
        self.guards |= varied and symptom_checks.guards_replies(new.header, pairing, rules)
        if rules.pooled:
            self.member = PoolMember.of(new.header, pairing, rules.pooled, informed=informed)

    def _undirected(self, new: Header, pairing: Pairing, change: ChangeKind, alpha: float) -> None:
        """A rise in what may count errors or harms approves nothing."""
        backwards = replace(pairing, old=pairing.new, new=pairing.old)
        for rules in (self.rules, *map(self.rules.for_further, self.rules.also_gated)):
            if rules.metric.name not in new.undirected or rules.advisory:
                continue
            found = score_checks.score_findings(backwards, rules, change, alpha)
            if any(each.found in BLOCKING for each in found):
                key = rules.metric.name.removesuffix(":mean")
                self.gaps.append(
                    f"{key} rose, and the log does not say whether that is better. Put "
                    f'"{key}" = "higher" or "lower" under [score_directions] in glotgate.toml.'
                )

    def _score_alpha(self, new: CellRecord) -> float:
        """A judge's verdicts share the score's false alarms."""
        others = len(self.rules.also_gated) + (JUDGED_WORSE in new.header.health)
        return self.thresholds.score / (1 + others)

    def _divergence(
        self, old: CellRecord, new: CellRecord, pairing: Pairing, change: ChangeKind
    ) -> None:
        measured = divergence.UNSCORED
        if is_own_text(old):
            measured = divergence.measure(pairing, self.rules, change, self.thresholds.score)
        self.findings += measured.findings
        self.warnings += measured.warnings
        if loss := next(iter(measured.findings), None):
            self.guards, self.is_far = change == "conversion", measured.is_far
            outcome = beside_golden(self.outcome, old, new, pairing)
            scores = {name: score for name, score in outcome.metrics.items() if name != KL}
            metrics = {loss.metric: loss.figures.new} | scores
            outcome = replace(outcome, primary=loss.metric, metrics=metrics, tokens=measured.tokens)
        else:
            # The language's other likelihoods must then prove a conversion's loss small.
            outcome = replace(self.outcome, metrics={})
        # Stopping at a look, with no need of more text, leaves no part of the suite out.
        needs_text = loss is not None and loss.found == "unproven"
        is_done = not needs_text and outcome.n >= sizes_of_looks(outcome.total_items)[0]
        self.outcome = replace(outcome, total_items=outcome.n) if is_done else outcome

    def _roughly(
        self, old: CellRecord, new: CellRecord, pairing: Pairing, change: ChangeKind
    ) -> None:
        """Counts of an older version approve nothing, but no version explains a ruined score."""
        metric, updated = self.rules.metric, pairing.updated()
        if metric.name in LIKELIHOOD_METRICS:
            return
        score = score_checks.score_findings(updated, self.rules, change, self.thresholds.score)
        ruin = Scale.of(metric, score[0].figures.old or 0.0, updated).ruin
        self.findings += [f for f in score if f.found == "fail" and f.figures.drop > ruin]
        self.findings += self._likelihood(old.header, new.header, pairing, change)
        self._symptoms(old, new, pairing)

    def _scored(self, pairing: Pairing, metric: str) -> Pairing:
        """Without the references that either run could not score, if the metric is of those."""
        if metric not in LIKELIHOOD_METRICS:
            return pairing
        scored = pairing.where_scored(metric)
        in_golden = sum(bool(item["counts"][metric][1]) for item in pairing.old)
        if not scored.old or len(scored.old) < math.ceil((1 - _MOST_UNSCORED) * in_golden):
            self.gaps.append(
                f"The model gave the likelihood of {len(scored.old)} of the {in_golden} references "
                "that the golden's did. The others do not fit its window."
            )
        return scored

    def _likelihood(
        self, old: Header, new: Header, pairing: Pairing, change: ChangeKind
    ) -> list[Finding]:
        """The check beside the score. Where the golden's model gave none, the run says so."""
        rules = self.rules
        was, now = (canonical(side.signatures.get(BITS_PER_BYTE, "")) for side in (old, new))
        if rules.advisory or rules.metric.name == BITS_PER_BYTE or not (was or now):
            return []
        if not now:
            self.gaps.append(
                "The model gave no likelihoods, and the golden has them. Gate its files in place "
                "of a server, or record the golden through the same server."
            )
        elif was == now and (scored := self._scored(pairing, BITS_PER_BYTE)).old:
            alpha = self.thresholds.likelihood
            return [score_checks.likelihood_finding(scored, rules, change, alpha)]
        elif was != now and old.likelihood != "unavailable":
            self.gaps.append(f"The golden has no likelihoods. {RECORD_AGAIN}")
        return []

    def _symptoms(self, old: CellRecord, new: CellRecord, pairing: Pairing) -> None:
        shared = shared_symptoms(old, new)
        for name in new.header.health:
            alpha = self.thresholds.symptoms / len(new.header.health)
            alpha = self._score_alpha(new) if name == JUDGED_WORSE else alpha
            found = symptom_checks.symptom_finding(
                name, pairing, self.rules, alpha, in_golden=name in shared
            )
            self._note(found, in_golden=name in shared)
        if REFUSED in shared and not self.rules.advisory:
            self.gaps += turnover_gaps(pairing, self.findings)

    def _collapse(self, old: CellRecord, new: CellRecord, pairing: Pairing) -> None:
        now, was = new.header.same_answer, old.header.same_answer
        # No paired test stands behind this limit, so only one that can be broken replaces it.
        if now is None or self.rules.max_symptoms.get(symptom_checks.SAME_ANSWER, 100) < 100:
            return
        if was is None and old.header.store_outputs:
            was = share_of_commonest([item.get("output") for item in pairing.old])
        # The golden's share may be of more items than ran, or of texts where this is of choices.
        items = len(pairing.new)
        unchanged = now - 100 * (items - (pairing.agreed() or 0)) / items
        found = symptom_checks.collapse_finding(max(was or 0.0, unchanged), now, items)
        if found.found in BLOCKING:
            self._note(found, in_golden=was is not None)

    def _note(self, found: Finding, *, in_golden: bool) -> None:
        """A rate that the golden lacks matters only if the model would fail against none."""
        if in_golden:
            self.findings.append(found)
        elif found.found in BLOCKING and not self.rules.advisory:
            self.gaps.append(
                f"{found.figures.new:.0f}% of the outputs have the symptom {found.metric}, and the "
                f"golden holds no rate to compare that with. {RECORD_AGAIN}"
            )


def _excused_sharpness(finding: Finding) -> str | None:
    figures = finding.figures
    if finding.found != "pass" or not figures.is_proved_worse:
        return None
    return (
        f"{finding.metric} rose by more than its margin, from {figures.old:.2f} to "
        f"{figures.new:.2f}. It passes because the right tokens kept their ranks, so only "
        "the model's confidence has changed. Sampled outputs may still differ."
    )
