"""report.html: one file, with no script and nothing to fetch."""

from functools import cache
from typing import TYPE_CHECKING

from markupsafe import Markup

from glotgate.report import (
    advice,
    causes,
    charts,
    formats,
    loss,
    phrasing,
    queries,
    signals,
    tables,
    text_diff,
)
from glotgate.report.advice import Commands
from glotgate.report.comparison import changes_table
from glotgate.report.folder import MARK
from glotgate.report.history import Drift
from glotgate.report.sweep import Sweep
from glotgate.verdict.outcomes import CellOutcome, Loss, RunOutcome, ShownItem
from glotgate.verdict.reply_pairs import MOST_PAIRS

if TYPE_CHECKING:
    from jinja2 import Environment

MOST_REPLIES = 500


def render(outcome: RunOutcome, drift: Drift, commands: Commands | None) -> str:
    cells = sorted(outcome.cells, key=queries.worst_first)
    replies = [(cell, pair) for cell in cells for pair in cell.replies]
    return render_template(
        "report.html",
        run=outcome,
        drift=drift,
        steps=advice.next_steps(outcome, commands),
        cells=cells,
        explained=_to_explain(outcome),
        replies=sorted(replies, key=lambda shown: -shown[1].harm)[:MOST_REPLIES],
        cell_checks=[check for check in map(queries.main_check, cells) if check and check.interval],
        pooled=sorted(outcome.checks, key=queries.worst_first),
        unwell=sorted(filter(_has_symptoms, cells), key=_health_change, reverse=True),
        symptoms=list(dict.fromkeys(name for cell in cells for name in cell.health)),
    )


def render_for_notebook(outcome: RunOutcome) -> str:
    """The verdict and its tables, with no styles that could leak into the notebook's own."""
    cells, steps = sorted(outcome.cells, key=queries.worst_first), advice.next_steps(outcome, None)
    return render_template("notebook.html", run=outcome, cells=cells, steps=steps)


def render_sweep(sweep: Sweep) -> str:
    return render_template("sweep.html", sweep=sweep)


def render_template(name: str, **values: object) -> str:
    return _environment().get_template(name).render(mark=Markup(MARK), **values)


def shows_items(outcome: RunOutcome) -> bool:
    """Whether the page holds the text of any item."""
    return any(cell.replies for cell in outcome.cells) or any(
        item.new_output is not None or item.reference is not None
        for cell in _to_explain(outcome)
        for item in (*cell.symptom_examples, *cell.losses, *cell.likelihood_losses)
    )


@cache
def _environment() -> "Environment":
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
        "formats": formats,
        "queries": queries,
        "causes": causes,
        "charts": charts,
        "loss": loss,
        "signals": signals,
        "tables": tables,
        "changes_table": changes_table,
        "passages": _passages,
        "most_pairs": MOST_PAIRS,
        "worst_pieces": text_diff.worst_pieces,
    }
    environment.filters |= {"prose": _prose, "language_name": formats.language_name}
    return environment


def _prose(text: str) -> Markup:
    """A message of ours, with its commands and keys set as code."""
    parts = formats.CODE.split(formats.printable_lines(text))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if at % 2 else part for at, part in enumerate(parts)
    )


def _harmless(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return formats.printable_lines(value)
    return value


def _to_explain(outcome: RunOutcome) -> list[CellOutcome]:
    """Those with a check that did not pass, or with a drop in a pool that did not."""
    pools = {check.subject for check in outcome.checks if check.verdict != "pass"}
    return [
        cell
        for cell in sorted(outcome.cells, key=queries.worst_first)
        if cell.verdict != "pass"
        or any(check.verdict != "pass" for check in cell.checks)
        or (pools & {cell.benchmark, cell.language} and queries.drop(cell) > 0)
    ]


def _has_symptoms(cell: CellOutcome) -> bool:
    return any(cell.health.values()) or any(cell.old_health.values())


def _health_change(cell: CellOutcome) -> tuple[float, float]:
    rises = [rate - cell.old_health.get(name, rate) for name, rate in cell.health.items()]
    return max(rises, default=0.0), max(cell.health.values(), default=0.0)


def _passages(item: ShownItem) -> list[tuple[str, text_diff.Passage]]:
    texts = {
        "source": item.source,
        "reference": item.reference,
        "golden": item.old_output,
        "new": item.new_output,
    }
    shown = {name: text_diff.plain(text) for name, text in texts.items() if text is not None}
    if item.old_output is not None and item.new_output is not None:
        shown["golden"], shown["new"] = text_diff.compared(item.old_output, item.new_output)
    if isinstance(item, Loss) and item.pieces:
        shown["reference"] = text_diff.with_worst_pieces(item)
    return list(shown.items())
