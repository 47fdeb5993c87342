"""What a run prints: why a test failed, and the closing tables."""

from collections.abc import Sequence

from glotgate.report import advice, phrasing, tables
from glotgate.report.advice import Commands
from glotgate.report.text_diff import worst_pieces
from glotgate.verdict.outcomes import CellOutcome, Check, Loss, RunOutcome

# Past these, a table gives way to averages and the worst rows.
MOST_CELLS = 120
MOST_CHECKS = 30
WORST_ROWS = 20
MOST_WARNINGS = 12
WORST_ITEMS = 3
WORST_CAUSES = 5
TEXT_WIDTH = 200


def explain(cell: CellOutcome) -> list[str]:
    """Why a cell did not pass."""
    lines = [f"{cell.verdict.upper()}: {cell.id}, {phrasing.count(cell.n, 'item')}"]
    for check in cell.checks:
        if check.kind == "cell" or check.verdict != "pass":
            lines += _finding(check, phrasing.finding(cell, check))
    lines += _indented(cell.reasons)
    if cell.metrics and not cell.old_metrics:
        scores = (f"{name} {phrasing.score(value)}" for name, value in cell.metrics.items())
        lines.append(f"  scores: {', '.join(scores)}")
    if cell.agreed is not None:
        lines.append(f"  {cell.agreed:,} of {cell.n:,} answers are the same as the golden's")
    if cell.differences:
        lines += ["Differs from the golden's run:", *_indented(cell.differences)]
    elif cell.old_metrics:
        lines.append("The model and its settings are recorded as the same as the golden's.")
    if cell.losses and cell.verdict == "fail":
        lines.append("Items that lost most:")
        lines += [line for loss in cell.losses[:WORST_ITEMS] for line in _loss(loss)]
    if cell.likelihood_losses and cell.verdict == "fail":
        lines.append("References that became hardest to predict, in bits per byte:")
        lines += [line for loss in cell.likelihood_losses[:WORST_ITEMS] for line in _loss(loss)]
    return safe_lines(lines)


def explain_run(outcome: RunOutcome, with_cells: bool = False) -> list[str]:
    """What `release_gate` found: pooled checks that did not pass, and the run's own reasons.

    `with_cells` is for a run that ended early, whose failed cell may have had no test of its own.
    """
    blocking = phrasing.blocking(outcome.checks)
    lines = [f"{outcome.verdict.upper()}: {phrasing.tally(outcome)}"]
    lines += explain(phrasing.troubled(outcome)[0]) if with_cells else []
    for check in blocking[:WORST_ROWS]:
        lines += [f"{check.verdict.upper()}: pooled over {check.kind} {check.subject}"]
        lines += _finding(check, phrasing.describe(check))
    if len(blocking) > WORST_ROWS:
        lines.append(f"... and {len(blocking) - WORST_ROWS:,} more pooled checks, in report.html")
    lines += _indented(outcome.reasons, "")
    changed = phrasing.differences(outcome)
    if changed and any(check.verdict == "fail" for check in blocking):
        lines += ["Differs from the golden's run:", *_indented(changed[:WORST_ROWS])]
    return safe_lines(lines)


def closing_lines(
    outcome: RunOutcome, commands: Commands | None, notes: Sequence[str] = ()
) -> list[str]:
    """The scores, the pooled checks, the warnings and, last, the verdict."""
    sections = [
        _scores(outcome.cells),
        _pooled(outcome.checks),
        _warnings(outcome),
        _models(outcome),
        _causes(outcome),
        _steps(outcome, commands),
        _verdict(outcome, notes),
    ]
    return safe_lines([line for section in sections if section for line in ["", *section]][1:])


def _finding(check: Check, found: str) -> list[str]:
    facts = phrasing.evidence(check)
    note = " [waived]" if check.waived else " [advisory]" if check.advisory else ""
    rows = [", ".join(facts[at : at + 3]) for at in range(0, len(facts), 3)]
    rows += [phrasing.WIDE_INTERVAL] if phrasing.has_wide_interval(check) else []
    return [f"  {found}{note}", *_indented(rows, "    ")]


