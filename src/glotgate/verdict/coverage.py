"""Whether a run could have refused a model that had lost a language, and what it did not test."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from glotgate.errors import some
from glotgate.golden.record import Header
from glotgate.golden.record_set import RecordSet
from glotgate.metrics.divergence import KL
from glotgate.metrics.refusals import ENGLISH_ONLY
from glotgate.metrics.symptom_names import REFUSED
from glotgate.tasks.likelihood import LIKELIHOOD_METRICS
from glotgate.verdict.cell import Gate, Judgement
from glotgate.verdict.change import Change
from glotgate.verdict.outcomes import CellOutcome, Check
from glotgate.verdict.policy import Policy
from glotgate.verdict.pooled import pooled_checks
from glotgate.verdict.weak_golden import GUARD_WITH_TEXT

_REMEDY = (
    "There are too few items, or the answers are little better than one fixed answer to all. Run "
    f"more items, or {GUARD_WITH_TEXT}"
)


def gaps(
    judgements: Sequence[Judgement], pooled: Sequence[Check], gate: Gate, change: Change
) -> Iterator[str]:
    """Why a run in which nothing failed still approves nothing."""
    cells = [judgement.outcome for judgement in judgements]
    if any(cell.verdict != "pass" for cell in cells):
        return
    if len(_advisory_languages(cells, gate)) == len({cell.language for cell in cells}):
        yield "Every cell is advisory, so no model could have failed."
    elif languages := _unguarded(judgements, pooled, gate):
        yield f"No check could have failed in {some(languages, 8)}. {_REMEDY}"
    elif change.needs_likelihood:
        yield from _unproved(cells, gate)
    elif languages := _far_and_untried(judgements, gate):
        yield (
            f"In {some(languages, 8)}, the model needs over twice the bits for what the approved "
            "model wrote. It is damaged, or was trained to write otherwise, and no check there "
            f"can tell which. To settle it, {GUARD_WITH_TEXT}"
        )


def gaps_once_recorded(new: RecordSet, policy: Policy) -> Iterator[str]:
    """What would keep even the golden's own model from passing."""
    gate = Gate(new, policy)
    judgements = [gate.judge(record) for record in filter(None, map(new.read, new.cells))]
    pooled = pooled_checks(filter(None, (each.member for each in judgements)), gate)
    if languages := _unguarded(judgements, pooled, gate):
        yield (
            f"No check could ever fail in {some(languages, 8)}, so every run against this golden "
            f"will be incomplete. {_REMEDY}"
        )


def untested(
    cells: Sequence[CellOutcome], left_out: Collection[str], gate: Gate, change: Change | None
) -> Iterator[str]:
    """Noun phrases, for the verdict's own line."""
    if change is None:
        return
    if advisory := _advisory_languages(cells, gate):
        yield f"{some(advisory)}, which the policy makes advisory"
    headers = _in_golden(cells, gate)
    unknown = (h for h in headers if h.symptom_signatures.get(REFUSED, "").endswith(ENGLISH_ONLY))
    if languages := sorted({each.language for each in unknown}):
        yield f"refusals that are worded in {some(languages)}, whose phrases glotgate lacks"
    tested = {code for code, own in _blocking_likelihoods(cells, gate).items() if own}
    # After training, a cell of choices alone is an ordinary way to gate a language.
    expected = {each.language for each in headers if change.needs_likelihood or _has_text(each)}
    if languages := sorted(expected - tested - set(advisory)):
        yield f"likelihood in {some(languages)}"
    if left_out:
        yield f"{some(_shortest_names(left_out, cells))}, which did not run"


def _has_text(cell: Header) -> bool:
    """Whether the model wrote or scored any. All that is written has rates of symptoms."""
    return bool(cell.likelihood or cell.health) or cell.primary == KL


def _shortest_names(ids: Collection[str], ran: Sequence[CellOutcome]) -> list[str]:
    """A benchmark stands for its cells where none of them ran."""
    begun = {cell.benchmark for cell in ran}
    benchmarks = {id_: id_.partition("/")[0] for id_ in ids}
    return sorted({id_ if name in begun else name for id_, name in benchmarks.items()})


