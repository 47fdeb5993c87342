"""`glotgate fetch`: download what a suite needs, for machines that have no network."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial

from glotgate.cli.selection import files_of, project_of
from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError, some
from glotgate.grouping import grouped
from glotgate.models.spec import ModelSpec
from glotgate.pipeline.data_check import check_data
from glotgate.pipeline.starting import SAMPLE_MODEL
from glotgate.report import formats
from glotgate.report.terminal import say
from glotgate.suites.suite import Suite
from glotgate.tasks.base import Cell


def run(arguments: argparse.Namespace) -> int:
    project = project_of(arguments)
    suite = project.suite(arguments.suite)
    cells = suite.overridden(shots=arguments.shots).narrowed(arguments.lang).cells
    files = files_of(arguments, project, suite)
    by_benchmark = grouped(cells, lambda cell: cell.benchmark.id)
    models = arguments.model or ([SAMPLE_MODEL] if suite.notice else [])

    jobs = {name: partial(_data, suite, own, files) for name, own in by_benchmark.items()}
    encoders = filter(None, (cell.benchmark.encoder_of(cell.settings) for cell in cells))
    jobs |= {name: partial(_model, name) for name in [*models, *encoders]}
    missing = [name for name, job in jobs.items() if not _attempt(name, job)]
    if missing:
        raise GlotgateError(f"Not fetched, for the reasons above: {some(missing, 10)}.")
    _say_what_next(suite.name, files, has_model=bool(models))
    return 0


def _attempt(name: str, job: Callable[[], str]) -> bool:
    """One gated data set must not keep the others from being fetched."""
    try:
        say(f"{name}: {job()}")
    except GlotgateError as error:
        say(*f"{name}: FAILED. {error}".splitlines())
        return False
    return True


def _data(suite: Suite, cells: Sequence[Cell], files: DataFiles) -> str:
    if trouble := check_data(suite, cells, files, limit=1).trouble:
        raise GlotgateError(trouble)
    repo = cells[0].benchmark.dataset.repo
    origin = f"{repo} at {files.revisions[repo]}" if repo in files.revisions else "local files"
    return f"{formats.count(len(cells), 'cell')}, from {origin}"


def _model(name: str) -> str:
    from glotgate.models.local.checkpoint import find_checkpoint

    hub_id, _, revision = name.partition("@")
    checkpoint = find_checkpoint(ModelSpec(hub_id, revision or None))
    return f"in {(checkpoint.adapter or checkpoint.base).folder}"


def _say_what_next(suite: str, files: DataFiles, *, has_model: bool) -> None:
    from huggingface_hub.constants import HF_HUB_CACHE

    print(f"\nThe data of the suite {suite} is ready.")
    if not has_model:
        print("To fetch a model too, add --model HUB_ID.")
    if files.revisions or has_model:
        print(f"On a machine with no network, mount or copy {HF_HUB_CACHE},")
        print("set HF_HUB_CACHE to that folder, and set HF_HUB_OFFLINE=1.")
