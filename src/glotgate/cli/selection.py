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


def files_of(arguments: argparse.Namespace, project: Project, suite: Suite | None) -> DataFiles:
    """Local data where there is some, and otherwise the Hub at the golden's commits."""
    for option in ("data", "golden"):
        if (folder := getattr(arguments, option)) and not folder.is_dir():
            raise GlotgateError(f"--{option} takes a folder, and {folder} is not one.")
    golden = arguments.golden or (suite and project.root / "golden" / suite.name)
    chosen = (suite or Suite("", ())).with_data(arguments.data, arguments.download_rest)
    return files_for(chosen, RecordSet.open(golden) if golden else RecordSet())
