"""The project, suite and data that a command's options name, found as the plugin finds them."""

import argparse
from pathlib import Path

from glotgate.data.sources import DataFiles
from glotgate.errors import GlotgateError
from glotgate.files import find_settings
from glotgate.golden.record_set import RecordSet
from glotgate.pipeline.data_check import files_for
from glotgate.settings import Project, load_project
from glotgate.suites.suite import Suite


def project_of(arguments: argparse.Namespace) -> Project:
    return load_project(arguments.settings or find_settings(Path.cwd()))


def golden_of(arguments: argparse.Namespace, project: Project, suite: Suite) -> RecordSet:
    """A suite with no name is a choice of cells, and has no golden of its own."""
    _require_folder("--golden", arguments.golden)
    folder = arguments.golden or (suite.name and project.root / "golden" / suite.name)
    return RecordSet.open(folder) if folder else RecordSet()


def files_of(arguments: argparse.Namespace, project: Project, suite: Suite) -> DataFiles:
    """Local data where there is some, and otherwise the Hub at the golden's commits."""
    _require_folder("--data", arguments.data)
    chosen = suite.with_data(arguments.data, arguments.download_rest)
    return files_for(chosen, golden_of(arguments, project, suite))


def _require_folder(option: str, folder: Path | None) -> None:
    if folder and not folder.is_dir():
        raise GlotgateError(f"{option} takes a folder, and {folder} is not one.")
