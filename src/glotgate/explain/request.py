"""The two models and the text that the options name. It loads no model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from glotgate.benchmarks.preflight_sources import BUILT_IN, OWN
from glotgate.data.languages import language
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, some, withheld
from glotgate.explain.texts import WRITTEN, Text, gated_text, spare_text
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.data_check import files_for
from glotgate.pipeline.models import engine_plan
from glotgate.pipeline.options import RunOptions
from glotgate.pipeline.plan import Plan
from glotgate.pipeline.selection import check_selection
from glotgate.suites.suite import Suite


@dataclass(frozen=True)
class Order:
    """The recipe that the user asked for, and where its files go."""

    path: Path
    calibration: Path
    # Over the candidate's size.
    extra_percent: float


@dataclass(frozen=True)
class Request:
    candidate: ModelSpec
    baseline: ModelSpec
    # By language.
    texts: dict[str, Text]
    order: Order | None
    limit: int | None
    notes: list[str]


def request_of(options: RunOptions, order: Order | None) -> Request:
    if not options.model or not options.baseline:
        raise GlotgateError("Give --model and --baseline. A golden holds no weights to compare.")
    if options.endpoint:
        raise GlotgateError("A server shows no weights. Give --model the files that it serves.")
    plan = Plan.of(options, Path.cwd())
    check_selection(replace(plan, options=replace(options, release=False)), plan.cells)
    baseline = replace(options, revision=None, adapter=None).for_model(options.baseline)
    files, cells = files_for(plan.suite, plan.golden), plan.suite.cells
    texts, failures = {}, []
    for code in dict.fromkeys(cell.variant.language for cell in plan.cells):
        try:
            texts[code] = gated_text(files, cells, code)
        except GlotgateError as error:
            failures.append(error)
    if not texts:
        raise failures[0]
    if order:
        # A recipe that was fitted to the gated text would flatter the file that is made from it.
        texts = {code: _spare(plan.suite, files, code, texts[code]) for code in texts}
    return Request(
        candidate=engine_plan(options.for_model(options.model), plan.suite, ()).candidate,
        baseline=engine_plan(baseline, plan.suite, ()).candidate,
        texts=texts,
        order=order,
        limit=options.limit,
        notes=[*(f"A language is left out. {each}" for each in failures), *_notes(texts)],
    )


def _spare(suite: Suite, files: DataFiles, code: str, gated: Text) -> Text:
    try:
        spare = spare_text(files, suite.cells, code)
    except GlotgateError as error:
        raise (error if all(map(suite.store_outputs, suite.cells)) else withheld(error)) from None
    # The approved model would go on from those sentences, and may know them by heart.
    if (spare.source, gated.source, suite.keeps_outputs) == (WRITTEN, OWN, False):
        raise GlotgateError(
            f"All the text in {language(code).name} is confidential, so no calibration text is "
            f"made from it. Put other sentences in DIR/calibration/{code}.txt."
        )
    return spare


def _notes(texts: dict[str, Text]) -> Iterator[str]:
    if built_in := [language(code).name for code in texts if texts[code].source == BUILT_IN]:
        yield f"The text in {some(built_in)} is glotgate's own, and model-written."
    if lacking := [language(code).name for code in texts if texts[code].source == WRITTEN]:
        yield (
            f"All the text in {some(lacking)} is gated. So the approved model wrote the text for "
            "the recipe and for calibration. For a better one, put other sentences in "
            "DIR/calibration/CODE.txt and pass --data DIR."
        )
