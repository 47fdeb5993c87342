"""`glotgate score`: score line-aligned text files from any system."""

import argparse
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glotgate.data.languages import resolve
from glotgate.data.tables import DOCUMENTS, SUFFIXES, read_lines
from glotgate.errors import GlotgateError
from glotgate.metrics.base import Counter, Counts
from glotgate.metrics.registry import METRICS, TEXT_METRICS, counter
from glotgate.metrics.words import mostly_unspaced
from glotgate.verdict.outcomes import RunOutcome

_CELL = "score/lines"
_CHECK_FIELDS = ("change", "interval", "p", "detectable", "underpowered")
# The texts of each line in several files, by line number.
Lines = dict[int, list[str]]


def run(arguments: argparse.Namespace) -> int:
    _check_thresholds(arguments)
    if arguments.metric.casefold() not in map(str.casefold, TEXT_METRICS):
        from glotgate.cli.selection import project_of

        # It may be one of the project's own.
        project_of(arguments)
    by_folded = {name.casefold(): name for name in TEXT_METRICS}
    name = by_folded.get(arguments.metric.casefold(), arguments.metric)
    language = None if arguments.lang is None else resolve(arguments.lang, None)
    counting = counter(name, language, arguments.normalize)
    systems = [path for path in (arguments.hypothesis, arguments.baseline) if path]
    references, outputs = _read_aligned(arguments.ref, systems)
    new, *old = _count(counting, references, outputs, arguments.ref[0])

    result: dict[str, Any] = {
        "metric": name,
        "score": METRICS[name].score([math.fsum(column) for column in zip(*new, strict=True)]),
        "signature": f"{counting.signature}|nrefs:{len(arguments.ref)}",
        "language": language,
        "n": len(new),
        "warnings": _warnings(references, counting.signature),
    }
    report = [f"{name} {result['score']:.4f} on {len(new)} lines", result["signature"]]
    if old:
        outcome = _compare(name, language, references, outputs, [new, *old], arguments)
        check = outcome.cells[0].checks[0]
        result["verdict"] = outcome.verdict
        result |= {"baseline": check.old, "margin": check.bound, "alpha": check.alpha}
        result |= {field: getattr(check, field) for field in _CHECK_FIELDS}
        report += _describe(outcome)

    for warning in result["warnings"]:
        print(f"glotgate: warning: {warning}", file=sys.stderr)
    print(json.dumps(result) if arguments.json else "\n".join(report))
    return 0 if result.get("verdict", "pass") == "pass" else 1


def _check_thresholds(arguments: argparse.Namespace) -> None:
    margin, false_alarm = arguments.margin, arguments.false_alarm
    if arguments.baseline is None and (margin is not None or false_alarm is not None):
        raise GlotgateError("--margin and --false-alarm need --baseline, the outputs to compare.")
    if margin is not None and not 0 <= margin < math.inf:
        raise GlotgateError(f"--margin must be a finite number, 0 or more, not {margin}.")
    if false_alarm is not None and not 1e-6 <= false_alarm <= 0.5:
        raise GlotgateError(f"--false-alarm must be from 0.000001 to 0.5, not {false_alarm}.")


def _read_aligned(references: Sequence[Path], systems: Sequence[Path]) -> tuple[Lines, Lines]:
    """The references and the outputs, without the lines that are blank in every file."""
    paths = [*references, *systems]
    if other := next((p for p in paths if p.suffix.lower() in (*SUFFIXES, *DOCUMENTS)), None):
        raise GlotgateError(f"{other} is not plain text. Save its segments as .txt, one to a line.")
    files = [[line.rstrip() for line in read_lines(path)] for path in paths]
    for at, (path, lines) in enumerate(zip(paths, files, strict=True)):
        # Blank outputs are a result, but blank references are not a test set.
        if not lines or (at < len(references) and not any(lines)):
            raise GlotgateError(f"{path} is empty. It needs one line for each segment.")
    shortest = min(map(len, files))
    if any(any(lines[shortest:]) for lines in files):
        sizes = ", ".join(f"{p} has {len(lines)}" for p, lines in zip(paths, files, strict=True))
        raise GlotgateError(
            f"The files must have the same number of lines, but {sizes}. Give each segment one "
            "line, with no header, and a blank line for an empty output."
        )
    rows = {at: list(row) for at, row in enumerate(zip(*files, strict=False), 1) if any(row)}
    return (
        {at: [text for text in row[: len(references)] if text] for at, row in rows.items()},
        {at: row[len(references) :] for at, row in rows.items()},
    )