def _loss(loss: Loss) -> list[str]:
    texts = {
        "source": loss.source,
        "reference": loss.reference,
        "old": loss.old_output,
        "new": loss.new_output,
        "lost bits": ", ".join(
            f"“{piece.text.strip()}” {piece.new_bits - piece.old_bits:+g}"
            for piece in worst_pieces(loss)
        )
        or None,
    }
    return [
        f"  {loss.id}: {phrasing.score(loss.old_score)} -> {phrasing.score(loss.new_score)}"
    ] + [
        f"    {name:<10} {phrasing.shorten(text.strip(), TEXT_WIDTH) or '(empty)'}"
        for name, text in texts.items()
        if text is not None
    ]


def _scores(cells: list[CellOutcome]) -> list[str]:
    if len(cells) <= MOST_CELLS:
        return tables.of_cells(sorted(cells, key=lambda cell: cell.id)).as_text()
    lines = tables.of_benchmarks(cells).as_text()
    worse = [cell for cell in cells if cell.verdict != "pass" or phrasing.gain(cell) < 0]
    if worst := sorted(worse, key=phrasing.worst_first)[:WORST_ROWS]:
        lines += ["", f"The worst {len(worst)} of {len(cells):,} cells:"]
        lines += tables.of_cells(worst).as_text()
    return [*lines, "report.html and results.json have every cell."]


def _pooled(checks: list[Check]) -> list[str]:
    note = [phrasing.WIDE_INTERVAL] if any(map(phrasing.has_wide_interval, checks)) else []
    if len(checks) <= MOST_CHECKS:
        return [*tables.of_checks(checks).as_text(), *note]
    worst = sorted(checks, key=phrasing.worst_first)[:WORST_ROWS]
    title = f"The worst {len(worst)} of {len(checks):,} pooled checks:"
    return [title, *tables.of_checks(worst).as_text(), *note]


def _warnings(outcome: RunOutcome) -> list[str]:
    warnings = phrasing.warnings(outcome)
    lines = _indented([f"Warning: {text}" for text in warnings[:MOST_WARNINGS]], "")
    if len(warnings) > MOST_WARNINGS:
        lines.append(f"... and {len(warnings) - MOST_WARNINGS:,} more warnings, in report.html")
    return lines


def _models(outcome: RunOutcome) -> list[str]:
    if outcome.model is None:
        return []
    runtime = ", ".join(f"{name} {value}" for name, value in outcome.model.runtime.items())
    lines = [f"Model: {outcome.model.name}" + (f" ({runtime})" if runtime else "")]
    if outcome.golden_model and not outcome.recording:
        changed = "; ".join(phrasing.differences(outcome)[:WORST_ROWS])
        lines.append(f"Golden: {outcome.golden_model.name}" + (f" ({changed})" if changed else ""))
    items = phrasing.count(sum(cell.n for cell in outcome.cells), "item")
    cached = sum(cell.cached for cell in outcome.cells)
    times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in outcome.seconds.items())
    return [
        *lines,
        *phrasing.how_gated(outcome),
        f"Work: {items}, {cached:,} from the cache; {times}",
    ]


def _causes(outcome: RunOutcome) -> list[str]:
    failed = [cell for cell in phrasing.troubled(outcome) if cell.verdict == "fail"]
    causes = [f"{cell.id}: {phrasing.cause(cell)}" for cell in failed[:WORST_CAUSES]]
    return [phrasing.shorten(cause, 2 * TEXT_WIDTH) for cause in causes]


def _steps(outcome: RunOutcome, commands: Commands | None) -> list[str]:
    lines = []
    for number, step in enumerate(advice.next_steps(outcome, commands), start=1):
        lines += [f"  {number}. {step.text}", *([f"     {step.command}"] if step.command else [])]
    return ["Next:", *lines] if lines else []


def _verdict(outcome: RunOutcome, notes: Sequence[str]) -> list[str]:
    lines = _indented([*phrasing.waivers(outcome), *outcome.reasons, *notes], "")
    lines += _indented([outcome.notice or ""], "")
    lines.append(f"Suite {outcome.suite}, {phrasing.tally(outcome)}")
    return [*lines, f"{outcome.verdict.upper()}: {phrasing.headline(outcome)}"]


def _indented(texts: list[str], indent: str = "  ") -> list[str]:
    return [indent + line for text in texts for line in text.splitlines()]


def safe_lines(lines: list[str]) -> list[str]:
    # A CI runner obeys a line that starts with "::", and "##[" anywhere in one.
    lines = [phrasing.printable(line).replace("##[", "## [") for line in lines]
    return [f"> {line}" if line.lstrip().startswith("::") else line for line in lines]
