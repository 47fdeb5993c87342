"""What a run prints at its end, and the text of a test that did not pass."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from glotgate.report import advice, causes, formats, loss, phrasing, queries, tables
from glotgate.report.advice import Commands
from glotgate.report.text_diff import excerpt, worst_pieces
from glotgate.verdict.outcomes import (
    CellOutcome,
    Check,
    Loss,
    RunOutcome,
    ShownItem,
    SymptomExample,
)

# Past these, a table gives way to averages and the worst rows.
MOST_CELLS = 120
MOST_CHECKS = 30
WORST_ROWS = 20
MOST_WARNINGS = 12
MOST_CAUSES = 12
MOST_EXPLAINED = 5
WORST_ITEMS = 2
TEXT_WIDTH = 200


def explain(cell: CellOutcome) -> list[str]:
    """Why a cell did not pass. It stands alone, as JUnit shows it."""
    lines = _evidence(cell) + _indented(cell.reasons)
    lines += [f"  {advice.MATCH_OR_RECORD}"] if cell.mismatches else []
    if cell.metrics and not cell.old_metrics:
        scores = (f"{name} {formats.score(value)}" for name, value in cell.metrics.items())
        lines.append(f"  scores: {', '.join(scores)}")
    if cell.differences:
        lines += ["Differs from the golden's run:", *_indented(cell.differences)]
    return safe_lines(lines)


def closing_lines(
    outcome: RunOutcome, commands: Commands | None, notes: Sequence[str] = ()
) -> list[str]:
    """The cause first and the verdict last, with the evidence between."""
    sections = [
        _causes(outcome),
        _losses(outcome),
        *map(_evidence, _to_explain(outcome)),
        _scores(outcome.cells),
        _pooled(outcome.checks),
        _warnings(outcome),
        _models(outcome),
        _steps(outcome, commands),
        _verdict(outcome, notes),
    ]
    return safe_lines([line for section in sections if section for line in ["", *section]][1:])


def _causes(outcome: RunOutcome) -> list[str]:
    said = causes.of(outcome)
    labelled = [f"{'Also' if at else 'Cause'}: {text}" for at, text in enumerate(said)]
    return _first(labelled, MOST_CAUSES, "cause")


def _losses(outcome: RunOutcome) -> list[str]:
    table = loss.table(outcome)
    more = _rest(len(table.rows) - WORST_ROWS, "language")
    return [*table.first(WORST_ROWS).as_text(), *more, *loss.notes(outcome)]


def _to_explain(outcome: RunOutcome) -> list[CellOutcome]:
    """The worst few cells that have a blocking check, and one for each other symptom."""
    chosen: list[CellOutcome] = []
    seen: set[str] = set()
    for cell in queries.troubled(outcome):
        blocking = queries.blocking(cell.checks)
        symptoms = {check.metric for check in blocking if queries.is_symptom(check)}
        if blocking and (len(chosen) < MOST_EXPLAINED or symptoms - seen):
            chosen.append(cell)
            seen |= symptoms
    return chosen


def _evidence(cell: CellOutcome) -> list[str]:
    """Each check that did not pass, with the items that show it."""
    items = f", {formats.count(cell.n, 'item')}" if cell.n else ""
    same = "" if cell.agreed is None else f", {cell.agreed:,} answered as in the golden"
    lines = [f"{cell.verdict.upper()}: {cell.id}{items}{same}"]
    examples = list(cell.symptom_examples)
    for check in cell.checks:
        if check.kind == "cell" or check.verdict != "pass":
            lines += _finding(cell, check)
            own = [each for each in examples if each.symptom == check.metric]
            lines += _items(own)
            # One ruined output has many symptoms. It is shown again only to point at a defect.
            shown = {each.id for each in own[:WORST_ITEMS]}
            others = (each for each in examples if each.symptom != check.metric)
            examples = [each for each in others if each.parts or each.id not in shown]
    # Outputs that have a symptom have shown why the score fell.
    fell = any(check.blocks and check.metric == cell.primary for check in cell.checks)
    if cell.losses and fell and not cell.symptom_examples:
        lines += ["  Items that lost most:", *_items(cell.losses)]
    if cell.likelihood_losses:
        lines.append("  References that became hardest to predict, in bits per byte:")
        lines += _items(cell.likelihood_losses)
    return lines


def _finding(cell: CellOutcome, check: Check) -> list[str]:
    facts = phrasing.evidence(check)
    note = "" if check.blocks else f" [{phrasing.status(check)}]"
    rows = [", ".join(facts[at : at + 3]) for at in range(0, len(facts), 3)]
    rows += [phrasing.WIDE_INTERVAL] if queries.has_wide_interval(check) else []
    return [f"  {phrasing.finding(cell, check)}{note}", *_indented(rows, "    ")]


def _items(items: Sequence[ShownItem]) -> list[str]:
    lines = []
    for item in items[:WORST_ITEMS]:
        texts = {"source": item.source, "reference": item.reference}
        texts |= {"old": item.old_output, "new": item.new_output}
        title = f"    item {item.id}"
        if isinstance(item, SymptomExample):
            del texts["reference"]
            texts["new"] = excerpt(item.new_output or "", item.parts, TEXT_WIDTH)
            texts["found"] = ", ".join(f"“{part}”" for part in item.parts) or None
        elif isinstance(item, Loss):
            title += f": {formats.score(item.old_score)} -> {formats.score(item.new_score)}"
            lost = (f"“{p.text.strip()}” {p.new_bits - p.old_bits:+g}" for p in worst_pieces(item))
            texts["lost bits"] = ", ".join(lost) or None
        lines += [title] + [
            f"      {name:<10} {formats.shorten(text.strip(), TEXT_WIDTH) or '(empty)'}"
            for name, text in texts.items()
            if text is not None
        ]
    return lines


def _scores(cells: list[CellOutcome]) -> list[str]:
    if len(cells) <= MOST_CELLS:
        return tables.of_cells(sorted(cells, key=lambda cell: cell.id)).as_text()
    lines = tables.of_benchmarks(cells).as_text()
    worse = [cell for cell in cells if cell.verdict != "pass" or queries.drop(cell) > 0]
    if worst := sorted(worse, key=queries.worst_first)[:WORST_ROWS]:
        lines += ["", f"The worst {len(worst)} of {len(cells):,} cells:"]
        lines += tables.of_cells(worst).as_text()
    return lines


def _pooled(checks: list[Check]) -> list[str]:
    note = [phrasing.WIDE_INTERVAL] if any(map(queries.has_wide_interval, checks)) else []
    if len(checks) <= MOST_CHECKS:
        return [*tables.of_checks(checks).as_text(), *note]
    worst = sorted(checks, key=queries.worst_first)[:WORST_ROWS]
    title = f"The worst {len(worst)} of {len(checks):,} pooled checks:"
    return [title, *tables.of_checks(worst).as_text(), *note]


def _warnings(outcome: RunOutcome) -> list[str]:
    warnings = [f"Warning: {text}" for text in phrasing.warnings(outcome)]
    return _first(warnings, MOST_WARNINGS, "warning")


def _first(texts: list[str], most: int, noun: str) -> list[str]:
    return _indented(texts[:most], "") + _rest(len(texts) - most, noun)


def _rest(hidden: int, noun: str) -> list[str]:
    return [f"... and {formats.count(hidden, f'more {noun}')}"] if hidden > 0 else []


def _models(outcome: RunOutcome) -> list[str]:
    if outcome.model is None:
        return []
    runtime = ", ".join(f"{name} {value}" for name, value in outcome.model.runtime.items())
    lines = [f"Model: {outcome.model.name}" + (f" ({runtime})" if runtime else "")]
    if outcome.golden_model and not outcome.recording:
        lines.append(f"Golden: {outcome.golden_model.name}")
        if changed := "; ".join(queries.differences(outcome)[:WORST_ROWS]):
            lines.append(f"Differs from the golden's run: {changed}")
    lines += phrasing.how_gated(outcome)
    if items := sum(cell.n for cell in outcome.cells):
        cached = sum(cell.cached for cell in outcome.cells)
        times = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in outcome.seconds.items())
        lines.append(f"Work: {formats.count(items, 'item')}, {cached:,} from the cache; {times}")
    return lines


def _steps(outcome: RunOutcome, commands: Commands | None) -> list[str]:
    lines = []
    for number, step in enumerate(advice.next_steps(outcome, commands), start=1):
        lines += [f"  {number}. {step.text}", *([f"     {step.command}"] if step.command else [])]
    return ["Next:", *lines] if lines else []


def _verdict(outcome: RunOutcome, notes: Sequence[str]) -> list[str]:
    lines = _indented([*phrasing.waivers(outcome), *notes, outcome.notice or ""], "")
    lines.append(f"Suite {outcome.suite}, {phrasing.tally(outcome)}")
    return [*lines, phrasing.headline(outcome)]


def _indented(texts: list[str], indent: str = "  ") -> list[str]:
    return [indent + line for text in texts for line in text.splitlines()]


def safe_lines(lines: Iterable[str]) -> list[str]:
    # A CI runner obeys a line that starts with "::", and "##[" anywhere in one.
    lines = [formats.printable(line).replace("##[", "## [") for line in lines]
    return [f"> {line}" if line.lstrip().startswith("::") else line for line in lines]


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines that may hold a model's or a user's text."""
    print(*safe_lines(lines), sep="\n", file=file, flush=True)