def _unguarded(judgements: Sequence[Judgement], pooled: Sequence[Check], gate: Gate) -> list[str]:
    by_language = defaultdict(list)
    for each in judgements:
        by_language[each.outcome.language].append(each)
    able = {c.subject for c in pooled if c.kind == "language" and c.status != "underpowered"}
    excused = _advisory_languages([each.outcome for each in judgements], gate)
    # Translation into English would fail a model that had lost English.
    written = {each.outcome.output_language for each in judgements if each.guards}
    return sorted(
        language
        for language, own in by_language.items()
        if language not in (*excused, *written)
        and not any(each.guards for each in own)
        and not (language in able and all(each.member.informed for each in own if each.member))
    )


def _in_golden(cells: Sequence[CellOutcome], gate: Gate) -> list[Header]:
    return [gate.golden.cells[cell.id] for cell in cells if cell.id in gate.golden.cells]


def _advisory_languages(cells: Sequence[CellOutcome], gate: Gate) -> list[str]:
    """Those whose every cell is advisory, and some because the policy says so."""
    headers = _in_golden(cells, gate)
    blocking = {each.language for each in headers if not gate.policy.for_cell(each).advisory}
    return sorted({each.language for each in headers if not each.advisory} - blocking)


def _unproved(cells: Sequence[CellOutcome], gate: Gate) -> Iterator[str]:
    """Each language goes by its sharpest check. To take the best of several would flatter it."""
    by_language = _blocking_likelihoods(cells, gate)
    if untried := sorted(language for language, checks in by_language.items() if not checks):
        yield (
            "Scores alone are too coarse to approve a conversion, and no likelihood could be "
            f"checked in {some(untried, 8)}. Add the `divergence` benchmark there and record it, "
            "on a back end that gives log-probabilities."
        )
    if undecided := sorted(
        language
        for language, checks in by_language.items()
        if checks
        and not any(check.waived for check in checks)
        and not sharpest(checks).is_proved_within_margin
    ):
        yield (
            f"A loss beyond the margin is not ruled out in {some(undecided, 8)}, and the run has "
            "no more text. Add the `divergence` benchmark there and record it, or accept a larger "
            "loss with --max-loss."
        )


def _far_and_untried(judgements: Sequence[Judgement], gate: Gate) -> list[str]:
    """Only the likelihood of a text that neither model wrote tells other wording from damage."""
    checks = _blocking_likelihoods([each.outcome for each in judgements], gate)
    far = {each.outcome.language for each in judgements if each.is_far}
    return sorted(language for language in far if not checks[language])


def sharpest(checks: Sequence[Check]) -> Check:
    """Of some checks of likelihood: a divergence cell's, or the one with the narrowest interval."""

    def order(check: Check) -> tuple[bool, float]:
        low, high = check.interval or (0.0, math.inf)
        return check.base is None, (high - low) / (check.base or check.old or 1.0)

    return min(checks, key=order)


def _likelihood_checks(cell: CellOutcome) -> list[Check]:
    checks = (check for check in cell.checks if check.metric in (KL, *LIKELIHOOD_METRICS))
    return [check for check in checks if check.p is not None and check.status != "underpowered"]


def speaking_for(language: str, cells: Sequence[CellOutcome]) -> list[CellOutcome]:
    """Those with text in the language. One that translates out of it stands in for want of any."""
    written = [cell for cell in cells if (cell.output_language or cell.language) == language]
    return written or [cell for cell in cells if cell.language == language]


def _blocking_likelihoods(cells: Sequence[CellOutcome], gate: Gate) -> dict[str, list[Check]]:
    """For each language that has a blocking cell."""
    known = (cell for cell in cells if cell.id in gate.golden.cells)
    blocking = [c for c in known if not gate.policy.for_cell(gate.golden.cells[c.id]).advisory]
    checked = [cell for cell in blocking if _likelihood_checks(cell)]
    return {
        code: [check for cell in speaking_for(code, checked) for check in _likelihood_checks(cell)]
        for code in {cell.language for cell in blocking}
    }
