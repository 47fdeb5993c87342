"""`glotgate compare`: what changed between stored runs or goldens, and the verdict on it."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from glotgate.cli.selection import project_of
from glotgate.cli.sweep_output import print_sweep, void_sweep, write_sweep
from glotgate.data.languages import language
from glotgate.errors import GlotgateError, unknown
from glotgate.metrics.registry import METRICS
from glotgate.pipeline.api import gate
from glotgate.pipeline.decision import Decision
from glotgate.pipeline.plan import require_outside
from glotgate.pipeline.stored import StoredRun, compare, open_stored
from glotgate.report import alerts, causes, phrasing, queries
from glotgate.report.comparison import CellChange, Comparison, Grouping, changes_table
from glotgate.report.folder import claimed, default_folder, void
from glotgate.report.sweep import Candidate, Sweep
from glotgate.report.tables import Table, markdown, write_csv
from glotgate.report.terminal import say
from glotgate.verdict.outcomes import RunOutcome

SECTIONS = ("languages", "english", "fertility")
COLUMNS = [
    *("section", "cell", "task", "language", "name", "region", "script", "group", "metric"),
    *("higher_is_better", "n", "cells", "old", "new", "change", "low", "high", "note"),
]


def run(arguments: argparse.Namespace) -> int:
    if arguments.new[1:]:
        return _several(arguments)
    if arguments.results:
        _void_results(arguments)
    project = project_of(arguments)
    targets = alerts.all_targets(arguments.notify)
    alerts.check_targets(targets)
    old = open_stored(arguments.old, project)
    new = open_stored(arguments.new[0], project).opened_in(project, arguments.data)
    policy = project.policy.for_suite(new.suite)
    comparison = compare(old, new, policy, _metric(arguments.metric))
    decision = _gated(new, old, arguments)
    printers = {"table": _text, "markdown": _markdown, "csv": _csv, "json": _json}
    printers[arguments.format](comparison, decision.outcome)
    if arguments.results:
        decision.write(arguments.results)
    # A run of glotgate's own has sent the environment's alerts already.
    for note in alerts.notify(decision.outcome, targets if new.logs else arguments.notify or ()):
        print(note, file=sys.stderr)
    if not comparison.changes and not new.logs:
        cell, reason = next(iter(comparison.not_comparable.items()))
        raise GlotgateError(f"No cell can be compared. For example, {cell}: {reason}.")
    return 0 if decision else 1


def _void_results(arguments: argparse.Namespace) -> None:
    """A comparison that cannot be made must not leave an earlier one's verdict."""
    for stored in (arguments.old, *arguments.new):
        require_outside(stored, arguments.results)
    with claimed(arguments.results):
        void(arguments.results)


def _gated(new: Path | StoredRun, old: StoredRun, arguments: argparse.Namespace) -> Decision:
    passed_on = ("release", "change", "max_loss", "settings", "data")
    return gate(new, old, **{name: getattr(arguments, name) for name in passed_on})


def _several(arguments: argparse.Namespace) -> int:
    """Each later run is gated against the first, as `sweep` would have."""
    if arguments.notify:
        raise GlotgateError("--notify is for comparing two runs.")
    if arguments.metric:
        raise GlotgateError("--metric is for comparing two runs. Set `metric` in the policy.")
    folder = arguments.results or default_folder(arguments.settings, "sweep")
    with claimed(folder):
        void_sweep(folder)
        old = open_stored(arguments.old, project_of(arguments))
        candidates = [_candidate(path, old, arguments) for path in arguments.new]
        sweep = Sweep(str(arguments.old), candidates)
        write_sweep(folder, sweep)
    print_sweep(sweep, arguments.format, folder)
    return 0 if sweep.smallest_passing else 1


def _candidate(path: Path, old: StoredRun, arguments: argparse.Namespace) -> Candidate:
    try:
        outcome = _gated(path, old, arguments).outcome
    except GlotgateError as error:
        outcome = RunOutcome(verdict="incomplete", suite="", reasons=[str(error)])
    return Candidate(str(path), outcome)


def _metric(name: str | None) -> str | None:
    if name is None or name in METRICS:
        return name
    for known in METRICS:
        if known.casefold() == name.casefold():
            return known
    raise unknown("metric", name, METRICS)


def _tables(comparison: Comparison) -> dict[str, Table]:
    tables = {
        "Change by cell, largest gain first": changes_table(comparison.section("languages")),
        "Macro average": comparison.averages_table("benchmark"),
        "Macro average by region": comparison.averages_table("region"),
        "Macro average by script": comparison.averages_table("script"),
        "English, in no average": changes_table(comparison.section("english")),
        "Tokenizer fertility": changes_table(comparison.section("fertility")),
        "Not comparable, in no average": comparison.not_comparable_table(),
    }
    return {title: table for title, table in tables.items() if table.rows}


def _opening(comparison: Comparison) -> list[str]:
    models = f"Old: {comparison.old_model}. New: {comparison.new_model}. Change is new minus old."
    return [models, *comparison.notices]


def _verdict(outcome: RunOutcome) -> list[str]:
    return [*phrasing.how_gated(outcome), *causes.of(outcome)[:3], phrasing.headline(outcome)]


def _text(comparison: Comparison, outcome: RunOutcome) -> None:
    say(*_opening(comparison))
    for title, table in _tables(comparison).items():
        say("", title, *table.as_text())
    say("", *_verdict(outcome))


def _markdown(comparison: Comparison, outcome: RunOutcome) -> None:
    print(*map(markdown, _opening(comparison)), sep="\n\n")
    for title, table in _tables(comparison).items():
        print("", f"### {title}", "", *table.as_markdown(), sep="\n")
    print("", *map(markdown, _verdict(outcome)), sep="\n\n")


def _json(comparison: Comparison, outcome: RunOutcome) -> None:
    fields = {"format": 1, "verdict": outcome.verdict, "untested": outcome.untested}
    fields |= {name: getattr(comparison, name) for name in ("old_model", "new_model", "notices")}
    print(json.dumps(fields | _rows(comparison), indent=1, allow_nan=False))


def _csv(comparison: Comparison, outcome: RunOutcome) -> None:
    notices = [{"note": notice} for notice in comparison.notices]
    sections = _rows(comparison) | {"notice": notices}
    sections["untested"] = [{"note": each} for each in outcome.untested]
    sections["verdict"] = [{"note": outcome.verdict}]
    rows = ({"section": name} | row for name, each in sections.items() for row in each)
    write_csv([COLUMNS, *([row.get(key) for key in COLUMNS] for row in rows)])


def _rows(comparison: Comparison) -> dict[str, list[dict[str, Any]]]:
    rows = {name: [_row(change) for change in comparison.section(name)] for name in SECTIONS}
    for by in get_args(Grouping):
        rows[f"by_{by}"] = [
            asdict(average) | {"change": average.change} for average in comparison.averages(by)
        ]
    reasons = comparison.not_comparable.items()
    return rows | {"not_comparable": [{"cell": cell, "note": note} for cell, note in reasons]}


def _row(change: CellChange) -> dict[str, Any]:
    fields, spoken = asdict(change), language(change.language)
    low, high = fields.pop("interval") or (None, None)
    return fields | {
        "change": change.change,
        "low": low,
        "high": high,
        "higher_is_better": queries.higher_is_better(change.metric),
        "task": change.task,
        "name": spoken.name,
        "region": spoken.region,
        "script": spoken.script,
    }
