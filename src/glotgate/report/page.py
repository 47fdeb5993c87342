"""report.html: one file, with no script and nothing to fetch."""

from typing import TYPE_CHECKING

from markupsafe import Markup

from glotgate.report import advice, charts, phrasing, signals, tables, text_diff
from glotgate.report.advice import Commands
from glotgate.report.comparison import changes_table
from glotgate.report.folder import MARK
from glotgate.report.history import Drift
from glotgate.report.sweep import Sweep
from glotgate.verdict.outcomes import CellOutcome, Loss, RunOutcome

if TYPE_CHECKING:
    from jinja2 import Template


def render(outcome: RunOutcome, drift: Drift, commands: Commands | None) -> str:
    cells = sorted(outcome.cells, key=phrasing.worst_first)
    return _template("report.html").render(
        mark=Markup(MARK),
        run=outcome,
        drift=drift,
        steps=advice.next_steps(outcome, commands),
        cells=cells,
        explained=[cell for cell in cells if _needs_explaining(cell)],
        cell_checks=[
            check for check in map(phrasing.main_check, cells) if check and check.interval
        ],
        pooled=sorted(outcome.checks, key=phrasing.worst_first),
        unwell=sorted(filter(_has_symptoms, cells), key=_health_change, reverse=True),
        symptoms=list(dict.fromkeys(name for cell in cells for name in cell.health)),
    )


def render_for_notebook(outcome: RunOutcome) -> str:
    """The verdict and its tables, with no styles that could leak into the notebook's own."""
    return _template("notebook.html").render(
        run=outcome, cells=sorted(outcome.cells, key=phrasing.worst_first)
    )


def render_sweep(sweep: Sweep) -> str:
    return _template("sweep.html").render(mark=Markup(MARK), sweep=sweep)


def _template(name: str) -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("glotgate.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "phrasing": phrasing,
        "charts": charts,
        "signals": signals,
        "tables": tables,
        "language_name": phrasing.language_name,
        "changes_table": changes_table,
        "passages": _passages,
        "worst_pieces": text_diff.worst_pieces,
    }
    return environment.get_template(name)


def _harmless(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(phrasing.printable, value.split("\n")))
    return value


def _needs_explaining(cell: CellOutcome) -> bool:
    return cell.verdict != "pass" or any(c.verdict == "fail" or c.undecided for c in cell.checks)


def _has_symptoms(cell: CellOutcome) -> bool:
    return any(cell.health.values()) or any(cell.old_health.values())


def _health_change(cell: CellOutcome) -> tuple[float, float]:
    rises = [rate - cell.old_health.get(name, rate) for name, rate in cell.health.items()]
    return max(rises, default=0.0), max(cell.health.values(), default=0.0)


def _passages(loss: Loss) -> list[tuple[str, text_diff.Passage]]:
    texts = {
        "source": loss.source,
        "reference": loss.reference,
        "golden": loss.old_output,
        "new": loss.new_output,
    }
    shown = {name: text_diff.plain(text) for name, text in texts.items() if text is not None}
    if loss.old_output is not None and loss.new_output is not None:
        shown["golden"], shown["new"] = text_diff.compared(loss.old_output, loss.new_output)
    if loss.pieces:
        shown["reference"] = text_diff.with_worst_pieces(loss)
    return list(shown.items())
