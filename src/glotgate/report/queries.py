"""Picking checks, cells and scores out of an outcome, and ordering them."""

from glotgate.metrics import symptom_names
from glotgate.metrics.registry import METRICS
from glotgate.tasks.fitted import NOT_ASKED
from glotgate.verdict.outcomes import CellOutcome, Check, RunOutcome


def higher_is_better(metric: str) -> bool:
    return metric not in METRICS or METRICS[metric].higher_is_better


def is_percent(metric: str) -> bool:
    return metric in METRICS and METRICS[metric].percent


def is_symptom(check: Check) -> bool:
    """The policy's `max_symptoms` makes a check of the kind `floor`."""
    return symptom_names.is_symptom(check.metric)


def kind_of(check: Check) -> str:
    """Which of the three signals it measures."""
    if is_symptom(check):
        return "symptoms"
    return "likelihood" if check.metric in ("kl", "bits_per_byte", "log_rank") else "score"


def share_base(check: Check) -> float | None:
    """The golden's own bits, in percent of which a check of likelihood is given."""
    return check.base or (check.old if check.metric == "bits_per_byte" else None)


def has_wide_interval(check: Check) -> bool:
    """Whether a failed check's interval seems to say that it should have passed."""
    low, high = check.interval or (1, 1)
    return check.verdict == "fail" and check.p is not None and low <= 0 <= high


def main_check(cell: CellOutcome) -> Check | None:
    return next((c for c in cell.checks if c.kind == "cell" and c.metric != NOT_ASKED), None)


def likelihood_check(cell: CellOutcome) -> Check | None:
    paired = (check for check in cell.checks if check.kind in ("cell", "likelihood"))
    return next((check for check in paired if check.metric in ("kl", "bits_per_byte")), None)


def scored_metric(cell: CellOutcome) -> str:
    """Empty for a cell that has no score to show."""
    return "" if cell.primary in (None, NOT_ASKED) else str(cell.primary)


def new_score(cell: CellOutcome) -> float | None:
    return cell.metrics.get(scored_metric(cell))


def change(cell: CellOutcome) -> float | None:
    old, new = cell.old_metrics.get(scored_metric(cell)), new_score(cell)
    return None if old is None or new is None else new - old


def drifted_into(cell: CellOutcome, check: Check) -> str | None:
    """For a check of `wrong_language`, the commonest language that has a name."""
    named = (code for code in cell.drifted_to if code != "other")
    return next(named, None) if check.metric == "wrong_language" else None


def blocks(subject: Check | CellOutcome) -> bool:
    return subject.blocks if isinstance(subject, Check) else subject.verdict != "pass"


def drop(subject: Check | CellOutcome) -> float:
    """How much worse it got; 0 where there is no change to show."""
    check = subject if isinstance(subject, Check) else main_check(subject)
    return check.drop if check else 0.0


def worst_first(subject: Check | CellOutcome) -> tuple[bool, bool, float]:
    return not blocks(subject), subject.verdict != "fail", -drop(subject)


def blocking(checks: list[Check]) -> list[Check]:
    """Those that keep the run from passing, worst first."""
    return sorted((check for check in checks if check.blocks), key=worst_first)


def troubled(outcome: RunOutcome) -> list[CellOutcome]:
    return sorted((cell for cell in outcome.cells if cell.verdict != "pass"), key=worst_first)


def all_checks(outcome: RunOutcome) -> list[Check]:
    return [*(check for cell in outcome.cells for check in cell.checks), *outcome.checks]


def differences(outcome: RunOutcome) -> list[str]:
    return list(dict.fromkeys(line for cell in outcome.cells for line in cell.differences))