def _count(counting: Counter, references: Lines, outputs: Lines, path: Path) -> list[list[Counts]]:
    """Each system's counts, line by line."""
    rows = []
    for at, texts in outputs.items():
        try:
            rows.append([counting.count(text, references[at] or [""]) for text in texts])
        except GlotgateError as error:
            raise GlotgateError(f"{path}, line {at}: {error}") from error
    return [list(system) for system in zip(*rows, strict=True)]


def _warnings(references: Lines, signature: str) -> list[str]:
    warnings = []
    if blank := [at for at, texts in references.items() if not texts]:
        warnings.append(
            f"Line {blank[0]} has an output but no reference ({len(blank)} such in all). "
            "Check that the files are aligned."
        )
    split_at_spaces = {"tok:space", "tok:13a", "tok:tercom"}.intersection(signature.split("|"))
    if split_at_spaces and mostly_unspaced("".join(map("".join, references.values()))):
        warnings.append(
            "The references have no spaces between words, so whole phrases count as words here. "
            "Give their language with --lang, and leave out --normalize none."
        )
    return warnings


def _compare(
    name: str,
    language: str | None,
    references: Lines,
    outputs: Lines,
    counts: Sequence[list[Counts]],
    arguments: argparse.Namespace,
) -> RunOutcome:
    """Both `outputs` and `counts` have the new system first."""
    # Slow to import, and scoring alone needs none of them.
    from glotgate.golden.lines import LineFiles
    from glotgate.golden.record_set import RecordSet
    from glotgate.verdict.decision import RunFacts, decide
    from glotgate.verdict.policy import Policy, SuitePolicyTable

    rules = {"false_alarm": arguments.false_alarm, "cell": {_CELL: {"margin": arguments.margin}}}
    policy = Policy((SuitePolicyTable.model_validate(rules),))
    files, systems = LineFiles(references, language), zip(*outputs.values(), strict=True)
    records = (files.record(texts, name, own) for texts, own in zip(systems, counts, strict=True))
    after, before = (RecordSet.of([each]) for each in records)
    return decide(after, before, policy, RunFacts())


def _describe(outcome: RunOutcome) -> list[str]:
    from glotgate.report.causes import of_symptom
    from glotgate.report.phrasing import doubt

    [cell] = outcome.cells
    check, *limits = cell.checks
    symptoms = [
        each
        for each in limits
        if each.kind == "health" and each.blocks and each.verdict == cell.verdict
    ]
    direction = "" if check.higher_is_better else " (lower is better)"
    interval = ", 95% interval {:+.4f} to {:+.4f}".format(*check.interval) if check.interval else ""
    if check.verdict == "fail":
        finding = f"worse by more than the margin of {check.bound:.4g}, and by more than chance"
    elif symptoms:
        finding = "; ".join(of_symptom(each, cell) + doubt(each) for each in symptoms)
    elif outcome.verdict == "fail":
        finding = f"worse by more than the hard limit of {limits[0].bound:.4g}"
    elif check.undecided:
        finding = f"undecided: about {check.items_needed:,} lines would settle this drop"
    elif outcome.verdict == "incomplete":
        finding = "with these lines and this baseline, no drop could have failed"
    else:
        finding = f"a drop of about {check.detectable:.2f} would have failed"
    return [
        f"baseline {check.old:.4f}, change {check.change:+.4f}{direction}{interval}, "
        f"p = {check.p:.3g}",
        f"{outcome.verdict}: {finding}",
    ]
