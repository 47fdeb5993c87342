"""What `sweep`, and `compare` with several runs, print and write."""

import json
from pathlib import Path

from glotgate.manifest import Manifest
from glotgate.report import page
from glotgate.report.folder import SWEEP, SWEEP_FILES, SWEEP_PAGE, manifest_of
from glotgate.report.sweep import Sweep
from glotgate.report.tables import markdown, write_csv
from glotgate.report.terminal import MOST_WARNINGS, say


def void_sweep(folder: Path) -> None:
    """An earlier sweep's choice must not stand if this one is stopped."""
    manifest = manifest_of(folder)
    manifest.withdraw(SWEEP_FILES)
    manifest.require_free(SWEEP_FILES)


def write_sweep(folder: Path, sweep: Sweep) -> None:
    manifest = Manifest(folder)
    manifest.write(SWEEP_PAGE, page.render_sweep(sweep))
    manifest.write(SWEEP, _json(sweep) + "\n")


def print_sweep(sweep: Sweep, form: str, folder: Path) -> None:
    table = sweep.table()
    warnings = [f"Warning: {text}" for text in sweep.warnings[:MOST_WARNINGS]]
    closing = [*warnings, *sweep.notes, f"Page: {folder / SWEEP_PAGE}", sweep.conclusion]
    if form == "json":
        print(_json(sweep))
    elif form == "csv":
        write_csv([table.header, *table.rows, *([text] for text in closing)])
    elif form == "markdown":
        print("\n".join(table.as_markdown()), *map(markdown, closing), sep="\n\n")
    else:
        say(*table.as_text(), "", *closing)


def _json(sweep: Sweep) -> str:
    return json.dumps(sweep.as_json(), indent=1, allow_nan=False)
